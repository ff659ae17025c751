"""An open log: its layout resolved, its first pass made, ready to be streamed."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from nbreplay.arrays import Floats, Ints, feature_matrix, is_list
from nbreplay.data.batch import Batch
from nbreplay.data.batch_sizes import BatchSize
from nbreplay.data.catalogue import MOST_PAIRS, is_large, with_all_items
from nbreplay.data.features.encoding import Encoder, Numbers, Scaling
from nbreplay.data.features.survey import UsualValues
from nbreplay.data.ids import Vocabulary
from nbreplay.data.reading.decoding import Decoder
from nbreplay.data.reading.facets import with_combinations
from nbreplay.data.reading.file_actions import with_actions_by_file
from nbreplay.data.reading.fit_sample import take_sample, thinned
from nbreplay.data.reading.layout import laid_out
from nbreplay.data.reading.repeats import RepeatedCandidateError, without_repeats
from nbreplay.data.reading.scan import Scan
from nbreplay.data.reading.shape import LogShape, TopSlots, read_shape
from nbreplay.data.reading.shards import Offset
from nbreplay.data.reading.statistics import LogStatistics, read_statistics
from nbreplay.data.reading.user_key import with_keyed_users
from nbreplay.data.reading.warnings import about_repeats, about_rows, by_cause
from nbreplay.data.schema.roles import Layout, LogOptions, can_be_feature
from nbreplay.data.schema.splits import Split
from nbreplay.data.schema.suggestions import suggestion
from nbreplay.data.side_tables.costs import action_costs
from nbreplay.data.side_tables.items import item_encoder, item_rows
from nbreplay.data.source import Source
from nbreplay.data.sources.opening import open_source
from nbreplay.data.validation import check_width
from nbreplay.errors import InputError, listing, require

_IF_SLATES = " If each row is a slate, import the log with `nbreplay import table --slates`."
_SAMPLES = ("_raw_sample", "feature_sample")


class NoRowsLeftError(InputError):
    """The error of a log whose filter, split or invalid rows leave nothing."""


class Log:
    """An open log, which can be streamed in checked batches any number of times.

    Args:
        log: a path, a list of paths, or a table.
        splits: it holds only the rows on the chosen side of each of these.
        like: another log whose indices and encoding this one must share. Actions and users
            that only this one has come after that log's.
        need_propensities: false for a log that is only learned from or copied.
        earlier_actions: those of earlier rows. They are on offer, unless the log says what is.

    Attributes:
        stored, source: its rows as they are stored, and with the columns that options add.
        correction: of its judge's scores, if it has the role `judge`.
        is_large: whether it is a large catalogue, all of which is on offer in every row.
    """

    shape: LogShape
    actions: Vocabulary
    scan: Scan
    statistics: LogStatistics

    def __init__(
        self,
        log: Any,
        options: LogOptions,
        *,
        splits: tuple[Split, ...] = (),
        like: "Log | None" = None,
        need_propensities: bool = True,
        earlier_actions: Sequence[int | str] = (),
    ) -> None:
        self.stored = source = open_source(log)
        self.options, self.splits, self._like = options, splits, like
        if not source.rows:
            raise InputError(f"{source.name}: the log has no rows. Write or export it again.")
        source, layout = laid_out(source, options)
        source, layout, about_files = with_actions_by_file(source, layout)
        self._warnings = [("files", text) for text in source.remarks]
        self._warnings += [("propensities", about_files)] if about_files else []
        if like:
            layout = replace(layout, features=like.layout.features, items=like.layout.items)
        if options.user_key:
            source, layout = with_keyed_users(source, layout, options.user_key)
        self._unfaceted = source, layout
        if is_list(source.schema[layout.columns["action"]]):
            source, layout = with_combinations(source, layout, like.layout.facets if like else ())
        layout = layout if like else with_all_items(source, layout, options)
        if earlier_actions and layout.actions is None and not layout.get("candidates"):
            layout = replace(layout, actions=earlier_actions)
        self.source = source
        self.layout: Layout = layout
        if need_propensities and not layout.has_propensities:
            raise InputError(
                f"{source.name}: no column 'propensity'. Name the one that holds the logged "
                "action's probability with --map propensity=COLUMN, or say --logging uniform if "
                "actions were drawn uniformly, or else --logging estimate."
                f"{suggestion(['propensity'], source.schema)}{_IF_SLATES * bool(layout.facets)} "
                f"The columns are {listing(source.schema)}."
            )
        try:
            self._first_passes()
        except RepeatedCandidateError:
            require(
                not layout.is_full_information,
                f"{source.name}: a row of column {layout.action_column!r} lists an action twice. "
                "Keep one outcome for each.",
            )
            self.source = without_repeats(source, layout, self.actions)
            self._warnings.append(("candidates", about_repeats(layout)))
            self._first_passes()
        if not self.statistics.rows:
            raise NoRowsLeftError(f"{source.name}: no rows are left: {self._why_empty()}")
        self.costs = action_costs(options.priced_action_cost, self.actions)
        self._estimate: Callable[[Batch], Batch] | None = None
        self._metric: str | None = None
        self.users = None
        if (users := self.statistics.users) is not None:
            self.users = like.users.extended(users) if like and like.users else Vocabulary(users)

    def _first_passes(self) -> None:
        source, layout, like = self.source, self.layout, self._like
        self.shape = shape = read_shape(source, layout)
        self.actions = like.actions.extended(shape.actions) if like else Vocabulary(shape.actions)
        self.is_large = is_large(layout, shape, self.options)
        if self.options.on_invalid == "skip" and shape.top_slots.zeros and layout.first_position:
            self.shape = self._with_slots_of_valid_rows()
        decoder = Decoder(layout, self.shape, self.actions, self.options)
        self.scan = Scan(source, layout, decoder, self.options, self.splits)
        size = self._size(logged_only=True).rows()
        batches = partial(self.scan.batches, size, logged_only=self.is_large, narrow=True)
        decoder.rewards.fit(self.name, batches)
        self.correction = decoder.rewards.correction
        self.statistics = read_statistics(batches, layout, self.shape, self.actions)

    def _with_slots_of_valid_rows(self) -> LogShape:
        """A row that is skipped has no say in whether the top slot is 0 or 1."""
        decoder, top = Decoder(self.layout, self.shape, self.actions, self.options), TopSlots()
        scan = Scan(self.source, self.layout, decoder, replace(self.options, where=None), ())
        size = self._size(logged_only=True).rows()
        for batch in scan.batches(size, logged_only=self.is_large, narrow=True):
            top = top.plus(batch.frame[self.layout.columns["position"]])
        return replace(self.shape, top_slots=top, first_position=0 if top.counts_from_zero else 1)

    def _why_empty(self) -> str:
        if self.statistics.skipped:
            return f"all were skipped, {by_cause(self.statistics.skipped)}. Fix those rows."
        if self.splits:
            return "one side of the split is empty. Use a longer log."
        return "none matches --where. Widen the filter."

    def __getstate__(self) -> dict[str, Any]:
        """A worker needs what was fitted on the sample, and not the sample."""
        return {name: value for name, value in vars(self).items() if name not in _SAMPLES}

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def action_count(self) -> int:
        """As users count them: 0 where they are continuous."""
        return 0 if self.layout.continuous else len(self.actions)

    @property
    def has_too_many_pairs(self) -> bool:
        return self.is_large and self.statistics.rows * len(self.actions) > MOST_PAIRS

    def offered(self, batch: Batch) -> Ints:
        """[n] how many actions are on offer, also where the batch lists only some."""
        return np.full(len(batch), self.shape.most_candidates) if self.is_large else batch.count

    @property
    def is_read_otherwise_than_earlier(self) -> bool:
        """Whether `EarlierLogOptions` could give other results."""
        return self.is_large or self.shape.loggers is not None

    @property
    def mean_reward(self) -> float:
        """Net of the actions' costs."""
        statistics = self.statistics
        return statistics.mean_reward - float(self.costs @ statistics.plays) / statistics.events

    @property
    def is_net_of_costs(self) -> bool:
        by_row = bool(self.layout.get("costs") and self.options.price)
        return bool(self.costs.any()) or (by_row and not self._metric)

    def with_reward(self, metric: str) -> "Log":
        """The same rows with a metric's column as their reward, and with no costs."""
        own, log = self.statistics.metrics[metric], Log.__new__(Log)
        vars(log).update(vars(self), _metric=metric, costs=np.zeros(len(self.costs)))
        log.statistics = replace(
            self.statistics,
            reward_sum=own.total,
            lowest_reward=own.lowest,
            highest_reward=own.highest,
            binary=own.binary,
        )
        return log

    @property
    def has_logging_probs(self) -> bool:
        return self._estimate is not None or self.layout.get("logging_probs") is not None

    def adopt_propensities(self, estimate: Callable[[Batch], Batch], smallest: float) -> None:
        """From now on, `estimate` fills in each batch's propensities and `logging_probs`."""
        self._estimate, self.statistics.smallest_propensity = estimate, smallest

    @cached_property
    def items(self) -> Floats:
        """[actions, f] the encoded item table."""
        if self.layout.items is None:
            return np.zeros((len(self.actions), 0))
        return item_encoder(self.layout.items)(
            item_rows(self.layout.items, self.actions, self.name)
        )

    @property
    def own_source(self) -> Source:
        """The rows that a copy of the log would hold."""
        return self._unfaceted[0] if self.layout.facets else self.source

    @property
    def own_columns(self) -> list[str]:
        """What a copy of the log holds: all but the columns that stand for combinations."""
        return self.own_source.own_columns

    @property
    def own_layout(self) -> Layout:
        """How to read such a copy, even one that lacks some of the rows."""
        skipped = Counter(self.layout.skipped) + self.statistics.skipped
        layout = replace(self._unfaceted[1], skipped=skipped)
        if self.layout.facets or self.layout.continuous:
            return layout
        actions, first = self.shape.actions.to_list(), self.shape.first_position
        return replace(layout, actions=actions, first_position=first)

    @cached_property
    def context_encoder(self) -> Encoder:
        """The encoder of the named features, or the one that only fills the gaps of `context`."""
        if self._like:
            return self._like.context_encoder
        if self.encoder is not None:
            return self.encoder
        if own := self.shape.vectors.get(self.layout.get("context") or ""):
            return Encoder([own.encoding], constant=False)
        return Encoder([], constant=True)

    @property
    def context_width(self) -> int:
        return self.context_encoder.width

    @property
    def context_names(self) -> list[str]:
        """The column that each number of the context comes from."""
        if self.encoder is not None:
            return self.encoder.names
        return [f"{self.layout.get('context')}[{place}]" for place in range(self.context_width)]

    @property
    def context_labels(self) -> list[tuple[str, str]]:
        """What it means, in words, that each number of the context is low or high."""
        return self.context_encoder.labels

    @property
    def own_arm_width(self) -> int:
        """The arm features that the log's rows hold, without the item table's."""
        return self.shape.widths.get(self.layout.get("arm_features") or "", 0)

    @property
    def arm_width(self) -> int:
        return self.own_arm_width + int(self.items.shape[1])

    def require_features(self, who: str, reads_sparse: bool = False) -> None:
        if self.layout.has_dense_features or (reads_sparse and self.layout.is_sparse):
            return
        require(
            not self.layout.is_sparse,
            f"{self.name}: {who} needs dense features, and the log's are sparse. Import it "
            "without --sparse, or use what reads them: the policies sparse-epsilon-greedy, "
            "sparse-squarecb and sparse-ts, and the reward model and the learner sparse.",
        )
        taken = self.layout.taken_columns
        spare = [c for c, dtype in self.source.schema.items() if can_be_feature(dtype)]
        spare = [name for name in spare if name not in taken]
        could = f" These could serve, unless they are outcomes: {listing(spare)}." if spare else ""
        raise InputError(
            f"{self.name}: {who} needs features, and the log has no 'context' column. Name "
            "columns with --features, or ask for a bandit without context by --features none."
            + could
        )

    def require_actions(self, who: str) -> None:
        require(
            self.layout.has_actions,
            f"{self.name}: {who} needs the logged actions. Name their column with --map "
            "action=COLUMN. Without it, only a policy's own probability of the logged action can "
            "be judged, as by --policy column,name=COLUMN. "
            f"The columns are {listing(self.stored.schema)}.",
        )

    def findings(self) -> list[tuple[str, str]]:
        """What the first passes found that a user should know, each with its kind."""
        filtered = self.scan.where.columns if self.scan.where else ()
        found = about_rows(self.name, self.layout, self.shape, self.statistics, filtered)
        return [*found, *self._warnings]

    def warnings(self) -> list[str]:
        return [text for _, text in self.findings()]

    def batches(
        self,
        *,
        features: bool,
        columns: Sequence[str] = (),
        size: int | None = None,
        since: Offset | None = None,
        logged_only: bool = False,
        copies_items: bool = True,
        narrow: bool = False,
    ) -> Iterator[Batch]:
        """The whole log.

        Args:
            features: whether to read and encode the context and the arm features.
            columns: further raw columns to keep in each batch's frame.
            since: where to start, if not at the first row.
            logged_only: whether the caller needs no candidate but the logged one. A large
                catalogue then leaves the others out.
            copies_items: whether the caller may copy the items' features for each row.
            narrow: whether batches may differ in width, as they may where `logged_only`.
        """
        features |= self._estimate is not None
        wanted = [*columns, *(self.layout.feature_columns if features else ())]
        usual = self._size(logged_only, narrow)
        per_arm = self.arm_width if features and copies_items else self.own_arm_width
        width = self.context_width + usual.candidates * per_arm if features else 0
        for batch in self.scan.batches(
            size or usual.rows(width),
            wanted,
            since=since,
            logged_only=logged_only and self.is_large,
            narrow=narrow or logged_only,
        ):
            yield self._finished(batch, features)

    def sample(self, columns: Sequence[str] = (), logged_only: bool = False) -> Iterator[Batch]:
        """All of a small log; else a bounded number of rows in evenly spaced runs.

        The arguments are those of `batches`.
        """
        rows = None
        if columns or ((self.is_large or self.shape.has_wide_rows) and not logged_only):
            rows = self.sample_of([*self.layout.feature_columns, *columns], logged_only)
        width = self.context_width + self.is_large * self.arm_width
        for batch in thinned(rows or self._raw_sample, width):
            yield self._finished(batch, features=True)

    @cached_property
    def scalings(self) -> tuple[Scaling, Scaling]:
        """What standardises the context and the arm features, for models that need that."""
        if self._like:
            return self._like.scalings
        contexts, arms = [], []
        for batch in self.sample(logged_only=True):
            contexts.append(batch.context)
            arms.append(batch.logged_arm_features)
        return Scaling.fit(np.concatenate(contexts)), Scaling.fit(np.concatenate(arms))

    def _finished(self, batch: Batch, features: bool) -> Batch:
        if self.users:
            user = self.users.index(batch.frame[self.layout.columns["user"]])
            batch = replace(batch, user=user, unit=user)
        if self._metric:
            batch = batch.with_reward(self._metric)
        if self.costs.any():
            offers = batch.candidates
            batch = batch.less(self.costs[batch.action], lambda: self.costs[offers])
        if not features:
            return batch
        context, encoder = batch.context, self.context_encoder
        if self.encoder is not None or batch.gaps.size or context.shape[1] != encoder.width:
            context = encoder(batch.frame)
        batch = replace(batch, context=context, items=self.items)
        return self._estimate(batch) if self._estimate else batch

    @cached_property
    def encoder(self) -> Encoder | None:
        if self._like:
            return self._like.encoder
        features = self.layout.features
        if features is None:
            return None
        encoder = Encoder.fit(self.feature_sample, features, constant=True)
        check_width(self.name, encoder.width)
        return encoder

    @cached_property
    def feature_sample(self) -> pl.DataFrame:
        """The named features of the sample, as they are stored."""
        if features := list(self.layout.features or ()):
            return pl.concat(batch.frame[features] for batch in self._raw_sample)
        return pl.DataFrame()

    @cached_property
    def usual_values(self) -> dict[str, UsualValues]:
        """For each feature column of numbers."""
        found = {name: each.usual for name, each in self.shape.vectors.items()}
        for part in self.encoder.parts if self.encoder else ():
            if isinstance(part, Numbers) and part.length:
                values = feature_matrix(self.feature_sample[part.name], part.length)[0]
                found[part.name] = UsualValues.fit(values)
        return found

    def _size(self, logged_only: bool, narrow: bool = False) -> BatchSize:
        drops_others = logged_only and self.is_large
        return BatchSize.of(self.layout, self.shape, drops_others, narrow or logged_only)

    @cached_property
    def _raw_sample(self) -> list[Batch]:
        return self.sample_of(self.layout.feature_columns)

    def sample_of(self, columns: Sequence[str], logged_only: bool = True) -> list[Batch]:
        """The sample's rows with these raw columns, and no encoded features."""
        size = self._size(logged_only)
        return take_sample(
            self.scan,
            columns,
            size.rows(),
            self.statistics,
            width=size.raw_values + size.candidates,
            logged_only=logged_only and self.is_large,
            narrow=logged_only,
        )
