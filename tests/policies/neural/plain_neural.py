"""The neural policies straight from their formulas: explicit vectors, autograd, a round at a time.

They share with the real ones only the initial weights and the named streams of noise.
"""

import numpy as np
import torch

from nbreplay.kernels.random import Stream

STEPS, MINIBATCH, RATE = 3, 8, 0.003
SETTINGS = f"update_every=1,width=16,steps={STEPS},minibatch={MINIBATCH}"


def stream(name):
    return Stream(0, f"policy/{name}")


class Net:
    """f(x) = √m·w₂·relu(W₁x)."""

    def __init__(self, trainer):
        self.m, self.start = trainer.net.width, trainer.initial.flat.double()
        self.theta = self.start.clone().requires_grad_()
        self.adam = torch.optim.Adam([self.theta], lr=RATE)

    def hidden(self, x, theta=None):
        theta = self.theta if theta is None else theta
        return torch.relu(x @ theta[: -self.m].view(-1, self.m))

    def __call__(self, x, theta=None):
        theta = self.theta if theta is None else theta
        return self.m**0.5 * self.hidden(x, theta) @ theta[-self.m :]

    def gradient(self, x, at_start=False):
        """g/√m."""
        theta = (self.start if at_start else self.theta.detach()).clone().requires_grad_()
        return torch.autograd.grad(self(x, theta), theta)[0] / self.m**0.5


def descend(loss, records, *nets):
    for net in nets:
        net.adam.zero_grad()
        loss = loss + net.m * (net.theta - net.start).square().sum() / (2 * records)
    loss.backward()
    for net in nets:
        # The floor is Kingma and Ba's ε̂, which is added before the bias is corrected.
        steps = 1 + int(net.adam.state[net.theta].get("step", 0))
        net.adam.param_groups[0]["eps"] = 1e-8 / (1 - 0.999**steps) ** 0.5
        net.adam.step()


class Plain:
    """ε-greedy's scores, and what the others share."""

    def __init__(self, bench):
        self.policy, self.rows, self.played, self.rewards = bench.policy, bench.rows, [], []
        self.center, self.scale = 0.0, 1.0
        context = self.rows.context
        context = np.column_stack(
            [(context - context.mean(0)) / context.std(0), context[:, 0] * 0 + 1]
        )
        self.context = torch.tensor(context / context.shape[1] ** 0.5)
        self.build()

    def build(self):
        self.f = Net(self.policy._f)

    def vectors(self, i, arms=None):
        eye = torch.eye(arms or self.rows.candidates.shape[1], dtype=torch.float64)
        return [torch.outer(self.context[i], own).flatten() for own in eye]

    def mean(self, x):
        return self.center + self.scale * self.f(x).item()

    def scores(self, i):
        return [self.mean(x) for x in self.vectors(i)], 0.0

    def take(self, i):
        self.played.append(self.vectors(i)[self.rows.logged[i]])
        self.rewards.append(self.rows.reward[i])
        varied = np.ptp(self.rewards) > 0
        self.center = np.mean(self.rewards)
        self.scale = np.std(self.rewards) if varied else max(abs(self.center), 1)
        self.targets = torch.tensor((np.array(self.rewards) - self.center) / self.scale)

    def minibatches(self):
        t = len(self.rewards)
        draws = (stream("minibatches").uniform(t, STEPS, MINIBATCH) * t).astype(int)
        return draws if np.ptp(self.rewards) else []

    def loss(self, batch):
        return (self.f(torch.stack(self.played)[batch]) - self.targets[batch]).square().mean() / 2

    def train(self):
        for batch in self.minibatches():
            descend(self.loss(batch), len(self.rewards), self.f)

    def learn(self, i):
        self.take(i)
        self.train()


class Z:
    def __init__(self, size, full=False):
        self.z, self.full = (torch.eye if full else torch.ones)(size, dtype=torch.float64), full

    def add(self, g):
        self.z += torch.outer(g, g) if self.full else g * g

    def width(self, g):
        return (g @ (torch.linalg.solve(self.z, g) if self.full else g / self.z)).sqrt().item()


class NeuralUCB(Plain):
    def build(self):
        super().build()
        self.z = Z(len(self.f.start), self.policy.covariance == "full")

    def scores(self, i):
        return super().scores(i)[0], [
            0.3 * self.z.width(self.f.gradient(x)) for x in self.vectors(i)
        ]

    def learn(self, i):
        self.take(i)
        self.z.add(self.f.gradient(self.played[-1]))
        self.train()


