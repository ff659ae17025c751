"""How often the intervals hold the truth, beside the normal and percentile-bootstrap ones.

    python benchmarks/intervals.py [LOGS]

Each log goes through `nbreplay.evaluate` with its default settings. The two rivals are
intervals for SNIPS that take the rows as independent.
"""

import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import polars as pl

import nbreplay
from nbreplay.tables import Table

OURS = ("dr", "snips", "ips", "replay", "empirical-likelihood")
Case = Callable[[np.random.Generator], tuple[pl.DataFrame, float]]


def log_of(
    rng: np.random.Generator, rows: int, actions: int, mean: float, skew: float = 0.0
) -> tuple[pl.DataFrame, np.ndarray]:
    """Each row has a good action, which the policy `mine` plays, and which pays `mean` on
    average; the others pay two thirds of that. With a skew, the logger is a softmax of noise."""
    odds = np.exp(skew * rng.normal(size=(rows, actions))) if skew else np.ones((1, actions))
    odds = np.broadcast_to(
        0.99 * odds / odds.sum(axis=1, keepdims=True) + 0.01 / actions, (rows, actions)
    )
    action = rng.integers(actions, size=rows)
    if skew:
        action = (rng.random((rows, 1)) > odds.cumsum(axis=1)[:, :-1]).sum(axis=1)
    mine, taste = rng.integers(actions, size=rows), rng.uniform(-1, 1, rows)
    columns = {"action": action, "propensity": odds[np.arange(rows), action], "mine": mine}
    means = mean * (1 + taste / 2) * np.where(action == mine, 1, 2 / 3)
    return pl.DataFrame(columns | {"context": taste[:, None]}), means


def clicks(
    rng: np.random.Generator, rows: int, actions: int, mean: float, skew: float = 0.0
) -> tuple[pl.DataFrame, float]:
    log, means = log_of(rng, rows, actions, mean, skew)
    return log.with_columns(reward=rng.random(rows) < means), mean


def money(rng: np.random.Generator) -> tuple[pl.DataFrame, float]:
    """2% buy, for a log-normal amount with σ = 1.5 and a mean of 50."""
    log, means = log_of(rng, 10_000, 5, 0.02)
    amounts = 50 * rng.lognormal(-(1.5**2) / 2, 1.5, len(log))
    return log.with_columns(reward=(rng.random(len(log)) < means) * amounts), 1.0


def wild_money(rng: np.random.Generator) -> tuple[pl.DataFrame, float]:
    """Amounts with a Pareto tail of shape 1.1: most of their mean is in rows that no log holds."""
    log, means = log_of(rng, 10_000, 2, 0.2)
    amounts = (1 + rng.pareto(1.1, len(log))) / 11
    return log.with_columns(reward=(rng.random(len(log)) < means) * amounts), 0.2


def repeated_users(rng: np.random.Generator) -> tuple[pl.DataFrame, float]:
    """200 users of 50 rows, each with a click rate of their own."""
    log, means = log_of(rng, 10_000, 4, 0.3)
    user = rng.permutation(len(log)) % 200
    clicked = rng.random(len(log)) < means * 2 * rng.beta(0.5, 0.5, 200)[user]
    return log.with_columns(user=user, reward=clicked), 0.3


common_clicks = partial(clicks, rows=10_000, actions=5, mean=0.3)
rare_clicks = partial(clicks, rows=10_000, actions=80, mean=0.004)
CASES: dict[str, Case] = {
    "30% clicks, 5 actions, 10,000 rows": common_clicks,
    "0.4% clicks, 80 actions, 10,000 rows": rare_clicks,
    "weights up to 1,000, 30% clicks, 2,000 rows": partial(
        clicks, rows=2000, actions=10, mean=0.3, skew=2.0
    ),
    "skewed money, 10,000 rows": money,
    "200 users of 50 rows": repeated_users,
    "money without a finite variance": wild_money,
}


def rivals(log: pl.DataFrame, rng: np.random.Generator) -> list[tuple[float, float]]:
    matched = log.filter(pl.col("action") == pl.col("mine"))
    weight, reward = 1 / matched["propensity"].to_numpy(), matched["reward"].cast(float).to_numpy()
    value = weight @ reward / weight.sum()
    reach = 1.96 * np.linalg.norm(weight * (reward - value)) / weight.sum()
    # Rows without weight change nothing, so a resample needs only its number of other rows.
    sizes = rng.binomial(len(log), len(matched) / len(log), 400)
    picks = rng.integers(len(matched), size=(400, sizes.max()))
    drawn = weight[picks] * (np.arange(sizes.max()) < sizes[:, None])
    low, high = np.percentile((drawn * reward[picks]).sum(axis=1) / drawn.sum(axis=1), [2.5, 97.5])
    return [(value - reach, value + reach), (low, high)]


def trial(case: str, seed: int) -> list[tuple[bool, float]]:
    """Whether each interval covers, and its width; then the same for the difference from the
    uniform policy, and whether the result carried a warning, or lacked one that it needed."""
    rng = np.random.default_rng([seed, list(CASES).index(case)])
    log, truth = CASES[case](rng)
    found = nbreplay.evaluate(log, ["uniform", "column,name=mine"], estimators=OURS, seed=seed)
    result, (paired,) = found.results[1], found.comparisons
    everything = tuple(found.log.reward_range)
    ours = [everything if e.low is None else (e.low, e.high) for e in result.estimates.values()]
    scores = [(low <= truth <= high, high - low) for low, high in (*ours, *rivals(log, rng))]
    gain = truth / 3 * (1 - 1 / found.log.actions)
    difference = (paired.low <= gain <= paired.high, paired.high - paired.low)
    warned = bool(result.warnings)
    return [*scores, difference, (warned, 0.0), (not (scores[0][0] or warned), 0.0)]


def study(case: str, logs: int, mapper: Callable = map) -> dict[str, tuple[float, float]]:
    """Each method's coverage and mean width."""
    means = np.mean(list(mapper(partial(trial, case), range(logs))), axis=0)
    names = (*OURS, "normal", "bootstrap", "difference", "warned", "dr missed, unwarned")
    return dict(zip(names, map(tuple, means), strict=True))


def main(logs: int) -> None:
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        found = {case: study(case, logs, partial(pool.map, chunksize=25)) for case in CASES}
    rows = [
        (
            case,
            *(
                f"{share:.1%}" + (f" ({width:.3g})" if width else "")
                for share, width in methods.values()
            ),
        )
        for case, methods in found.items()
    ]
    header = ("coverage (width)", *next(iter(found.values())))
    print(Table(header, rows, range(1, len(header))).markdown())


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
