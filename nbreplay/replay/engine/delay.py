"""Rewards that arrive late wait here, from one batch to the next."""

import numpy as np

from nbreplay.arrays import Array, Floats, read_only
from nbreplay.data.batch import Batch
from nbreplay.data.features.sparse_rounds import SparseRounds
from nbreplay.policies.protocol import Outcomes, Rounds
from nbreplay.policies.sampling.sampler import Decisions, ReplayPlan
from nbreplay.storage.array_file import Arrays


class DelayQueue:
    """The rows whose rewards are late. They go before the next batch, to teach and not be scored.

    Attributes:
        waiting: their arrays, and as `arrives` the row after which each reward is known.
            Checkpoints store these keys, so they never change.
    """

    def __init__(self, delay: int) -> None:
        self._delay = delay
        self.waiting: Arrays = {}
        self._joined: Arrays = {}
        self._sparse: SparseRounds | None = None

    def __len__(self) -> int:
        return len(self.waiting.get("arrives", ()))

    def join(
        self, batch: Batch, rounds: Rounds, outcomes: Outcomes, plan: ReplayPlan
    ) -> tuple[Rounds, Outcomes, ReplayPlan]:
        """A reward that arrives in the middle of an impression counts from its end."""
        both: Arrays = {
            "row": rounds.row,
            "context": rounds.context,
            "candidates": rounds.candidates,
            "user": rounds.user,
            "_count": rounds._count,
            "_arm_lists": rounds._arm_lists,
            "reward": outcomes.reward,
            "side": outcomes.side,
            "facets": outcomes.facets,
            "hurdle": plan.accept_threshold,
            "draw_row": plan.draw_row,
            "slot": plan.slot,
            "count": plan.count,
            "logged": plan.logged,
            "arrives": batch.last_row + self._delay,
        }
        self._sparse = rounds._sparse
        if self.waiting and self._sparse:
            self._sparse = SparseRounds.stacked([SparseRounds.restored(self.waiting), self._sparse])
        if self.waiting:
            both = {name: _after(self.waiting[name], values) for name, values in both.items()}
        self._joined, held = both, len(self)
        ends = np.append(batch.last_row - batch.row[0], len(batch))
        plan = plan._replace(
            accept_threshold=both["hurdle"],
            draw_row=both["draw_row"],
            slot=both["slot"],
            count=both["count"],
            logged=both["logged"],
            due=read_only(held + ends[(both["arrives"] - batch.row[0]).clip(0, len(batch))]),
            scored=_after(np.zeros(held, np.bool_), plan.scored),
            taught=_after(np.ones(held, np.bool_), plan.taught),
        )
        rounds, joined = _rounds_and_outcomes(both, rounds._items, self._sparse)
        # A waiting row has one reward, whichever place it is looked up at.
        earlier = both["reward"][:held, None].repeat(outcomes.drawn.shape[1], axis=1)
        return rounds, joined._replace(drawn=_after(earlier, outcomes.drawn)), plan

    def keep(self, outcomes: Outcomes, plan: ReplayPlan, out: Decisions) -> None:
        """A late row is kept with the action that it is to teach in the place of the logged one."""
        late = np.flatnonzero((plan.due >= len(plan.due)) & (out.accepted | plan.taught))
        played = outcomes.played(plan.logged, out.chosen)
        reward, facets = outcomes.of_played(played, late)
        self.waiting = {name: values[late] for name, values in self._joined.items()}
        self.waiting |= {"logged": played[late], "reward": reward, "facets": facets}
        self.waiting |= self._sparse.take(late).arrays() if self._sparse else {}
        self._joined, self._sparse = {}, None

    def rest(self, items: Floats) -> tuple[Rounds, Outcomes]:
        """The rows that still wait, of which there must be some."""
        sparse = SparseRounds.restored(self.waiting) if "sparse.first_arm" in self.waiting else None
        return _rounds_and_outcomes(self.waiting, items, sparse)


def _after(first: Array, then: Array) -> Array:
    return read_only(np.concatenate([first, then]))


def _rounds_and_outcomes(
    stored: Arrays, items: Floats, sparse: SparseRounds | None
) -> tuple[Rounds, Outcomes]:
    arrays = {name: read_only(values) for name, values in stored.items()}
    rounds = Rounds(
        row=arrays["row"],
        context=arrays["context"],
        candidates=arrays["candidates"],
        user=arrays["user"],
        _count=arrays["_count"],
        _arm_lists=arrays["_arm_lists"],
        _items=items,
        _sparse=sparse,
    )
    own = {name: arrays[name] for name in ("side", "facets", "logged")}
    return rounds, Outcomes.plain(arrays["reward"])._replace(**own)
