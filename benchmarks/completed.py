"""Completed replay against the same learners run online.

    python -m benchmarks.completed FOLDER [--seed N] [--jobs N] [--only WORLD,...] [PART...]

FOLDER holds letter.csv.gz and shuttle.csv.gz, each with a `label` column. The parts are `error`,
`poor`, `sweep` and `cost`, and by default all run. Seeds from 100 on were used for tuning.
"""

import argparse
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import polars as pl

import nbreplay
from benchmarks.online import LOGGERS, WORLDS, make_world, online_values, write_log
from nbreplay.tables import Table

LEARNERS = ["linucb", "lints", "neuralts", "eenet"]
CLUSTERING = "dynucb,clusters=4,blend=false"
ALPHAS = [0.01, 0.1, 0.5, 2.0, 8.0]
METHODS = {
    "exact replay": {"learn_from": "accepted", "estimators": "replay"},
    "dr-replay": {"learn_from": "accepted", "estimators": "dr-replay"},
    "--learn-from all": {"learn_from": "all", "estimators": "dr"},
    "completed": {"learn_from": "completed"},
}
WORLD_WARNINGS = ("The world", "So the world changes", "kinds of world")


def cases(
    name: str, data: Path, seed: int, methods: dict[str, dict[str, Any]]
) -> list[dict[str, Any]]:
    """A row for each logger, learner and method in one world."""
    world = make_world(name, data, seed)
    learners = [*LEARNERS, CLUSTERING] if "user" in world.rows else LEARNERS
    truth, found = online_values(world, learners, seed), []
    for logger, (method, options) in product(LOGGERS, methods.items()):
        log = write_log(world, logger, seed)
        results = nbreplay.evaluate(log, learners, seed=seed, **world.options, **options).results
        for result, online in zip(results, truth, strict=True):
            found.append(
                {
                    "world": name,
                    "logger": logger,
                    "rewarded": int((log["reward"] > 0).sum()),
                    "method": method,
                    "learner": result.policy,
                    "online": online,
                    **vars(result.headline),
                    "fitted": result.completed and result.completed.world,
                    "warned": any(each in " ".join(result.warnings) for each in WORLD_WARNINGS),
                }
            )
            print(*found[-1].values(), sep="\t", file=sys.stderr, flush=True)
    return found


def scored(rows: list[list[dict[str, Any]]]) -> pl.DataFrame:
    """A result without a value is off by 100%, and covers nothing."""
    online, value = pl.col("online"), pl.col("value")
    return pl.DataFrame(
        [row for each in rows for row in each], infer_schema_length=None
    ).with_columns(
        error=(value / online - 1).abs().fill_null(1.0),
        covers=online.is_between("low", "high").fill_null(False),
        width=(pl.col("high") - pl.col("low")) / 2 / online,
    )


def print_errors(found: pl.DataFrame) -> None:
    simulated = ~pl.col("world").is_in(["letter", "shuttle"])
    groups = {name: pl.col("world") == name for name in found["world"].unique(maintain_order=True)}
    groups |= {"simulated worlds": simulated, "real worlds": ~simulated}
    groups |= {f"{logger} logger": pl.col("logger") == logger for logger in LOGGERS}
    groups |= {name: pl.col("learner") == name for name in [*LEARNERS, CLUSTERING]}
    rows = []
    for label, chosen in (groups | {"all": pl.lit(True)}).items():
        if (some := found.filter(chosen)).height:
            # Each world counts the same, whatever its number of learners.
            by_world = some.group_by("method", "world").agg(pl.mean("error"))
            errors = (by_world.filter(method=method)["error"].mean() or 0 for method in METHODS)
            own = some.filter(method="completed")
            covered = f"{own['covers'].sum()} of {own.height}"
            rows.append(
                (label, *(f"{e:.1%}" for e in errors), covered, f"{own['width'].mean():.1%}")
            )
    header = ("relative error", *METHODS, "its intervals hold", "half-width")
    print(Table(header, rows, range(1, len(header))).markdown())
    own = found.filter(method="completed")
    print(f"\nThe fewest rewarded rows in a log: {found['rewarded'].min():,}.")
    print(f"Results with a warning about their world: {own['warned'].sum()} of {own.height}.\n")


