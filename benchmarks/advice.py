"""How often the advice is wrong, and how often it finds a harm that nobody named.

    python -m benchmarks.advice [--logs N] [--seed N] [--jobs N]

Seeds from 1000 on were used for tuning.
"""

import argparse
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import fmean

import numpy as np
import polars as pl

import nbreplay
from nbreplay.tables import Table

ROWS, USERS, ACTIONS = 12_000, 3000, 4
FEATURES = ["country", "age", "device", "income"]
SEGMENT = (pl.col("country") == "FR") & (pl.col("age") < 30)


def make_log(seed: int, gain: float = 0.0, harm: float = 0.0) -> pl.DataFrame:
    """A uniform log of clicks, without ground truth. Over the logger, action 0 earns `gain`, and
    in the segment it loses `harm`. Each user has a click rate of their own."""
    rng = np.random.default_rng(seed)
    people = pl.DataFrame(
        {
            "user": np.arange(USERS),
            "country": rng.choice(["FR", "DE", "US", "UK"], USERS, p=[0.35, 0.25, 0.25, 0.15]),
            "age": rng.integers(18, 60, USERS),
            "device": rng.choice(["phone", "tablet", "desktop"], USERS),
            "income": rng.lognormal(10, 0.5, USERS).round(),
            "rate": rng.uniform(0.35, 0.55, USERS),
        }
    )
    log, action = people[rng.integers(USERS, size=ROWS)], rng.integers(ACTIONS, size=ROWS)
    effect = np.where(log.select(SEGMENT).to_series() & (harm > 0), -harm, gain)
    chance = log["rate"].to_numpy() + effect * np.where(action == 0, 1, -1 / (ACTIONS - 1))
    clicks = rng.random(ROWS) < chance
    return log.drop("rate").with_columns(action=action, reward=clicks, propensity=1 / ACTIONS)


def reported(log: pl.DataFrame, policies: list[str], by: str = "cluster") -> nbreplay.Report:
    with tempfile.TemporaryDirectory() as folder:
        run = f"{folder}/run"
        nbreplay.evaluate(log, policies, features=FEATURES, learn_from="accepted", out=run)
        return nbreplay.report(run, by, against="logged")


def without_effect(seed: int) -> tuple[bool, bool]:
    """Whether a policy is advised, and whether a group is named, where all actions are alike."""
    policies = ["constant,action=0", "constant,action=1", "linucb"]
    advice = reported(make_log(seed), policies, by="device").advice
    return advice.verdict == "ship", any(advice.hurt.values())


def detectable(seed: int) -> float:
    """What a report calls so for the segment, when it is told where to look."""
    log = make_log(seed).with_columns(segment=SEGMENT)
    groups = reported(log, ["constant,action=0"], by="segment").groups
    return groups.filter("segment")["detectable"].item()


def with_harm(seed: int, harm: float) -> tuple[bool, bool]:
    """Whether a rule names both of the segment's columns, and whether any group is named."""
    advice = reported(make_log(seed, gain=0.03, harm=harm), ["constant,action=0"]).advice
    labels = advice.hurt["constant,action=0"]
    return any("country = FR" in each and "age <" in each for each in labels), bool(labels)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--logs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    asked = parser.parse_args()
    seeds = range(asked.seed, asked.seed + asked.logs)
    with ProcessPoolExecutor(asked.jobs) as pool:
        size = fmean(pool.map(detectable, seeds[:5]))
        shipped, named = zip(*pool.map(without_effect, seeds), strict=True)
        ruled, found = zip(*pool.map(partial(with_harm, harm=2 * size), seeds[::2]), strict=True)
    cases = {
        "no policy is better, and one is advised": shipped,
        "nobody is hurt, and a group is named": named,
        f"a loss of {2 * size:.2f} is planted, and a rule names its two columns": ruled,
        "the same, and any group is named": found,
    }
    rows = [(name, f"{sum(each)} of {len(each)}") for name, each in cases.items()]
    print(Table(("case", "logs"), rows, (1,)).markdown())


if __name__ == "__main__":
    main()
