"""How often the gate passes, fails and cannot decide, on changes whose true effect is known.

    python benchmarks/gate.py [LOGS]

The margin is 5%. Every trial draws a new log, records a baseline on it, and checks a change.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import nbreplay
from nbreplay.gate.check import run_checks
from nbreplay.gate.config import make_check
from nbreplay.gate.outcome import Outcome
from nbreplay.tables import Table

ACTIONS, CLUSTERS, MARGIN, HURT = 4, 8, 0.05, "3"
BEST, OTHER, RIGHT = 2.0, 2 / 3, 0.7
"""What the best action and the others pay, in rates; and how often the baseline plays the best."""
LOSS = 2 * MARGIN * (OTHER + RIGHT * (BEST - OTHER)) / (BEST - OTHER)
"""Playing the best action this much less often loses twice the margin."""
OTHER_CPU = {"ATEN_CPU_CAPABILITY": "default", "MKL_CBWR": "COMPATIBLE", "OMP_NUM_THREADS": "2"}


@dataclass(frozen=True)
class World:
    rows: int
    rate: float = 0.25
    skew: float = 0.0


def make_log(world: World, seed: int) -> pl.DataFrame:
    """A log with a column of decisions for the baseline, and one for each change to it."""
    rng, n = np.random.default_rng(seed), world.rows
    user, best = rng.integers(n // 10, size=n), rng.integers(ACTIONS, size=n)
    odds = np.exp(world.skew * rng.standard_normal((n, ACTIONS)))
    odds /= odds.sum(axis=1, keepdims=True)
    action = (rng.random((n, 1)) >= odds.cumsum(axis=1)[:, :-1]).sum(axis=1)
    luck, new_luck = rng.random((2, n))
    wrong = (best + rng.integers(1, ACTIONS, size=n)) % ACTIONS
    shift = np.where(user % CLUSTERS == int(HURT), -0.49, 0.49 / (CLUSTERS - 1))
    policies = {
        "baseline": luck < RIGHT,
        "retrained": new_luck < RIGHT,
        "worse": luck < RIGHT - LOSS,
        "retrained_worse": new_luck < RIGHT - LOSS,
        "unfair": luck < RIGHT + shift,
    }
    return pl.DataFrame(
        {
            "user": user,
            "cluster": user % CLUSTERS,
            "context": np.eye(ACTIONS)[best],
            "action": action,
            "reward": rng.random(n) < world.rate * np.where(action == best, BEST, OTHER),
            "propensity": odds[np.arange(n), action],
        }
        | {name: np.where(right, best, wrong) for name, right in policies.items()}
    )


def with_lucky_row(log: pl.DataFrame) -> pl.DataFrame:
    """One rewarded row, of propensity 0.0007, that only the worse policy plays."""
    row = log.filter(pl.col("worse") != pl.col("baseline")).head(1)
    return pl.concat([log, row.with_columns(action="worse", reward=True, propensity=0.0007)])


def without_support(log: pl.DataFrame) -> pl.DataFrame:
    return log.with_columns(worse=pl.when(pl.col("user") % 50 == 0).then(99).otherwise("baseline"))


@dataclass(frozen=True)
class Trial:
    """`rows` may ask the tool: "sample" or "undecided" is the one whose advice is followed."""

    world: World
    before: str
    after: str
    seed: int = 0
    rows: str | None = None
    edit: Callable[[pl.DataFrame], pl.DataFrame] = lambda log: log

    def run(self, number: int, folder: Path) -> Outcome:
        world = self.world
        if self.rows == "sample":
            world = replace(world, rows=_advised_by_sample(make_log(world, number), folder))
        elif self.rows == "undecided":
            first = replace(self, rows=None).run(number + 10**6, folder)
            if first.rows_needed is None:
                return self.run(number + 10**7, folder)
            world = replace(world, rows=first.rows_needed)
        keys = {"name": "study", "log": self.edit(make_log(world, number)), "margin": MARGIN}
        keys |= {"baseline": folder / "baseline", "estimators": ["dr"]}
        run_checks([make_check(keys | {"policy": self.before}, typed=False)], update=True)
        keys |= {"policy": self.after, "seed": self.seed, "segments": ["cluster"]}
        return run_checks([make_check(keys, typed=False)], update=False).checks[0]


def _advised_by_sample(log: pl.DataFrame, folder: Path) -> int:
    (advice,) = nbreplay.sample(log, folder / "sample.parquet", margin=MARGIN).warnings
    return int(advice.split("about ")[1].split()[0].replace(",", ""))


def column(world: World, name: str, **options: Any) -> Trial:
    return Trial(world, "column,name=baseline", f"column,name={name}", **options)


SMALL, LARGE, RARE, SKEWED = World(1000), World(20_000), World(10_000, 0.002), World(5000, skew=2)
GREEDY, LOOSER = "epsilon-greedy,epsilon=0.1", "epsilon-greedy,epsilon=0.3"
TRIALS = {
    "unchanged: lints, 1,000 rows": Trial(SMALL, "lints", "lints"),
    "another seed: epsilon-greedy, 1,000 rows": Trial(SMALL, GREEDY, GREEDY, 100),
    "another seed: epsilon-greedy, 20,000 rows": Trial(LARGE, GREEDY, GREEDY, 100),
    "another seed: lints, 20,000 rows": Trial(LARGE, "lints", "lints", 100),
    "another seed: lints, rare clicks": Trial(RARE, "lints", "lints", 100),
    "as good a model, 20,000 rows": column(LARGE, "retrained"),
    "as good a model, a skewed logger": column(SKEWED, "retrained"),
    "as good a model, rows as `sample` says": column(SMALL, "retrained", rows="sample"),
    "loss of 10%, 1,000 rows": column(SMALL, "worse"),
    "loss of 10%, rare clicks": column(RARE, "worse"),
    "loss of 10%, a skewed logger": column(SKEWED, "worse"),
    "loss of 10%, one lucky row": column(LARGE, "worse", edit=with_lucky_row),
    "loss of 10%, rows as `sample` says": column(SMALL, "retrained_worse", rows="sample"),
    "loss of 10%, rows as `check` says": column(SMALL, "retrained_worse", rows="undecided"),
    "loss of 10%, a learner, rows as `check` says": Trial(SMALL, GREEDY, LOOSER, 100, "undecided"),
    "2% of choices without support": column(LARGE, "worse", edit=without_support),
    "the same mean, one cluster hurt": column(LARGE, "unfair"),
}


def study(trial: Trial, logs: int, folder: Path) -> Counter[str]:
    """Counts the verdicts, and as "named" the failures that name the hurt cluster alone."""
    found: Counter[str] = Counter()
    for number in range(logs):
        outcome = trial.run(number, folder)
        found[outcome.verdict] += 1
        found["named"] += [s.value for s in outcome.segments if s.verdict == "fail"] == [HURT]
    return found


def rounding(logs: int, folder: Path) -> dict[str, Counter[str]]:
    """A neural baseline, checked by another process that is held to another CPU's instructions."""
    entries = []
    for number in range(logs):
        nbreplay.simulate(
            "nonlinear", folder / f"{number}.parquet", rows=3000, actions=3, dim=4, seed=number
        )
        entries.append(
            f'[[check]]\nname = "{number}"\nlog = "{number}.parquet"\nbaseline = "b{number}"\n'
            f'policy = "neuralucb,width=32,steps=4"\nmargin = {MARGIN}\nsegments = "cluster"\n'
        )
    config, found = folder / "nbreplay.toml", {}
    config.write_text("".join(entries))
    nbreplay.check(config, update=True)
    for name, line, env in (
        ("other rounding", "", OTHER_CPU),
        ("another seed", "seed = 100\n", {}),
    ):
        config.write_text("".join(entry + line for entry in entries))
        command = [
            sys.executable,
            "-m",
            "nbreplay",
            "check",
            "--config",
            config,
            "--format",
            "json",
        ]
        printed = subprocess.run(command, env=os.environ | env, capture_output=True).stdout
        checks = json.loads(printed)["checks"]
        changed = sum(each["changed"] > 0 for each in checks)
        label = f"{name}: neuralucb ({changed} of {logs} took another path)"
        found[label] = Counter(each["verdict"] for each in checks)
    return found


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    with tempfile.TemporaryDirectory() as scratch:
        results = {name: study(trial, count, Path(scratch)) for name, trial in TRIALS.items()}
        results |= rounding(max(count // 4, 1), Path(scratch))
    words = ("pass", "undecided", "fail")
    rows = [(name, *(each[word] for word in words)) for name, each in results.items()]
    print(Table(("change", *words), rows, (1, 2, 3)).markdown())
    print(f"\nThe hurt cluster alone was named in {results[list(TRIALS)[-1]]['named']} of {count}.")
