"""How often the monitor's sequences ever miss, how wide they are, and what a late day costs.

    python -m benchmarks.monitoring sums | whole | cost

`sums` feeds a sequence each day's counts, which is fast enough for thousands of runs. `whole`
writes the same days as files, and runs `monitor` on them.
"""

import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

import nbreplay
from benchmarks.processes import measure_ours
from benchmarks.trials import on_all_cores
from nbreplay.estimators.design.sequences import RunningMean
from nbreplay.estimators.intervals import Range, Z
from nbreplay.tables import Table

CONTEXTS, ACTIONS, DAYS, EPSILON = 8, 10, 60, 0.2
MAX_WEIGHT = ACTIONS / EPSILON
CASES = [(0.3, 5000), (0.05, 10_000), (0.005, 10_000)]
RUNS, WHOLE_RUNS = 1000, 40
POLICIES = {"new": "column,name=new", "old": "column,name=old"}


class Day(NamedTuple):
    """Arrays by context and action.

    Attributes:
        counts: [2, contexts, actions] the rows without a click, and with one.
        predicted: by the earlier days.
        choices: [2, contexts] those of the new policy and of the old one.
    """

    counts: np.ndarray
    means: np.ndarray
    odds: np.ndarray
    predicted: np.ndarray
    choices: np.ndarray

    def truth(self) -> np.ndarray:
        """The sums over its rows of the new policy's value, and of its lead."""
        new, old = self.means[np.arange(CONTEXTS), self.choices] @ self.counts.sum(axis=(0, 2))
        return np.array([new, new - old])

    def scores(self) -> np.ndarray:
        """[2, 2, contexts, actions] the DR scores of those two, for each kind of row."""
        errors = np.arange(2)[:, None, None] - self.predicted
        new, old = (
            self.predicted[np.arange(CONTEXTS), own][:, None]
            + np.eye(ACTIONS)[own] / self.odds * errors
            for own in self.choices
        )
        return np.stack([new, new - old])

    def frame(self, rng: np.random.Generator) -> pl.DataFrame:
        kinds = rng.permutation(np.arange(self.counts.size).repeat(self.counts.ravel()))
        click, context, action = np.unravel_index(kinds, self.counts.shape)
        columns = {"context": np.eye(CONTEXTS)[context], "action": action, "reward": click}
        columns |= dict(zip(POLICIES, self.choices[:, context], strict=True))
        return pl.DataFrame(columns | {"propensity": self.odds[context, action]})


def days(rate: float, rows: int, seed: int, count: int = DAYS + 1) -> Iterator[Day]:
    """The logger is ε-greedy, and is trained again each night. The world drifts from one table of
    click rates to another, and has a weekly rhythm."""
    rng, seen = np.random.default_rng(seed), np.zeros((2, CONTEXTS, ACTIONS))
    first, last = rate * rng.uniform(0.4, 1.6, (2, CONTEXTS, ACTIONS))
    choices = np.stack([last.argmax(axis=1), first.argmax(axis=1)])
    for day in range(count):
        means = (first + (last - first) * day / DAYS) * (1 + 0.1 * np.sin(2 * np.pi * day / 7))
        predicted = (seen[1] + 10) / (seen.sum(axis=0) + 10 / rate)
        odds = EPSILON / ACTIONS + (1 - EPSILON) * np.eye(ACTIONS)[predicted.argmax(axis=1)]
        chances = np.stack([1 - means, means]) * odds / CONTEXTS
        counts = rng.multinomial(rows, chances.ravel()).reshape(chances.shape)
        yield Day(counts, means, odds, predicted, choices)
        seen += counts


def normal_reaches(run: list[Day]) -> np.ndarray:
    """[days, 2] the half-widths of the usual interval, and before that its centres."""
    rows = np.cumsum([day.counts.sum() for day in run])[:, None]
    first, second = (
        np.cumsum([(day.scores() ** power * day.counts).sum(axis=(1, 2, 3)) for day in run], axis=0)
        / rows
        for power in (1, 2)
    )
    return np.stack([first, Z * np.sqrt((second - first**2) / rows)])


