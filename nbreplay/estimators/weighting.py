"""From decisions to importance weights, and to support: where the log can speak for a policy."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from nbreplay.arrays import Floats, Mask
from nbreplay.data.batch import Batch
from nbreplay.data.impressions import Impressions
from nbreplay.data.log import Log
from nbreplay.estimators.differences import Difference
from nbreplay.estimators.intervals import Range
from nbreplay.estimators.observations import ACTION, Observations, OutcomeRows
from nbreplay.policies.base import Traits
from nbreplay.policies.sampling.slates import SlateChoice

_TELLING_ABSENCE = 5
"""A uniform logger misses an action with this many expected plays under 1% of the time."""


@dataclass(frozen=True)
class Events:
    """What the logger did on a batch, as one weighting sees it.

    Attributes:
        propensity: [n] the logger's probability of the event that the row is weighed by.
        missing: [n, K] the candidates that it would never have played; None if there are none.
        attention: as in `Observations`.
        shares: [n, m] the parts of which that probability is made, where a weighting needs them.
    """

    propensity: Floats
    missing: Mask | None
    attention: Floats | None = None
    shares: Floats | None = None


@dataclass(frozen=True)
class Weighed:
    """A policy's weights on a batch. The attributes are those of `Observations`."""

    weight: Floats
    weight_above: Floats | None = None
    slopes: Floats | None = None
    wide_weight: Floats | None = None


class Weighting(ABC):
    """A way to turn a policy's decisions into importance weights and support.

    Attributes:
        name: by which estimators ask for it. Checkpoints store it.
        assumption: what must be true of the rewards, in a few words.
        of_actions: whether a weight is π(a) over a probability of that one action.
        has_propensities: whether its weights must average 1, which is then checked.
        needs_all_actions: whether a policy must give its probability of every action.
        reads: the raw columns that it needs in each batch.
        may_lack_support: false if the logger could have made any choice on any row.
        needs_ranking: whether it asks how a policy fills a whole slate.
        rows_together: how many rows one heavy weight can fall on.
    """

    name: ClassVar[str]
    assumption: ClassVar[str]
    of_actions: ClassVar[bool] = False
    has_propensities: ClassVar[bool] = True
    needs_all_actions: ClassVar[bool] = False
    reads: tuple[str, ...] = ()
    may_lack_support = False
    needs_ranking = False
    rows_together = 1.0

    def needs_of(self, traits: Traits) -> str | None:
        """What such a policy would have to give as well, if anything."""
        return None if traits.is_logger else self._needs_of(traits)

    def _needs_of(self, traits: Traits) -> str | None:
        if self.needs_all_actions and not traits.knows_all_actions:
            return "its probabilities of all actions"
        return None

    @abstractmethod
    def events(self, batch: Batch, impressions: Impressions) -> Events: ...

    @abstractmethod
    def weigh(self, choice: SlateChoice, events: Events) -> Weighed: ...

    def observe(
        self, outcome: OutcomeRows, weighed: Weighed, choice: SlateChoice, events: Events
    ) -> Observations:
        """The rows with their weights, and with the reward model's value of the policy."""
        direct, out = outcome.logger.direct, choice.decisions
        if outcome.predicted is not None:
            direct = np.einsum("nk,nk->n", out.distribution, outcome.predicted)
        return replace(
            outcome.logger,
            accepted=out.accepted,
            direct=direct,
            attention=events.attention,
            **vars(weighed),
        )

    def difference(self, rewards: Range, baseline: float, has_model: bool) -> Difference:
        """Empty sums for the comparison of two policies."""
        return Difference(rewards, baseline, has_model)


class ActionWeighting(Weighting):
    """The weighting of single actions: π(a) over the propensity.

    Its support is exact with `logging_probs`. Otherwise it finds only what the log proves or makes
    very likely: a propensity of 1, and actions that are often offered and never played.

    Attributes:
        never: [actions] the latter.
    """

    name = ACTION
    assumption = "a reward depends only on its own item and slot"
    of_actions = True

    def __init__(self, log: Log) -> None:
        statistics = log.statistics
        self.reads = tuple(log.layout.named(["logging_probs"]))
        offered, skewed = statistics.even_plays, not statistics.uniform
        telling = (offered >= _TELLING_ABSENCE) | (log.layout.get("candidates") is None)
        self.never = (statistics.plays == 0) & (offered > 0) & telling & skewed
        self.may_lack_support = bool(self.never.any() or (statistics.certain and skewed))
        self.may_lack_support |= log.has_logging_probs

    def events(self, batch: Batch, impressions: Impressions) -> Events:
        return Events(batch.propensity, self.unsupported_candidates(batch))

    def weigh(self, choice: SlateChoice, events: Events) -> Weighed:
        return Weighed(choice.decisions.probability / events.propensity)

    def unsupported_candidates(self, batch: Batch) -> Mask | None:
        if not self.may_lack_support:
            return None
        if batch.logging_probs.size:
            missing = (batch.logging_probs == 0) & batch.offered
        else:
            certain = (batch.propensity == 1)[:, None]
            missing = (self.never[batch.candidates] | certain) & batch.offered
        missing[np.arange(len(batch)), batch.logged] = False
        return missing if missing.any() else None

    def never_played(self, batch: Batch) -> Mask | None:
        """[n, K] the candidates that the logger plays in no slot at all."""
        return self.never[batch.candidates] & batch.offered if self.never.any() else None
