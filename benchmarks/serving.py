"""How fast a saved policy is served, and whether forked workers draw as they report.

    python -m benchmarks.serving [EARLIER]

EARLIER is a checkout of another release, whose `act` is then timed too.
"""

import itertools
import os
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable, Sequence
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from scipy import stats

import nbreplay
from nbreplay.tables import Table

ONLINE = ("linucb", "softmax", "logistic-ucb", "lints", "logistic-ts", "bernoulli-ts")
OFFLINE = ("greedy-linear", "greedy-network", "dr-network", "tree")
ACTIONS, BATCH, TURNS, WORKERS, FLOOR = 10, 2000, 15, 4, 0.05
_EARLIER = """
import sys, timeit, nbreplay
policy = nbreplay.load_policy(sys.argv[1])
print(min(timeit.repeat(lambda: policy.act([1.0] + [0.1] * 19), number=30, repeat=15)) / 30)
"""


def numpy_draw(weights: np.ndarray, context: np.ndarray, rng: np.random.Generator) -> tuple:
    scores = weights @ context
    odds = np.exp(scores - scores.max())
    odds /= odds.sum()
    action = rng.choice(len(odds), p=odds)
    return action, odds[action]


def best_seconds(calls: Sequence[tuple[Callable[[], object], int]]) -> np.ndarray:
    """For one call of each, from turns in rotation."""
    turns = [[timeit.timeit(call, number=n) / n for call, n in calls] for _ in range(TURNS)]
    return np.min(turns, axis=0)


def timed(file: Path, features: int) -> tuple[float, float, float]:
    """The seconds of numpy's draw, of `act`, and of a request in `act_many`."""
    rng, policy = np.random.default_rng(0), nbreplay.load_policy(file, floor=FLOOR)
    contexts = rng.normal(0, features**-0.5, (BATCH, features))
    contexts[:, 0] = 1
    plain = partial(numpy_draw, rng.normal(size=(ACTIONS, features)), contexts[0], rng)
    calls = plain, partial(policy.act, contexts[0]), partial(policy.act_many, contexts)
    draw, single, batch = best_seconds(list(zip(calls, (300, 300, 1), strict=True)))
    return draw, single, batch / BATCH


def forked_draws(file: Path | str, context: list[float], draws: int) -> tuple[float, float, float]:
    """The p-value of the workers' frequencies under the reported probabilities, how often two
    workers' draws agree, and how often independent ones would."""
    policy, forks = nbreplay.load_policy(file, floor=FLOOR), get_context("fork")
    shares, queue = np.array(list(policy.act(context).probabilities.values())), forks.Queue()

    def work() -> None:
        queue.put([policy.act(context).action for _ in range(draws)])

    for _ in range(WORKERS):
        forks.Process(target=work).start()
    actions = np.array([queue.get(timeout=300) for _ in range(WORKERS)])
    counts = np.bincount(actions.ravel(), minlength=len(shares))
    agreement = np.mean([one == other for one, other in itertools.combinations(actions, 2)])
    return stats.chisquare(counts, shares * actions.size).pvalue, agreement, shares @ shares


def main(earlier: str | None = None) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch, "log.parquet")
        for features, names in ((20, ONLINE), (64, OFFLINE)):
            nbreplay.simulate("nonlinear", log, rows=20_000, actions=ACTIONS, dim=features)
            for name in names:
                file = Path(scratch, name)
                if name in ONLINE:
                    nbreplay.evaluate(log, name, learn_from="all", save_policy=file)
                else:
                    nbreplay.learn(log, file, learners=[name])
                draw, single, batch = timed(file, features)
                cells = f"{single * 1e6:.0f}", f"{single / draw:.1f}", f"{1 / batch:,.0f}"
                gain = ""
                if earlier and name in ("linucb", "lints"):
                    command = [sys.executable, "-c", _EARLIER, os.fspath(file)]
                    gain = f"{float(subprocess.check_output(command, cwd=earlier)) / batch:.0f}"
                rows.append((name, str(features), *cells, gain))
        found = forked_draws(Path(scratch, "softmax"), [1.0] + [0.2] * 19, 50_000)
    header = ("policy", "features", "µs an `act`", "over numpy's", "`act_many` a second")
    print(Table((*header, "over the earlier `act`"), rows, range(1, 6)).markdown())
    print("Forked workers: p = {:.2f}; they agree on {:.2%}, and by chance {:.2%}.".format(*found))


if __name__ == "__main__":
    main(*sys.argv[1:])