def print_poor(found: pl.DataFrame) -> None:
    missed = found.filter(~pl.col("covers"))
    print(
        f"With a ridge world where rewards are not linear, {found['covers'].sum()} of "
        f"{found.height} intervals hold. Of the other {missed.height}, {missed['warned'].sum()} "
        "warn.\n"
    )


def sweep_losses(name: str, data: Path, seed: int) -> list[tuple[str, str, float, float]]:
    """For each logger, the online value lost by the α that each kind of sweep ranks first."""
    world = make_world(name, data, seed)
    specs = [f"linucb,alpha={alpha}" for alpha in ALPHAS]
    truth = dict(zip(ALPHAS, online_values(world, specs, seed, runs=5), strict=True))
    found = []
    for logger in LOGGERS:
        log, losses = write_log(world, logger, seed), []
        for rule in ("accepted", "completed"):
            swept = nbreplay.sweep(
                log, "linucb", {"alpha": ALPHAS}, learn_from=rule, seed=seed, **world.options
            )
            losses.append(1 - truth[float(swept.ranking[0].grid["alpha"])] / max(truth.values()))
        found.append((name, logger, *losses))
        print(*found[-1], file=sys.stderr, flush=True)
    return found


def print_sweeps(found: list[list[tuple[str, str, float, float]]]) -> None:
    losses = pl.DataFrame(
        [row for each in found for row in each],
        ["world", "logger", "accepted", "completed"],
        orient="row",
    )
    means = losses.drop("logger").group_by("world", maintain_order=True).mean().rows()
    means.append(("all", *losses["accepted", "completed"].mean().row(0)))
    rows = [(name, *(f"{loss:.1%}" for loss in both)) for name, *both in means]
    print(
        Table(("value lost by the first α", "exact replay", "completed"), rows, (1, 2)).markdown(),
        "\n",
    )


def print_cost(data: Path, seed: int) -> None:
    """An online pass is `--learn-from all` with the same estimators, and a model of its own."""
    from nbreplay.replay.evaluation import Evaluation
    from nbreplay.replay.options import Options

    world = make_world("nonlinear", data, seed, rows=30_000)
    log, rows = write_log(world, "softmax", seed), []

    def seconds(learner: str, **options: Any) -> float:
        evaluation = Evaluation(log, learner, Options.of(**world.options, **options))
        assert evaluation.engine  # The first passes and the fits.
        began = time.process_time()
        evaluation.run(lambda total: lambda done: None)
        return time.process_time() - began

    for learner in ("linucb", "neuralts"):
        online = min(seconds(learner, learn_from="all") for _ in range(2))
        worlds = ("ridge", "network", "trees")
        ratios = [
            seconds(learner, learn_from="completed", reward_model=w) / 3 / online for w in worlds
        ]
        print(learner, online, *ratios, file=sys.stderr, flush=True)
        rows.append((learner, f"{online:.2f} s", *(f"{ratio:.2f}" for ratio in ratios)))
    print(Table(("a fold over an online pass", "online", *worlds), rows, range(1, 5)).markdown())


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=["error", "poor", "sweep", "cost"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--only", type=lambda text: text.split(","), default=list(WORLDS))
    asked = parser.parse_intermixed_args()
    given = {"data": asked.data, "seed": asked.seed}
    with ProcessPoolExecutor(asked.jobs) as pool:
        if "error" in asked.parts:
            print_errors(
                scored(list(pool.map(partial(cases, **given, methods=METHODS), asked.only)))
            )
        if "poor" in asked.parts:
            ridge = {"completed": {"learn_from": "completed", "reward_model": "ridge"}}
            curved = [name for name in asked.only if name in ("nonlinear", "clusters", "shuttle")]
            print_poor(scored(list(pool.map(partial(cases, **given, methods=ridge), curved))))
        if "sweep" in asked.parts:
            print_sweeps(list(pool.map(partial(sweep_losses, **given), asked.only)))
    if "cost" in asked.parts:
        print_cost(**given)


if __name__ == "__main__":
    main()
