"""The baseline that plays the most popular action."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
import polars as pl

from nbreplay.arrays import Floats, is_number, numbers
from nbreplay.data.schema.roles import find_column
from nbreplay.errors import InputError, listing
from nbreplay.kernels.jit import cached_kernel, inlined
from nbreplay.policies.base import Traits
from nbreplay.policies.compiled import (
    CompiledPolicy,
    KernelArgs,
    KernelRounds,
    no_cluster,
    replay_rows,
)
from nbreplay.policies.linear.base import check_arithmetic
from nbreplay.policies.linear.reward_scale import RewardScale, record
from nbreplay.policies.parameters import Positive
from nbreplay.policies.protocol import Rounds, Setup, State
from nbreplay.policies.sampling.sampler import GREEDY, Cursor, Scores
from nbreplay.policies.state import restore

_USUAL_COLUMN, _BY_REWARDS = "popularity", "rewards"


class _Counts(NamedTuple):
    """The actions' rewards so far. `given` has their popularity, or is empty."""

    rewards: RewardScale
    strength: float
    times: Floats
    sums: Floats
    given: Floats


@dataclass(kw_only=True)
class Popular(CompiledPolicy):
    """Plays the most popular action, the same for every user, and does not explore.

    Popularity is a column of the item table, where there is one. Otherwise it is an action's mean
    reward so far, drawn toward the mean of all actions. It is the baseline that a personalised
    policy has to beat.
    """

    by: Annotated[
        str | None,
        f"A column of the item table, or `{_BY_REWARDS}`. Unset: the column {_USUAL_COLUMN}, if "
        "there is one.",
    ] = None
    strength: Annotated[Positive, "How many rewards the mean of all actions counts for."] = 10.0

    traits = Traits(needs_features=False, has_prior=True)

    def start(self, setup: Setup) -> None:
        items = setup._codebook.item_table
        if self.by is None:
            columns = [] if items is None else items.columns[1:]
            self.by = find_column(_USUAL_COLUMN, columns) or _BY_REWARDS
        given = np.zeros(0) if self.by == _BY_REWARDS else _column(items, self.by)
        times, sums = np.zeros((2, len(setup.actions)))
        rewards = RewardScale(False, 0.0, np.zeros(3))
        self._model = _Counts(rewards, float(self.strength), times, sums, given)

    def _scores(self, rounds: int, width: int) -> Scores:
        return Scores.empty(GREEDY, 0.0, rounds, width, 0)

    def _run(self, rounds: Rounds, task: KernelArgs, cursor: Cursor) -> None:
        seen = KernelRounds.of(rounds, rounds.context, rounds._arm_lists)
        check_arithmetic(_replay(self._model, seen, task))

    @property
    def state(self) -> State:
        m = self._model
        return {"rewards": m.rewards.moments, "times": m.times, "sums": m.sums}

    @state.setter
    def state(self, state: State) -> None:
        restore(self.state, state)


def _column(items: pl.DataFrame | None, name: str) -> Floats:
    """An item without a value counts as the least popular one."""
    columns = [] if items is None else items.columns[1:]
    column = find_column(name, columns)
    if items is None or column is None or not is_number(items[column].dtype):
        has = f"Its columns are {listing(columns)}." if columns else "Give --items."
        raise InputError(
            f"the item table has no column {name!r} of numbers. {has} Or say by={_BY_REWARDS}."
        )
    values = numbers(items[column])
    known = values[~np.isnan(values)]
    return np.where(np.isnan(values), known.min() if len(known) else 0.0, values)


@inlined
def _score(
    m: _Counts, seen: KernelRounds, i: int, mean: Floats, spread: Floats, loadings: Floats
) -> None:
    average = m.rewards.moments[1]
    for b in range(seen.offered[i]):
        action = seen.candidates[i, b]
        above = (m.sums[action] - m.times[action] * average) / (m.times[action] + m.strength)
        mean[b] = m.given[action] if len(m.given) else average + above


@inlined
def _update(m: _Counts, seen: KernelRounds, i: int, played: int, reward: float) -> bool:
    record(m.rewards, reward)
    m.times[seen.candidates[i, played]] += 1
    m.sums[seen.candidates[i, played]] += reward
    return True


@cached_kernel
def _replay(model: _Counts, seen: KernelRounds, task: KernelArgs) -> int:
    return replay_rows(_score, _update, no_cluster, model, seen, task)
