"""The chance that an item lands in a slot, when a slate is drawn without replacement.

Drawing by rates s is a race of exponential clocks, in which the item whose clock rings first takes
the top slot. So P(a in slot k) = ∫ s_a·exp(−s_a·t)·P(exactly k others have rung by t) dt, for k
from 0. The integral is taken by the trapezoid rule in log t, to a relative 1e-10.
"""

import math
from typing import Any

import numpy as np

from nbreplay.arrays import Floats, Ints, read_only
from nbreplay.kernels.jit import cached_kernel, inlined, kernel
from nbreplay.kernels.simd import F64_WIDTH, load, multiply_add, product, repeated, store, total

MAX_SLOTS = 100
_FIRST_TIME = 2.0**-12
_LAST_TIME = 36.0
"""Over the sum of the rates that can still be waiting. They all are with a chance of exp(−36)."""
_NODES = F64_WIDTH
"""The times that are worked on together."""
_WIDEST_GAP, _WIDEST_RANGE = 60.0, 650.0


def rates_of(scores: Floats, count: Ints, temperature: float, slots: int) -> Floats:
    """[n, K] the softmax of scores / temperature, with 0 in the padding. A score may be infinite.

    Where rates would be too small for a float, wide gaps between scores are narrowed. That keeps
    the order in which the top slots are all but sure to be filled.
    """
    offered = np.arange(scores.shape[1]) < count[:, None]
    logs = np.where(offered, scores.clip(-1e150, 1e150), -1e150)
    logs = (logs - logs.max(axis=1, keepdims=True)) / max(temperature, 1e-150)
    if (wide := ((logs < -_WIDEST_RANGE) & offered).any(axis=1)).any():
        logs[wide] = _narrowed(logs[wide], min(_WIDEST_GAP, _WIDEST_RANGE / (slots + 1)))
    rates = np.exp(logs.clip(-_WIDEST_RANGE, 0)) * offered
    return np.asarray(rates / rates.sum(axis=1, keepdims=True))


def _narrowed(logs: Floats, widest: float) -> Floats:
    order = np.argsort(-logs, axis=1, kind="stable")
    gaps = np.diff(np.take_along_axis(logs, order, axis=1), axis=1, prepend=0)
    narrowed = np.empty_like(logs)
    np.put_along_axis(narrowed, order, gaps.clip(-widest, 0).cumsum(axis=1), axis=1)
    return narrowed


def slot_probabilities(
    rates: Floats, count: Ints, slot: Ints, item: Ints, slots: int
) -> tuple[Floats, Floats]:
    """[n, K] each candidate's chance in the row's slot, and [n, slots] `item`'s in each slot.

    `rates` are those of `rates_of`. Neighbouring rows with the same rates share the work.
    """
    rows, width = rates.shape
    in_slot, by_slot = np.zeros((rows, width)), np.zeros((rows, slots))
    work = (
        np.zeros((slots, width)),
        np.zeros((2, width, _NODES)),
        np.zeros((width + 2, slots, _NODES)),
        np.zeros(_NODES),
    )
    asked = read_only(rates), read_only(count), read_only(slot), read_only(item)
    _fill(*asked, work, in_slot, by_slot)
    return in_slot, by_slot


@cached_kernel
def _fill(
    rates: Floats,
    count: Ints,
    slot: Ints,
    item: Ints,
    work: tuple[Floats, Floats, Floats, Floats],
    in_slot: Floats,
    by_slot: Floats,
) -> None:
    table, clocks, counts, times = work
    for i in range(len(rates)):
        is_new = i == 0 or count[i] != count[i - 1]
        for b in range(count[i] if i else 0):
            is_new |= rates[i, b] != rates[i - 1, b]
        if is_new:
            _integrate(rates[i], count[i], clocks, counts, times, table)
        for b in range(count[i]):
            in_slot[i, b] = table[slot[i], b]
        for k in range(len(table)):
            by_slot[i, k] = table[k, item[i]]


