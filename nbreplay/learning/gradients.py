"""A model of the form in `towers.py` while it is trained: its weights, and their slopes."""

import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from nbreplay.arrays import Array
from nbreplay.policies.learned.towers import (
    Inputs,
    Weights,
    activations,
    arm_products,
    is_dense,
    products,
    vectors,
)

_HIDDEN = {"context": (256,), "items": (32,), "arms": (32,)}
Backward = Callable[[Array, Weights], None]
"""Takes the slope in each score, and writes the slope in each weight."""


def first_weights(
    widths: Mapping[str, int], actions: int, is_network: bool, rng: np.random.Generator
) -> Weights:
    """All scores start at 0. `widths` has the number of features for each tower."""
    w, outputs = Weights(), {}
    for tower, width in widths.items():
        sizes = [width, *(_HIDDEN[tower] if is_network and width else ())]
        for layer, (before, after) in enumerate(itertools.pairwise(sizes)):
            w[f"{tower}.{layer}.weight"] = rng.normal(0, 1 / math.sqrt(before), (before, after))
            w[f"{tower}.{layer}.bias"] = np.zeros(after)
        outputs[tower] = sum(sizes[1:][-1:]) + width + 1
    w["actions"] = np.zeros((actions, outputs["context"]))
    w["items.out"] = np.zeros((outputs["items"], outputs["context"]))
    if widths["arms"]:
        w["arms.out"] = np.zeros((outputs["arms"], outputs["context"]))
    return w


def forward(w: Weights, inputs: Inputs) -> tuple[Array, Backward]:
    """The scores [n, K], and the function that takes slopes back from them."""
    used, places = _used_actions(inputs)
    of_context = activations(w, "context", inputs.context)
    of_items = activations(w, "items", inputs.items[used])
    rounds, items = vectors(of_context), vectors(of_items)
    actions = w["actions"][used] + items @ w["items.out"]
    scores = products(rounds, actions, places)
    if has_arms := "arms.out" in w:
        of_arms = activations(w, "arms", inputs.arm_lists)
        scores += arm_products(w, rounds, arms := vectors(of_arms))

    def backward(slopes: Array, out: Weights) -> None:
        by_action = _by_action(slopes, places, len(actions))
        in_rounds, in_actions = by_action @ actions, by_action.T @ rounds
        out["actions"][:] = 0
        out["actions"][used] = in_actions
        out["items.out"][:] = items.T @ in_actions
        _through_tower(w, "items", of_items, in_actions @ w["items.out"].T, out)
        if has_arms:
            weighted = np.einsum("nk,nkg->ng", slopes, arms)
            out["arms.out"][:] = weighted.T @ rounds
            in_rounds += weighted @ w["arms.out"]
            in_arms = slopes[:, :, None] * (rounds @ w["arms.out"].T)[:, None]
            _through_tower(w, "arms", of_arms, in_arms, out)
        _through_tower(w, "context", of_context, in_rounds, out)

    return scores, backward


def _used_actions(inputs: Inputs) -> tuple[slice | Array, Array]:
    """The actions to work out vectors for, and each candidate's place among them."""
    candidates = inputs.candidates
    if is_dense(len(inputs.items), candidates.shape[1]):
        return slice(None), candidates
    used, places = np.unique(candidates.clip(0), return_inverse=True)
    return used, np.where(candidates < 0, -1, places)


def _by_action(slopes: Array, places: Array, actions: int) -> Any:
    """The slopes as a matrix of rounds by actions. They are 0 in the padding."""
    rows, width = places.shape
    if not is_dense(actions, width):
        entries = slopes.ravel(), places.clip(0).ravel(), np.arange(rows + 1) * width
        return sparse.csr_array(entries, shape=(rows, actions))
    matrix = np.zeros((rows, actions + 1), slopes.dtype)
    matrix[np.arange(rows)[:, None], places] = slopes
    return matrix[:, :-1]


def _through_tower(
    w: Weights, tower: str, layers: list[Array], slopes: Array, out: Weights
) -> None:
    """`slopes` are those in the tower's output, which starts with its last hidden layer."""
    slopes = slopes[..., : layers[-1].shape[-1]]
    for layer in reversed(range(len(layers) - 1)):
        slopes = slopes * (layers[layer + 1] > 0)
        flat, below = (each.reshape(-1, each.shape[-1]) for each in (slopes, layers[layer]))
        np.matmul(below.T, flat, out=out[f"{tower}.{layer}.weight"])
        out[f"{tower}.{layer}.bias"][:] = flat.sum(axis=0)
        if layer:
            slopes = slopes @ w[f"{tower}.{layer}.weight"].T