class NeuralTS(NeuralUCB):
    def learn(self, i):
        self.take(i)
        self.train()
        self.z.add(self.f.gradient(self.played[-1]))


class EENet(Plain):
    def build(self):
        super().build()
        self.f2, self.f3 = Net(self.policy._f2), self.policy._f3 and Net(self.policy._f3)
        self.notes, draws, length = [], stream("projections"), self.policy.projections
        inputs = draws.normal(
            np.arange(self.rows.candidates.shape[1]), self.context.shape[1], length
        )
        signals, hidden = draws.normal(-3, 2, self.f.m, length)
        first = np.einsum("kdj,mj->dkmj", inputs, signals).reshape(-1, length)
        self.directions = torch.tensor(np.vstack([first, hidden]))

    def outputs(self, x):
        shrunk = self.f.gradient(x) @ self.directions
        shrunk = shrunk / shrunk.norm()
        return shrunk, torch.tensor([1.0, self.f(x).item(), self.f2(shrunk).item()]).double()

    def scores(self, i):
        pairs = [self.outputs(x)[1] for x in self.vectors(i)]
        bonus = [pair[2] + (self.f3(pair).item() if self.f3 else 0) for pair in pairs]
        return super().scores(i)[0], self.scale * np.array(bonus)

    def learn(self, i):
        self.take(i)
        shrunk, pair = self.outputs(self.played[-1])
        self.notes.append((shrunk, pair, self.targets[-1] - pair[1]))
        shrunk, pairs, left = map(torch.stack, zip(*self.notes, strict=True))
        for batch in self.minibatches():
            loss = self.loss(batch) + (self.f2(shrunk) - left)[batch].square().mean() / 2
            if self.f3:
                loss += (self.f3(pairs) + pairs[:, 2] - left)[batch].square().mean() / 2
            descend(loss, len(left), *filter(None, [self.f, self.f2, self.f3]))


class NeuralLinUCB(Plain):
    def build(self):
        super().build()
        self.a, self.b, self.heads = np.eye(self.f.m), np.zeros(self.f.m), []

    def scores(self, i):
        phi = self.f.hidden(torch.stack(self.vectors(i))).detach().numpy()
        inverse = np.linalg.inv(self.a)
        return phi @ inverse @ self.b, 0.3 * np.sqrt(np.diag(phi @ inverse @ phi.T))

    def loss(self, batch):
        fitted = (self.f.hidden(torch.stack(self.played)) * torch.stack(self.heads)).sum(dim=1)
        return ((fitted - torch.tensor(self.rewards)) / self.scale)[batch].square().mean() / 2

    def learn(self, i):
        self.take(i)
        phi = self.f.hidden(self.played[-1]).detach().numpy()
        self.a, self.b = self.a + np.outer(phi, phi), self.b + self.rewards[-1] * phi
        self.heads.append(torch.tensor(np.linalg.solve(self.a, self.b)))
        self.train()
        if self.policy.rebuild:
            phi = self.f.hidden(torch.stack(self.played)).detach().numpy()
            self.a, self.b = np.eye(self.f.m) + phi.T @ phi, phi.T @ self.rewards


class NPR(Plain):
    def scores(self, i):
        mean = np.array(super().scores(i)[0])
        untried = ~np.isin(np.arange(len(mean)), self.rows.logged[:i])
        return np.where(untried, mean.max(), mean), untried * self.scale

    def loss(self, batch):
        noise = 0.3 * stream("perturbations").normal(np.arange(i := len(self.rewards)) + (i << 26))
        noisy = self.targets + torch.tensor(noise / self.scale)
        return (self.f(torch.stack(self.played)) - noisy)[batch].square().mean() / 2


class NeuSquareCB(Plain):
    def as_loss(self, reward):
        return 1 - (reward - min(self.rewards, default=0)) / (np.ptp(self.rewards or [0]) or 1)

    def outputs(self, x):
        """With a last axis for the perturbed copies."""
        if not self.policy.perturbations:
            return self.f(x)[..., None]
        coins = stream("perturbations").uniform(0, self.policy.perturbations, len(self.f.start))
        signs = torch.tensor(np.sign(coins - 0.5))
        return self.f(x)[..., None] + 0.1 * signs @ (self.f.theta - self.f.start) / self.f.m**0.25

    def predicted(self, x):
        return self.as_loss(self.center + self.scale * self.outputs(x))

    def share(self, best, gap, arms):
        return 1 / (arms + gap)

    def scores(self, i):
        y = self.predicted(torch.stack(self.vectors(i))).mean(dim=1).detach().numpy()
        odds = self.share(y.min(), 3 * (len(y) * i) ** 0.5 * (y - y.min()), len(y))
        odds[y.argmin()] += 1 - odds.sum()
        return odds, 0.0

    def loss(self, batch):
        outputs = self.outputs(torch.stack(self.played))
        return (outputs - self.targets[:, None])[batch].square().mean() / 2

    def train(self):
        for batch in self.minibatches():
            descend(self.loss(batch), len(self.rewards), self.f)
            moved = self.f.theta.detach() - self.f.start
            self.f.theta.data = self.f.start + moved * min(1, self.policy.radius / moved.norm())


