"""A user's fixed class: it scores candidates, lists them in order, or gives a number to play."""

from dataclasses import fields, replace

import numpy as np
import polars as pl

from nbreplay.arrays import Floats, flatten, is_list, lists_of, pad_rows
from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.data.ranking import scores_of_lists
from nbreplay.data.schema.roles import find_column, refuse_outcome, require_column
from nbreplay.data.side_tables.items import item_rows
from nbreplay.errors import InputError, PolicyError, require
from nbreplay.kernels.hashing import hash_fraction
from nbreplay.policies.base import Traits
from nbreplay.policies.fixed.basic import GIVES_NUMBERS, FixedPolicy, play_number
from nbreplay.policies.fixed.scoring import ScoringPolicy
from nbreplay.policies.protocol import Actor, Choice, Greedy, ListRanker, Ranker
from nbreplay.policies.sampling.choices import sample_all
from nbreplay.policies.sampling.sampler import Decisions, ReplayPlan


class RankerPolicy(ScoringPolicy):
    """A user's `Ranker`, as a policy."""

    traits = Traits()

    def __init__(self, ranker: Ranker) -> None:
        self.ranker = ranker

    @property
    def owner(self) -> Ranker:
        return self.ranker

    def start(self, log: Log) -> None:
        self._names = _names_of(self.ranker, "candidate")
        self._per_candidate = log.layout.get("arm_features")
        self._items = log.actions.ids.alias("candidate").to_frame()
        self._from_log: dict[str, str] = {}
        items = log.layout.items
        for name in self._names:
            # The item table wins: a log's copy of an item's column describes the logged action.
            if items is not None and (column := find_column(name, items.columns[1:])):
                values = item_rows(items, log.actions, log.name)[column]
                self._items = self._items.with_columns(values.alias(name))
            else:
                self._from_log[name] = _input_column(log, name)
        self.reads = tuple(self._from_log.values())
        self.prepare(log)

    def frame_of(self, batch: Batch) -> pl.DataFrame:
        """What the ranker is shown."""
        rounds = np.repeat(np.arange(len(batch)), batch.count)
        columns = [
            flatten(batch.frame[column])[0].alias(name)
            if column == self._per_candidate
            else batch.frame[column].gather(rounds).alias(name)
            for name, column in self._from_log.items()
        ]
        frame: pl.DataFrame = self._items[batch.candidates[batch.offered]].with_columns(columns)
        return frame[[*self._names, "candidate"]]

    def answer_as_numbers(self, frame: pl.DataFrame) -> Floats:
        answer = self.ranker.score(frame)
        parts = vars(answer).values() if isinstance(answer, Choice) else [answer]
        return np.concatenate([np.asarray(e, np.float64).ravel() for e in parts if e is not None])

    def decide(self, batch: Batch, plan: ReplayPlan, out: Decisions) -> None:
        answer = self.ranker.score(frame := self.frame_of(batch))
        choice = answer if isinstance(answer, Choice) else Greedy(answer)
        width, by_round = batch.candidates.shape[1], {}
        for field in fields(choice):
            if np.ndim(values := getattr(choice, field.name)):
                values = np.asarray(values, dtype=np.float64)
                require(
                    len(values) == frame.height,
                    f"it returned {len(values):,} scores for {frame.height:,} rows. Give one each.",
                )
                by_round[field.name] = pad_rows(values, batch.count, width)
        if self.temperature and isinstance(answer, Choice):
            raise InputError(
                "it makes its own choice, so --temperature cannot soften it. Drop that."
            )
        if self.temperature and by_round:
            self.play_scores(by_round["estimate"], plan, out)
        else:
            sample_all(replace(choice, **by_round), width, plan, out)  # type: ignore[arg-type]


class ListRankerPolicy(ScoringPolicy):
    """A user's `ListRanker`, as a policy."""

    traits = Traits()

    def __init__(self, ranker: ListRanker) -> None:
        self.ranker = ranker

    @property
    def owner(self) -> ListRanker:
        return self.ranker

    def start(self, log: Log) -> None:
        names = _names_of(self.ranker, "candidates")
        self._from_log = {name: _input_column(log, name) for name in names}
        self.reads, self._actions = tuple(self._from_log.values()), log.actions
        self.prepare(log)

    def frame_of(self, batch: Batch) -> pl.DataFrame:
        """What the ranker is shown."""
        offered = self._actions.ids.gather(batch.candidates[batch.offered])
        columns = {name: batch.frame[column] for name, column in self._from_log.items()}
        columns["candidates"] = lists_of(offered, batch.count)
        return pl.DataFrame(columns)

    def answer_as_numbers(self, frame: pl.DataFrame) -> Floats:
        lists = pl.Series(self.ranker.rank(frame)).to_list()
        return hash_fraction(pl.Series(list(map(str, lists))))

    def decide(self, batch: Batch, plan: ReplayPlan, out: Decisions) -> None:
        lists = pl.Series(self.ranker.rank(self.frame_of(batch)))
        require(
            len(lists) == len(batch) and is_list(lists.dtype) and not lists.has_nulls(),
            f"it must return a list of action ids for each of the {len(batch):,} rows.",
        )
        self.play_list(scores_of_lists(lists, batch, self._actions), plan, out)


class ActorPolicy(FixedPolicy):
    """A user's `Actor`, as a policy."""

    traits = GIVES_NUMBERS

    def __init__(self, actor: Actor) -> None:
        self.actor = actor

    @property
    def owner(self) -> Actor:
        return self.actor

    def start(self, log: Log) -> None:
        require(
            log.layout.continuous is not None,
            "its method act gives continuous actions. State their range with --continuous LO HI.",
        )
        self._from_log = {name: _input_column(log, name) for name in _names_of(self.actor, "")}
        require(bool(self._from_log), "its `columns` are empty. Name one, or use `constant`.")
        self.reads = tuple(self._from_log.values())

    def decide(self, batch: Batch, plan: ReplayPlan, out: Decisions) -> None:
        play_number(out)

    def numbers(self, batch: Batch) -> tuple[Floats, None]:
        frame = pl.DataFrame({name: batch.frame[each] for name, each in self._from_log.items()})
        actions = np.asarray(self.actor.act(frame), dtype=np.float64)
        require(
            actions.shape in ((len(batch),), (len(batch), 1)),
            f"it must return one number for each of the {len(batch):,} rows.",
        )
        if not (finite := np.isfinite(actions.ravel())).all():
            raise PolicyError(int(finite.argmin()), "its action is not a finite number.")
        return actions.ravel(), None


def _names_of(ranker: Ranker | ListRanker | Actor, given_anyway: str) -> list[str]:
    require(not isinstance(ranker.columns, str), "its `columns` must be a list of names.")
    return [name for name in ranker.columns if name != given_anyway]


def _input_column(log: Log, name: str) -> str:
    column = require_column(log.source, name, "the ranker")
    refuse_outcome(log.source, log.layout, column, "a ranker's input")
    return column