def judged(run: list[Day], lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
    """[3, 2] for the value and the lead: whether the sequence ever missed, whether the normal
    interval did, and the last width of the first over the second's."""
    rows = np.cumsum([day.counts.sum() for day in run])[:, None]
    truth, (centres, reaches) = np.cumsum([d.truth() for d in run], 0) / rows, normal_reaches(run)
    missed = ((truth < lows) | (truth > highs)).any(axis=0)
    normal = (np.abs(truth - centres) > reaches).any(axis=0)
    return np.stack([missed, normal, (highs - lows)[-1] / (2 * reaches[-1])])


def by_sums(rate: float, rows: int, is_planned: bool, seed: int) -> np.ndarray:
    """The first day is the earlier log, and is not counted."""
    run, ends = list(days(rate, rows, seed)), np.zeros((2, DAYS, 2))
    for kind, limits in enumerate([Range(0, 1), Range(-1, 1)]):
        mean, bound = RunningMean(), MAX_WEIGHT + 1 + kind
        for number, day in enumerate(run):
            scores = day.scores()[kind]
            mean.count, mean.total = mean.count + rows, mean.total + np.sum(day.counts * scores)
            mean.squares += np.sum(day.counts * (scores - mean.centre) ** 2)
            mean.recentre(limits)
            if number == 0:
                mean = mean.planned(bound, DAYS * is_planned)
            else:
                ends[:, number - 1, kind] = mean.mean + np.array([-1, 1]) * mean.reach(bound, 0.025)
    return judged(run[1:], *ends)


def by_monitor(rate: float, rows: int, count: int, seed: int) -> np.ndarray:
    run, rng = list(days(rate, rows, seed, count + 1)), np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, f"{number:02}.parquet") for number in range(count + 1)]
        for day, file in zip(run, files, strict=True):
            day.frame(rng).write_parquet(file)
        planned = {"warm_start": files[0], "horizon": count * rows, "max_weight": MAX_WEIGHT}
        state = Path(scratch, "state")
        found = nbreplay.monitor(files[1:], POLICIES, against="old", state=state, **planned)
    both = [(look.values["new"], look.differences["new"]) for look in found.history]
    ends = np.array([[(each.low, each.high) for each in pair] for pair in both])
    return judged(run[1:], ends[..., 0], ends[..., 1])


def cells(found: list[np.ndarray]) -> list[str]:
    missed, normal, widths = np.moveaxis(found, 1, 0)
    shares = ("{:.1%} / {:.1%}".format(*each.mean(axis=0)) for each in (normal, missed))
    return [*shares, "{:.2f} / {:.2f}".format(*np.median(widths, axis=0))]


def coverage(whole: bool) -> None:
    table = []
    for rate, rows in CASES:
        if whole:
            found = cells(on_all_cores(partial(by_monitor, rate, rows, DAYS), WHOLE_RUNS))
        else:
            plain, planned = (on_all_cores(partial(by_sums, rate, rows, e), RUNS) for e in (0, 1))
            found = [*cells(plain), *cells(planned)[1:]]
        table.append((f"{rate:.1%}, {rows:,}", *found))
    header = ["clicks, rows a day", "normal ever misses", *["sequence", "its width"] * (not whole)]
    header += ["with ρ planned", "its width"]
    print(Table(header, table, range(1, len(header))).markdown())


def cost(rows: int = 100_000, turns: int = 7) -> None:
    """Each turn adds day 2 and day 60 to copies of the states of the days before."""
    with tempfile.TemporaryDirectory() as scratch:
        root, rng = Path(scratch), np.random.default_rng(0)
        options = {"policies": list(POLICIES.values()), "max_weight": MAX_WEIGHT, "margin": 0.99}
        (log := root / "log").mkdir()
        for number, day in enumerate(days(0.05, rows, 0, DAYS), 1):
            day.frame(rng).write_parquet(log / f"{number:02}.parquet")
            if number in (2, DAYS):
                shutil.copytree(root / "state", root / f"before-{number}")
            nbreplay.monitor(log, state=root / "state", **options)
        seconds = np.zeros((turns, 2, 2))
        for turn, at, is_command in np.ndindex(seconds.shape):
            number, state = (2, DAYS)[at], root / f"{turn}-{at}-{is_command}"
            files = sorted(log.iterdir())[:number]
            shutil.copytree(root / f"before-{number}", state)
            if is_command:
                flags = [word for spec in POLICIES.values() for word in ("-p", spec)]
                words = "monitor", *files, *flags, "--state", state, "--margin", 0.99
                seconds[turn, at, 1] = measure_ours(*words).seconds
            else:
                start = time.perf_counter()
                nbreplay.monitor(files, state=state, **options)
                seconds[turn, at, 0] = time.perf_counter() - start
    for name, (early, late) in zip(("The function", "The command"), seconds.min(0).T, strict=True):
        print(f"{name}: day 2 takes {early:.2f} s, and day {DAYS} {late / early:.2f} times that.")


if __name__ == "__main__":
    studies = {"sums": partial(coverage, False), "whole": partial(coverage, True), "cost": cost}
    studies[sys.argv[1]]()
