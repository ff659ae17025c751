"""The bandits for clicks: their regret, and the slots that `bernoulli-ts` fills from a prior.

    python -m benchmarks.clicks regret
    python -m benchmarks.clicks slots FILE

FILE is the Open Bandit Dataset's prior_bts.yaml.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import yaml
from scipy.special import expit

import nbreplay
from benchmarks.open_bandit import DRAWS, slot_probabilities
from benchmarks.studies import mean_and_margin, regrets
from benchmarks.trials import on_all_cores
from nbreplay.tables import Table

POLICIES = ["lints", "logistic-ts", "linucb", "logistic-ucb", "softmax", "squarecb"]
WORLDS = [("logistic", 0.005), ("linear", 0.005), ("logistic", 0.05), ("linear", 0.05)]
LOGS, ACTIONS, FEATURES, CLICKS, SLATES = 30, 5, 8, 5000, 2000


def click_log(kind: str, rate: float, seed: int) -> pl.DataFrame:
    """A uniform log with about `CLICKS` clicks. Its features act on the log-odds, with a standard
    deviation of 0.7, or else on the chance itself, as in `simulate linear`."""
    rows = round(CLICKS / rate)
    if kind == "linear":
        with tempfile.TemporaryDirectory() as scratch:
            sizes = {"rows": rows, "actions": ACTIONS, "dim": FEATURES + 1, "mean_reward": rate}
            written = nbreplay.simulate("linear", Path(scratch, "log"), seed=seed, **sizes)
            return pl.read_parquet(written.path)
    rng = np.random.default_rng(seed)
    context, action = rng.normal(size=(rows, FEATURES)), rng.integers(ACTIONS, size=rows)
    effects = context @ rng.normal(0, 0.7 / FEATURES**0.5, (FEATURES, ACTIONS))
    effects += rng.normal(0, 0.2, ACTIONS)
    means = expit(effects + np.log(rate / (1 - rate) / np.exp(effects).mean()))
    reward = rng.random(rows) < means[np.arange(rows), action]
    columns = {"context": context, "action": action, "reward": reward, "expected_rewards": means}
    return pl.DataFrame(columns).with_columns(propensity=1 / ACTIONS)


def lost_clicks(kind: str, rate: float, policies: list[str], seed: int) -> list[float]:
    log = click_log(kind, rate, seed)
    return [float(each.sum()) for each, _ in regrets(log, policies, seed=seed)]


def regret() -> None:
    rows = []
    for kind, rate in WORLDS:
        lost = np.array(on_all_cores(partial(lost_clicks, kind, rate, POLICIES), LOGS)).T
        cells = [mean_and_margin(each) for each in (*lost, lost[1] - lost[0])]
        rows.append((f"{kind}, {rate:.1%}", *cells))
    header = ("lost clicks", *POLICIES, "logistic-ts less lints")
    print(Table(header, rows, range(1, len(header))).markdown())


def served_slots(prior: dict[str, list[float]], slates: int) -> np.ndarray:
    """[slates, 3, items] the probabilities that the untrained policy gives."""
    ids = np.arange(len(prior["alpha"]))
    log = {"action": ids, "reward": ids % 2, "propensity": np.full(len(ids), 1 / len(ids))}
    with tempfile.TemporaryDirectory() as scratch:
        file, items = Path(scratch, "policy"), {"action": ids, **prior}
        nbreplay.evaluate(
            log, "bernoulli-ts", items=items, frozen=True, estimators="ips", save_policy=file
        )
        served = nbreplay.load_policy(file, seed=0).act_many([None] * slates, slots=3)
    return np.array([[[slot[b] for b in ids] for slot in e.probabilities] for e in served])


def slot_errors(prior: dict[str, list[float]], slates: int) -> tuple[np.ndarray, np.ndarray]:
    """The gaps from numpy's draws, and those in standard errors where a slot is not too rare."""
    served, expected = served_slots(prior, slates), slot_probabilities(prior)
    gaps, middle = served.mean(axis=0) - expected, (served.mean(axis=0) + expected) / 2
    errors = np.sqrt(served.var(axis=0) / slates + middle * (1 - middle) / DRAWS)
    return gaps, gaps[middle > 1e-4] / errors[middle > 1e-4]


def slots(file: str) -> None:
    for campaign, prior in yaml.safe_load(Path(file).read_text()).items():
        gaps, scores = slot_errors(prior, SLATES)
        print(
            f"{campaign}: the largest of {gaps.size} gaps is {np.abs(gaps).max():.4f}. In standard "
            f"errors, their root mean square is {np.sqrt(np.mean(scores**2)):.2f}, and the largest "
            f"is {np.abs(scores).max():.1f}."
        )


if __name__ == "__main__":
    {"regret": regret, "slots": slots}[sys.argv[1]](*sys.argv[2:])
