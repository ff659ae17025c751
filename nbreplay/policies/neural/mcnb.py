"""M-CNB."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from nbreplay.arrays import Ints
from nbreplay.policies.neural.networks.device import Tensor, array, floats, tensor, torch
from nbreplay.policies.neural.per_user import PerUser
from nbreplay.policies.parameters import NonNegative, Positive
from nbreplay.policies.protocol import Greedy, Rounds, Setup

_CLOSENESS, _ALPHA = 0.4, 0.01
_RECENT = 256
_LONGEST_STEP = 0.1

Layers = tuple[Tensor, Tensor]


@dataclass(kw_only=True)
class MCNB(PerUser):
    """Adapts one meta network to the users who expect the same of an arm as the served one.

    Each user has a network. An arm's group is those whose prediction lies near the user's. Θ
    takes SGD steps on a sample of that group's history, and the arm scores the adapted prediction
    plus α·|∇f(x; Θ) − ∇f(x; θ₀)|/m^¼. After the reward the played arm's Θ is kept, and its
    group's networks learn. Ban, Qi, Wei, Liu and He (2024), arXiv:2408.05586. Memory:
    12·(d + 1)·m bytes a user, and 2 kB.

    Departures: groups are formed within a sample of users, and draw on each one's last 256
    rewards. The bonus's two terms that are alike for all arms are left out. A step of Θ is at
    most 0.1 long. The kept Θ is adapted anew, on a sample that may hold the new reward, when the
    schedule of `neuralucb` brings an update; users' networks train as its network does. Unless
    shared=false, the networks learn what one ridge regression on all users' rewards leaves, and
    their output is scaled down as far as it fails to predict new rewards.
    """

    closeness: Annotated[
        NonNegative | None,
        f"γ(ν − 1)/ν, in the rewards' units. Unset: {_CLOSENESS:g} standard deviations.",
    ] = None
    alpha: Annotated[
        NonNegative | None,
        f"The bonus's weight, in the rewards' units. Unset: {_ALPHA:g} standard deviations.",
    ] = None
    meta_steps: Annotated[int, Meta(ge=1, le=1000), "SGD steps of one adaptation."] = 1
    meta_sample: Annotated[int, Meta(ge=1, le=4096), "Records that an adaptation sees."] = 16
    meta_rate: Annotated[Positive, "SGD's learning rate."] = 0.01

    def _note_widths(self, setup: Setup) -> Mapping[str, int]:
        return {"group": self.neighbours + 1}

    def _build(self, setup: Setup) -> None:
        inputs = self._layout(setup).inputs
        self._prepare(setup, 3 * (inputs + 1) * self.width + 2 * _RECENT)
        self._users = self._table("users", setup, setup.users, inputs)
        self._meta = self._keep("meta", self._users.initial.clone())
        self._recent = self._keep("recent", np.zeros((setup.users, _RECENT), dtype=np.int64))
        self._rounds = self._keep("rounds", np.zeros(setup.users, dtype=np.int64))
        self._draws = setup.stream("groups")

    def _groups(self, user: Ints, x: Tensor) -> tuple[Ints, Tensor]:
        """[n, S] users, and [n, K, S] whether each is in an arm's group."""
        who, counts = self._who(user)
        predicted = self._users.run(who, x[:, None])[0]
        reach = self._in_units(self.closeness, _CLOSENESS) / self._buffer.scale
        return array(who), (((predicted - predicted[:, :1]).abs() <= reach) & counts[..., None]).mT

    def _history(self, keys: Ints, who: Ints, group: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """[n, K, sample] vectors, targets and weights: a member, then one of its rewards."""
        kept, draws = self._buffer, self._draws.uniform(keys, 1, self.meta_sample, 2)
        members = (group & tensor(self._rounds[who] > 0)[:, None]).cumsum(dim=-1)
        ranks = (tensor(draws[..., 0]) * members[..., -1:]).long()
        places = array(torch.searchsorted(members.contiguous(), ranks, right=True)) % who.shape[1]
        user = who[np.arange(len(who))[:, None, None], places]
        slot = (draws[..., 1] * np.minimum(self._rounds[user], _RECENT)).astype(np.int64)
        records = self._recent[user, slot]
        usable = (self._rounds[user] > 0) & (records >= kept.total - kept.capacity)
        distinct, inverse = np.unique(records % kept.capacity, return_inverse=True)
        at = tensor(inverse.reshape(records.shape))
        weights = tensor(usable / self.meta_sample)
        x = self._played(distinct)[:, 0]
        return x[at], self._targets(distinct, x)[at], weights

    def _adapted(self, x: Tensor, targets: Tensor, weights: Tensor) -> Layers:
        """Θ's layers after SGD, for any leading axes of [sample, d] vectors."""
        (first, output), root = self._users.layers(self._meta), math.sqrt(self.width)
        for _ in range(self.meta_steps):
            hidden = (x @ first).relu_()
            errors = (root * (hidden @ output[..., None])[..., 0] - targets) * weights * root
            by_first = (x * errors[..., None]).mT @ hidden.sign() * output[..., None, :]
            by_output = (errors[..., None, :] @ hidden)[..., 0, :]
            length = (by_first.square().sum(dim=(-1, -2)) + by_output.square().sum(dim=-1)).sqrt()
            rate = (_LONGEST_STEP / length).clamp(max=self.meta_rate)[..., None]
            first, output = first - rate[..., None] * by_first, output - rate * by_output
        return first, output

    def _hidden(self, keys: Ints, user: Ints, x: Tensor) -> Layers:
        """[n, K, m] the adapted networks' activations, and their output layers."""
        first, output = self._adapted(*self._history(keys, *self._groups(user, x)))
        return (x[..., None, :] @ first)[..., 0, :].relu_(), output

    def _outputs(self, places: Ints, record: int) -> Tensor:
        keys, user = -1 - record - np.arange(len(places)), self._buffer.columns["user"][places]
        hidden, output = self._hidden(keys, user, self._played(places))
        return math.sqrt(self.width) * (hidden * output).sum(dim=-1)[:, 0]

    def _choose(self, rounds: Rounds) -> Greedy:
        x, root, trust = self._shown(rounds), math.sqrt(self.width), self._shared.trust
        hidden, output = self._hidden(rounds.row, rounds.user, x)
        first_at_start, output_at_start = self._users.layers(self._users.initial)
        at_start = (x @ first_at_start).relu_()
        signals = hidden.sign() * output - at_start.sign() * output_at_start
        moved = x.square().sum(-1) * signals.square().sum(-1) + (hidden - at_start).square().sum(-1)
        own = root * (hidden * output).sum(dim=-1)
        estimate = self._buffer.in_reward_units(self._shared(x) + trust * own)
        bonus = self._in_units(self.alpha, _ALPHA) * math.sqrt(root) * floats(moved.sqrt())
        return Greedy(estimate, bonus) if self._buffer.total else Greedy(0.0)

    def _update(self, newest: int, steps: int) -> None:
        kept, chunks = self._buffer, self._buffer.newest(newest)
        self._fit_shared(newest, varied := kept.rescale())
        users, record = kept.columns["user"], kept.total - sum(map(len, chunks))
        for offset, user in enumerate(users[np.concatenate(chunks)].tolist()):
            self._recent[user, self._rounds[user] % _RECENT] = record + offset
            self._rounds[user] += 1
        for places in chunks:
            who, group = self._groups(users[places], self._played(places))
            kept.columns["group"][places] = array(group[:, 0])
            samples = self._history(-1 - record - np.arange(len(places)), who, group)
            for sample in zip(*(each[:, 0] for each in samples), strict=True) if varied else ():
                torch.cat([each.flatten() for each in self._adapted(*sample)], out=self._meta)
            record += len(places)
        for places, pace in self._minibatches(steps):
            row, member = kept.column("group", places).nonzero().T
            x, trained = self._played(places)[row, 0], self._who(users[places])[0][row, member]
            self._users.fit(trained, x, self._targets(places[array(row)], x), len(places), pace)
