"""Graph neural bandits."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from msgspec import Meta

from nbreplay.arrays import Ints
from nbreplay.policies.neural.eenet import Projections
from nbreplay.policies.neural.networks.device import Tensor, array, floats, tensor, torch
from nbreplay.policies.neural.per_user import Pace, PerUser, UserWeights
from nbreplay.policies.parameters import Positive
from nbreplay.policies.protocol import Greedy, Rounds, Setup


class _Pass(NamedTuple):
    """What is worked out for [n, K] arms. `own` is the served user's f₁, with its gradient."""

    own: Tensor
    own_gradient: Tensor
    exploit_row: Tensor
    explore_row: Tensor
    estimate: Tensor
    gradient: Tensor
    bonus: Tensor


class _GraphNet(NamedTuple):
    """A graph network. A user's slice of Θ is its row's first layer; the output layer is apart."""

    slices: UserWeights
    top: UserWeights

    @property
    def output(self) -> Tensor:
        return self.top.values[0]

    def run(self, who: Tensor, row: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
        """[n, K] outputs and their activations, for [n, K, S] rows of the graph.

        The sample's slices are the same in all rounds, so they take a single product.
        """
        own, sample = (
            self.slices.layers(self.slices.values[at])[0] for at in (who[:, 0], who[0, 1:])
        )
        mixed = (row[..., 1:, None] * x[..., None, :]).flatten(2) @ sample.flatten(0, 1)
        hidden = mixed.addcmul_(x @ own, row[..., :1]).relu_()
        return math.sqrt(len(self.output)) * hidden @ self.output, hidden

    def fit(self, who: Tensor, row: Tensor, x: Tensor, targets: Tensor, pace: Pace) -> None:
        """A step on [n, S] rows of the graph and [n, d] vectors."""
        outputs, hidden = self.run(who, row[:, None], x[:, None])
        errors = (outputs - targets[:, None]) * (math.sqrt(len(self.output)) / len(targets))
        each = x[:, :, None] * (hidden.sign() * self.output * errors[..., None])
        users, place = torch.unique(who, return_inverse=True)
        shares = row.new_zeros(len(row), len(users)).scatter_add_(1, place, row)
        slopes = torch.nn.functional.pad(shares.T @ each.flatten(1), (0, len(self.output)))
        self.slices.descend(users, slopes, pace)
        self.top.descend(users[:1] * 0, errors.T @ hidden[:, 0], pace)


@dataclass(kw_only=True)
class GNB(PerUser):
    """Scores an arm by two graph networks, over how alike the users find that arm.

    Each user has an EE-Net pair f₁ and f₂. Their outputs give two graphs by an RBF kernel,
    normalised as S = D^(−½)WD^(−½). A graph network reads σ(Σᵤ Sᵏᵢᵤ·Θᵤᵀx). The first learns the
    reward; the second reads the first one's gradient and learns what it leaves. The score is
    their sum. Qi, Ban and He (2023), arXiv:2308.10808. Memory: 24·(d + projections + 2)·m bytes
    a user.

    Departures: the graphs span the served user and a sample of others, the paper's own remedy.
    One linear layer follows the graph layer. Gradients are summed over users and shrunk as in
    `eenet`. Training is that of `neuralucb`, on the graphs as they were when the arm was played.
    The networks start from one linear model for all users, as in `mcnb`, unless shared=false.
    That model's confidence width is then added to the score, as in `linucb`.
    """

    projections: Projections = 16
    bandwidth: Annotated[Positive, "The kernel's, in standard deviations of the reward."] = 1.0
    hops: Annotated[int, Meta(ge=1, le=8), "k."] = 1

    def _note_widths(self, setup: Setup) -> Mapping[str, int]:
        gradients = dict.fromkeys(("own_gradient", "gradient"), self.projections)
        rows = dict.fromkeys(("exploit_row", "explore_row"), self.neighbours + 1)
        return gradients | rows | {"own_left": 1, "left": 1}

    def _build(self, setup: Setup) -> None:
        inputs, shrunk, users = self._layout(setup).inputs, self.projections, setup.users
        self._prepare(setup, 6 * (inputs + shrunk + 2) * self.width)
        self._f1 = self._table("f1", setup, users, inputs)
        self._f2 = self._table("f2", setup, users, shrunk)
        self._exploit, self._explore = (
            _GraphNet(
                self._table(name, setup, users, size), self._table(f"{name} output", setup, 1, 0)
            )
            for name, size in (("exploit", inputs), ("explore", shrunk))
        )
        draws = setup.stream("projections")
        self._along = [
            tensor(draws.normal(at, size, shrunk))
            for at, size in enumerate((inputs, self.width, self.width))
        ]

    def _shrunk(self, x: Tensor, hidden: Tensor, output: Tensor) -> Tensor:
        of_input, of_signal, of_hidden = self._along
        shrunk = ((hidden.sign() * output) @ of_signal).mul_(x @ of_input).add_(hidden @ of_hidden)
        return torch.nn.functional.normalize(shrunk, dim=-1)

    def _row(self, outputs: Tensor, counts: Tensor) -> Tensor:
        """[n, K, S] the served user's row of Sᵏ, from [n, S, K] outputs."""
        values, there = outputs.mT / self.bandwidth, counts[:, None].float()
        links = (values[..., None] - values[..., None, :]).square_().mul_(-0.5).exp_()
        scale = there / (links @ there[..., None])[..., 0].clamp_(min=1).sqrt_()
        row = scale[..., :1] * links[..., 0, :] * scale
        for _ in range(self.hops - 1):
            row = ((row * scale)[..., None, :] @ links)[..., 0, :] * scale
        return row

    def _pass(self, user: Ints, x: Tensor) -> _Pass:
        who, counts = self._who(user)
        first, hidden, output = self._f1.run(who, x[:, None])
        shrunk = self._shrunk(x[:, None], hidden, output[:, :, None])
        rows = self._row(first, counts), self._row(self._f2.run(who, shrunk)[0], counts)
        estimate, hidden = self._exploit.run(who, rows[0], x)
        gradient = self._shrunk(x * rows[0].sum(dim=-1, keepdim=True), hidden, self._exploit.output)
        bonus = self._explore.run(who, rows[1], gradient)[0]
        return _Pass(first[:, 0], shrunk[:, 0], *rows, estimate, gradient, bonus)

    def _outputs(self, places: Ints, record: int) -> Tensor:
        found = self._pass(self._buffer.columns["user"][places], self._played(places))
        return (found.estimate + found.bonus)[:, 0]

    def _choose(self, rounds: Rounds) -> Greedy:
        x, kept = self._shown(rounds), self._buffer
        found = self._pass(rounds.user, x)
        if not kept.total:
            return Greedy(0.0)
        trust = self._shared.trust
        estimate = kept.in_reward_units(self._shared(x) + trust * found.estimate)
        # Without the linear model's own bonus, it would stop exploring where the trust is 0.
        return Greedy(estimate, kept.scale * floats(trust * found.bonus + self._shared.width(x)))

    def _update(self, newest: int, steps: int) -> None:
        kept, users = self._buffer, self._buffer.columns["user"]
        self._fit_shared(newest, kept.rescale())
        for places in kept.newest(newest):
            x = self._played(places)
            found, targets = self._pass(users[places], x), self._targets(places, x[:, 0])
            notes = {
                "own_left": targets[:, None] - found.own,
                "left": targets[:, None] - found.estimate,
            }
            for name in ("own_gradient", "gradient", "exploit_row", "explore_row"):
                notes[name] = getattr(found, name)[:, 0]
            for name, values in notes.items():
                kept.columns[name][places] = array(values)
        for places, pace in self._minibatches(steps):
            who = self._who(users[places])[0]
            x = self._played(places)[:, 0]
            targets = self._targets(places, x)
            note = {name: kept.column(name, places) for name in notes}
            self._f1.fit(who[:, 0], x, targets, len(x), pace)
            self._f2.fit(who[:, 0], note["own_gradient"], note["own_left"][:, 0], len(x), pace)
            self._exploit.fit(who, note["exploit_row"], x, targets, pace)
            self._explore.fit(who, note["explore_row"], note["gradient"], note["left"][:, 0], pace)
