"""From the arguments of `act` and `act_many` to the rounds that a policy is shown."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from nbreplay.arrays import Floats, Ints, constant, read_only
from nbreplay.data.codebook import Codebook, checked_context
from nbreplay.data.features.single_row import RowEncoder, is_sequence
from nbreplay.data.ids import id_text
from nbreplay.data.schema.roles import require_column
from nbreplay.data.source import numbered
from nbreplay.data.sources.in_memory import TableSource
from nbreplay.data.sources.structs import unpacked
from nbreplay.data.validation import RowValidator
from nbreplay.errors import InputError, listing, require
from nbreplay.policies.protocol import Rounds
from nbreplay.storage.arguments import plain


class RequestReader:
    """The reader of requests for one policy. Only a data frame among them needs polars.

    Args:
        needs_users: whether the policy tells users apart.
    """

    def __init__(self, codebook: Codebook, needs_users: bool) -> None:
        self.ids: list[Any] = codebook.actions.ids.to_list()
        self._encoder, self._items = codebook.features.context, codebook.items
        self._arm_width = codebook.features.own_arm_width
        self.encode = RowEncoder(self._encoder)
        self._actions = codebook.actions.by_text()
        self._users = codebook.users.by_text() if codebook.users and needs_users else {}
        self._all = read_only(np.arange(len(self.ids))[None])

    def rows_per_chunk(self, width: int) -> int:
        """As many rounds with so many candidates as are scored together."""
        values = width * (self._encoder.width + 1) * (self._arm_width + self._items.shape[1] + 1)
        return min(max((1 << 20) // values, 1), 2048)

    def encode_many(self, contexts: Any) -> Floats:
        """[n, d] from a list of contexts, an array, a dict of columns or a data frame."""
        if hasattr(contexts, "columns"):
            source = unpacked(TableSource(contexts))
            source.name = "the contexts"
            names = [require_column(source, p.name, "the policy") for p in self._encoder.parts]
            if not source.rows:
                return np.zeros((0, self._encoder.width))
            frame = (
                pl.concat(source.read(names))
                if names
                else numbered(pl.DataFrame(height=source.rows), 0)
            )
            return checked_context(self._encoder, names, RowValidator(source, frame))
        contexts = as_rows(contexts)
        if (vectors := self.encode.of_vectors(contexts)) is not None:
            return vectors
        out = np.empty((len(contexts), self._encoder.width))
        for at, context in enumerate(contexts):
            try:
                out[at] = self.encode(context)
            except InputError as error:
                raise InputError(f"request {at}, counting from 0: {error}") from error
        return out

    def rounds(
        self,
        rows: Ints,
        context: Floats,
        offers: Sequence[list[Any]],
        users: Sequence[Any],
        arm_features: Sequence[Any],
    ) -> Rounds:
        candidates, count = self._candidates(offers)
        # The user after the last stands for all who are unknown.
        known, user = self._users, constant(0, len(rows))
        if known:
            user = read_only(np.array([known.get(id_text(each), len(known)) for each in users]))
        arms = np.zeros((*candidates.shape, self._arm_width))
        for at, features in enumerate(arm_features):
            if features is not None or self._arm_width:
                arms[at, : count[at]] = self._arms(features, count[at])
        shown = read_only(rows), read_only(context), candidates, user
        return Rounds(*shown, count, read_only(arms), self._items)

    def _candidates(self, offers: Sequence[list[Any]]) -> tuple[Ints, Ints]:
        first = offers[0]
        if all(each is first for each in offers):
            indices = self._all if first is self.ids else np.array([self._indices(first)])
            indices = indices if len(offers) == 1 else indices.repeat(len(offers), axis=0)
            return read_only(indices), constant(len(first), len(offers))
        count = np.array([len(each) for each in offers])
        indices = np.full((len(offers), count.max()), -1)
        for at, ids in enumerate(offers):
            indices[at, : len(ids)] = self._indices(ids)
        return read_only(indices), read_only(count)

    def _indices(self, ids: list[Any]) -> list[int]:
        found = [self._actions.get(id_text(each), -1) for each in ids]
        if -1 in found:
            unknown = [each for each, index in zip(ids, found, strict=True) if index < 0]
            raise InputError(f"the policy does not know the action {listing(unknown, 5)}.")
        require(0 < len(ids) == len(set(found)), "give at least one candidate, and each once.")
        return found

    def _arms(self, features: Any, count: int) -> Floats:
        wrong = (
            f"give arm_features as {count} by {self._arm_width} finite numbers: a vector per "
            "candidate."
        )
        try:
            arms = np.asarray(features, dtype=np.float64)
        except (ValueError, TypeError) as error:
            raise InputError(wrong) from error
        require(arms.shape == (count, self._arm_width) and bool(np.isfinite(arms).all()), wrong)
        return arms


def as_rows(contexts: Any) -> Any:
    """A context for each request, from a list of them, an array, a dict of columns or a table."""
    if hasattr(contexts, "columns"):
        source = unpacked(TableSource(contexts))
        return [row for frame in source.read(list(source.schema)) for row in frame.to_dicts()]
    if isinstance(contexts, Mapping):
        columns = contexts.values()
        is_table = all(map(is_sequence, columns)) and len(set(map(len, columns))) == 1
        require(is_table, "a dict of contexts must hold columns of one length.")
        return [dict(zip(contexts, row, strict=True)) for row in zip(*columns, strict=True)]
    require(is_sequence(contexts), "give the contexts as a list, an array or a table.")
    return contexts


def one_each(what: str, values: Any, rounds: int) -> list[Any]:
    """None stands for a list of them."""
    if values is None:
        return [None] * rounds
    require(
        is_sequence(values) and len(values) == rounds,
        f"give as many {what} as contexts, in a list: {rounds:,}.",
    )
    return list(values)


def offer_of(candidates: Any, usual: list[Any]) -> list[Any]:
    """One round's ids, as the caller spells them."""
    if candidates is None:
        return usual
    require(not isinstance(candidates, str), "give the candidates as a list of ids.")
    return [each if type(each) in (int, str) else plain(each) for each in candidates]


def offers_of(candidates: Any, rounds: int, usual: list[Any]) -> list[list[Any]]:
    """From one list of ids for all rounds, or from a list for each."""
    given = candidates if candidates is None or isinstance(candidates, str) else list(candidates)
    if given and (given[0] is None or is_sequence(given[0])):
        return [offer_of(each, usual) for each in one_each("lists of candidates", given, rounds)]
    return [offer_of(given, usual)] * rounds


def request_count(contexts: Any) -> int:
    """Of contexts in any form that `encode_many` takes."""
    return len(next(iter(contexts.values()), ()) if isinstance(contexts, Mapping) else contexts)
