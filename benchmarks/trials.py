"""What the benchmarks of error and coverage share."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import TypeVar

import numpy as np

from nbreplay.estimators.intervals import Estimate

T = TypeVar("T")
FIRST_SEED = 1000
"""Lower seeds are for tuning and for tests."""


def on_all_cores(trial: Callable[[int], T], logs: int) -> list[T]:
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        return list(pool.map(trial, range(FIRST_SEED, FIRST_SEED + logs), chunksize=5))


def rmse(estimates: Iterable[Estimate], truth: float) -> float:
    errors = [each.value - truth for each in estimates if each.value is not None]
    return float(np.sqrt(np.mean(np.square(errors))))


def coverage(estimates: Iterable[Estimate], truth: float) -> float:
    ends = [(each.low, each.high) for each in estimates]
    return float(
        np.mean([lo <= truth <= hi for lo, hi in ends if lo is not None and hi is not None])
    )


def error_and_coverage(estimates: Sequence[Estimate], truth: float) -> str:
    valued = [each for each in estimates if each.value is not None]
    if not valued:
        return "no value"
    text = f"{rmse(valued, truth):.3g}"
    text += "" if valued[0].low is None else f" ({coverage(valued, truth):.1%})"
    return text + (f" on {len(valued)} logs" if len(valued) < len(estimates) else "")
