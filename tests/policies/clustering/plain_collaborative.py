"""The collaborative policies straight from their formulas, keeping nothing but each user's sums.

They share with the real ones only what is drawn at the start: graphs, seeds and weights.
"""

import numpy as np
import torch
from scipy.sparse.csgraph import connected_components

from tests.policies.neural.plain_neural import RATE, Net, NeuralUCB, Plain, Z, descend, stream


def doubt(rounds):
    return np.sqrt((1 + np.log(1 + rounds)) / (1 + rounds))


def adjacency(graph, nodes):
    links = np.zeros((nodes, nodes), bool)
    links[tuple(graph.edges.T)] = True
    return links | links.T


def component(links, node):
    labels = connected_components(links)[1]
    return np.flatnonzero(labels == labels[node])


class Linear:
    def __init__(self, bench):
        self.policy, self.rows, self.t = bench.policy, bench.rows, 0
        self.n, self.d, self.alpha = (
            len(bench.log.users),
            self.vectors(0).shape[1],
            bench.policy.alpha,
        )
        self.s, self.b = np.zeros((self.n, self.d, self.d)), np.zeros((self.n, self.d))
        self.rounds = np.zeros(self.n)
        self.build()

    def build(self):
        pass

    def vectors(self, i):
        if self.policy.encoding == "block":
            return np.kron(np.eye(self.rows.candidates.shape[1]), self.rows.context[i])
        return np.hstack([self.rows.arm_lists[i], self.rows.items[self.rows.candidates[i]]])

    def inverse(self, users):
        return np.linalg.inv(np.eye(self.d) + self.s[users].sum(axis=0))

    def w(self, *users):
        return self.inverse(list(users)) @ self.b[list(users)].sum(axis=0)

    def width(self, x, *users):
        return np.sqrt(x @ self.inverse(list(users)) @ x)

    def gap(self, one, other):
        return np.linalg.norm(self.w(one) - self.w(other))

    def scores(self, i):
        found = [
            self.score(self.rows.user[i], x, a)
            for x, a in zip(self.vectors(i), self.rows.candidates[i], strict=True)
        ]
        return np.transpose(found)

    def score(self, user, x, action):
        members = self.cluster(user, action)
        return self.w(*members) @ x, self.alpha * self.width(x, *members) * np.log(
            self.t + 1
        ) ** 0.5

    def teach(self, user, x, reward):
        self.s[user] += np.outer(x, x)
        self.b[user] += reward * x
        self.rounds[user] += 1

    def learn(self, i):
        user, x = self.rows.user[i], self.vectors(i)[self.rows.logged[i]]
        self.t += 1
        self.teach(user, x, self.rows.reward[i])
        self.regroup(user, x, self.rows.action[i])


class CLUB(Linear):
    def build(self):
        self.links = adjacency(self.policy._graph, self.n)

    def cluster(self, user, action):
        return component(self.links, user)

    def regroup(self, user, x, action):
        for other in np.flatnonzero(self.links[user]):
            if self.gap(user, other) > self.policy.split * doubt(self.rounds[[user, other]]).sum():
                self.links[user, other] = self.links[other, user] = False


class DynUCB(Linear):
    def build(self):
        self.label = self.policy._clusters.label[0].copy()

    def cluster(self, user, action):
        return np.flatnonzero(self.label == self.label[user])

    def regroup(self, user, x, action):
        def gap(k):
            return np.linalg.norm(self.w(user) - self.w(*np.flatnonzero(self.label == k)))

        self.label[user] = min([self.label[user], *range(self.policy.clusters)], key=gap)