@kernel
def _integrate(
    rates: Floats, count: int, clocks: Floats, counts: Floats, times: Floats, table: Floats
) -> None:
    """Fill table[slot, candidate]. A low slot's integrand is narrow, and needs closer nodes."""
    slots, steps = min(len(table), count), math.ceil(0.6 * math.sqrt(len(table)) + 1.3)
    last = _LAST_TIME / _rate_outside_top(rates, count, slots - 1, table[0])
    for b in range(count):
        for k in range(len(table)):
            table[k, b] = 0.0
    for j in range(_NODES):
        times[j] = _FIRST_TIME * 2.0 ** (j / steps)
    growth = 2.0 ** (_NODES / steps)
    while slots > 1 and times[0] < last:
        _advance_clocks(rates, count, times, steps, clocks[0], clocks[1])
        _add_nodes(count, slots, times, steps, clocks[0], clocks[1], counts, table)
        for j in range(_NODES):
            times[j] *= growth
    for b in range(count):
        table[0, b] = rates[b]
        for k in range(1, slots):
            table[k, b] *= rates[b] * math.log(2.0) / steps


@kernel
def _rate_outside_top(rates: Floats, count: int, top: int, left: Floats) -> float:
    for b in range(count):
        left[b] = rates[b]
    for _ in range(top):
        best = 0
        for b in range(count):
            best = b if left[b] > left[best] else best
        left[best] = 0.0
    outside = 0.0
    for b in range(count):
        outside += left[b]
    return outside


@kernel
def _advance_clocks(
    rates: Floats, count: int, times: Floats, steps: int, rung: Floats, waiting: Floats
) -> None:
    """Each clock's chance of having rung, and of not, at these times, which double in `steps`.

    Doubling the time squares the chance of waiting, so only the first nodes need an exponential.
    The smaller of the two chances is the one that is carried on, since it has the digits.
    """
    for j in range(_NODES):
        earlier = (j - steps) % _NODES
        if times[0] == _FIRST_TIME and j < steps:
            for b in range(count):
                rung[b, j] = -math.expm1(-rates[b] * times[j])
                waiting[b, j] = 1 - rung[b, j]
            continue
        for b in range(count):
            by_rung = rung[b, earlier] * (2 - rung[b, earlier])
            by_waiting = max(waiting[b, earlier], 1e-75) ** 2 * (waiting[b, earlier] > 1e-75)
            rung[b, j] = by_rung if by_rung < 0.5 else 1 - by_waiting
            waiting[b, j] = 1 - by_rung if by_rung < 0.5 else by_waiting


@kernel
def _add_nodes(
    count: int,
    slots: int,
    times: Floats,
    steps: int,
    rung: Floats,
    waiting: Floats,
    counts: Floats,
    table: Floats,
) -> None:
    """counts[b, k] is the chance that k of the clocks from b on have rung. `before` is the same
    for the clocks before b, times the node's time."""
    before = counts[len(counts) - 1]
    for k in range(slots):
        for j in range(_NODES):
            counts[count, k, j] = 0.0 if k else 1.0
            before[k, j] = 0.0 if k else times[j]
    for b in range(count - 1, 0, -1):
        _with_clock(counts[b + 1], _at(rung, b), _at(waiting, b), slots, counts[b])
    for b in range(count):
        after = counts[b + 1]
        for k in range(1, slots):
            others = repeated(0.0)
            for own in range(k + 1):
                others = multiply_add(_at(before, own), _at(after, k - own), others)
            table[k, b] += total(product(others, _at(waiting, b)))
        for k in range(1, slots if times[0] == _FIRST_TIME else 0):
            # Before the first node the terms shrink as t^(k + 1), which is a geometric series.
            first = 0.0
            for own in range(k + 1):
                first += before[own, 0] * after[k - own, 0] * waiting[b, 0]
            table[k, b] += first / (2.0 ** ((k + 1) / steps) - 1)
        _with_clock(before, _at(rung, b), _at(waiting, b), slots, before)


@inlined
def _at(values: Floats, row: int) -> Any:
    return load(values, row * _NODES, _NODES)


@inlined
def _with_clock(counts: Floats, rung: Any, waiting: Any, slots: int, out: Floats) -> None:
    for k in range(slots - 1, 0, -1):
        either = multiply_add(_at(counts, k), waiting, product(_at(counts, k - 1), rung))
        store(out, k * _NODES, _NODES, either)
    store(out, 0, _NODES, product(_at(counts, 0), waiting))
