"""Each logger of a log by itself."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.inspection.check import Finding, LogCheck
from nbreplay.inspection.propensities import Frequencies


@dataclass(frozen=True)
class LoggerSummary:
    """One logger's rows. `first` and `last` are their times, where the log has any."""

    name: Any
    rows: int
    mean_reward: float
    smallest_propensity: float | None
    first: str | None
    last: str | None


def summarise_loggers(log: Log) -> list[LoggerSummary]:
    loggers, own = log.shape.loggers, log.statistics.loggers
    if not (loggers and own):
        return []
    found = []
    for at in map(int, np.flatnonzero(own.rows)):
        smallest = float(own.smallest_propensity[at])
        first, last = map(str, own.periods[at]) if at in own.periods else (None, None)
        found.append(
            LoggerSummary(
                name=loggers.names[at],
                rows=int(own.rows[at]),
                mean_reward=float(own.reward_sums[at] / own.events[at]),
                smallest_propensity=smallest if np.isfinite(smallest) else None,
                first=first,
                last=last,
            )
        )
    return found


class FrequenciesByLogger(LogCheck):
    """The check of the propensities on each logger's rows, since each may play other actions."""

    def __init__(self, log: Log) -> None:
        assert log.shape.loggers and log.statistics.loggers
        self._loggers = log.shape.loggers
        with_rows = np.flatnonzero(log.statistics.loggers.rows)
        self._checks = {int(at): Frequencies(log, tests=len(with_rows)) for at in with_rows}

    def add(self, batch: Batch) -> None:
        logger = self._loggers.of(batch.frame)
        for at in np.unique(logger):
            self._checks[at].add(batch.filter(logger == at))

    def findings(self) -> Iterator[Finding]:
        for at, check in self._checks.items():
            for each in check.findings():
                yield Finding(each.check, f"Logger {self._loggers.names[at]!r}: {each.message}")
