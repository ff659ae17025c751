"""Writing an experiment's worlds and playing its trials, here or on workers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from nbreplay.arrays import Ints
from nbreplay.data.simulators.request import Request
from nbreplay.errors import listing, require
from nbreplay.experiments.trial import Trial, run_trial
from nbreplay.experiments.worlds import WrittenWorld, write_world
from nbreplay.policies.specs import Spec
from nbreplay.replay.execution.processes import ProcessWorkers
from nbreplay.replay.progress import Advance

T = TypeVar("T")
_CURVE_POINTS = 100


def curve_rounds(worlds: Sequence[WrittenWorld]) -> Ints:
    """The rounds after which the regret is noted, up to the last that all worlds have."""
    last = min(each.rounds for each in worlds)
    return np.unique(-(-last * np.arange(1, _CURVE_POINTS + 1) // _CURVE_POINTS))


@dataclass(frozen=True)
class Schedule:
    """The work of one experiment. `advance` is told of each finished world and trial."""

    request: Request
    folder: Path
    workers: ProcessWorkers | None
    advance: Advance
    delay: int
    device: str

    def worlds(self, seeds: range, specs: Sequence[Spec]) -> list[WrittenWorld]:
        requests = (replace(self.request, seed=seed) for seed in seeds)
        worlds = self._all([partial(write_world, each, self.folder) for each in requests])
        lacking = [spec.label for spec in specs if spec.traits.needs_users and not worlds[0].users]
        require(
            not lacking,
            f"this world has no users, and {listing(lacking)} cannot do without. Play clusters or "
            "ratings, or give --users to linear or nonlinear.",
        )
        return worlds

    def trials(self, specs: Sequence[Spec], worlds: Sequence[WrittenWorld]) -> list[list[Trial]]:
        """[policies][worlds]. All policies meet the first world first, so a refusal comes early."""
        rest = curve_rounds(worlds), self.delay, self.device
        done = self._all([partial(run_trial, s, each, *rest) for each in worlds for s in specs])
        return [done[at :: len(specs)] for at in range(len(specs))]

    def tune(
        self, settings: Sequence[Sequence[Spec]], worlds: Sequence[WrittenWorld]
    ) -> list[dict[str, float]]:
        """For each policy that has a choice of settings, the mean merit of each."""
        choices = [each if len(each) > 1 else [] for each in settings]
        trials = iter(self.trials([spec for each in choices for spec in each], worlds))
        return [
            {spec.label: float(np.mean([t.merit for t in next(trials)])) for spec in each}
            for each in choices
        ]

    def _all(self, calls: Sequence[Callable[[], T]]) -> list[T]:
        done = []
        for result in self.workers.map(calls) if self.workers else (call() for call in calls):
            done.append(result)
            self.advance(1)
        return done
