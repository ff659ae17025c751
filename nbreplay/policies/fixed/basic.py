"""What a policy that does not learn is, and the simplest ones."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import polars as pl

from nbreplay.arrays import Floats, Ints
from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.errors import nearest, require
from nbreplay.policies.base import Policy, Traits
from nbreplay.policies.protocol import Greedy
from nbreplay.policies.sampling.choices import sample_all
from nbreplay.policies.sampling.sampler import Decisions, ReplayPlan

GIVES_NUMBERS = Traits(gives_numbers=True, has_scores=False, fills_slates=False)


class FixedPolicy(Policy, ABC):
    """A policy that does not learn. `reads` names the raw columns that it needs in each batch."""

    traits = Traits(has_scores=False)
    reads: tuple[str, ...] = ()

    def start(self, log: Log) -> None:
        """Find its columns."""

    def prefix_probability(self, batch: Batch) -> Floats:
        """[n] where its traits say that it states them."""
        raise NotImplementedError

    def numbers(self, batch: Batch) -> tuple[Floats, Floats | None]:
        """[n] its continuous actions, and their predicted rewards if it has any."""
        raise NotImplementedError

    def shortlist(self, batch: Batch) -> Ints:
        """[n, any number] the actions that it might play, with -1 for none."""
        return np.zeros((len(batch), 0), np.int64)

    @abstractmethod
    def decide(self, batch: Batch, plan: ReplayPlan, out: Decisions) -> None: ...


@dataclass(kw_only=True)
class Uniform(FixedPolicy):
    """Plays every candidate with the same probability."""

    def decide(self, batch: Batch, plan: ReplayPlan, out: Decisions) -> None:
        sample_all(Greedy(0.0), batch.candidates.shape[1], plan, out)


@dataclass(kw_only=True)
class Logged(FixedPolicy):
    """The policy that wrote the log. Its value is the log's mean reward.

    Its DM and DR need the probabilities of all actions: a uniform log, or `logging_probs`.
    """

    def start(self, log: Log) -> None:
        self.reads = tuple(log.layout.named(["logging_probs"]))
        known = log.has_logging_probs or log.statistics.uniform
        self.traits = Traits(
            knows_all_actions=known,
            is_logger=True,
            has_scores=False,
            fills_slates=False,
            has_shortlist=True,
        )
        self._catalogue = len(log.actions) if log.is_large else None

    def decide(self, batch: Batch, plan: ReplayPlan, out: Decisions) -> None:
        accept_by_probability(batch.propensity, plan, out)
        if plan.needs_probabilities and self.traits.knows_all_actions:
            odds = batch.logging_probs if batch.logging_probs.size else batch.offered
            out.distribution[:] = odds / (self._catalogue or odds.sum(axis=1, keepdims=True))
            if self._catalogue:
                # The logged action stands for the candidates that a shortlist leaves out.
                left_out = 1 - batch.count / self._catalogue
                out.distribution[np.arange(len(batch)), batch.logged] += left_out


@dataclass(kw_only=True)
class Constant(FixedPolicy):
    """Always plays one action, in every slot."""

    action: Annotated[str, "The action's id, as the log spells it, or a continuous action."]

    traits = Traits(names_actions=True, has_scores=False, fills_slates=False, has_shortlist=True)

    def start(self, log: Log) -> None:
        if log.layout.continuous:
            self.traits = GIVES_NUMBERS
            self._number = pl.Series([self.action]).cast(pl.Float64, strict=False).to_numpy()[0]
            require(np.isfinite(self._number), "the log's actions are numbers. Give it one.")
            return
        self._index = log.actions.index(pl.Series([self.action]))
        if self._index[0] < 0:
            ids = log.shape.actions.cast(pl.String)
            self.remarks = (f"The log has no action {self.action!r}. {nearest(self.action, ids)}",)

    def decide(self, batch: Batch, plan: ReplayPlan, out: Decisions) -> None:
        play_action(self._index, batch, plan, out)

    def numbers(self, batch: Batch) -> tuple[Floats, None]:
        return np.full(len(batch), self._number), None

    def shortlist(self, batch: Batch) -> Ints:
        return np.full((len(batch), 1), self._index[0])


def play_action(action: Ints, batch: Batch, plan: ReplayPlan, out: Decisions) -> None:
    match = (batch.candidates == action[:, None]) & batch.offered
    out.chosen[:] = np.where(match.any(axis=1), match.argmax(axis=1), -1)
    out.probability[:] = action == batch.action
    out.accepted[:] = plan.accept_threshold < out.probability
    if plan.needs_probabilities:
        out.distribution[:] = match


def play_number(out: Decisions) -> None:
    """A continuous log has one candidate, the whole range. No number ever matches a logged one."""
    out.chosen[:], out.probability[:], out.distribution[:], out.accepted[:] = 0, 1.0, 1.0, False


def accept_by_probability(probability: Floats, plan: ReplayPlan, out: Decisions) -> None:
    """With no action to draw, a row is accepted when u < c·π(a)/p."""
    out.probability[:] = probability
    out.accepted[:] = plan.accept_threshold < probability
