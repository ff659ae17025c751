"""How a learner sees rows: its indices for ids, and its encoding of features."""

import reprlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import polars as pl

from nbreplay.arrays import Floats, is_list, is_number, is_vector, read_only, usual_length
from nbreplay.data.batch import Batch
from nbreplay.data.features.encoding import Encoder, Numbers, Scaling
from nbreplay.data.ids import Distinct, Vocabulary, as_ids, can_be_id
from nbreplay.data.log import Log
from nbreplay.data.reading.user_key import UnsortedKey, in_sorted_order
from nbreplay.data.schema.roles import SPARSE_ROLES, refuse_outcome, require_column
from nbreplay.data.side_tables.items import item_encoder, item_rows, read_items
from nbreplay.data.validation import RowValidator
from nbreplay.errors import listing, require
from nbreplay.storage.array_file import Arrays, bytes_table, table_bytes


class FeatureSpec(msgspec.Struct):
    """The part of a codebook that is stored as JSON.

    Attributes:
        encoded: whether the context comes from named features, and not from its role.
        user_column: the column that stands in for the log's users, if one does.
        facets: how many arms each has, where an action is a combination.
        sorted_key: false where ids that `--user-key` made follow the order of its columns.
        usual_candidates: as in `LogShape`, if a log that it has met has wide rows.
        sparse_roles, hashed_from: those of the log's layout.
    """

    context: Encoder
    encoded: bool
    has_context: bool
    has_constant: bool
    own_arm_width: int
    items: Encoder | None
    most_candidates: int
    facets: tuple[int, ...]
    user_column: str | None = None
    sorted_key: bool = False
    sparse_roles: tuple[str, ...] = ()
    hashed_from: str | None = None
    usual_candidates: int | None = None

    @property
    def full_width(self) -> int | None:
        """K, if batches can be narrower than that."""
        return self.usual_candidates and self.most_candidates

    @property
    def usual_width(self) -> int:
        return self.usual_candidates or self.most_candidates


@dataclass(frozen=True)
class Codebook:
    """A learner's ids and encodings. Saved with it, they make any other log look like the first.

    Attributes:
        item_table: a row for each action, in their order.
        scalings: gives what standardises the context and the arm features.
        unknown_users: users without an id, after the others. One can stand for all who are unknown.
    """

    features: FeatureSpec
    actions: Vocabulary
    users: Vocabulary | None
    item_table: pl.DataFrame | None
    user_graph: pl.DataFrame | None
    scalings: Callable[[], tuple[Scaling, Scaling]]
    unknown_users: int = 0

    @classmethod
    def of(cls, log: Log, warm: Log | None = None, user_column: str | None = None) -> "Codebook":
        """A warm-start log knows all of the other's actions and users, and perhaps more."""
        layout, widest = log.layout, warm or log
        features = FeatureSpec(
            context=log.context_encoder,
            encoded=log.encoder is not None,
            has_context=layout.has_context and layout.features != (),
            has_constant=log.shape.has_constant,
            own_arm_width=log.own_arm_width,
            items=None if layout.items is None else item_encoder(layout.items),
            most_candidates=log.shape.most_candidates,
            facets=tuple(map(len, layout.facets)),
            user_column=user_column,
            sorted_key=not isinstance(log.options.user_key, UnsortedKey),
            sparse_roles=tuple(filter(layout.get, SPARSE_ROLES)),
            hashed_from=layout.hashed_from,
            usual_candidates=log.shape.usual_candidates if log.shape.has_wide_rows else None,
        )
        table = None if layout.items is None else item_rows(layout.items, widest.actions, log.name)
        users = widest.users
        if user_column:
            users = Vocabulary(_values(log, user_column))
            users = users.extended(_values(warm, user_column)) if warm else users
        return cls(features, widest.actions, users, table, layout.user_graph, lambda: log.scalings)

    @property
    def user_count(self) -> int:
        return len(self.users) + self.unknown_users if self.users else 0

    @cached_property
    def items(self) -> Floats:
        """[actions, f] the encoded item table."""
        if self.features.items is None or self.item_table is None:
            return read_only(np.zeros((len(self.actions), 0)))
        return read_only(self.features.items(self.item_table))

    def extended(self, log: Log) -> "Codebook":
        """With another log's new actions and users after its own, and that log's item table."""
        features, actions, users = self.features, self.actions.extended(log.actions.ids), self.users
        require(
            tuple(map(len, log.layout.facets)) == features.facets
            and (not features.facets or len(actions) == len(self.actions)),
            f"{log.name}: its facets are not those that the policy learned on. Use the same arms.",
        )
        require(
            features.own_arm_width in (0, log.own_arm_width),
            f"{log.name}: the policy learned on {features.own_arm_width} arm features, and this "
            f"log has {log.own_arm_width}. Give it the same arm_features.",
        )
        if users is not None and features.user_column:
            users = users.extended(_values(log, features.user_column))
        elif users is not None and log.users:
            if log.layout.user_key and not features.sorted_key:
                users = Vocabulary(in_sorted_order(users.ids.cast(pl.String), log.layout.user_key))
                features = msgspec.structs.replace(features, sorted_key=True)
            users = users.extended(log.users.ids)
        if features.usual_candidates or log.shape.has_wide_rows:
            usual = max(features.usual_width, log.shape.usual_candidates)
            features = msgspec.structs.replace(features, usual_candidates=usual)
        features = msgspec.structs.replace(
            features, most_candidates=max(features.most_candidates, log.shape.most_candidates)
        )
        table = self._item_rows(log.layout.items, actions, log.name)
        return replace(self, features=features, actions=actions, users=users, item_table=table)

    def with_items(self, table: Any) -> "Codebook":
        """With the actions of an item table too, and its features for those that it has."""
        require(self.item_table is not None, "the policy learned on no item table. Give none.")
        assert self.item_table is not None
        items = read_items(table, self.item_table.columns[0])
        actions = self.actions.extended(items.to_series())
        return replace(self, actions=actions, item_table=self._item_rows(items, actions, "items"))

    def _item_rows(
        self, new: pl.DataFrame | None, actions: Vocabulary, name: str
    ) -> pl.DataFrame | None:
        old = self.item_table
        if old is not None and new is not None:
            key, features = old.columns[0], old.columns[1:]
            require(
                set(features) <= set(new.columns),
                f"{name}: the policy learned on the items' {listing(features)}. Give an item "
                "table with those columns.",
            )
            for column in features:
                alike = is_list(old[column].dtype) == is_list(new[column].dtype) and (
                    not is_vector(old[column].dtype)
                    or usual_length(old[column]) == usual_length(new[column])
                )
                cause = "has other vectors than the policy learned on"
                require(alike, f"{name}: the items' {column!r} {cause}. Give it the same length.")
                numeric = [is_number(each[column].dtype) for each in (old, new)]
                require(
                    numeric != [True, False] or new[column].dtype == pl.Null,
                    f"{name}: the items' {column!r} holds text such as "
                    f"{new[column].drop_nulls().first()!r}, and the policy learned on numbers. "
                    "Store it as numbers.",
                )
            both = [new.select(pl.first().alias(key), *(new[each] for each in features)), old]
            old = pl.concat(both, how="vertical_relaxed").unique(key, keep="first")
        return None if old is None else item_rows(old, actions, name)

    def arrays(self) -> Arrays:
        tables = {
            "actions": self.actions.ids.to_frame(),
            "users": None if self.users is None else self.users.ids.to_frame(),
            "items": self.item_table,
            "user_graph": self.user_graph,
        }
        found = {name: table_bytes(table) for name, table in tables.items() if table is not None}
        for name, each in zip(("context", "arms"), self.scalings(), strict=True):
            found[f"scaling.{name}"] = np.concatenate([each.center, each.scale, [each.power]])
        return found

    @classmethod
    def restored(cls, features: FeatureSpec, arrays: Arrays) -> "Codebook":
        def table(name: str) -> pl.DataFrame | None:
            return bytes_table(arrays[name]) if name in arrays else None

        def scaling(name: str) -> Scaling:
            values = arrays[f"scaling.{name}"]
            return Scaling(*np.split(values[:-1], 2), float(values[-1]))  # type: ignore[call-arg, arg-type]

        actions, users = bytes_table(arrays["actions"]), table("users")
        return cls(
            features,
            Vocabulary(actions.to_series()),
            None if users is None else Vocabulary(users.to_series()),
            table("items"),
            table("user_graph"),
            lambda: (scaling("context"), scaling("arms")),
        )


