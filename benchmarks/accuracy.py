"""Each estimator's error against a known truth, on classification sets turned into bandits.

    python benchmarks/accuracy.py FOLDER

FOLDER holds mushroom, shuttle, magic, letter and mnist_5k as .csv.gz files with a `label` column.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

import nbreplay
from nbreplay.data.features.encoding import Encoder
from nbreplay.estimators.observations import ACTION
from nbreplay.estimators.registry import ESTIMATORS
from nbreplay.tables import Table

SETS = ("mushroom", "shuttle", "magic", "letter", "mnist_5k")
ROWS, LOGS, COMPONENTS = 3000, 60, 30


class World:
    """Two least-squares classifiers, fitted on a fifth of the set. The policy is the better one,
    with a tenth of exploration. The logger is a softmax of one that saw only 50 examples."""

    def __init__(self, table: pl.DataFrame) -> None:
        table = table.sample(fraction=1, shuffle=True, seed=0)
        x = Encoder.fit(table, table.columns[:-1], constant=False)(table)
        x -= x.mean(axis=0)
        x = x @ np.linalg.eigh(x.T @ x)[1][:, -COMPONENTS:]
        x, label = np.c_[x / x.std(), np.ones(len(x))], table["label"].rank("dense").to_numpy() - 1
        right, cut = np.eye(label.max() + 1)[label], len(x) // 5

        def scores(rows: int) -> np.ndarray:
            gram = x[:rows].T @ x[:rows] + np.eye(x.shape[1])
            return x[cut:] @ np.linalg.solve(gram, x[:rows].T @ right[:rows])

        self.context, self.right, actions = x[cut:], right[cut:], right.shape[1]
        self.policy = 0.9 * np.eye(actions)[scores(cut).argmax(axis=1)] + 0.1 / actions
        odds = np.exp(3 * scores(50).clip(0, 1))
        self.logger = odds / odds.sum(axis=1, keepdims=True)
        self.truth = float((self.policy * self.right).sum(axis=1).mean())

    def log(self, seed: int) -> pl.DataFrame:
        rng = np.random.default_rng(seed)
        rows = rng.integers(len(self.right), size=ROWS)
        action = (rng.random((ROWS, 1)) > self.logger[rows].cumsum(axis=1)[:, :-1]).sum(axis=1)
        means = 0.1 + 0.8 * self.right[rows]
        return pl.DataFrame(
            {
                "context": self.context[rows],
                "action": action,
                "reward": rng.random(ROWS) < means[np.arange(ROWS), action],
                "propensity": self.logger[rows, action],
                "mine": self.policy[rows],
                "right_model": means,
                "wrong_model": 1 - means,
            }
        )

    def errors(
        self, logs: int, wrong_propensities: bool = False, **options: object
    ) -> pl.DataFrame:
        """A row per log and a column per estimator. A reward is flipped one time in ten."""
        rows = []
        for seed in range(logs):
            log = self.log(seed)
            if wrong_propensities:
                log = log.with_columns(propensity=1 / self.right.shape[1])
            found = nbreplay.evaluate(log, "column,name=mine", seed=seed, **options).results[0]
            rows.append(
                {name: e.value - 0.1 - 0.8 * self.truth for name, e in found.estimates.items()}
            )
        return pl.DataFrame(rows)


def robustness(world: World, logs: int) -> dict[str, pl.Series]:
    """The errors of DR, and of the estimator that rests on the wrong part alone."""
    model = world.errors(logs, estimators="dm,dr", reward_model="column:wrong_model")
    odds = world.errors(logs, True, estimators="ips,dr", reward_model="column:right_model")
    return {
        "wrong model: dm": model["dm"],
        "wrong model: dr": model["dr"],
        "wrong propensities: ips": odds["ips"],
        "wrong propensities: dr": odds["dr"],
    }


def main(folder: Path) -> None:
    rmse, bias = {}, {}
    for name in SETS:
        world = World(pl.read_csv(folder / f"{name}.csv.gz", infer_schema_length=None))
        errors = world.errors(
            LOGS,
            estimators=[
                name
                for name, kind in ESTIMATORS.items()
                if kind.weighting == ACTION and not (kind.by_slot or kind.by_logger)
            ],
        )
        logistic = world.errors(LOGS, estimators="dr", reward_model="logistic")["dr"]
        for column in (*errors, logistic.alias("dr, logistic model")):
            rmse.setdefault(column.name, []).append(f"{(column**2).mean() ** 0.5:.4f}")
        for case, column in robustness(world, 5 * LOGS).items():
            error = column.std() / len(column) ** 0.5
            bias.setdefault(case, []).append(f"{column.mean():+.4f} ± {1.96 * error:.4f}")
    for title, cells in (("root-mean-square error", rmse), ("bias", bias)):
        rows = [(name, *values) for name, values in cells.items()]
        print(Table((title, *SETS), rows, range(1, 6)).markdown(), end="\n\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
