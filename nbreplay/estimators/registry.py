"""The estimators by name: `NAME[,key=value]`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from nbreplay.errors import InputError, require, require_choice
from nbreplay.estimators import basic, likelihood, shrunk
from nbreplay.estimators.basic import Estimator
from nbreplay.estimators.intervals import Range
from nbreplay.estimators.nonstationary import NonStationaryDR

ESTIMATORS: dict[str, type[Estimator]] = {
    "replay": basic.Replay,
    "ips": basic.IPS,
    "snips": basic.SNIPS,
    "dm": basic.DM,
    "dr": basic.DR,
    "sndr": basic.SNDR,
    "clipped-ips": shrunk.ClippedIPS,
    "clipped-dr": shrunk.ClippedDR,
    "switch-dr": shrunk.SwitchDR,
    "dr-shrink": shrunk.ShrinkageDR,
    "subgaussian-ips": shrunk.SubGaussianIPS,
    "subgaussian-dr": shrunk.SubGaussianDR,
    "empirical-likelihood": likelihood.EmpiricalLikelihood,
    "cressie-read": likelihood.CressieRead,
    "dr-replay": NonStationaryDR,
}
DEFAULT_ESTIMATORS = ("dr", "snips", "ips", "replay", "dm")
"""The first that has a value is a policy's headline."""


@dataclass(frozen=True)
class EstimatorSpec:
    """An estimator as it was asked for. `setting` is the value of its one option, if given."""

    label: str
    kind: type[Estimator]
    setting: float | None = None

    def make(self, rewards: Range, smallest_propensity: float) -> Estimator:
        given = [] if self.setting is None else [self.setting]
        return self.kind.for_log(rewards, smallest_propensity, *given)


def parse_estimators(names: str | Sequence[str]) -> tuple[EstimatorSpec, ...]:
    """Names may be joined by commas; a `key=value` belongs to the name before it."""
    text = (names if isinstance(names, str) else ",".join(names)).replace(" ", "").lower()
    require(bool(text), "name at least one estimator.")
    return tuple(map(_parse, dict.fromkeys(re.split(r",(?![\w-]+=)", text))))


def _parse(label: str) -> EstimatorSpec:
    name, _, pair = label.partition(",")
    require_choice("estimator", name, ESTIMATORS)
    kind, (key, _, value) = ESTIMATORS[name], pair.partition("=")
    if not pair:
        return EstimatorSpec(label, kind)
    require_choice(f"option of {name}", key.replace("-", "_"), [kind.option] if kind.option else [])
    try:
        spec = EstimatorSpec(label, kind, float(value))
    except ValueError as error:
        raise InputError(f"estimator {label!r}: {key} must be a number.") from error
    spec.make(Range(0, 1), 1.0)
    return spec
