"""Which weightings a log can support, and which of them an evaluation takes."""

from collections.abc import Callable, Sequence
from functools import cached_property

from nbreplay.data.log import Log
from nbreplay.errors import InputError, require
from nbreplay.estimators.observations import ACTION
from nbreplay.estimators.registry import ESTIMATORS, EstimatorSpec, parse_estimators
from nbreplay.estimators.slates import weightings as of_slates
from nbreplay.estimators.slates.estimators import ADDITIVE, PREFIX, SLATE
from nbreplay.estimators.slates.logger import SlateLogger
from nbreplay.estimators.slates.position_bias import POSITION, Neighbours, PositionBias
from nbreplay.estimators.weighting import ActionWeighting, Weighting

WEIGHTINGS: dict[str, type[Weighting]] = {
    POSITION: of_slates.PositionWeighting,
    ACTION: ActionWeighting,
    ADDITIVE: of_slates.PseudoInverseWeighting,
    PREFIX: of_slates.PrefixWeighting,
    SLATE: of_slates.SlateWeighting,
}
"""From the one that assumes the most to the one that assumes the least."""
SHOWN_AS = {
    POSITION: "pbm",
    ACTION: "sn-iips",
    ADDITIVE: "sn-pseudo-inverse",
    PREFIX: "sn-rips",
    SLATE: "sn-slate-ips",
}
"""The estimator by which each is set against the others."""
_DEFAULTS_WITHOUT_MARGINALS = {
    PREFIX: ("cascade-dr", "sn-rips", "rips"),
    ADDITIVE: ("pseudo-inverse", "sn-pseudo-inverse"),
    SLATE: ("sn-slate-ips", "slate-ips"),
}


class LogSupport:
    """What one log allows.

    Args:
        position_bias: θ as the user gave it. Otherwise it is estimated, once it is needed.
    """

    def __init__(self, log: Log, position_bias: Sequence[float] | None = None) -> None:
        self._log, self.logger, self._given_bias = log, SlateLogger(log), position_bias

    def lacks(self, weighting: str) -> str | None:
        """What the log would need for it, if anything."""
        checks: dict[str, Callable[[], str | None]] = {
            POSITION: self.logger.lacks_slot_propensities,
            ACTION: self.logger.lacks_marginals,
            ADDITIVE: self.logger.lacks_pairs,
            PREFIX: self.logger.lacks_prefixes,
            SLATE: self.logger.lacks_slates,
        }
        return checks[weighting]()

    @cached_property
    def position_bias(self) -> PositionBias:
        if self._given_bias is not None:
            return PositionBias.given(self._given_bias, self._log)
        return self._neighbours.bias()

    @cached_property
    def _neighbours(self) -> Neighbours:
        return Neighbours(self._log, self.logger)

    def metrics_with_another_bias(self) -> list[str]:
        """The metrics' columns that are not shown to fall from slot to slot as `pbm` assumes."""
        columns = self._log.layout.metric_columns
        return [each for each in columns if self._neighbours.is_unlike(each, self.position_bias)]

    def default_estimators(self, usual: Sequence[EstimatorSpec]) -> tuple[EstimatorSpec, ...]:
        """The usual ones where they can run, and beside them what the user's roles are for."""
        found, names = list(usual), list[str]()
        if self.lacks(ACTION):
            possible = [each for each in _DEFAULTS_WITHOUT_MARGINALS if not self.lacks(each)]
            names = [name for each in possible[:1] for name in _DEFAULTS_WITHOUT_MARGINALS[each]]
            found = [] if names else found
        names += ["pbm"] if self._given_bias is not None else []
        found += parse_estimators(names) if names else ()
        if (weaker := self._weaker(found[0].kind.weighting)) is not None:
            found += parse_estimators(SHOWN_AS[weaker])
        return tuple(found)

    def _weaker(self, weighting: str) -> str | None:
        """The weighting that assumes less and checks this one, where the log is made for that."""
        if weighting == POSITION:
            return ACTION
        weaker = {ACTION: PREFIX, ADDITIVE: SLATE}.get(weighting)
        return weaker if weaker and self.logger.is_stated and not self.lacks(weaker) else None

    def weightings(
        self, estimators: Sequence[EstimatorSpec], checked: bool
    ) -> dict[str, Weighting]:
        """The estimators', the headline's first. If `checked`, also those that check that one."""
        for spec in estimators:
            self._require(spec)
        names = list(dict.fromkeys(spec.kind.weighting for spec in estimators))
        require(
            self._given_bias is None or POSITION in names,
            "--position-bias is for the estimator pbm. Add it to --estimator.",
        )
        require(
            POSITION not in names or not self._log.costs.any(),
            "pbm cannot take --action-cost, since a cost does not shrink with the slot. Drop one.",
        )
        weaker: str | None = names[0]
        while checked and (weaker := self._weaker(weaker or "")):
            names += [weaker] if weaker not in names else []
        return {name: self._make(name) for name in names}

    def _require(self, spec: EstimatorSpec) -> None:
        lacking = self.lacks(spec.kind.weighting)
        lacking = lacking or (self.logger.lacks_slots() if spec.kind.by_slot else None)
        if lacking:
            raise InputError(
                f"{self._log.name}: {spec.label} needs {lacking}. The estimators that can run on "
                f"this log are {', '.join(self.possible_estimators()) or 'none'}."
            )

    def possible_estimators(self) -> list[str]:
        has_slots = self.logger.slots > 1 and not self.logger.lacks_slots()
        return [
            name
            for name, kind in ESTIMATORS.items()
            if (has_slots or not kind.by_slot) and not self.lacks(kind.weighting)
        ]

    def _make(self, name: str) -> Weighting:
        if name == ACTION:
            return ActionWeighting(self._log)
        if name == POSITION:
            return of_slates.PositionWeighting(self._log, self.logger, self.position_bias)
        return WEIGHTINGS[name](self._log, self.logger)  # type: ignore[call-arg]
