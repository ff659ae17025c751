"""Which other users a collaborative policy looks to: all, a sample, or those of a given graph."""

from typing import TYPE_CHECKING, Annotated

import numpy as np

from nbreplay.arrays import Ints
from nbreplay.data.side_tables.user_graph import index_graph
from nbreplay.errors import require
from nbreplay.policies.parameters import Count
from nbreplay.policies.protocol import Setup

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Neighbours = Annotated[
    Count | None, "Look only to a fixed random sample of this many users. Unset: to all of them."
]
Remarks = tuple[str, ...]


def require_users(setup: Setup) -> None:
    require(
        setup.users > 0,
        "it learns across users, and the log has none. Name their column with --map user=COLUMN, "
        "or the columns that identify one with --user-key.",
    )


def sample_users(setup: Setup, count: int | None, name: str = "neighbours") -> tuple[Ints, Remarks]:
    """`count` users in their order, and then -1s if there are fewer."""
    everyone = np.arange(setup.users - setup._codebook.unknown_users)
    if count is None:
        return everyone, ()
    some = np.sort(np.argsort(setup.stream(name).uniform(everyone))[:count])
    remark = (
        f"It looked to a sample of {count:,} of the {setup.users:,} users (neighbours={count})."
    )
    remarks = (remark,) if count < len(everyone) else ()
    return np.append(some, np.full(count - len(some), -1)), remarks


def given_graph(setup: Setup) -> tuple["csr_array", Remarks]:
    """The symmetric weights of --user-graph."""
    from scipy.sparse import csr_array

    codebook = setup._codebook
    require(
        codebook.user_graph is not None,
        "it needs a graph of the users. Give its edges with --user-graph FILE.",
    )
    assert codebook.user_graph is not None and codebook.users is not None
    graph = index_graph(codebook.user_graph, codebook.users)
    require(
        graph.unknown < max(codebook.user_graph.height, 1),
        "no edge of the user graph joins two users of the log. Check its ids.",
    )
    links = csr_array((graph.weights, tuple(graph.ends.T)), shape=(setup.users, setup.users))
    remark = f"It left out {graph.unknown:,} edges of the graph, to users whom the log lacks."
    return csr_array(links + links.T), (remark,) if graph.unknown else ()


def group_graph(links: "csr_array", groups: int) -> tuple[Ints, "csr_array"]:
    """Each user's group by spectral clustering, and the graph between `groups` groups.

    Two groups are tied by the weight between them, over the size of an average group.
    """
    from scipy.sparse import csr_array, diags_array
    from scipy.sparse.linalg import eigsh

    from nbreplay.data.clusters import k_means

    users = links.shape[0]
    group = np.arange(users)
    if groups < users and links.nnz:
        degrees = links.sum(axis=0)
        # The added mean degree keeps stray pairs from taking up all the leading vectors.
        scale = diags_array(1 / np.sqrt(degrees + degrees.mean()))
        points = eigsh(scale @ links @ scale, groups, which="LA", v0=np.cos(group), tol=1e-6)[1]
        lengths = np.linalg.norm(points, axis=1, keepdims=True)
        group = k_means(points / np.maximum(lengths, 1e-9), groups)
    group %= groups
    member = csr_array((np.ones(users), (np.arange(users), group)), shape=(users, groups))
    between = (member.T @ links @ member).toarray() * min(groups / users, 1)
    np.fill_diagonal(between, 0)
    return group, csr_array(between)
