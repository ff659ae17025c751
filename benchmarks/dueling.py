"""How many pairs double Thompson sampling needs, beside random pairs with the same model.

    python -m benchmarks.dueling [--seeds 20] [--pairs 4000]

The level to reach is the regret of the best guess that random pairs have in the last fifth of their
rounds. The other policy's regret by round is fitted by a falling curve, and its pairs are those at
which that curve reaches the level.
"""

import argparse

import numpy as np
from scipy.optimize import isotonic_regression

import nbreplay
from benchmarks.trials import FIRST_SEED
from nbreplay.experiments.records import Played
from nbreplay.tables import Table

WORLDS = [
    ("dueling-ts", "fixed", 10, 1.0),
    ("dueling-ts", "fixed", 100, 1.0),
    ("dueling-ts", "fixed", 100, 3.0),
    ("neural-dueling-ts", "fixed", 100, 1.0),
    ("dueling-ts", "linear", 10, 3.0),
    ("dueling-ts", "linear", 10, 6.0),
    ("dueling-ts", "linear", 10, 1.0),
    ("dueling-ts", "linear", 100, 3.0),
    ("neural-dueling-ts", "nonlinear", 10, 3.0),
]


def regret_by_window(played: Played) -> tuple[np.ndarray, np.ndarray]:
    """The end of each hundredth of the rounds, and the mean regret of a round in it."""
    ends = np.array([each.round for each in played.curve])
    total = np.array([each.regret for each in played.curve])
    return ends, np.diff(total, prepend=0) / np.diff(ends, prepend=0)


def row(policy: str, world: str, answers: int, sharpness: float, **play: int) -> tuple[str, ...]:
    policies = [f"{policy},pairs=random", policy]
    found = nbreplay.bench(
        "preferences", policies, world=world, actions=answers, sharpness=sharpness, jobs=2, **play
    )
    (ends, at_random), (_, own) = map(regret_by_window, found.results)
    last = ends > 0.8 * ends[-1]
    level = at_random[last].mean()
    reached = ends[isotonic_regression(own, increasing=False).x <= level]
    share = f"{reached[0] / ends[last].mean():.2f}" if len(reached) else "over 1"
    regrets = f"{level:.5f}", f"{own[last].mean():.5f}"
    return policy, world, str(answers), f"{sharpness:g}", *regrets, share


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--pairs", type=int, default=4000)
    given = parser.parse_args()
    play = {"rounds": given.pairs, "seeds": given.seeds, "seed": FIRST_SEED}
    header = "policy", "world", "answers", "sharpness", "regret, random", "regret, double TS"
    rows = [row(*each, **play) for each in WORLDS]
    print(Table((*header, "share of the pairs"), rows, range(2, 7)).markdown())


if __name__ == "__main__":
    main()
