"""What a log of slates can support: which assumptions, and what position bias it shows."""

from collections.abc import Iterator
from dataclasses import dataclass

from nbreplay.data.log import Log
from nbreplay.estimators.intervals import Estimate
from nbreplay.estimators.registry import ESTIMATORS
from nbreplay.estimators.slates.position_bias import POSITION, UnknownBiasError
from nbreplay.estimators.weightings import WEIGHTINGS, LogSupport
from nbreplay.inspection.check import Finding


@dataclass(frozen=True)
class Assumption:
    """What some estimators take to be true, and what they need that the log lacks, if anything."""

    assumption: str
    estimators: list[str]
    lacks: str | None


class SlateSupport:
    """Empty unless the log has slates and propensities."""

    def __init__(self, log: Log) -> None:
        self.assumptions: list[Assumption] = []
        self.position_bias: list[Estimate] | None = None
        self.findings: list[Finding] = []
        support = LogSupport(log)
        if support.logger.slots > 1 and log.layout.has_propensities:
            self.assumptions = list(self._assumptions(support))

    def _assumptions(self, support: LogSupport) -> Iterator[Assumption]:
        for name, weighting in WEIGHTINGS.items():
            lacks = support.lacks(name)
            if name == POSITION and not lacks:
                lacks = self._estimate_bias(support)
            own = [label for label, kind in ESTIMATORS.items() if kind.weighting == name]
            usual = [label for label in own if ESTIMATORS[label].by_slot or label in ("dr", "ips")]
            yield Assumption(weighting.assumption, usual, lacks)

    def _estimate_bias(self, support: LogSupport) -> str | None:
        try:
            bias = support.position_bias
        except UnknownBiasError as error:
            return f"the position bias, given with --position-bias, since {error.cause}"
        self.position_bias = bias.estimates
        self.findings = [Finding("slots", text) for text in bias.warnings]
        return None
