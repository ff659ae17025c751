"""A log's features as sparse models read them.

Each category, each word of a bag and each place of a vector gets an index of its own by a hash,
and the vectors of the sparse roles are added as they are. Saved policies rely on these hashes.
"""

from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np
import polars as pl

from nbreplay.arrays import Floats, Ints
from nbreplay.data.batch import Batch
from nbreplay.data.codebook import Codebook
from nbreplay.data.features.csr import SPARSE_WIDTH, Csr, flatten_nested, offsets_of
from nbreplay.data.features.encoding import Categories, Encoder, category_rows
from nbreplay.data.features.sparse_rounds import SparseRounds
from nbreplay.data.log import Log
from nbreplay.data.schema.roles import SPARSE_ROLES, require_column
from nbreplay.errors import require
from nbreplay.kernels.hashing import hash_one_text, hash_text


def index_of(column: str, value: str) -> int:
    """That of one category."""
    return hash_one_text(f"{column}={value}") % SPARSE_WIDTH


def _categories(name: str, column: pl.Series) -> Csr:
    text, rows = category_rows(column)
    indices = (hash_text(text, f"{name}=") % SPARSE_WIDTH).astype(np.int64)
    return Csr.of(np.bincount(rows, minlength=len(column)), indices, np.ones(len(rows)))


def _places(name: str, length: int) -> Ints:
    return np.array([index_of(name, f"[{at}]") for at in range(length)], np.int64)


class _Parts:
    """The sparse form of what an encoder makes dense. Its numbers stay as it encodes them."""

    def __init__(self, encoder: Encoder) -> None:
        self.categories = [part for part in encoder.parts if isinstance(part, Categories)]
        places, indices, start = list[int](), list[int](), 0
        for part in encoder.parts:
            if not isinstance(part, Categories):
                places += range(start, start + part.width)
                indices += _places(part.name, part.width).tolist()
            start += part.width
        self._places, self._indices = np.array(places, np.int64), np.array(indices, np.int64)

    def numbers(self, encoded: Floats) -> Iterator[Csr]:
        if len(self._places):
            yield Csr.of_dense(encoded[:, self._places], self._indices)


def _total(parts: Sequence[Csr], vectors: int) -> Csr:
    return reduce(Csr.plus, parts, Csr.empty(vectors))


class SparseEncoder:
    """The sparse form of the features that a codebook describes.

    An action's id is a feature too, unless the log gives each candidate features of its own.

    Attributes:
        categories: the parts of the context that it hashes from their raw values.
    """

    def __init__(self, codebook: Codebook) -> None:
        features, actions = codebook.features, []
        self._context = _Parts(features.context)
        self.categories = self._context.categories
        self._arm_indices = _places("arm_features", features.own_arm_width)
        if not (features.own_arm_width or SPARSE_ROLES[1] in features.sparse_roles):
            actions.append(_categories("action", codebook.actions.ids))
        if features.items and (table := codebook.item_table) is not None:
            items = _Parts(features.items)
            actions += items.numbers(codebook.items)
            actions += (_categories(part.name, table[part.name]) for part in items.categories)
        self._actions = _total(actions, len(codebook.actions))

    def __call__(
        self,
        dense: tuple[Floats, Floats],
        candidates: Ints,
        contexts: Sequence[Csr],
        arms: Sequence[Csr],
    ) -> SparseRounds:
        """From the encoded context and the arm features, and from what is sparse already."""
        (context, arm_lists), offered = dense, candidates >= 0
        first_arm, arms = offsets_of(offered.sum(axis=1)), list(arms)
        if len(self._arm_indices):
            arms.append(Csr.of_dense(arm_lists[offered], self._arm_indices))
        if len(self._actions.indices):
            arms.append(self._actions.take(candidates[offered]))
        contexts = [*contexts, *self._context.numbers(context)]
        return SparseRounds(_total(contexts, len(context)), _total(arms, first_arm[-1]), first_arm)


class SparseReader:
    """A function from a log's batches, as seen by a codebook, to their sparse features.

    Attributes:
        reads: the raw columns that it needs in each batch.
    """

    def __init__(self, codebook: Codebook, log: Log) -> None:
        features, layout = codebook.features, log.layout
        for role in features.sparse_roles:
            require(
                layout.get(role) is not None,
                f"{log.name}: the policy learned on the role {role}. Import the log with --sparse, "
                f"or name that column with --map {role}=COLUMN.",
            )
        sources = {features.hashed_from, layout.hashed_from} - {None}
        require(
            len(sources) < 2,
            f"{log.name}: it was imported from {layout.hashed_from}, and the policy learned on "
            f"{features.hashed_from}, which names its features differently. Use one format.",
        )
        self._encoder = SparseEncoder(codebook)
        self._categories = {
            part.name: require_column(log.source, part.name, "the policy's features")
            for part in self._encoder.categories
        }
        self._context, self._arms = (
            layout.get(role) if role in features.sparse_roles else None for role in SPARSE_ROLES
        )
        self.reads = (*self._categories.values(), *filter(None, (self._context, self._arms)))

    def __call__(self, batch: Batch) -> SparseRounds:
        frame = batch.frame
        contexts = [_categories(name, frame[column]) for name, column in self._categories.items()]
        contexts += [Csr.of_column(frame[self._context])] if self._context else []
        arms = [Csr.of_column(flatten_nested(frame[self._arms])[0])] if self._arms else []
        return self._encoder((batch.context, batch.arm_lists), batch.candidates, contexts, arms)


def gains_from_sparse(log: Log) -> bool:
    """Whether it has features that a dense encoding cannot read, or cannot keep apart."""
    parts = log.encoder.parts if log.encoder else ()
    is_hashed = any(isinstance(part, Categories) and part.values is None for part in parts)
    return log.layout.is_sparse or is_hashed
