"""A log whose action is a list, with an arm per facet, read as a log of combinations."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from nbreplay.arrays import flatten, matrix, pad_rows, usual_length
from nbreplay.data.ids import Distinct, Vocabulary, as_ids
from nbreplay.data.reading.shape import MAX_CANDIDATES
from nbreplay.data.schema.roles import Layout
from nbreplay.data.source import Source
from nbreplay.data.sources.derived import DerivedSource
from nbreplay.data.validation import RowValidator
from nbreplay.errors import require

_CHUNK_VALUES = 1 << 21


def with_combinations(
    source: Source, layout: Layout, known: Sequence[pl.Series]
) -> tuple[Source, Layout]:
    """Every combination is an action, named like `a+b`, in the order of `itertools.product`.

    Args:
        known: the facets' arms, if another log has settled them.
    """
    action = layout.columns["action"]
    for role in ("candidates", "position"):
        require(
            layout.get(role) is None,
            f"{source.name}: column {action!r} lists an arm per facet, so the log cannot have "
            f"{role}. Ignore that column with --map {role}=.",
        )
    facets = tuple(known) or _arms_by_facet(source, action)
    count = math.prod(map(len, facets))
    require(
        count <= MAX_CANDIDATES,
        f"{source.name}: the facets in column {action!r} make {count:,} combinations, over the "
        f"limit of {MAX_CANDIDATES:,}. Use fewer facets or arms.",
    )
    combined = _Combinations(source, facets, action, layout.get("arm_features"))
    columns = {**layout.columns, **combined.roles, "facet_arms": action}
    return combined, replace(
        layout, columns=columns, actions=combined.labels.to_list(), facets=facets
    )


def _arms_by_facet(source: Source, column: str) -> tuple[pl.Series, ...]:
    found = [Distinct() for _ in range(usual_length(source.head([column], 256)[column]) or 1)]
    for frame in source.read([column]):
        for arms, ids in zip(found, _members(source, frame, column, len(found)), strict=True):
            arms.add(ids)
    return tuple(arms.sorted() for arms in found)


def _members(source: Source, frame: pl.DataFrame, column: str, facets: int) -> list[pl.Series]:
    checks = RowValidator(source, frame)
    entries, lengths = flatten(checks.present(column))
    checks.flag(lengths != facets, column, f"does not list {facets} arms, one per facet")
    checks.stop()
    members = [as_ids(entries.gather_every(facets, facet)) for facet in range(facets)]
    for ids in members:
        checks.flag(ids.is_null().to_numpy(), column, "holds a null or invalid id")
    checks.stop()
    return members


class _Combinations(DerivedSource):
    """The combinations of facets' arms. Each has its arms' features, one after the other."""

    def __init__(
        self, source: Source, facets: Sequence[pl.Series], action: str, features: str | None
    ) -> None:
        super().__init__(source)
        self._facets, self._action, self._features = list(map(Vocabulary, facets)), action, features
        self._sizes = [len(arms) for arms in facets]
        names = (arms.cast(pl.String).str.replace_all(r"[\\+]", r"\$0") for arms in facets)
        self.labels = pl.Series(["+".join(arms) for arms in itertools.product(*names)])
        self.roles = {"action": self.add("combination", pl.String(), [action], self._label)}
        if features:
            self._width = usual_length(source.head([features], 256)[features], 2)
            dtype = pl.Array(pl.Float64, (len(self.labels), len(facets) * self._width))
            self.roles["arm_features"] = self.add("combined", dtype, [features], self._vectors)
            self.limit_rows(_CHUNK_VALUES // math.prod(dtype.shape))

    def _label(self, frame: pl.DataFrame) -> pl.Series:
        members = _members(self, frame, self._action, len(self._facets))
        places = [arms.index(ids) for arms, ids in zip(self._facets, members, strict=True)]
        checks = RowValidator(self, frame)
        cause = "holds an arm that the other log's facet does not have"
        checks.flag(np.min(places, axis=0) < 0, self._action, cause, "Use logs of the same arms")
        checks.stop()
        return self.labels.gather(np.ravel_multi_index(places, self._sizes))

    def _vectors(self, frame: pl.DataFrame) -> pl.Series:
        assert self._features is not None
        checks, total = RowValidator(self, frame), sum(self._sizes)
        lists, per_row = flatten(checks.present(self._features))
        vectors, lengths = matrix(lists, self._width)
        wrong = (per_row != total) | pad_rows(lengths != self._width, per_row, total).any(axis=1)
        cause = f"does not have {total} vectors of {self._width} numbers"
        checks.flag(wrong, self._features, cause, "Give one per arm, facet after facet")
        checks.stop()
        places = np.indices(self._sizes).reshape(len(self._sizes), -1).T
        places += np.cumsum([0, *self._sizes[:-1]])
        arms = vectors.reshape(frame.height, total, -1)[:, places]
        return pl.Series(arms.reshape(frame.height, len(places), -1))
