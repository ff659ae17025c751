"""The form of a learned score: a vector for the round, times a vector for the candidate.

A tower turns features into such a vector: the output of its hidden layers, if it has any, then the
features themselves, then a 1. A candidate's vector is its action's own, plus linear functions of a
tower on its item's features and of one on its arm features.
"""

from typing import NamedTuple

import numpy as np

from nbreplay.arrays import Array
from nbreplay.data.features.sparse_rounds import SparseRounds

Weights = dict[str, Array]
_LARGEST_INPUT, _LARGEST_IN_NETWORK = 10.0, 3.0
"""In standard deviations. One wild value must not decide a choice. Saved policies rely on both."""


class Inputs(NamedTuple):
    """Rounds with standardised features. The attributes are those of a `Batch`.

    Only a policy that reads `sparse` is given it.
    """

    context: Array
    candidates: Array
    arm_lists: Array
    items: Array
    sparse: SparseRounds | None = None


def layer_count(w: Weights, tower: str) -> int:
    count = 0
    while f"{tower}.{count}.weight" in w:
        count += 1
    return count


def activations(w: Weights, tower: str, features: Array) -> list[Array]:
    """The bounded features, and the output of each hidden layer."""
    layers = layer_count(w, tower)
    bound = _LARGEST_IN_NETWORK if layers else _LARGEST_INPUT
    found = [np.maximum(np.minimum(features, bound), -bound)]
    for layer in range(layers):
        sums = found[-1] @ w[f"{tower}.{layer}.weight"]
        sums += w[f"{tower}.{layer}.bias"]
        found.append(np.maximum(sums, 0, out=sums))
    return found


def vectors(layers: list[Array]) -> Array:
    """A tower's output, from its `activations`."""
    one = np.ones((*layers[0].shape[:-1], 1), layers[0].dtype)
    return np.concatenate([*layers[1:][-1:], layers[0], one], axis=-1)


def is_dense(actions: int, width: int) -> bool:
    """Whether scoring all these actions is cheaper than picking out each round's candidates."""
    return actions <= 8 * width + 64


def products(rounds: Array, actions: Array, places: Array) -> Array:
    """[n, K] each round's vector times those of the actions at its `places`."""
    if is_dense(len(actions), places.shape[1]):
        return np.asarray((rounds @ actions.T)[np.arange(len(rounds))[:, None], places])
    return np.asarray(np.einsum("nh,nkh->nk", rounds, actions[places]))


def arm_products(w: Weights, rounds: Array, arms: Array) -> Array:
    """[n, K] the part of the scores that comes from the tower on the arm features."""
    return np.asarray(np.einsum("ng,nkg->nk", rounds @ w["arms.out"].T, arms))
