"""Items' features from the ratings of donors, who are users that are never served."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import svds

from nbreplay.arrays import Floats

FACTORS = 10
_SHRINKAGE = 5
"""A mean of n ratings is their sum over n plus this."""


def describe_items(donors: sparse.csr_array, is_likes: bool) -> tuple[Floats, Floats]:
    """[items] popularity, and [items, FACTORS] the standardised direction of each one's factors.

    Args:
        donors: [donors, items], with a stored entry for each rating or like.
    """
    cells = donors.tocoo()
    user, item = cells.coords
    of_user = np.bincount(user, minlength=donors.shape[0])
    of_item = np.bincount(item, minlength=donors.shape[1])
    if is_likes:
        popularity = np.log(of_item)
        left = 1 / np.sqrt(of_item[item] * (of_user[user] + 1))
    else:
        left = cells.data - cells.data.mean()
        left -= (np.bincount(user, left, len(of_user)) / (of_user + _SHRINKAGE))[user]
        popularity = np.bincount(item, left, len(of_item)) / (of_item + _SHRINKAGE)
        left -= popularity[item]
    found: Any = svds(sparse.csr_array((left, (user, item)), donors.shape), FACTORS, rng=0)
    factors = found[2].T * found[1]
    factors /= np.maximum(np.linalg.norm(factors, axis=1, keepdims=True), 1e-12)
    return popularity, (factors - factors.mean(axis=0)) / np.maximum(factors.std(axis=0), 1e-12)
