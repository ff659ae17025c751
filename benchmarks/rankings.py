"""How often the slate estimators' intervals hold the truth, and how often their check warns.

python -m benchmarks.rankings [LOGS [FIRST_SEED]]
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing import get_context

import numpy as np
import polars as pl

import nbreplay
from benchmarks.slate_world import PROPENSITIES, SlateWorld
from nbreplay.tables import Table

IMPRESSIONS = 10_000
_OF_RANKINGS = ("rips", "sn-rips", "cascade-dr", "sn-cascade-dr", "slate-ips", "sn-slate-ips")
_OF_SLOTS = ("iips", "sn-iips", *_OF_RANKINGS)
_OF_SUMS = ("pseudo-inverse", "sn-pseudo-inverse")


@dataclass(frozen=True)
class Case:
    """A world, and the estimators to run on it. With `summed`, the log has one reward a slate."""

    world: SlateWorld
    estimators: tuple[str, ...]
    summed: bool = False


CASES = {
    "position bias, top 5 of 30": Case(SlateWorld(items=30, greedy=True), ("pbm", "ips", "iips")),
    "position bias, top 4 of 30": Case(
        SlateWorld(items=30, slots=4, greedy=True), ("pbm", "ips", "iips")
    ),
    "position bias, a soft ranker": Case(SlateWorld(distance=1.5), ("pbm", "ips", "iips")),
    "independent slots, near": Case(SlateWorld("slot"), _OF_SLOTS),
    "independent slots, far": Case(SlateWorld("slot", distance=1.5), _OF_SLOTS),
    "cascade, near": Case(SlateWorld("cascade"), _OF_SLOTS),
    "cascade, far": Case(SlateWorld("cascade", distance=1.5), _OF_SLOTS),
    "every item matters": Case(SlateWorld("whole"), _OF_RANKINGS),
    "one reward, slots drawn apart": Case(SlateWorld("slot", independent=True), _OF_SUMS, True),
    "one reward, uniform rankings": Case(SlateWorld("slot", skew=0, greedy=True), _OF_SUMS, True),
}


@dataclass(frozen=True)
class Trial:
    """One log's outcome. Each list follows the case's estimators."""

    covered: list[bool]
    widths: list[float]
    errors: list[float]
    warned: bool
    difference_covered: bool


def trial(case: Case, truth: float, logged: float, impressions: int, seed: int) -> Trial:
    """`truth` and `logged` are the ranker's and the logger's clicks per impression."""
    log, roles = case.world.log(impressions, seed), dict(PROPENSITIES)
    if case.summed:
        log = log.with_columns(pl.col("reward").sum().over("impression"))
        roles["slate_reward"] = "reward"
    options = {"estimators": case.estimators, "map": roles, "against": "logged"}
    result = nbreplay.evaluate(log, case.world.policy, **options)  # type: ignore[arg-type]
    own = next(each for each in result.results if each.policy != "logged")
    found = [own.per_impression[name] for name in case.estimators]
    values, lows, highs = np.array([(e.value, e.low, e.high) for e in found], np.float64).T
    gain, paired = (
        (truth - logged) / (1 if case.summed else case.world.slots),
        result.comparisons[0],
    )
    return Trial(
        covered=((lows <= truth) & (truth <= highs)).tolist(),
        widths=(highs - lows).tolist(),
        errors=(values - truth).tolist(),
        warned=any("disagree" in text for text in own.warnings),
        difference_covered=paired.low is not None and paired.low <= gain <= (paired.high or 0),
    )


def trials(case: Case, seeds: range, impressions: int = IMPRESSIONS) -> list[Trial]:
    logger = replace(case.world, distance=0.0, greedy=False)
    run = partial(trial, case, case.world.truth, logger.truth, impressions)
    return list(map(run, seeds))


def rows_of(name: str, seeds: range) -> list[tuple[str, ...]]:
    case, found = CASES[name], trials(CASES[name], seeds)
    covered, widths, errors = (
        np.array([getattr(each, field) for each in found])
        for field in ("covered", "widths", "errors")
    )
    warned = np.array([each.warned for each in found])
    rows = [
        (
            "" if at else name,
            estimator,
            f"{covered[:, at].mean():.1%}",
            f"{widths[:, at].mean():.3f}",
            f"{np.sqrt(np.square(errors[:, at]).mean()):.3f}",
            f"{(warned & ~covered[:, at]).sum()} of {(~covered[:, at]).sum()}",
        )
        for at, estimator in enumerate(case.estimators)
    ]
    paired = np.mean([each.difference_covered for each in found])
    return [
        *rows,
        ("", "the first one's difference from the logger", f"{paired:.1%}", "", "", ""),
        ("", "logs with the warning", "", "", "", f"{warned.mean():.1%}"),
    ]


def main(logs: int = 200, first_seed: int = 1000) -> None:
    seeds = range(first_seed, first_seed + logs)
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        rows = [row for each in pool.map(partial(rows_of, seeds=seeds), CASES) for row in each]
    header = ("world", "estimator", "covered", "width", "RMSE", "misses with the warning")
    print(Table(header, rows, range(2, 6)).markdown())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
