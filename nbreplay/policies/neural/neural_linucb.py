"""Neural-LinUCB."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np

from nbreplay.arrays import Floats, Ints
from nbreplay.errors import require
from nbreplay.policies.compiled import CompiledPolicy, KernelArgs, KernelRounds
from nbreplay.policies.linear.base import check_arithmetic
from nbreplay.policies.linear.reward_scale import RewardScale
from nbreplay.policies.linear.ridge import RidgeBank
from nbreplay.policies.neural.base import NeuralPolicy
from nbreplay.policies.neural.head import Head, replay_head
from nbreplay.policies.neural.networks.device import floats, torch
from nbreplay.policies.parameters import NonNegative
from nbreplay.policies.protocol import Choice, Rounds, Setup
from nbreplay.policies.sampling.sampler import GREEDY, Cursor, Scores

_ALPHA = 1.0


@dataclass(kw_only=True)
class NeuralLinUCB(CompiledPolicy, NeuralPolicy):
    """LinUCB on a network's last hidden layer φ.

    A and b take in every reward at once. At each update φ is trained on Σ(θᵢ·φ(xᵢ) − rᵢ)², with
    θᵢ the head as it was just after reward i. Xu, Wen, Zhao and Gu (2022), arXiv:2012.01780.

    Departures: training is that of `neuralucb`, and so is its schedule; `update_every` is the
    paper's H. With `alpha` unset, rewards are standardised as for `linucb`. `rebuild` is not in
    the paper, which keeps A and b as the old φ made them.
    """

    alpha: Annotated[
        NonNegative | None,
        f"The bonus's weight, in the rewards' units. Unset: {_ALPHA:g} standard deviation.",
    ] = None
    rebuild: Annotated[bool, "After each training, make A and b anew from the history."] = False

    def start(self, setup: Setup) -> None:
        self._units = self.width
        if self.network is not None:
            # A module's last hidden layer is known only once it has run.
            NeuralPolicy.start(self, setup)
            hidden = self._f.run(self._played(np.zeros(1, dtype=np.int64)))[1]
            require(bool(hidden), "its network needs a last layer that is a torch.nn.Linear.")
            self._units = hidden[-1].shape[-1]
        NeuralPolicy.start(self, setup)

    def _note_widths(self, setup: Setup) -> Mapping[str, int]:
        return {"heads": self._units}

    def _build(self, setup: Setup) -> None:
        super()._build(setup)
        self._ridges = RidgeBank.prior(1, 1, self._units, 2, self.ridge, factored=False)
        alpha = _ALPHA if self.alpha is None else self.alpha
        self._rewards = RewardScale(self.alpha is None, alpha, self._keep("rewards", np.zeros(3)))
        self._used, self._targets = np.zeros(self._units, np.int64), np.zeros(2)

    def _arrays(self, whole: bool) -> dict[str, Any]:
        return super()._arrays(whole) | self._ridges.arrays("head", whole=True)

    _has_narrow_tiles = False

    def _scores(self, rounds: int, width: int) -> Scores:
        return Scores.empty(GREEDY, 0.0, rounds, width, 0)

    def _choose(self, rounds: Rounds) -> Choice:
        return self.choose(rounds)

    def _features(self, rounds: Rounds) -> Floats:
        with self._working():
            return floats(self._f.run(self._shown(rounds))[1][-1])

    def _waiting_features(self, rounds: Rounds, rows: Ints, task: KernelArgs) -> Floats:
        """In chunks of a tile's shape, so that no digit depends on how many rows wait."""
        chunks = []
        for start in range(0, len(rows), self.tile_rows):
            at = np.resize(rows[start : start + self.tile_rows], self.tile_rows)
            some = rounds._take(at)
            if not task.outcomes.side.shape[1] and not task.outcomes.drawn.shape[1]:
                logged = np.arange(self.tile_rows)[:, None], task.plan.logged[at, None]
                some = replace(
                    some, candidates=some.candidates[logged], _arm_lists=some._arm_lists[logged]
                )
            else:
                some = some._of_width(self.tile_width)
            chunks.append(self._features(some))
        return np.concatenate(chunks) if chunks else np.zeros((0, 1, self._units))

    def _run(self, rounds: Rounds, task: KernelArgs, cursor: Cursor) -> None:
        plan, seen = task.plan, KernelRounds.of(rounds, rounds.context, rounds._arm_lists)
        while not cursor.finished(plan):
            row, waiting, shown = cursor.row, cursor.waiting, np.zeros((0, 0, 0))
            first = end = row
            if row < len(rounds) and not cursor.owes(plan):
                if plan.scored[row]:
                    tile, first, end = rounds._tile(row, self.tile_rows, self.tile_width)
                    shown = self._features(tile)
                else:
                    end += int(np.append(plan.scored[row : row + self.tile_rows], True).argmax())
            due = np.arange(waiting, plan.due.searchsorted(end))
            features = self._waiting_features(rounds, due, task)
            heads = np.empty((features.shape[0] * (1 + features.shape[1]), self._units))
            head = Head(
                ridges=self._ridges,
                rewards=self._rewards,
                used=self._used,
                targets=self._targets,
                shown=shown,
                first=first,
                waiting=features,
                first_waiting=waiting,
                heads=heads,
                count=np.zeros(1, np.int64),
            )
            cursor.awaited = self.rewards_until_update()
            cursor.until(end)
            check_arithmetic(replay_head(head, seen, task))
            if head.count[0]:
                done = slice(waiting, cursor.waiting)
                rows = waiting + np.flatnonzero(task.out.accepted[done] | plan.taught[done])
                played = task.outcomes.played(plan.logged, task.out.chosen)
                feedback = task.outcomes.feedback(rounds, played, rows)
                self._buffer.add(feedback, slice(None), heads=heads)
                self._update_if_due()

    def _update(self, newest: int, steps: int) -> None:
        kept = self._buffer
        for places, pace in self._minibatches(steps):
            _, activations = self._f.run(inputs := self._played(places))
            heads = kept.column("heads", places) / kept.scale
            targets = kept.targets(places) + (self.alpha is not None) * kept.center / kept.scale
            errors = (activations[-1][:, 0] * heads).sum(dim=1) - targets
            self._f.descend(inputs, activations, errors[:, None] * heads, *pace)
        if self.rebuild:
            self._rebuild()

    def _rebuild(self) -> None:
        kept, units = self._buffer, self._units
        sums = torch.zeros(units + 2, units, dtype=torch.float64)
        for places in np.array_split(np.arange(len(kept)), -(-len(kept) // 4096)):
            features = self._f.run(self._played(places))[1][-1][:, 0].double()
            targets = torch.as_tensor(np.stack([kept.rewards[places], np.ones(len(places))]))
            sums.addmm_(torch.cat([features.T, targets]), features)
        values = floats(sums)
        self._ridges.fill(1, values[:units] + self.ridge * np.eye(units), values[units:])
