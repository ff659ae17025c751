"""From a frame of raw columns to a batch, with every rule of the schema checked once."""

import numpy as np
import polars as pl

from nbreplay.arrays import Floats, Ints, Mask, constant, feature_matrix, flatten, pad_rows
from nbreplay.data.batch import Batch
from nbreplay.data.features.sparse_rounds import check_sparse
from nbreplay.data.ids import Vocabulary, as_ids
from nbreplay.data.reading.continuous import check_actions
from nbreplay.data.reading.propensities import PropensityReader
from nbreplay.data.reading.repeats import RepeatedCandidateError
from nbreplay.data.reading.shape import LogShape
from nbreplay.data.rewards.reader import RewardReader
from nbreplay.data.schema.roles import SPARSE_ROLES, Layout, LogOptions
from nbreplay.data.source import ROW
from nbreplay.data.validation import RowValidator


class Decoder:
    """The decoder of those roles whose columns are in a frame. Users and features are left raw."""

    def __init__(
        self, layout: Layout, log_shape: LogShape, actions: Vocabulary, options: LogOptions
    ) -> None:
        self._layout, self.shape, self._actions = layout, log_shape, actions
        self._width = log_shape.most_candidates
        everything = actions.index(log_shape.actions) if len(actions) else np.array([-1])
        self._place = np.zeros(len(actions) + 1, dtype=np.int64)
        self._place[everything] = np.arange(len(everything))
        self._tiled = everything[None]
        self._propensities = PropensityReader(layout, log_shape)
        self.rewards = RewardReader(layout, options, actions)

    def _all_offered(self, rows: int) -> Ints:
        if len(tiled := self._tiled) < rows:
            tiled = self._tiled = np.tile(tiled[0], (rows, 1))
        return tiled[:rows]

    def decode(
        self, checks: RowValidator, logged_only: bool = False, narrow: bool = False
    ) -> Batch:
        """If `logged_only`, each row gets its logged action as its one candidate.

        A `narrow` batch has the log's usual width, or else that of its own widest row.
        """
        frame, n = checks.frame, checks.frame.height
        role = {r: name for r, name in self._layout.columns.items() if name in frame}
        self.rewards.check_sources(checks)
        action = self._actions.index(self._ids(checks, "action"))
        if logged_only:
            candidates, count, logged = action[:, None], constant(self._width, n), constant(0, n)
        else:
            candidates, count, logged = self._offer(checks, action, narrow)
        width = self._width if logged_only else candidates.shape[1]
        reward, slot = self.rewards.logged(checks), self._slot(checks, count)
        propensity = self._propensities(checks, count, logged, slot)
        for name in ("user", "impression", "logger"):
            if name in role:
                self._ids(checks, name)
        if self._layout.continuous:
            check_actions(checks, self._layout.action_column, self._layout.continuous)
        if self.shape.loggers and "logger_propensities" in role:
            self.shape.loggers.propensities(checks, propensity)
        if "timestamp" in role:
            checks.present(role["timestamp"], "Fill it in, ignore it with --map timestamp=")
        context, arm_lists, gaps = self._features(checks, count, width)
        if logged_only:
            count, arm_lists = constant(1, n), arm_lists[:, :1]
        nothing, number = np.zeros((n, 0)), frame[ROW].to_numpy()
        logging_probs = expected_rewards = side_rewards = facet_rewards = nothing
        if "logging_probs" in role:
            logging_probs = self._logging_probs(checks, count, width, logged, propensity)
        if "expected_rewards" in role:
            expected_rewards = checks.per_candidate(role["expected_rewards"], count, width)
        if "side_rewards" in role:
            side_rewards = checks.with_gaps(role["side_rewards"], count, width, "candidate")
            side_rewards = np.where(np.arange(width) == logged[:, None], np.nan, side_rewards)
        if "facet_rewards" in role:
            facets = len(self._layout.facets) or 1
            facet_rewards = checks.with_gaps(
                role["facet_rewards"], np.full(n, facets), facets, "facet"
            )
        batch = Batch(
            source=checks.source,
            frame=frame,
            row=number,
            first_row=number,
            last_row=number,
            candidates=candidates,
            count=count,
            logged=logged,
            action=action,
            reward=reward,
            gross_reward=reward,
            propensity=propensity,
            weight=self._weight(checks),
            slot=slot,
            user=constant(0, n),
            unit=number,
            context=context,
            arm_lists=arm_lists,
            items=np.zeros((len(self._actions), 0)),
            gaps=gaps,
            logging_probs=logging_probs,
            expected_rewards=expected_rewards,
            side_rewards=side_rewards,
            facet_rewards=facet_rewards,
            all_rewards=nothing,
            rival=np.zeros((n, 0), np.int64),
        )
        return self.rewards.completed(checks, batch)

    def _ids(self, checks: RowValidator, role: str) -> pl.Series:
        column = self._layout.columns[role]
        ignore = "" if role == "action" else f", ignore the column with --map {role}="
        ids = as_ids(checks.present(column, f"Fill it in{ignore}"))
        if ids.has_nulls():
            cause = "is not a whole number that a float holds exactly"
            remedy = "Store ids as integers or strings"
            if role == "action":
                remedy += ", or give the range of a number such as a price with --continuous LO HI"
            checks.flag(ids.is_null().to_numpy(), column, cause, remedy)
        return ids

    def _offer(self, checks: RowValidator, action: Ints, narrow: bool) -> tuple[Ints, Ints, Ints]:
        n, column = len(action), self._layout.get("candidates")
        if column is None:
            return self._all_offered(n), constant(self._width, n), self._place.take(action)
        lists = checks.present(column, "List the actions on offer")
        entries, count = flatten(lists if lists.dtype != pl.Null else lists.cast(pl.List(int)))
        width = self.shape.width_for(count) if narrow else self._width
        candidates = pad_rows(self._actions.index(entries), count, width, -1)
        checks.flag((candidates >= 0).sum(axis=1) != count, column, "holds a null or invalid id")
        ordered = np.sort(candidates, axis=1)
        if ((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0)).any():
            raise RepeatedCandidateError
        match = candidates == action[:, None]
        cause = f"is not among the row's candidates in {column!r}"
        remedy = "Add the logged action to its candidates"
        checks.flag(~match.any(axis=1), self._layout.columns["action"], cause, remedy)
        return candidates, count, match.argmax(axis=1)

    def _logging_probs(
        self, checks: RowValidator, count: Ints, width: int, logged: Ints, propensity: Floats
    ) -> Floats:
        column = self._layout.columns["logging_probs"]
        values = checks.probabilities(column, count, width)
        gap = np.abs(values[np.arange(len(count)), logged] - propensity)
        cause = "does not give the logged action the row's propensity"
        remedy = "Order it like the candidates, or else like the log's sorted actions"
        checks.flag(gap > 0.01 * propensity + 1e-6, column, cause, remedy)
        return values

    def _weight(self, checks: RowValidator) -> Floats:
        column = self._layout.get("weight")
        if column is None:
            return constant(1.0, checks.frame.height)
        values = checks.numbers(column)
        remedy = "It must be the number of events that the row stands for: fix it"
        checks.flag(values <= 0, column, "is not positive", remedy)
        return values

    def _slot(self, checks: RowValidator, count: Ints) -> Ints:
        column = self._layout.get("position")
        if column is None:
            return constant(0, len(count))
        first = self.shape.first_position
        position = checks.numbers(column)
        slot = np.where(position == 0, 0, position - first)
        fits = (slot >= 0) & (slot < count) & (slot == np.floor(slot))
        cause = f"is not a slot that the candidates can fill, counting from {first}"
        remedy = "Number the slots without gaps, ignore the column with --map position="
        checks.flag(~fits, column, cause, remedy)
        return np.where(fits, slot, 0).astype(np.int64)

    def _features(
        self, checks: RowValidator, count: Ints, most: int
    ) -> tuple[Floats, Floats, Mask]:
        """The context and the arm features as they are, and where any feature has a gap."""
        layout, n = self._layout, len(count)
        context, arm_lists = constant(1.0, n)[:, None], np.zeros((n, most, 0))
        read, columns = set(checks.frame.columns), layout.feature_columns
        gaps = np.zeros((n, 0), np.bool_)
        for place, column in enumerate(columns):
            if column not in read:
                continue
            if column in layout.named(SPARSE_ROLES):
                is_context = column == layout.get("sparse_context")
                check_sparse(checks, column, None if is_context else count)
                continue
            width = self.shape.widths.get(column)
            if column == layout.get("arm_features") and width is not None:
                arm_lists, missing = self._arm_lists(checks, column, count, most)
            elif layout.features is None and width:
                context, missing = checks.vectors(column, width)
            else:
                missing = checks.feature(column, width)
            if column not in (layout.features or ()) and not width:
                checks.present(column, "No row has a vector: fill it in")
            if missing is not None:
                gaps = gaps if gaps.size else np.zeros((n, len(columns)), np.bool_)
                gaps[:, place] = missing
        return context, arm_lists, gaps

    def _arm_lists(
        self, checks: RowValidator, column: str, count: Ints, most: int
    ) -> tuple[Floats, Mask | None]:
        width = self.shape.widths[column]
        lists, per_row = flatten(checks.frame[column])
        checks.one_each(column, np.where(per_row > 0, per_row, count), count)
        vectors, lengths = feature_matrix(lists, width)
        ragged = pad_rows((lengths != width) & (lengths > 0), per_row, most).any(axis=1)
        cause = f"is ragged: a vector's length is not the usual {width}"
        checks.flag(ragged, column, cause, "Give every candidate the same number of features")
        values = pad_rows(vectors, per_row, most)
        if not per_row.all():
            values[(per_row == 0)[:, None] & (np.arange(most) < count[:, None])] = np.nan
        if (missing := checks.finite_or_missing(column, values)) is not None:
            values = np.where(np.isnan(values), self.shape.vectors[column].encoding.fill, values)
        return values, missing