class SCLUB(Linear):
    def build(self):
        self.sets, self.phase_ends = [{"users": set(range(self.n))}], 0

    def own(self, user):
        return next(each for each in self.sets if user in each["users"])

    def cluster(self, user, action):
        return self.own(user)["users"]

    def now(self, cluster):
        return self.w(*cluster["users"]), self.rounds[list(cluster["users"])].sum()

    def learn(self, i):
        if self.t == self.phase_ends:
            self.marked, self.phase_ends = set(), 2 * self.t + 2
            for each in self.sets:
                each["pivot"] = self.now(each)
        super().learn(i)

    def regroup(self, user, x, action):
        old, split = self.own(user), self.policy.split
        self.often = (self.policy.frequency or np.inf) * doubt(self.t) * self.t
        (pivot, pivot_rounds), own = old["pivot"], self.rounds[user]
        strays = np.linalg.norm(self.w(user) - pivot) > split * (doubt(own) + doubt(pivot_rounds))
        if strays or np.abs(self.rounds[list(old["users"])] - own).max() > 2 * self.often:
            old["users"].remove(user)
            self.sets = [each for each in self.sets if each["users"]]
            self.sets.append({"users": {user}, "pivot": (self.w(user), own)})
        self.marked.add(user)
        new = self.own(user)
        self.merge(new)
        if old is not new and old["users"]:
            self.merge(old)

    def merge(self, cluster):
        def apart(other):
            (w, rounds), (v, more) = self.now(cluster), self.now(other)
            often = abs(rounds / len(cluster["users"]) - more / len(other["users"])) < self.often
            bound = self.policy.split * (doubt(rounds) + doubt(more))
            return np.linalg.norm(w - v) / bound if often else np.inf

        ready = [each for each in self.sets if each["users"] <= self.marked and each is not cluster]
        if (
            cluster["users"] <= self.marked
            and ready
            and apart(other := min(ready, key=apart)) < 0.5
        ):
            gone, kept = sorted([other, cluster], key=lambda each: len(each["users"]))
            kept["users"], gone["users"] = kept["users"] | gone["users"], set()
            self.sets = [each for each in self.sets if each["users"]]


class CAB(Linear):
    def near(self, user, x):
        views = np.array([(self.w(j) @ x, self.alpha * self.width(x, j)) for j in range(self.n)])
        asked = np.isin(range(self.n), [user, *self.policy._neighbours.sample])
        return views, asked & (abs(views[:, 0] - views[user, 0]) <= views[:, 1] + views[user, 1])

    def score(self, user, x, action):
        views, near = self.near(user, x)
        return views[near].mean(axis=0)

    def learn(self, i):
        user, x = self.rows.user[i], self.vectors(i)[self.rows.logged[i]]
        views, near = self.near(user, x)
        sure = views[:, 1] < self.policy.gamma / 4
        for each in np.flatnonzero(near & sure) if sure[user] else [user]:
            self.teach(each, x, self.rows.reward[i])


class COFIBA(Linear):
    def build(self):
        self.first = adjacency(self.policy._graph, self.n)
        self.graphs, self.items = [self.first.copy()], self.rows.items
        self.item_links = adjacency(self.policy._item_graph, len(self.items))
        self.item_cluster = np.zeros(len(self.items), int)

    def cluster(self, user, action):
        return component(self.graphs[self.item_cluster[action]], user)

    def close(self, user, x):
        def near(other):
            reach = self.policy.split * (self.width(x, user) + self.width(x, other))
            return abs((self.w(user) - self.w(other)) @ x) <= reach

        return np.array([joined and near(other) for other, joined in enumerate(self.first[user])])

    def regroup(self, user, x, action):
        graph = self.graphs[self.item_cluster[action]]
        graph[user] = graph[:, user] = graph[user] & self.close(user, x)
        for other in np.flatnonzero(self.item_links[action]):
            room = len(self.graphs) < self.policy.item_clusters
            if room and (self.close(user, self.items[other]) != graph[user]).any():
                self.item_links[action, other] = self.item_links[other, action] = False
                sides = component(self.item_links, action), component(self.item_links, other)
                if other not in sides[0]:
                    self.item_cluster[min(sides, key=len)] = len(self.graphs)
                    self.graphs.append(self.first.copy())


