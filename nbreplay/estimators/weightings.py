"""Which weightings a log can support, and which of them an evaluation takes."""

from collections.abc import Callable, Sequence
from functools import cached_property

from nbreplay.data.log import Log
from nbreplay.errors import InputError, require
from nbreplay.estimators.basic import Estimator
from nbreplay.estimators.catalogue.categories import find_categories
from nbreplay.estimators.catalogue.weighting import (
    CATEGORY,
    CategoryWeighting,
    lacks_category_propensities,
)
from nbreplay.estimators.comparing.exact import EVERY_OUTCOME, EveryOutcomeWeighting
from nbreplay.estimators.comparing.pairs import OF_PAIRS, PairWeighting
from nbreplay.estimators.continuous.kernel import SMOOTHED, KernelWeighting
from nbreplay.estimators.loggers import POOLED, PooledWeighting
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
"""Those for slates, from the one that assumes the most to the one that assumes the least."""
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
_A_TABLE = "a table with every outcome, as `nbreplay import table --full-information` writes it"
_A_BANDIT_LOG = "a bandit log, which `nbreplay draw` makes from this table with every outcome"


class LogSupport:
    """What one log allows.

    Args:
        position_bias: θ as the user gave it. Otherwise it is estimated, once it is needed.
        category: where the actions' categories come from, as the user gave it.
    """

    def __init__(
        self, log: Log, position_bias: Sequence[float] | None = None, category: str | None = None
    ) -> None:
        self._category = category
        self._log, self.logger, self._given_bias = log, SlateLogger(log), position_bias

    def lacks(self, weighting: str) -> str | None:
        """What the log would need for it, if anything."""
        checks: dict[str, Callable[[], str | None]] = {
            POSITION: self.logger.lacks_slot_propensities,
            ACTION: self.logger.lacks_marginals,
            ADDITIVE: self.logger.lacks_pairs,
            PREFIX: self.logger.lacks_prefixes,
            SLATE: self.logger.lacks_slates,
            POOLED: lambda: self.lacks(ACTION) or self._lacks_other_loggers(),
            CATEGORY: lambda: self.lacks(ACTION) or lacks_category_propensities(self._log),
        }
        return checks[weighting]()

    def _lacks_other_loggers(self) -> str | None:
        if (loggers := self._log.shape.loggers) and loggers.lists:
            return None
        return (
            "each row's logger and every logger's probability of the logged action, in the roles "
            "logger and logger_propensities"
        )

    def _lacks_for(self, kind: type[Estimator]) -> str | None:
        if (kind.weighting == EVERY_OUTCOME) != self._log.layout.is_full_information:
            return _A_TABLE if kind.weighting == EVERY_OUTCOME else _A_BANDIT_LOG
        if kind.weighting == EVERY_OUTCOME:
            return None
        if self._log.layout.has_pairs:
            return None if kind in OF_PAIRS else "single actions, and this is a log of pairs"
        if self._log.layout.continuous:
            return None if kind in SMOOTHED else "actions that are ids, and these are continuous"
        if lacking := self.lacks(kind.weighting):
            return lacking
        if kind.by_logger and not self._log.shape.loggers:
            return "to know which logger wrote each row, as --map logger=COLUMN says"
        return self.logger.lacks_slots() if kind.by_slot else None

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

    def default_estimators(
        self, usual: Sequence[EstimatorSpec], has_model: bool
    ) -> tuple[EstimatorSpec, ...]:
        """The usual ones where they can run, and beside them what the user's roles are for.

        Args:
            has_model: whether a reward model would have anything to go by.
        """
        if self._log.layout.continuous:
            return parse_estimators("dr,snips,ips" if has_model else "snips,ips")
        if not self._log.layout.has_logger:
            return parse_estimators("dr,snips,ips,dm" if self._log.layout.has_pairs else "exact")
        found, names = list(usual), list[str]()
        if self._log.shape.loggers and not self.lacks(ACTION):
            balanced = "balanced-dr,balanced-snips,balanced-ips"
            found = [*parse_estimators("naive-dr" if self.lacks(POOLED) else balanced), *found]
        names += ["offcem"] if self._category is not None else []
        if self.lacks(ACTION):
            possible = [each for each in _DEFAULTS_WITHOUT_MARGINALS if not self.lacks(each)]
            own = [name for each in possible[:1] for name in _DEFAULTS_WITHOUT_MARGINALS[each]]
            found, names = [] if own else found, [*own, *names]
        names += ["pbm"] if self._given_bias is not None else []
        found += parse_estimators(names) if names else ()
        first = next(each.kind.weighting for each in found if each.kind.weighting != POOLED)
        if (weaker := self._weaker(first)) is not None:
            found += parse_estimators(SHOWN_AS[weaker])
        return tuple(found)

    def _weaker(self, weighting: str) -> str | None:
        """The weighting that assumes less and checks this one, where the log is made for that."""
        if weighting in (POSITION, POOLED, CATEGORY):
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
            POSITION not in names or not self._log.is_net_of_costs,
            "pbm cannot take --action-cost, since a cost does not shrink with the slot. Drop one.",
        )
        require(
            self._category is None or CATEGORY in names,
            "--category is for the estimators mips and offcem. Add one to --estimator.",
        )
        weaker: str | None = names[0]
        while checked and (weaker := self._weaker(weaker or "")):
            names += [weaker] if weaker not in names else []
        return {name: self._make(name) for name in names}

    def _require(self, spec: EstimatorSpec) -> None:
        if lacking := self._lacks_for(spec.kind):
            raise InputError(
                f"{self._log.name}: {spec.label} needs {lacking}. The estimators that can run on "
                f"this log are {', '.join(self.possible_estimators()) or 'none'}."
            )

    def possible_estimators(self) -> list[str]:
        has_slots = self.logger.slots > 1 and not self.logger.lacks_slots()
        return [
            name
            for name, kind in ESTIMATORS.items()
            if (has_slots or not kind.by_slot) and not self._lacks_for(kind)
        ]

    def _make(self, name: str) -> Weighting:
        if name == EVERY_OUTCOME:
            return EveryOutcomeWeighting()
        if self._log.layout.has_pairs:
            return PairWeighting(self._log)
        if name == ACTION:
            return (KernelWeighting if self._log.layout.continuous else ActionWeighting)(self._log)
        if name == POOLED:
            return PooledWeighting(self._log)
        if name == CATEGORY:
            return CategoryWeighting(self._log, find_categories(self._log, self._category))
        if name == POSITION:
            return of_slates.PositionWeighting(self._log, self.logger, self.position_bias)
        return WEIGHTINGS[name](self._log, self.logger)  # type: ignore[call-arg]