class NeuFastCB(NeuSquareCB):
    def mean_loss(self):
        return np.clip(self.as_loss(self.center), 1e-6, 1 - 1e-6)

    def predicted(self, x):
        return torch.sigmoid(self.outputs(x) + np.log(self.mean_loss() / (1 - self.mean_loss())))

    def share(self, best, gap, arms):
        return best / (arms * best + gap)

    def loss(self, batch):
        y, p = (
            torch.tensor(self.as_loss(np.array(self.rewards)))[:, None],
            self.predicted(torch.stack(self.played)),
        )
        log_loss = -(y * p.log() + (1 - y) * (1 - p).log())[batch].mean()
        return log_loss / (self.mean_loss() * (1 - self.mean_loss()))


class MuFasa(Plain):
    def build(self):
        self.nets = [Net(each.trainer) for each in (*self.policy._facets, self.policy._top)]
        self.zs = [[Z(len(net.start)) for _ in ["now", "start"]] for net in self.nets]
        self.sizes, self.own = self.policy._sizes, []

    def vectors(self, i):
        each = [Plain.vectors(self, i, size) for size in self.sizes]
        return [[x[a] for x, a in zip(each, arms, strict=True)] for arms in np.ndindex(self.sizes)]

    def inputs(self, combination):
        """Each network's: the facets' vectors, then 1 and the facets' outputs."""
        outputs = [net(x) for net, x in zip(self.nets, combination, strict=False)]
        return [*combination, torch.stack([torch.tensor(1.0).double(), *outputs])]

    def final(self, combination):
        top = self.inputs(combination)[-1]
        return self.nets[-1](top) + top[1:].sum()

    def gradients(self, combination):
        for net, zs, x in zip(self.nets, self.zs, self.inputs(combination), strict=True):
            yield from ((z, net.gradient(x.detach(), at_start)) for at_start, z in enumerate(zs))

    def scores(self, i):
        mean = [self.center + self.scale * self.final(c).item() for c in self.vectors(i)]
        return mean, [0.3 * sum(z.width(g) for z, g in self.gradients(c)) for c in self.vectors(i)]

    def learn(self, i):
        self.take(i)
        self.own.append(self.rows.facet_rewards[i])
        for z, g in list(self.gradients(self.played[-1])):
            z.add(g)
        own = np.ma.masked_invalid(self.own)
        own = (own - own.mean(axis=0)) / self.scale
        for batch in self.minibatches():
            loss = 0
            for t in batch:
                loss += (self.final(self.played[t]) - self.targets[t]) ** 2
                for k in np.flatnonzero(~own.mask[t]):
                    loss += (self.nets[k](self.played[t][k]) - own[t, k]) ** 2
            descend(loss / (2 * len(batch)), len(self.rewards), *self.nets)


class _GraphNet(Net):
    def __call__(self, nodes, theta=None):
        return super().__call__(nodes, theta).mean()


class GNNUCB(NeuralUCB):
    def __init__(self, bench):
        self.policy, self.rows, self.played, self.rewards = bench.policy, bench.rows, [], []
        self.center, self.scale, self.f, self.graphs = 0.0, 1.0, _GraphNet(self.policy._f), []
        self.z = Z(len(self.f.start))
        for nodes, edges in bench.log.layout.items["nodes", "edges"].rows():
            links = np.eye(len(nodes))
            for one, other in edges:
                links[one, other] = links[other, one] = 1
            sums = links @ nodes
            sums /= np.linalg.norm(sums, axis=1, keepdims=True)
            self.graphs.append(torch.tensor(np.column_stack([sums[:, 0] * 0 + 1, sums]) / 2**0.5))

    def vectors(self, i):
        return [self.graphs[action] for action in self.rows.candidates[i]]

    def loss(self, batch):
        return sum((self.f(self.played[t]) - self.targets[t]) ** 2 for t in batch) / (
            2 * len(batch)
        )
