"""A learner's result under completed replay: how sure it is, and the checks of its world."""

import math
from collections.abc import Iterator
from statistics import fmean

import numpy as np

from nbreplay.estimators.intervals import Estimate, variance_between
from nbreplay.estimators.models.worlds import Worlds
from nbreplay.replay.engine.curve import CLIPPED, DIRECT, DR
from nbreplay.replay.engine.loop import Engine
from nbreplay.replay.results.curves import Curve
from nbreplay.replay.results.records import Completed, Horizon

ASSUMED = (
    "Completed replay assumes that a learner would have learned from real rewards what it learned "
    "from those of a fitted world; its choices are then valued on logged rewards that neither saw."
)
_BEYOND_CHANCE = 3.0
_NOTABLE = 0.05
"""A smaller gap, as a share of the value, gets no warning."""
_ROWS_PER_WEIGHT = 10
"""With fewer rows of a user for each of their weights, a world knows little of their taste."""


class CompletedResults:
    """The results of all learners that were replayed in the study's worlds."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._study, self._curves = engine, engine.study, dict[int, Curve]()
        for index, runs in engine.runs.items():
            if (index, 0) in engine.totals.curves:
                tallies = [engine.totals.curves[index, repeat] for repeat in range(len(runs))]
                weights = [run.tally.weights for run in runs if not run.tally.never_matched]
                reach = max((each.dr_leverage * each.events for each in weights), default=1.0)
                rows, rewards = engine.log.statistics.rows, engine.study.rewards
                self._curves[index] = Curve(tallies, rows, rewards, reach)

    def __contains__(self, index: int) -> bool:
        return index in self._curves

    @property
    def _worlds(self) -> Worlds:
        assert self._study.worlds is not None
        return self._study.worlds

    def allowance(self, index: int | None) -> float:
        """The squared half-width for a learner's luck and its world's error; 0 for other policies.

        The first is the spread between its copies. For the second there are two signs: how far the
        world's value of the choices is from the log's, and how far a rival world moves them.
        """
        if index not in self._curves:
            return 0.0
        curve = self._curves[index]
        paths, real = curve.path_values(curve.real), curve.real
        gap = curve.mean(DIRECT, real) - curve.mean(CLIPPED, real)
        moved = float(curve.rival_values()[0] - paths.mean()) if self._worlds.rival else 0.0
        return variance_between(paths.tolist()) + max(gap**2, moved**2)

    def record(self, index: int, headline: Estimate, bounds: list[float] | None) -> Completed:
        curve, supported = self._curves[index], headline.value is not None
        overtakes, pays_back = curve.milestones() if supported else (None, None)
        return Completed(
            value=headline.value,
            low=headline.low,
            high=headline.high,
            rounds=round(self._study.expected_taught),
            world=self._worlds.name,
            losses=self._worlds.losses,
            model_only=curve.mean(DIRECT, curve.real),
            bounds=bounds,
            curve=curve.points() if supported else [],
            overtakes=overtakes,
            pays_back=pays_back,
            horizon=self._horizon(curve, headline),
            warnings=list(self._warnings(index, supported)),
        )

    def _horizon(self, curve: Curve, headline: Estimate) -> Horizon | None:
        rounds, rows = self._study.settings.learning.horizon, self._engine.log.statistics.rows
        if rounds is None or headline.value is None:
            return None
        if rounds <= rows:
            found = headline if rounds == rows else curve.estimate(curve.first(rounds))
            return Horizon(rounds, found.value, found.low, found.high, simulated=False)
        later = (
            curve.mean(DIRECT, slice(curve.real.stop, None)) if curve.has_later else headline.value
        )
        value = (rows * headline.value + (rounds - rows) * later) / rounds
        return Horizon(rounds, value, None, None, simulated=True)

    def _warnings(self, index: int, supported: bool) -> Iterator[str]:
        curve, worlds = self._curves[index], self._worlds
        if not supported:
            yield (
                f"By the model alone, which the log cannot check here, its value is "
                f"{curve.mean(DIRECT, curve.real):.3g}."
            )
            return
        own, rival = worlds.by_repeat[0][0], worlds.rival
        if rival and own.is_poorer_than(rival):
            yield (
                f"The world ({own.name}) predicts held-out rewards clearly worse than {rival.name} "
                f"does, with a mean squared error of {own.loss:.3g} against {rival.loss:.3g}. A "
                "learner finds less in it than it would online. Use --reward-model auto."
            )
        yield from self._about_model_value(curve)
        yield from self._about_first_rounds(index)
        yield from self._about_ranking(index)
        yield from self._about_users(index)

    def _about_users(self, index: int) -> Iterator[str]:
        log = self._engine.log
        if not (self._engine.first_repeats[index].traits.needs_users and log.users):
            return
        rows = log.statistics.rows / len(log.users)
        weights = log.context_width + log.arm_width
        weights *= 1 if log.arm_width else len(log.actions)
        if rows < _ROWS_PER_WEIGHT * weights:
            yield (
                f"It learns each user's taste, which the world knows only from about {rows:,.0f} "
                "rows a user. So it may earn more online than its interval says, and may beat a "
                "policy that is ahead of it here. Use a log with more rows of each user, or try it "
                "online."
            )

    def _differ(self, one: float, other: float, error: float) -> bool:
        """Beyond chance, and by a notable share of what is earned above the least reward."""
        scale = max(one, other) - self._study.rewards.low
        return abs(one - other) > max(_BEYOND_CHANCE * error, _NOTABLE * scale)

    def _about_model_value(self, curve: Curve) -> Iterator[str]:
        own, checked = curve.mean(DIRECT, curve.real), curve.mean(DR, curve.real)
        if self._differ(own, checked, curve.error(DR, curve.real, less=DIRECT)):
            yield (
                f"The world values its choices at {own:.3g}, and the logged rewards at "
                f"{checked:.3g}. It learned from a world that differs from the log, so online it "
                "may learn otherwise. Give more features, a longer log or a better --reward-model."
            )

    def _about_first_rounds(self, index: int) -> Iterator[str]:
        count, total, squares = self._engine.totals.curves[index, 0].exact.tolist()
        if not count or self._study.checked_rounds is None:
            return
        curve, exact = self._curves[index], total / count
        first = curve.first(self._study.checked_rounds)
        luck = float(curve.path_values(first).var(ddof=1))
        variance = (
            max(squares / count - exact**2, 0) / count + curve.error(DR, first) ** 2 + 2 * luck
        )
        if self._differ(completed := curve.mean(DR, first), exact, math.sqrt(variance)):
            yield (
                f"Over its first {count:,.0f} rounds it earns {completed:.3g} here, and "
                f"{exact:.3g} by exact replay, which needs no world. So the world changes what it "
                "learns. Give more features, a longer log or a better --reward-model."
            )

    def _about_ranking(self, index: int) -> Iterator[str]:
        """Of the learner that is first in the world, if another is clearly first in the rival."""
        rival, curves = self._worlds.rival, self._curves
        if rival is None or len(curves) < 2:
            return
        paths = {at: curve.path_values(curve.real) for at, curve in curves.items()}
        there = {at: float(curve.rival_values()[1]) for at, curve in curves.items()}
        other = max(there, key=there.__getitem__)
        if index != max(paths, key=lambda at: fmean(paths[at])) or other == index:
            return
        luck = math.sqrt(float(np.var(paths[index], ddof=1) + np.var(paths[other], ddof=1)))
        if self._differ(there[other], there[index], luck):
            yield (
                f"Two kinds of world rank the learners differently. It is first in "
                f"{self._worlds.name}, and {self._engine.first_repeats[other].label} is first in "
                f"{rival.name}. The log cannot settle which to launch: try both online."
            )
