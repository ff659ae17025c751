"""Items that are graphs: the item table's columns `nodes` and `edges`."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from nbreplay.arrays import Floats, Mask, flatten, inner, matrix, pad_rows, usual_length
from nbreplay.data.validation import RowValidator

NODES, EDGES = "nodes", "edges"
MAX_NODES = 1000


@dataclass(frozen=True)
class ItemGraphs:
    """The items' graphs, as padded arrays.

    Attributes:
        sums: [items, N, e] each node's features plus those of its neighbours.
        present: [items, N] false for the padding.
    """

    sums: Floats
    present: Mask


def graph_columns(schema: pl.Schema) -> list[str]:
    """They are no features. A graph without a column of edges has none."""
    nested = [name for name in (NODES, EDGES) if name in schema and inner(schema[name], 2)]
    return nested if NODES in nested else []


def check_graphs(checks: RowValidator) -> None:
    nodes, counts = flatten(checks.present(NODES))
    cause = f"does not have 1 to {MAX_NODES:,} nodes"
    checks.flag((counts < 1) | (counts > MAX_NODES), NODES, cause)
    checks.stop()
    width = usual_length(checks.frame[NODES], 2)
    vectors, lengths = matrix(nodes, width)
    ragged = pad_rows(lengths != width, counts, counts.max()).any(axis=1)
    checks.flag(ragged, NODES, f"is ragged: a node does not have the usual {width} features")
    checks.finite(NODES, pad_rows(vectors, counts, counts.max()))
    if EDGES in checks.frame:
        pairs, edge_counts = flatten(checks.frame[EDGES])
        ends, lengths = matrix(pairs, 2)
        item = np.repeat(np.arange(len(counts)), edge_counts)
        fits = ((ends >= 0) & (ends < counts[item, None]) & (ends % 1 == 0)).all(axis=1)
        wrong = np.isin(np.arange(len(counts)), item[~fits | (lengths != 2)])
        remedy = "Give each edge as two places in `nodes`, counting from 0"
        checks.flag(wrong, EDGES, "holds an edge that does not join two nodes", remedy)


def item_graphs(items: pl.DataFrame) -> ItemGraphs:
    """Edges have no direction, and one that is listed twice counts once."""
    nodes, counts = flatten(items[NODES])
    features = pad_rows(matrix(nodes, usual_length(items[NODES], 2))[0], counts, counts.max())
    sums = features.copy()
    if EDGES in graph_columns(items.schema):
        pairs, edge_counts = flatten(items[EDGES])
        ends = np.sort(matrix(pairs, 2)[0].astype(np.int64), axis=1)
        edges = np.column_stack([np.repeat(np.arange(len(counts)), edge_counts), ends])
        item, one, other = np.unique(edges[ends[:, 0] < ends[:, 1]], axis=0).T
        np.add.at(sums, (item, one), features[item, other])
        np.add.at(sums, (item, other), features[item, one])
    return ItemGraphs(sums, np.arange(counts.max()) < counts[:, None])
