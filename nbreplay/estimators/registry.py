"""The estimators by name: `NAME[,key=value]`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from nbreplay.errors import InputError, require, require_choice
from nbreplay.estimators import basic, likelihood, loggers, shrunk
from nbreplay.estimators.basic import Estimator, LogFacts
from nbreplay.estimators.catalogue import estimators as of_categories
from nbreplay.estimators.choosing import Auto
from nbreplay.estimators.comparing.exact import Exact
from nbreplay.estimators.intervals import Range
from nbreplay.estimators.nonstationary import NonStationaryDR
from nbreplay.estimators.slates import estimators as of_slates
from nbreplay.estimators.slates.position_bias import PBM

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
    "iips": of_slates.IIPS,
    "sn-iips": of_slates.SNIIPS,
    "rips": of_slates.RIPS,
    "sn-rips": of_slates.SNRIPS,
    "cascade-dr": of_slates.CascadeDR,
    "sn-cascade-dr": of_slates.SNCascadeDR,
    "slate-ips": of_slates.SlateIPS,
    "sn-slate-ips": of_slates.SNSlateIPS,
    "pseudo-inverse": of_slates.PseudoInverse,
    "sn-pseudo-inverse": of_slates.SNPseudoInverse,
    "pbm": PBM,
    "naive-ips": loggers.NaiveIPS,
    "naive-dr": loggers.NaiveDR,
    "balanced-ips": loggers.BalancedIPS,
    "balanced-snips": loggers.BalancedSNIPS,
    "balanced-dr": loggers.BalancedDR,
    "weighted-ips": loggers.WeightedIPS,
    "weighted-dr": loggers.WeightedDR,
    "mips": of_categories.MIPS,
    "sn-mips": of_categories.SNMIPS,
    "offcem": of_categories.OffCEM,
    "sn-offcem": of_categories.SNOffCEM,
    "auto": Auto,
    "exact": Exact,
}
DEFAULT_ESTIMATORS = ("dr", "snips", "ips", "replay", "dm")
"""The first that has a value is a policy's headline."""


@dataclass(frozen=True)
class EstimatorSpec:
    """An estimator as it was asked for. `setting` is the value of its one option, if given."""

    label: str
    kind: type[Estimator]
    setting: float | None = None

    def make(self, rewards: Range, facts: LogFacts) -> Estimator:
        given = [] if self.setting is None else [self.setting]
        return self.kind.for_log(rewards, facts, *given)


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
    spec.make(Range(0, 1), LogFacts())
    return spec
