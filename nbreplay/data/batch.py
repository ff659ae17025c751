"""Checked rows of a log, as arrays."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace

import numpy as np
import polars as pl

from nbreplay.arrays import Array, Floats, Ints, Mask, constant, numbers, read_only
from nbreplay.data.source import ROW, Source


def by_candidate(metric: str) -> str:
    """The name under which a batch's frame holds a metric's value for each candidate."""
    return f"__nbreplay_each_{metric}"


@dataclass(frozen=True)
class Batch:
    """n checked rows, as read-only arrays. K is the most candidates that any row of the log has.

    Attributes:
        frame: the raw columns that were read. A metric's holds the logged action's value.
        row: [n] the row's number among those that reach the policies.
        first_row, last_row: [n] the ends of the row's impression.
        candidates: [n, K] indices of the actions on offer, then -1.
        count: [n] how many are on offer.
        logged: [n] the logged action's place in `candidates`.
        action: [n] its index.
        reward, gross_reward: [n] after and before `--action-cost`. Both are net of the role
            `costs`, and corrected where a judge scores the rows.
        propensity: [n] its probability; NaN in a log that has none.
        weight: [n] how many events the row stands for.
        slot: [n] the position, from 0.
        user: [n] the user's index; 0 in a log without users.
        unit: [n] what is independent of what: the user, else the impression, else the row.
        context: [n, d].
        arm_lists: [n, K, e] the log's own arm features.
        items: [actions, f] the encoded item table.
        gaps: [n, feature columns] where a value was missing; no columns if none was.
        logging_probs, expected_rewards: [n, K], with K = 0 if not read.
        side_rewards: [n, K] what the other candidates paid; NaN where that was not seen.
        facet_rewards: [n, facets] likewise. Both have no columns if they are not read.
        all_rewards: [n, K] in a table with every outcome, what each candidate paid, after costs.
            Its logged action is one that was drawn uniformly. In other logs K is 0.
        rival: [n, 1] in a log of pairs, the place of the action that the logged one was compared
            with. The reward is then 1 for a win. In other logs it has no column.
    """

    source: Source
    frame: pl.DataFrame
    row: Ints
    first_row: Ints
    last_row: Ints
    candidates: Ints
    count: Ints
    logged: Ints
    action: Ints
    reward: Floats
    gross_reward: Floats
    propensity: Floats
    weight: Floats
    slot: Ints
    user: Ints
    unit: Ints
    context: Floats
    arm_lists: Floats
    items: Floats
    gaps: Mask
    logging_probs: Floats
    expected_rewards: Floats
    side_rewards: Floats
    facet_rewards: Floats
    all_rewards: Floats
    rival: Ints

    def __post_init__(self) -> None:
        own = vars(self)
        own.update({name: read_only(v) for name, v in own.items() if isinstance(v, np.ndarray)})

    def __len__(self) -> int:
        return len(self.row)

    @property
    def offered(self) -> Mask:
        return self.candidates >= 0

    @property
    def logger_reward(self) -> Floats:
        """[n] what the logging policy earned. Where there is none, that is a uniform choice."""
        if self.all_rewards.size:
            return np.asarray(self.all_rewards.sum(axis=1, where=self.offered) / self.count)
        return constant(0.5, len(self)) if self.rival.size else self.reward

    @property
    def shown_rewards(self) -> Floats:
        """All that the rows show, in no order. A pair's can always be a loss or a win."""
        if self.all_rewards.size:
            return self.all_rewards[self.offered]
        return np.append(self.reward, [0.0, 1.0]) if self.rival.size else self.reward

    def with_reward(self, metric: str) -> "Batch":
        """With a metric's column as the reward."""
        values, every = numbers(self.frame[metric]), self.all_rewards
        if every.size:
            every = self.frame[by_candidate(metric)].to_numpy()
        return replace(self, reward=values, gross_reward=values, all_rewards=every)

    def less(self, logged: Floats, each: Callable[[], Floats]) -> "Batch":
        """With costs taken off its rewards. `each` gives [n, K], and is called only if needed."""
        lists = {
            name: values - each()
            for name in ("all_rewards", "expected_rewards", "side_rewards")
            if (values := getattr(self, name)).size
        }
        return replace(self, reward=self.reward - logged, **lists)

    def at_logged(self, values: Floats) -> Floats:
        """The logged action's entry of each row of [n, K]."""
        return self._at(values, self.logged)

    def at_rival(self, values: Array) -> Array:
        """The rival's, in a log of pairs."""
        return self._at(values, self.rival[:, 0])

    def _at(self, values: Array, place: Ints) -> Array:
        places = np.arange(0, len(self) * values.shape[1], values.shape[1]) + place
        return values.reshape(len(self) * values.shape[1], *values.shape[2:]).take(places, axis=0)

    @property
    def logged_arm_features(self) -> Floats:
        """[n, e] the logged action's own features, then its item's."""
        return np.hstack([self.at_logged(self.arm_lists), self.items[self.action]])

    def numbered(self, row: Ints, first_row: Ints, last_row: Ints) -> "Batch":
        """With these row numbers. Until its users are known, a row's unit is its impression."""
        return replace(self, row=row, first_row=first_row, last_row=last_row, unit=first_row)

    def evenly(self, share: float) -> "Batch":
        """This share of the impressions. Multiples of the golden ratio spread evenly, and fall in
        step with no pattern of slots."""
        return self if share >= 1 else self.filter(self.first_row * 0.6180339887498949 % 1 < share)

    def filter(self, keep: Mask | slice) -> "Batch":
        names = [field.name for field in fields(self)]
        per_row = [name for name in names if name not in ("source", "frame", "items")]
        arrays = {name: getattr(self, name)[keep] for name in per_row}
        frame = self.frame[keep] if isinstance(keep, slice) else self.frame.filter(keep)
        return replace(self, frame=frame, **arrays)

    def location(self, index: int) -> str:
        """Where the user finds one of these rows."""
        file, row = self.source.locate(self.frame[ROW][int(index)])
        return f"{file}, {row}"
