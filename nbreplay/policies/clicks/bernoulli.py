"""Thompson sampling with a Beta posterior for each action."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

import numpy as np
import polars as pl

from nbreplay.arrays import Floats, is_number, numbers
from nbreplay.data.schema.roles import find_column
from nbreplay.errors import InputError, listing, require
from nbreplay.kernels.jit import cached_kernel, inlined
from nbreplay.policies.base import Traits
from nbreplay.policies.compiled import (
    CompiledPolicy,
    KernelArgs,
    KernelRounds,
    no_cluster,
    replay_rows,
)
from nbreplay.policies.parameters import Positive, Rate, SideRewards
from nbreplay.policies.protocol import Rounds, Setup, State
from nbreplay.policies.sampling.sampler import BETA, Cursor, Scores
from nbreplay.policies.state import restore

_SMALLEST, _LARGEST = 1e-6, 1e9
_RARE, _ENOUGH_REWARDS = 0.01, 300


class _Posterior(NamedTuple):
    """[2, actions] α and β of the prior, and the clicks and misses since."""

    prior: Floats
    counts: Floats


@dataclass(kw_only=True)
class BernoulliTS(CompiledPolicy):
    """Ranks the actions by draws from their Beta posteriors. It is for clicks, and has no context.

    An action's score is drawn from Beta(α + clicks, β + misses). The prior is that of the item
    table, where it has the columns `alpha` and `beta`. Otherwise it is given by `mean` and
    `strength`, or else it is Beta(1, 1). It must not come from the rows that judge the policy.
    Thompson (1933), Biometrika 25, 285-294.

    Departure: a reward r between 0 and 1 counts as r of a click and 1 − r of a miss.
    """

    mean: Annotated[Rate | None, "The prior's click rate, the same for all actions."] = None
    strength: Annotated[
        Positive | None, "How many rewards the prior is worth. Unset: enough for one click."
    ] = None
    alpha: Annotated[str | None, "The item table's column with each α. Unset: alpha."] = None
    beta: Annotated[str | None, "The item table's column with each β. Unset: beta."] = None
    side_rewards: SideRewards = False

    traits = Traits(needs_features=False, needs_unit_rewards=True, has_prior=True)

    def start(self, setup: Setup) -> None:
        if self.side_rewards:
            self.traits = replace(self.traits, extra_rewards=("side_rewards",))
        prior = np.ones((2, len(setup.actions)))
        prior[:] = self._prior(setup._codebook.item_table)
        self._model = _Posterior(prior, np.zeros(prior.shape))

    def _prior(self, items: pl.DataFrame | None) -> Floats:
        columns = [] if items is None else items.columns[1:]
        names = self.alpha or "alpha", self.beta or "beta"
        is_named = self.alpha is not None or self.beta is not None
        if self.mean is not None or self.strength is not None:
            require(not is_named, "give the prior as mean and strength, or as alpha and beta.")
            mean = 0.5 if self.mean is None else self.mean
            strength = 1 / mean if self.strength is None else self.strength
            shape = np.array([[strength * mean], [strength * (1 - mean)]])
            require(bool(_is_usable(shape).all()), f"mean and strength must give α and β {_RANGE}.")
            return shape
        if not is_named and not any(find_column(name, columns) for name in names):
            return np.ones((2, 1))
        require(items is not None, "alpha and beta name columns of the item table. Give --items.")
        assert items is not None
        return np.stack([_column(items, name) for name in names])

    def warnings(self) -> list[str]:
        clicks, misses = self._model.counts.sum(axis=1)
        is_rare = clicks + misses >= _ENOUGH_REWARDS and clicks < _RARE * (clicks + misses)
        return [_FLAT_PRIOR] if is_rare and (self._model.prior == 1).all() else []

    def _scores(self, rounds: int, width: int) -> Scores:
        return Scores.empty(BETA, 0.0, rounds, width, 0)

    def _run(self, rounds: Rounds, task: KernelArgs, cursor: Cursor) -> None:
        _replay(self._model, KernelRounds.of(rounds, rounds.context, rounds._arm_lists), task)

    @property
    def state(self) -> State:
        return {"counts": self._model.counts}

    @state.setter
    def state(self, state: State) -> None:
        restore(self.state, state)


def _is_usable(values: Floats) -> Floats:
    return np.asarray((values >= _SMALLEST) & (values <= _LARGEST))


def _column(items: pl.DataFrame, name: str) -> Floats:
    column = find_column(name, items.columns[1:])
    if column is None or not is_number(items[column].dtype):
        raise InputError(
            f"the item table has no column {name!r} of numbers for the prior. Name the two with "
            f"alpha=COLUMN,beta=COLUMN. Its columns are {listing(items.columns)}."
        )
    values = numbers(items[column])
    if len(wrong := np.flatnonzero(_is_usable(values) == 0)):
        action, value = items[int(wrong[0]), 0], items[column][int(wrong[0])]
        raise InputError(
            f"the item table's {column!r} is {value} for the action {action!r}. Give a number "
            f"{_RANGE}."
        )
    return values


@inlined
def _score(
    m: _Posterior, seen: KernelRounds, i: int, mean: Floats, spread: Floats, loadings: Floats
) -> None:
    for b in range(seen.offered[i]):
        action = seen.candidates[i, b]
        alpha = m.prior[0, action] + m.counts[0, action]
        strength = alpha + m.prior[1, action] + m.counts[1, action]
        mean[b] = alpha / strength
        spread[b] = math.sqrt(mean[b] * (1 - mean[b]) / (strength + 1))


@inlined
def _update(m: _Posterior, seen: KernelRounds, i: int, played: int, reward: float) -> bool:
    click = min(max(reward, 0.0), 1.0)
    m.counts[0, seen.candidates[i, played]] += click
    m.counts[1, seen.candidates[i, played]] += 1 - click
    return True


@cached_kernel
def _replay(model: _Posterior, seen: KernelRounds, task: KernelArgs) -> int:
    return replay_rows(_score, _update, no_cluster, model, seen, task)


_RANGE = f"from {_SMALLEST:g} to {_LARGEST:g}"
_FLAT_PRIOR = (
    "Its prior Beta(1, 1) expects a click rate of 50%, and under 1% of its rewards were clicks, so "
    "it tries every action for too long. Give the usual rate, as in bernoulli-ts,mean=0.005."
)