class LOCB(Linear):
    def build(self):
        self.clusters = {seed: set(range(self.n)) for seed in self.policy._seeds}
        self.final = set()

    def score(self, user, x, action):
        views = np.array([(self.w(j) @ x, self.alpha * self.width(x, j)) for j in range(self.n)])
        holding = [list(each) for each in self.clusters.values() if user in each] or [[user]]
        return max((views[each].mean(axis=0) for each in holding), key=sum)

    def regroup(self, user, x, action):
        logs = 2 * self.d * np.log(self.t) + 2 * np.log(2 / 0.1)
        bounds = self.policy.radius * (0.1 * logs**0.5 + 1) / np.sqrt(1 + self.rounds)
        for seed, members in self.clusters.items():
            if user in members and seed not in self.final:
                asked = members if user == seed else [user]
                members -= {j for j in asked if self.gap(j, seed) > bounds[j] + bounds[seed]}
                if all(bounds[j] < self.policy.gamma / 8 for j in members):
                    self.final.add(seed)


class Blended:
    """The estimates of a cluster, of the user and of all users, stacked."""

    def __init__(self, inner):
        self.inner, self.weights, self.parts, self.targets = inner, np.eye(3)[0], [], []

    def views(self, user, x, action):
        inner, everyone = self.inner, range(self.inner.n)
        times = inner.alpha * (1 if isinstance(inner, LOCB) else np.log(inner.t + 1) ** 0.5)
        others = [(inner.w(*who) @ x, times * inner.width(x, *who)) for who in ([user], everyone)]
        return np.transpose([inner.score(user, x, action), *others])

    def scores(self, i):
        rows, found = self.inner.rows, []
        for x, action in zip(self.inner.vectors(i), rows.candidates[i], strict=True):
            means, bonuses = self.views(rows.user[i], x, action)
            bonus = np.average(bonuses, weights=self.weights) if self.weights.any() else bonuses[0]
            found.append((self.weights @ means, bonus))
        return np.transpose(found)

    def learn(self, i):
        rows = self.inner.rows
        if i > 1:
            x, scale = self.inner.vectors(i)[rows.logged[i]], rows.reward[:i].std()
            self.parts.append(self.views(rows.user[i], x, rows.action[i])[0] / scale)
            self.targets.append(rows.reward[i] / scale)
            weighted = np.transpose(self.parts) * (np.arange(3, i + 2) / (i + 1)) ** 2
            gram, moment = weighted @ self.parts + np.eye(3), weighted @ self.targets + np.eye(3)[0]
            for j in range(3):
                step = (moment[j] - gram[j] @ self.weights) / gram[j, j]
                self.weights[j] = max(self.weights[j] + step, 0)
        self.inner.learn(i)


class GOBLin(Linear):
    """LinUCB on the long vectors."""

    def __init__(self, bench):
        super().__init__(bench)
        links = np.zeros((self.n, self.n))
        for one, other, weight in bench.log.layout.user_graph.rows():
            links[one, other] = links[other, one] = weight
        self.mix = self.mixing(links)
        self.inverse_a, self.long_b = np.eye(self.n * self.d), np.zeros(self.n * self.d)

    def mixing(self, links):
        values, vectors = np.linalg.eigh(np.eye(self.n) + np.diag(links.sum(axis=0)) - links)
        return vectors / np.sqrt(values) @ vectors.T

    def score(self, user, x, action):
        long = np.kron(self.mix[:, user], x)
        through = self.inverse_a @ long
        return through @ self.long_b, self.alpha * np.sqrt(through @ long)

    def learn(self, i):
        long = np.kron(self.mix[:, self.rows.user[i]], self.vectors(i)[self.rows.logged[i]])
        through = self.inverse_a @ long
        self.inverse_a -= np.outer(through, through / (1 + through @ long))
        self.long_b += self.rows.reward[i] * long


class CoLin(GOBLin):
    def mixing(self, links):
        return (links + np.eye(self.n)) / (links + np.eye(self.n)).sum(axis=0)


