"""`--guardrail`: a metric that a policy may not make worse by more than a margin."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from nbreplay.data.reading.metrics import find_metric
from nbreplay.data.schema.roles import TOTAL_COST
from nbreplay.data.source import Source
from nbreplay.errors import InputError, require

HOLDS, BROKEN, UNDECIDED = "holds", "broken", "undecided"
PASS, FAIL = "pass", "fail"
VERDICTS = {HOLDS: PASS, BROKEN: FAIL, UNDECIDED: UNDECIDED}
"""The words of the gate and the monitor, which test the reward itself for a loss too."""
EXIT_CODES = {PASS: 0, FAIL: 1, UNDECIDED: 3}


@dataclass(frozen=True)
class Guardrail:
    """How much a metric may worsen, as a share of its value under the policy to be replaced."""

    margin: float
    lower_is_better: bool

    @classmethod
    def of(cls, text: str, margin: float) -> "Guardrail":
        """A minus before the metric says that lower is better."""
        return cls(margin, lower_is_better=text.strip().startswith("-"))

    def verdict(self, difference: float, low: float, high: float, level: float) -> str:
        """From the metric's difference with its interval, and its value before the switch."""
        if self.lower_is_better:
            difference, low, high = -difference, -high, -low
        return judge_loss(difference, low, high, self.margin * abs(level))


def judge_loss(gain: float, low: float, high: float, tolerance: float) -> str:
    """It holds if a loss over the tolerance is ruled out. It is broken if a loss is shown, and
    the best guess at it is over the tolerance."""
    if low >= -tolerance:
        return HOLDS
    return BROKEN if high < 0 and gain < -tolerance else UNDECIDED


def guardrails_of(source: Source, margins: Mapping[str, float]) -> dict[str, Guardrail]:
    """By the name of each one's metric."""
    found = {}
    for text, margin in margins.items():
        name = find_metric(source, metric_of(text)).name
        require(name not in found, f"--guardrail {name} is given twice. Keep one.")
        found[name] = Guardrail.of(text, margin)
        require(
            name != TOTAL_COST or found[name].lower_is_better,
            f"a lower cost is better. Write --guardrail=-{name}={margin:g}.",
        )
    return found


def margins_of(given: Any) -> dict[str, float]:
    """From a dict, from `METRIC=MARGIN`, or from a list of those. A margin may be a percentage."""
    if isinstance(given, Mapping):
        return {str(name): _margin(str(name), margin) for name, margin in given.items()}
    found = {}
    for text in given if isinstance(given, list | tuple) else [given]:
        name, _, margin = str(text).rpartition("=")
        require(bool(name), f"write --guardrail {text} as METRIC=MARGIN, such as revenue=0.02.")
        require(name not in found, f"--guardrail {name} is given twice. Keep one.")
        found[name] = _margin(name, margin)
    return found


def _margin(name: str, given: Any) -> float:
    wrong = (
        f"the margin of --guardrail {name} is {given!r}. It must be a share of the metric's value, "
        "from 0 to under 1. A margin of 2% is 0.02."
    )
    require(isinstance(given, str | numbers.Real) and not isinstance(given, bool), wrong)
    text = str(given).strip()
    try:
        margin = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError as error:
        raise InputError(wrong) from error
    require(0 <= margin < 1, wrong)
    return margin


def metric_of(name: str) -> str:
    """A guardrail's name starts with a minus where lower is better."""
    return name.strip().removeprefix("-")