def _values(log: Log, name: str) -> pl.Series:
    column, found = require_column(log.source, name, "the policy"), Distinct()
    refuse_outcome(log.source, log.layout, column, "a policy's input")
    dtype = log.source.schema[column]
    require(can_be_id(dtype), f"column {column!r} is of type {dtype}. Name a column of ids.")
    for frame in log.source.read([column]):
        found.add(as_ids(frame[column]))
    return found.sorted()


class Translation:
    """A function from a log's batches to what a policy with another codebook sees.

    Args:
        rows_before: how many rows the policy has met; the count goes on from there.

    Attributes:
        reads: the raw columns that it needs in each batch.
    """

    def __init__(self, codebook: Codebook, log: Log, rows_before: int) -> None:
        self._codebook, self._rows_before, features = codebook, rows_before, codebook.features
        self._actions = np.append(codebook.actions.index(log.actions.ids), -1)
        role = None if features.encoded else log.layout.get("context")
        self._columns = []
        for part in features.context.parts:
            column = role or require_column(log.source, part.name, "the policy's features")
            refuse_outcome(log.source, log.layout, column, "a feature")
            self._columns.append(column)
        self._user = log.layout.get("user")
        if features.user_column:
            self._user = require_column(log.source, features.user_column, "the policy")
        self.reads = (*self._columns, *filter(None, [self._user]))

    def __call__(self, batch: Batch) -> Batch:
        codebook = self._codebook
        checks = RowValidator(batch.source, batch.frame)
        user = batch.user * 0
        if codebook.users is not None and self._user:
            user = codebook.users.index(checks.present(self._user))
            checks.flag(user < 0, self._user, "is not a whole number or a string")
        return replace(
            batch,
            row=batch.row + self._rows_before,
            context=checked_context(codebook.features.context, self._columns, checks),
            candidates=self._actions[batch.candidates],
            action=self._actions[batch.action],
            user=user,
            arm_lists=batch.arm_lists[:, :, : codebook.features.own_arm_width],
            items=codebook.items,
        )


def checked_context(encoder: Encoder, columns: list[str], checks: RowValidator) -> Floats:
    """Encode columns that the encoder was not fitted on, one for each of its parts."""
    frame = checks.frame
    for part, column in zip(encoder.parts, columns, strict=True):
        dtype = frame[column].dtype
        require(
            part.fits(dtype),
            f"{checks.source.name}: column {column!r} is of type {dtype}, with values such as "
            f"{reprlib.repr(frame[column].head(1).to_list()[0])}, unlike the one that the policy "
            "learned on. Store it as it was stored there.",
        )
        checks.feature(column, part.length if isinstance(part, Numbers) and part.is_list else None)
    checks.stop()
    renamed = {part.name: frame[c] for part, c in zip(encoder.parts, columns, strict=True)}
    return encoder(pl.DataFrame(renamed) if columns else frame)