class _Concatenated(Plain):
    def __init__(self, bench):
        self.policy, self.rows, self.played, self.rewards = bench.policy, bench.rows, [], []
        self.center, self.scale, self.users = 0.0, 1.0, []
        self.n, self.m, logged = (
            len(bench.log.users),
            bench.policy.width,
            self.rows.logged_arm_features,
        )
        arms = (self.rows.arm_lists - logged.mean(axis=0)) / logged.std(axis=0)
        self.x = torch.tensor(np.pad(arms, [(0, 0), (0, 0), (2, 0)]))
        self.x[:, :, 1] = 1
        self.x /= (1 + arms.shape[2]) ** 0.5
        self.build()

    def vectors(self, i):
        return list(self.x[i])

    def minibatches(self):
        t, shape = len(self.rewards), (self.policy.steps, self.policy.minibatch)
        return (
            (stream("minibatches").uniform(t, *shape) * t).astype(int)
            if np.ptp(self.rewards)
            else []
        )

    def take(self, i):
        super().take(i)
        self.users.append(self.rows.user[i])

    def asked(self, user):
        return [user, *(j for j in self.policy._sample if j >= 0 and j != user)]


class Row(Net):
    """One user's row of a table."""

    def __init__(self, table, m):
        self.m, self.start = m, table.initial.double()
        self.theta = self.start.clone().requires_grad_()
        self.adam = torch.optim.Adam([self.theta], lr=RATE)


class MCNB(_Concatenated):
    def build(self):
        self.nets = [Row(self.policy._users, self.m) for _ in range(self.n)]
        self.meta, self.groups = Row(self.policy._users, self.m), []

    def group(self, user, x):
        own, reach = self.nets[user](x), self.policy.closeness / self.scale
        return [j for j in self.asked(user) if abs(self.nets[j](x) - own) <= reach]

    def adapted(self, group, key):
        theta = self.meta.theta.detach().clone().requires_grad_()
        members, records = [j for j in group if j in self.users], []
        for one, other in (
            stream("groups").uniform(key, self.policy.meta_sample, 2) if members else []
        ):
            own = np.flatnonzero(np.array(self.users) == members[int(one * len(members))])
            records.append(own[int(other * len(own))])
        for _ in range(self.policy.meta_steps if records else 0):
            errors = self.meta(torch.stack(self.played)[records], theta) - self.targets[records]
            (gradient,) = torch.autograd.grad(errors.square().mean() / 2, theta)
            theta = theta - gradient * min(self.policy.meta_rate, 0.1 / gradient.norm())
        return theta.detach().requires_grad_()

    def scores(self, i):
        found = []
        for x in self.vectors(i):
            theta = self.adapted(self.group(self.rows.user[i], x), i)
            output = self.meta(x, theta)
            moved = (
                torch.autograd.grad(output, theta)[0] - self.meta.gradient(x, True) * self.m**0.5
            )
            bonus = self.policy.alpha * moved.norm().item() / self.m**0.25
            found.append((self.center + self.scale * output.item(), bonus))
        return np.transpose(found)

    def learn(self, i):
        self.take(i)
        self.groups.append(self.group(self.users[-1], self.played[-1]))
        if np.ptp(self.rewards):
            self.meta.theta = self.adapted(self.groups[-1], -len(self.rewards))
        for batch in self.minibatches():
            pairs = [(t, j) for t in batch for j in self.groups[t]]
            loss = sum((self.nets[j](self.played[t]) - self.targets[t]) ** 2 for t, j in pairs)
            descend(loss / (2 * len(batch)), len(self.rewards), *{self.nets[j] for _, j in pairs})


