"""What a user's rankers share: they play their best scores, or draw by a softmax of them."""

import numpy as np

from nbreplay.arrays import Floats
from nbreplay.data.log import Log
from nbreplay.data.ranking import UNSCORED
from nbreplay.errors import require
from nbreplay.kernels.plackett_luce import MAX_SLOTS, rates_of, slot_probabilities
from nbreplay.policies.fixed.basic import FixedPolicy
from nbreplay.policies.protocol import Greedy, Probabilities
from nbreplay.policies.sampling.choices import sample_all
from nbreplay.policies.sampling.sampler import Decisions, ReplayPlan


class ScoringPolicy(FixedPolicy):
    """A fixed policy that may give scores.

    Attributes:
        temperature: if it is over 0, a slate is drawn without replacement by the softmax of the
            scores over it, which is the Plackett-Luce model.
    """

    temperature: float | None = None

    def prepare(self, log: Log) -> None:
        self._slots = log.shape.slots
        require(
            not self.temperature or self._slots <= MAX_SLOTS,
            f"a temperature can fill {MAX_SLOTS} slots, and the log has {self._slots:,}. Drop it.",
        )

    def play_scores(self, scores: Floats, plan: ReplayPlan, out: Decisions) -> None:
        """A score that is NaN is refused by the sampler, with or without a temperature."""
        if not self.temperature or np.isnan(scores).any():
            sample_all(Greedy(scores), scores.shape[1], plan, out)
            return
        odds = rates_of(scores, plan.count, self.temperature, self._slots)
        only_draws = out._replace(distribution=np.zeros((len(odds), 0)))
        sample_all(Probabilities(odds), odds.shape[1], plan, only_draws)
        if plan.needs_probabilities:
            shares = slot_probabilities(odds, plan.count, plan.slot, plan.logged, self._slots)[0]
            out.distribution[:] = shares
            out.probability[:] = shares[np.arange(len(odds)), plan.logged]
        if plan.by_probability:
            out.accepted[:] = plan.accept_threshold < out.probability

    def play_list(self, scores: Floats, plan: ReplayPlan, out: Decisions) -> None:
        """The same where some candidates may be `UNSCORED`, which a run's explanation must show."""
        self.play_scores(scores, plan, out)
        out.estimates[out.estimates == UNSCORED] = np.nan
