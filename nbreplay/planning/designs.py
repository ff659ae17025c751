"""The rows that a logger takes to tell each policy from the baseline, and the best such logger.

With Δ the difference of two policies' probabilities, μ the logger's and s² the squared error of the
reward model, one row's DR difference has the variance mean(Σ Δ²s²/μ) + var(Σ Δ·q).

The search for a mixture follows the aim of Tucker and Joachims (2023), Variance-Minimizing
Augmentation Logging, and the safety constraint of Zhu and Kveton (2022), Safe Optimal Design.
Unlike theirs it mixes whole policies, with the same shares in every context, so it can be served.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import LinearConstraint, minimize

from nbreplay.arrays import Floats
from nbreplay.estimators.design.power import joint_z, rows_to_detect
from nbreplay.planning.survey import Survey

LEAST_UNIFORM = 0.01
_ROUNDING = 1e-6


class Designs:
    """Loggers, each given by its probability of every cell.

    Args:
        targets: the policies that are compared with the baseline.
        effect: the difference that is to be detected.
    """

    def __init__(self, survey: Survey, targets: Sequence[int], effect: float) -> None:
        self._survey, self.cells = survey, survey.cells()
        self._targets, self._effect, self._z = targets, effect, joint_z(len(targets))
        self._span = survey.rewards.high - survey.rewards.low

    def _gaps(self, policy: int) -> Floats:
        gaps = np.abs(self.cells.shares[policy] - self.cells.shares[self._survey.baseline])
        return np.asarray(gaps * (gaps > _ROUNDING))

    def is_baseline(self, policy: int) -> bool:
        """Whether it makes the baseline's choices, so that it can have no lift."""
        return not (self._gaps(policy).any() or self._survey.unsupported[policy] > _ROUNDING)

    def _noise(self, policy: int) -> Floats:
        """[cells] each one's part of the variance, before it is divided by μ."""
        factor = self._survey.factor(policy) * self._survey.dependence(policy)
        return factor * self.cells.size * self._gaps(policy) ** 2 * self.cells.noise

    def rows(self, logger: Floats, policy: int) -> int | None:
        """By the interval of `evaluate`. None where the logger never plays some of its choices."""
        survey, size, gaps = self._survey, self.cells.size, self._gaps(policy)
        outside = survey.unsupported[policy] + survey.unsupported[survey.baseline]
        outside += size @ (gaps * (logger == 0))
        inverse = np.divide(1, logger, out=np.zeros(len(logger)), where=logger > 0)
        variance = float(self._noise(policy) @ inverse)
        variance += survey.direct_variance(policy) * survey.dependence(policy)
        # These are the two weights by which `Difference` pads its interval.
        apart = self.cells.apart[policy]
        by_rows = float((size * (logger > 0)) @ apart**2) / (float((size * logger) @ apart) or 1.0)
        by_gaps = float((size * inverse) @ gaps**2) / (float(size @ gaps) or 1.0)
        effect = self._effect - float(outside) * survey.rewards.span_with_zero
        return rows_to_detect(effect, variance, self._span * max(by_rows, by_gaps), self._z)

    def rows_of_ab_test(self, policy: int) -> int | None:
        """Each policy gets an equal part of the traffic, and two parts' means are compared."""
        cells, survey, variance = self.cells, self._survey, 0.0
        for arm in (policy, survey.baseline):
            played = cells.size * cells.shares[arm]
            played = played if played.any() else cells.size * cells.logger
            mean = np.average(cells.predicted, weights=played)
            squares = survey.usual_factor * cells.noise + (cells.predicted - mean) ** 2
            variance += (len(self._targets) + 1) * float(np.average(squares, weights=played))
        return rows_to_detect(self._effect, variance * survey.reward_dependence, 0.0, self._z)

    def rewarded_disagreements(self, logger: Floats, policy: int) -> float:
        """About how many a row brings: rewards for an action on which the two differ."""
        cells, rewards = self.cells, self._survey.rewards
        chance = ((cells.predicted - rewards.low) / self._span).clip(0, 1)
        return float((cells.size * logger * (self._gaps(policy) > 0)) @ chance)

    def best_shares(self, losses: Floats, budget: float, uniform: int) -> Floats | None:
        """[policies] the mixture with the least summed variance. None if none is within budget.

        Args:
            losses: the most that each policy may lose to the baseline, in the budget's units.
        """
        noise = sum(map(self._noise, self._targets), np.zeros(len(self.cells.size)))
        shares, noise = self.cells.shares[:, noise > 0], noise[noise > 0]
        least, cheapest = np.zeros(len(losses)), int(losses.argmin())
        least[uniform] = LEAST_UNIFORM
        start = least + (1 - LEAST_UNIFORM) * np.eye(len(losses))[cheapest]
        if start @ losses > budget:
            return None
        if not len(noise):
            return np.asarray(start)

        def log_variance(mixture: Floats) -> tuple[float, Floats]:
            logger = mixture @ shares
            variance = float((parts := noise / logger).sum())
            return float(np.log(variance)), -(shares @ (parts / logger)) / variance

        constraints = [
            LinearConstraint(np.ones(len(losses)), 1, 1),
            LinearConstraint(losses, ub=budget),
        ]
        bounds = [(low, 1.0) for low in least]
        found = minimize(
            log_variance, start, jac=True, method="SLSQP", bounds=bounds, constraints=constraints
        ).x
        found = np.where(found > _ROUNDING, np.maximum(found, least), 0.0)
        found /= found.sum()
        # The solver may end a little over the budget, and the start is within it.
        if (over := found @ losses - budget) > 0:
            found += (start - found) * over / ((found - start) @ losses)
        return np.asarray(found)