class GNB(_Concatenated):
    def build(self):
        policy, self.notes = self.policy, []
        tables = policy._f1, policy._f2, policy._exploit.slices, policy._explore.slices
        self.f1, self.f2, *self.slices = ([Row(t, self.m) for _ in range(self.n)] for t in tables)
        self.tops = [Row(each.top, self.m) for each in (policy._exploit, policy._explore)]
        inputs, signals, hidden = (each.double() for each in policy._along)
        self.directions = torch.cat([(inputs[:, None] * signals).flatten(0, 1), hidden])

    def shrunk(self, gradient):
        return torch.nn.functional.normalize(gradient @ self.directions, dim=0)

    def row(self, outputs):
        outputs = torch.tensor([each.item() for each in outputs], dtype=torch.float64)
        links = torch.exp(-((outputs[:, None] - outputs) ** 2) / (2 * self.policy.bandwidth**2))
        scale = torch.diag(links.sum(dim=0) ** -0.5)
        return (scale @ links @ scale).matrix_power(self.policy.hops)[0]

    def graph(self, which, asked, row, x):
        slices = (self.slices[which][j].theta[: -self.m].view(-1, self.m) for j in asked)
        hidden = torch.relu(sum(s * x @ theta for s, theta in zip(row, slices, strict=True)))
        return self.m**0.5 * hidden @ self.tops[which].theta

    def look(self, user, x):
        asked = self.asked(user)
        own = [self.shrunk(self.f1[j].gradient(x)) for j in asked]
        rows = (
            self.row(self.f1[j](x) for j in asked),
            self.row(self.f2[j](g) for j, g in zip(asked, own, strict=True)),
        )
        estimate = self.graph(0, asked, rows[0], x)
        *slopes, top = torch.autograd.grad(
            estimate, [*(self.slices[0][j].theta for j in asked), self.tops[0].theta]
        )
        gradient = self.shrunk(torch.cat([sum(slopes)[: -self.m], top]))
        return (
            estimate.item(),
            self.graph(1, asked, rows[1], gradient).item(),
            rows,
            own[0],
            gradient,
        )

    def scores(self, i):
        found = np.transpose([self.look(self.rows.user[i], x)[:2] for x in self.vectors(i)])
        return self.center + self.scale * found[0], self.scale * found[1]

    def learn(self, i):
        self.take(i)
        user, x, target = self.users[-1], self.played[-1], self.targets[-1]
        estimate, _, *rest = self.look(user, x)
        self.notes.append((*rest, target - self.f1[user](x).item(), target - estimate))
        for batch in self.minibatches():
            loss, used = 0, set(self.tops)
            for t in batch:
                (rows, own, gradient, own_left, left), user = self.notes[t], self.users[t]
                asked, x = self.asked(user), self.played[t]
                loss += (self.f1[user](x) - self.targets[t]) ** 2 + (
                    self.f2[user](own) - own_left
                ) ** 2
                loss += (self.graph(0, asked, rows[0], x) - self.targets[t]) ** 2
                loss += (self.graph(1, asked, rows[1], gradient) - left) ** 2
                used |= {
                    self.f1[user],
                    self.f2[user],
                    *(each[j] for each in self.slices for j in asked),
                }
            descend(loss / (2 * len(batch)), len(self.rewards), *used)


class AGGUCB(_Concatenated, NeuralUCB):
    """Each action is a group."""

    def build(self):
        self.f, self.raw, self.count = Net(self.policy._f), [], self.x.shape[1]
        self.z, self.graph = (
            Z(len(self.f.start)),
            torch.full((self.count,) * 2, 1 / self.count).double(),
        )

    def lifted(self, x, group):
        return self.count**0.5 * torch.kron(self.graph[group], x)

    def vectors(self, i):
        return [self.lifted(x, group) for group, x in enumerate(self.x[i])]

    def learn(self, i):
        self.take(i)
        self.z.add(self.f.gradient(self.played[-1]))
        self.raw.append((self.x[i, self.rows.logged[i]], self.rows.logged[i]))
        waves, phases = self.policy._waves.double(), self.policy._phases.double()
        means = torch.zeros(self.count, len(phases), dtype=torch.float64)
        for group in {group for _, group in self.raw}:
            own = torch.stack([x for x, each in self.raw if each == group])
            means[group] = (2 / len(phases)) ** 0.5 * torch.cos(own @ waves + phases).mean(dim=0)
        links = torch.exp(-(torch.cdist(means, means) ** 2) / self.policy.bandwidth)
        scale = torch.diag(links.sum(dim=0) ** -0.5)
        self.graph = (scale @ links @ scale).matrix_power(self.policy.hops)
        self.played = [self.lifted(*each) for each in self.raw]
        self.train()
