"""Policies that do not learn, and read their decisions straight from the log."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import polars as pl

from nbreplay.arrays import Floats, Ints, is_list, is_number, read_only
from nbreplay.data.batch import Batch
from nbreplay.data.ids import can_be_id
from nbreplay.data.log import Log
from nbreplay.data.schema.roles import list_of, refuse_outcome, require_column
from nbreplay.data.validation import RowValidator
from nbreplay.errors import nearest, require
from nbreplay.policies.base import Policy, Traits
from nbreplay.policies.protocol import Greedy
from nbreplay.policies.sampling.choices import sample_all
from nbreplay.policies.sampling.sampler import Decisions, ReplayPlan, decide_odds


class FixedPolicy(Policy, ABC):
    """A policy that does not learn. `reads` names the raw columns that it needs in each batch."""

    traits = Traits(has_scores=False)
    reads: tuple[str, ...] = ()

    def start(self, log: Log) -> None:
        """Find its columns."""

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
        self.traits = Traits(knows_all_actions=known, is_logger=True, has_scores=False)

    def decide(self, batch: Batch, plan: ReplayPlan, out: Decisions) -> None:
        _accept_by_probability(batch.propensity, plan, out)
        if plan.needs_probabilities and self.traits.knows_all_actions:
            odds = batch.logging_probs if batch.logging_probs.size else batch.offered
            out.distribution[:] = odds / odds.sum(axis=1, keepdims=True)


@dataclass(kw_only=True)
class Constant(FixedPolicy):
    """Always plays one action, in every slot."""

    action: Annotated[str, "The action's id, as the log spells it."]

    traits = Traits(names_actions=True, has_scores=False)

    def start(self, log: Log) -> None:
        self._index = log.actions.index(pl.Series([self.action]))
        if self._index[0] < 0:
            ids = log.shape.actions.cast(pl.String)
            self.remarks = (f"The log has no action {self.action!r}. {nearest(self.action, ids)}",)

    def decide(self, batch: Batch, plan: ReplayPlan, out: Decisions) -> None:
        _play(self._index, batch, plan, out)


@dataclass(kw_only=True)
class Column(FixedPolicy):
    """Plays what a column of the log says: decisions that your own model made, row by row."""

    name: Annotated[str, "The column."]
    holds: Annotated[
        Literal["auto", "action", "probabilities", "scores", "logged-probability"],
        "An action id, a probability or a score per candidate, or the logged action's probability. "
        "auto goes by type: ids are integers and strings, and lists are probabilities.",
    ] = "auto"

    def start(self, log: Log) -> None:
        self.name = require_column(log.source, self.name, "decisions")
        if self.name not in log.layout.named(["propensity", "logging_probs"]):
            refuse_outcome(log.source, log.layout, self.name, "a policy's decision")
        dtype = log.source.schema[self.name]
        if self.holds == "auto" and dtype.is_numeric() and not dtype.is_integer():
            self.holds = "logged-probability"
            first = log.source.head([self.name], 1000)[self.name].cast(pl.Float64)
            if first.is_in([0.0, 1.0]).all():
                self.remarks = (
                    f"Column {self.name!r} holds floats, so its 0s and 1s were read as the logged "
                    "action's probability. Say holds=action if they are ids.",
                )
        elif self.holds == "auto":
            self.holds = "probabilities" if is_list(dtype) else "action"
        single = {"action": can_be_id, "logged-probability": is_number}
        fits = single.get(self.holds, list_of(is_number))
        require(
            fits(dtype), f"column {self.name!r}, of type {dtype}, does not fit holds={self.holds}."
        )
        self.bind(log)

    def bind(self, log: Log) -> None:
        """Take `name` and `holds` as settled."""
        self.reads = (self.name,)
        self.traits = Traits(
            knows_all_actions=self.holds != "logged-probability",
            names_actions=self.holds == "action",
            has_scores=self.holds == "scores",
        )
        self._actions = log.actions

    def decide(self, batch: Batch, plan: ReplayPlan, out: Decisions) -> None:
        checks, width = RowValidator(batch.source, batch.frame), batch.candidates.shape[1]
        if self.holds == "action":
            wanted = self._actions.index(checks.present(self.name))
            checks.stop()
            _play(wanted, batch, plan, out)
        elif self.holds == "scores":
            scores = checks.per_candidate(self.name, batch.count, width)
            checks.stop()
            sample_all(Greedy(scores), width, plan, out)
        elif self.holds == "probabilities":
            odds = checks.probabilities(self.name, batch.count, width)
            checks.stop()
            decide_odds(read_only(odds), plan._replace(draw_row=batch.row), out)
        else:
            values = checks.numbers(self.name)
            remedy = "It must be the logged action's probability; say holds=action if it is an id"
            checks.flag((values < 0) | (values > 1), self.name, "is outside [0, 1]", remedy)
            checks.stop()
            _accept_by_probability(values, plan, out)


def _play(action: Ints, batch: Batch, plan: ReplayPlan, out: Decisions) -> None:
    match = (batch.candidates == action[:, None]) & batch.offered
    out.chosen[:] = np.where(match.any(axis=1), match.argmax(axis=1), -1)
    out.probability[:] = action == batch.action
    out.accepted[:] = plan.accept_threshold < out.probability
    if plan.needs_probabilities:
        out.distribution[:] = match


def _accept_by_probability(probability: Floats, plan: ReplayPlan, out: Decisions) -> None:
    """With no action to draw, a row is accepted when u < c·π(a)/p."""
    out.probability[:] = probability
    out.accepted[:] = plan.accept_threshold < probability
