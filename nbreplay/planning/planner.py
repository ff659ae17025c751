"""The designs of a plan, each with its rows and its cost."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from nbreplay.arrays import Floats
from nbreplay.errors import require
from nbreplay.estimators.design.power import rounded_up
from nbreplay.planning.designs import LEAST_UNIFORM, Designs
from nbreplay.planning.result import Design
from nbreplay.planning.survey import Survey
from nbreplay.replay.results.result import Result

EPSILONS = (0.01, 0.05, 0.1, 0.2)
_FEW_DISAGREEMENTS = 30
_ROUGH_VALUE = 0.3


class Planner:
    """It knows each policy's loss from the evaluation, and its rows from the survey.

    Attributes:
        losses, worst_losses: [policies] how much less than the baseline each earns, as a share of
            its value. The first is NaN where the log cannot say.
    """

    def __init__(
        self,
        survey: Survey,
        result: Result,
        targets: Sequence[int],
        uniform: int,
        lift: float,
        rows_per_day: float | None,
    ) -> None:
        self._survey, self._result, self._targets = survey, result, targets
        self._uniform, self._rows_per_day = uniform, rows_per_day
        self.labels, self.warnings = [each.policy for each in result.results], list[str]()
        self._baseline = result.results[survey.baseline]
        require(
            bool(self._baseline.headline.value),
            f"the value of {self._baseline.policy} on this log is 0 or unknown, so a lift cannot "
            "be measured from it. Use a longer log, or another --against.",
        )
        self.value = float(self._baseline.headline.value or 0)
        self.effect = lift * abs(self.value)
        self._designs = Designs(survey, targets, self.effect)
        self.losses, self.worst_losses = np.zeros((2, len(self.labels)))
        for each in result.comparisons:
            own = result.results[index := self.labels.index(each.policy)]
            lowest = (own.bounds or result.log.reward_range)[0] - self.value
            self.losses[index] = math.nan if each.difference is None else -each.difference
            self.worst_losses[index] = -(lowest if each.low is None else max(each.low, lowest))
        self.losses /= abs(self.value)
        self.worst_losses /= abs(self.value)

    def usual_designs(self, budget: float | None) -> Iterator[Design]:
        yield self._of_todays_logger()
        epsilons, loss = list(EPSILONS), float(self.worst_losses[self._uniform])
        if budget is not None and 0 < budget < loss:
            epsilons.append(float(f"{budget / loss:.2g}"))
        is_uniform = self._uniform == self._survey.baseline
        for epsilon in sorted(set(epsilons)) * (not is_uniform):
            shares = np.zeros(len(self.labels))
            shares[[self._survey.baseline, self._uniform]] = 1 - epsilon, epsilon
            yield self.of_mixture(f"ε-greedy, ε = {epsilon:g}", "epsilon-greedy", shares)
        shares = np.zeros(len(self.labels))
        shares[[self._survey.baseline, *self._targets]] = 1 / (len(self._targets) + 1)
        costs = self._costs(shares)
        yield self._design(
            "A/B test", "ab-test", shares, self._designs.rows_of_ab_test, costs, None
        )

    def best_shares(self, budget: float) -> Floats:
        shares = self._designs.best_shares(self.worst_losses, budget, self._uniform)
        least = LEAST_UNIFORM * self.worst_losses[self._uniform]
        require(
            shares is not None,
            f"--budget {budget:g} is too small: {LEAST_UNIFORM:.0%} of uniform exploration may "
            f"already cost {least:.2g}. Give more, or use a longer log.",
        )
        return np.asarray(shares)

    def of_mixture(self, name: str, kind: str, shares: Floats) -> Design:
        """A policy's weight is at most 1 over its own share, and K over the uniform one."""
        logger, by_uniform = shares @ self._designs.cells.shares, self._survey.most_candidates
        least = max(
            shares[[self._survey.baseline, *self._targets]].min(),
            shares[self._uniform] / by_uniform,
        )
        rows, bound = partial(self._rows, name, logger), float(math.ceil(1 / least - 1e-9))
        return self._design(name, kind, shares, rows, self._costs(shares), bound)

    def _of_todays_logger(self) -> Design:
        log, name = self._result.log, "today's logger"
        cost = worst = (self.value - log.mean_reward) / abs(self.value)
        if cost and self._baseline.headline.high is not None and log.low is not None:
            worst = (self._baseline.headline.high - log.low) / abs(self.value)
        rows = partial(self._rows, name, self._designs.cells.logger)
        return self._design(name, "logger", np.zeros(len(self.labels)), rows, (cost, worst), None)

    def _costs(self, shares: Floats) -> tuple[float, float]:
        used = shares > 0
        return float(shares[used] @ self.losses[used]), float(shares @ self.worst_losses)

    def _rows(self, name: str, logger: Floats, policy: int) -> int | None:
        rows = self._designs.rows(logger, policy)
        rewarded = (rows or math.inf) * self._designs.rewarded_disagreements(logger, policy)
        if rewarded < _FEW_DISAGREEMENTS:
            self.warnings.append(
                f"Under {name}, the rows would hold only about {rewarded:.0f} rewards where "
                f"{self.labels[policy]} differs from the baseline. That count of rows is rough."
            )
        return rows

    def _design(
        self,
        name: str,
        kind: str,
        shares: Floats,
        rows_for: Callable[[int], int | None],
        costs: tuple[float, float],
        max_weight: float | None,
    ) -> Design:
        counts = {
            self.labels[e]: None if self._designs.is_baseline(e) else rows_for(e)
            for e in self._targets
        }
        by_policy = {policy: count and rounded_up(count) for policy, count in counts.items()}
        rows = None if None in by_policy.values() else max(filter(None, by_policy.values()))
        cost = None if math.isnan(costs[0]) else costs[0]
        return Design(
            name=name,
            kind=kind,
            shares={self.labels[at]: float(shares[at]) for at in np.flatnonzero(shares)},
            rows=rows,
            days=rows / self._rows_per_day if rows and self._rows_per_day else None,
            rows_by_policy=by_policy,
            cost=cost,
            worst_cost=costs[1],
            reward_given_up=rows * cost * abs(self.value) if rows and cost is not None else None,
            max_weight=max_weight,
        )

    def about_policies(self) -> Iterator[str]:
        """Why some have no count of rows, or an uncertain one."""
        low, high = self._baseline.headline.low, self._baseline.headline.high
        if low is not None and high is not None and high - low > _ROUGH_VALUE * abs(self.value):
            yield (
                f"The baseline's value is known only to lie from {low:.2g} to {high:.2g}, so all "
                "counts are rough. Plan from a longer log."
            )
        for index in self._targets:
            own = self._result.results[index]
            if self._designs.is_baseline(index):
                yield f"{own.policy} chooses as the baseline does, so there is no lift to detect."
            elif self._survey.unsupported[index] > 0.001:
                yield (
                    f"{self._survey.unsupported[index]:.1%} of the choices of {own.policy} are not "
                    "on offer, or never logged. That uses up a part of the lift, or all of it. If "
                    "they are on offer, log all probabilities as logging_probs, and plan again."
                )
        if not self._survey.is_whole:
            yield (
                "Only the logged actions' probabilities are known, so the counts are estimates "
                "from those actions. They are rough where the log explores little."
            )
