"""The sparse features of requests, hashed as they were when the policy's log was imported."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

from nbreplay.data.codebook import Codebook
from nbreplay.data.features.csr import SPARSE_WIDTH, Csr
from nbreplay.data.features.single_row import RowEncoder, is_sequence
from nbreplay.data.features.sparse_rounds import LARGEST_SPARSE, SparseRounds
from nbreplay.data.importers.events import Sparse
from nbreplay.data.importers.lines import ParseError
from nbreplay.data.importers.vowpal.features import line_features
from nbreplay.data.importers.vowpal.json_features import Example
from nbreplay.data.schema.roles import SPARSE_ROLES
from nbreplay.data.sparse import SparseEncoder, index_of
from nbreplay.errors import InputError, require
from nbreplay.policies.protocol import Rounds

_CONTEXT, _ARMS = SPARSE_ROLES
_ENTRIES = "a list of (index, value) pairs"
_FORMS = {
    "vw": f"a line of Vowpal Wabbit's text, such as '|user tea age:0.3', or {_ENTRIES}",
    "dsjson": f"a dict that is like the events' JSON, or {_ENTRIES}",
    None: _ENTRIES,
}


class SparseRequests:
    """The reader of what requests hold for a policy that reads sparse features.

    Attributes:
        reads_arms: whether each candidate's features are sparse.
    """

    def __init__(self, codebook: Codebook) -> None:
        features = codebook.features
        self._encoder, self._dense = SparseEncoder(codebook), RowEncoder(features.context)
        self._hashed_from, self._has_columns = features.hashed_from, bool(features.context.parts)
        require(
            not (features.own_arm_width and _ARMS in features.sparse_roles),
            "it learned on dense and on sparse arm features, and a request can give only one kind. "
            "Train it again with the role arm_features dropped.",
        )
        self._reads_context = _CONTEXT in features.sparse_roles
        self.reads_arms = _ARMS in features.sparse_roles

    def split(self, context: Any) -> tuple[Any, Sparse]:
        """The part of a context that has dense columns, and its sparse entries."""
        entries: Sparse = []
        if self._reads_context and isinstance(context, Mapping) and _CONTEXT in context:
            entries = self._vector(context[_CONTEXT], "the context")
        elif self._reads_context:
            require(not self._has_columns, f"give the context as a dict with {_CONTEXT!r} in it.")
            return None, self._vector(context, "the context")
        named = self._dense.categories(context)
        return context, entries + [(index_of(name, text), 1.0) for name, text in named]

    def __call__(
        self, rounds: Rounds, contexts: Sequence[Sparse], arm_features: Sequence[Any]
    ) -> SparseRounds:
        arms, lists = [], arm_features if self.reads_arms else ()
        for count, given in zip(rounds._count, lists, strict=False):
            require(
                is_sequence(given) and len(given) == count,
                f"give arm_features as a list with the features of each of the {count} candidates.",
            )
            arms += [self._vector(each, "a candidate's features") for each in given]
        stored = [Csr.of_pairs(arms)] if self.reads_arms else []
        dense = rounds.context, rounds._arm_lists
        return self._encoder(dense, rounds.candidates, [Csr.of_pairs(contexts)], stored)

    def _vector(self, given: Any, what: str) -> Sparse:
        try:
            if self._hashed_from == "vw" and isinstance(given, str) and "|" in given:
                return line_features(given.strip(), SPARSE_WIDTH, Counter())
            if self._hashed_from == "dsjson" and isinstance(given, Mapping):
                pairs = json.loads(json.dumps(given), object_pairs_hook=tuple)
                return Example(pairs, SPARSE_WIDTH).features
        except (ParseError, TypeError, ValueError) as error:
            raise InputError(f"{what}: {error}. Give finite numbers and text.") from error
        entries = [_entry(each) for each in given] if is_sequence(given) else [None]
        require(None not in entries, f"give {what} as {_FORMS[self._hashed_from]}.")
        return [each for each in entries if each]


def _entry(given: Any) -> tuple[int, float] | None:
    """From a pair, or from a dict as a log stores it. None if it is neither, or out of range."""
    if isinstance(given, Mapping):
        given = given.get("index"), given.get("value")
    if not is_sequence(given) or len(given) != 2:
        return None
    index, value = given
    if not (isinstance(index, Integral) and isinstance(value, Real)):
        return None
    is_usable = 0 <= int(index) < SPARSE_WIDTH and abs(float(value)) < LARGEST_SPARSE
    return (int(index), float(value)) if is_usable else None
