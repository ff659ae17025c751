"""`column`: the policy that reads its decisions from a column of the log."""

from dataclasses import dataclass
from typing import Annotated, Literal

import polars as pl
from msgspec import Meta

from nbreplay.arrays import Floats, Ints, inner, is_list, is_number, read_only
from nbreplay.data.batch import Batch
from nbreplay.data.ids import can_be_id
from nbreplay.data.log import Log
from nbreplay.data.ranking import scores_of_lists
from nbreplay.data.schema.roles import list_of, refuse_outcome, require_column
from nbreplay.data.validation import RowValidator
from nbreplay.errors import require
from nbreplay.policies.base import Traits
from nbreplay.policies.fixed.basic import GIVES_NUMBERS, accept_by_probability, play_action
from nbreplay.policies.fixed.scoring import ScoringPolicy
from nbreplay.policies.sampling.sampler import Decisions, ReplayPlan, decide_odds

_TYPES = {"action": can_be_id, "logged-probability": is_number, "ranking": list_of(can_be_id)}


@dataclass(kw_only=True)
class Column(ScoringPolicy):
    """Plays what a column of the log says: decisions that your own model made, row by row."""

    name: Annotated[str, "The column."]
    holds: Annotated[
        Literal["auto", "action", "probabilities", "scores", "ranking", "logged-probability"],
        "An action id, a probability or a score per candidate, a list of ids with the best first, "
        "or the logged action's probability. auto goes by type: ids are integers and strings, "
        "lists of numbers are probabilities, and lists of strings are rankings.",
    ] = "auto"
    temperature: Annotated[
        Annotated[float, Meta(ge=0)] | None,
        "Draw by the softmax of the scores over this. 0 plays the best. Default: --temperature.",
    ] = None
    prefix: Annotated[
        str | None,
        "A column with the probability of the logged slots, from the top down to the row's.",
    ] = None
    predicted: Annotated[
        str | None, "For continuous actions: a column with your model's predicted reward of each."
    ] = None

    def start(self, log: Log) -> None:
        self.name = require_column(log.source, self.name, "decisions")
        if self.name not in log.layout.named(["propensity", "logging_probs"]):
            refuse_outcome(log.source, log.layout, self.name, "a policy's decision")
        dtype = log.source.schema[self.name]
        if log.layout.continuous:
            self._start_on_numbers(log)
            return
        require(self.predicted is None, "predicted is for continuous actions. Drop it.")
        if self.holds == "auto":
            self._go_by_type(log, dtype)
        require(
            _TYPES.get(self.holds, list_of(is_number))(dtype),
            f"column {self.name!r}, of type {dtype}, does not fit holds={self.holds}.",
        )
        self.bind(log)
        if self.prefix is not None:
            self._find_prefix(log, self.prefix)

    def _start_on_numbers(self, log: Log) -> None:
        require(
            self.holds in ("auto", "action") and self.prefix is None,
            "the log's actions are continuous, so it must hold actions. Drop holds and prefix.",
        )
        self.holds = "action"
        self.bind(log)
        if self.predicted is not None:
            self.predicted = require_column(log.source, self.predicted, "predicted")
            self.reads += (self.predicted,)
        for column in self.reads:
            require(is_number(log.source.schema[column]), f"column {column!r} must hold numbers.")

    def _go_by_type(self, log: Log, dtype: pl.DataType) -> None:
        if dtype.is_numeric() and not dtype.is_integer():
            self.holds = "logged-probability"
            first = log.source.head([self.name], 1000)[self.name].cast(pl.Float64)
            if first.is_in([0.0, 1.0]).all():
                self.remarks = (
                    f"Column {self.name!r} holds floats, so its 0s and 1s were read as the logged "
                    "action's probability. Say holds=action if they are ids.",
                )
        elif is_list(dtype):
            of_text = inner(dtype) in (pl.String, pl.Categorical, pl.Enum)
            self.holds = "ranking" if of_text else "probabilities"
        else:
            self.holds = "action"

    def _find_prefix(self, log: Log, name: str) -> None:
        require(not self.traits.fills_slates, "scores give the prefixes themselves. Drop prefix.")
        self.prefix = require_column(log.source, name, "prefix")
        if self.prefix != log.layout.get("prefix_propensity"):
            refuse_outcome(log.source, log.layout, self.prefix, "a policy's decision")
        require(is_number(log.source.schema[self.prefix]), f"column {name!r} must hold numbers.")
        self.reads += (self.prefix,)

    def bind(self, log: Log) -> None:
        """Take `name` and `holds` as settled."""
        self.reads, ranks = (self.name,), self.holds in ("scores", "ranking")
        self.traits = Traits(
            knows_all_actions=self.holds != "logged-probability",
            names_actions=self.holds == "action",
            has_scores=ranks,
            fills_slates=ranks,
            states_prefixes=self.prefix is not None,
            has_shortlist=self.holds in ("action", "logged-probability"),
        )
        if log.layout.continuous:
            self.traits = GIVES_NUMBERS
        require(
            ranks or not self.temperature,
            f"a temperature needs scores or a ranking, and this holds {self.holds}. Drop it, or "
            "say what a column holds, as in holds=scores.",
        )
        self._actions = log.actions
        self.prepare(log)

    def decide(self, batch: Batch, plan: ReplayPlan, out: Decisions) -> None:
        checks, width = RowValidator(batch.source, batch.frame), batch.candidates.shape[1]
        if self.holds == "action":
            wanted = self._actions.index(checks.present(self.name))
            checks.stop()
            play_action(wanted, batch, plan, out)
        elif self.holds == "scores":
            scores = checks.per_candidate(self.name, batch.count, width)
            checks.stop()
            self.play_scores(scores, plan, out)
        elif self.holds == "ranking":
            lists = checks.present(self.name, "Give a list, which may be empty")
            checks.stop()
            self.play_list(scores_of_lists(lists, batch, self._actions), plan, out)
        elif self.holds == "probabilities":
            remedy = "Fix that row, or say holds=scores or holds=ranking if that is what it holds"
            odds = checks.probabilities(self.name, batch.count, width, remedy)
            checks.stop()
            decide_odds(read_only(odds), plan._replace(draw_row=batch.row), out)
        else:
            remedy = "It must be the logged action's probability; say holds=action if it is an id"
            accept_by_probability(_probability(checks, self.name, remedy), plan, out)

    def numbers(self, batch: Batch) -> tuple[Floats, Floats | None]:
        checks = RowValidator(batch.source, batch.frame)
        found = (
            checks.numbers(self.name),
            checks.numbers(self.predicted) if self.predicted else None,
        )
        checks.stop()
        return found

    def shortlist(self, batch: Batch) -> Ints:
        if self.holds != "action":
            return super().shortlist(batch)
        return self._actions.index(batch.frame[self.name])[:, None]

    def prefix_probability(self, batch: Batch) -> Floats:
        remedy = "It must be the probability of the logged slots down to this one"
        return _probability(RowValidator(batch.source, batch.frame), self.reads[-1], remedy)


def _probability(checks: RowValidator, column: str, remedy: str) -> Floats:
    values = checks.numbers(column)
    checks.flag((values < 0) | (values > 1), column, "is outside [0, 1]", remedy)
    checks.stop()
    return values
