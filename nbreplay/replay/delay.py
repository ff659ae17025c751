"""Rewards that arrive late wait here, from one batch to the next."""

from dataclasses import fields, replace

import numpy as np

from nbreplay.data.array_file import Arrays
from nbreplay.data.arrays import Array, frozen
from nbreplay.data.batch import Batch
from nbreplay.policies.protocol import Outcomes, Rounds
from nbreplay.policies.sampler import Decisions, Plan

_ROUNDS = [field.name for field in fields(Rounds) if field.name != "_items"]
_PLAN = ("hurdle", "draw_row", "slot", "count", "logged")


class Queue:
    """The rows that wait go in front of the next batch, as rows that teach and are not scored.

    Attributes:
        waiting: their arrays, and as `arrives` the row after which each reward is known.
    """

    def __init__(self, delay: int) -> None:
        self._delay = delay
        self.waiting: Arrays = {}
        self._joined: Arrays = {}

    def __len__(self) -> int:
        return len(self.waiting.get("arrives", ()))

    def join(
        self, batch: Batch, rounds: Rounds, outcomes: Outcomes, plan: Plan
    ) -> tuple[Rounds, Outcomes, Plan]:
        """A reward that arrives in the middle of an impression counts from its end."""
        new = {name: getattr(rounds, name) for name in _ROUNDS} | outcomes._asdict()
        new |= {name: getattr(plan, name) for name in _PLAN}
        new["arrives"], held = batch.last_row + self._delay, len(self)
        both = {name: self._after(self.waiting.get(name), values) for name, values in new.items()}
        ends = np.append(batch.last_row - batch.row[0], len(batch))
        plan = plan._replace(
            **{name: both[name] for name in _PLAN},  # type: ignore[arg-type]
            due=frozen(held + ends[(both["arrives"] - batch.row[0]).clip(0, len(batch))]),
            scored=self._after(np.zeros(held, np.bool_), plan.scored),
            taught=self._after(np.ones(held, np.bool_), plan.taught),
        )
        self._joined = both
        return *_parts(both, rounds), plan

    def keep(self, plan: Plan, out: Decisions) -> None:
        late = (plan.due >= len(plan.due)) & (out.accepted | plan.taught)
        self.waiting = {name: values[late] for name, values in self._joined.items()}
        self._joined = {}

    def rest(self, items: Array) -> tuple[Rounds, Outcomes]:
        """The rows that still wait, of which there must be some."""
        like = Rounds(**{name: self.waiting[name] for name in _ROUNDS}, _items=items)
        return _parts(self.waiting, like)

    @staticmethod
    def _after(first: Array | None, then: Array) -> Array:
        return then if first is None else frozen(np.concatenate([first, then]))


def _parts(arrays: Arrays, like: Rounds) -> tuple[Rounds, Outcomes]:
    rounds = replace(like, **{name: frozen(arrays[name]) for name in _ROUNDS})
    return rounds, Outcomes(*(frozen(arrays[name]) for name in Outcomes._fields))
