"""MIPS, OffCEM and the choice of an estimator, on 1,000 actions in 20 categories.

python -m benchmarks.catalogue [LOGS]
"""

import sys
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import polars as pl
from scipy.special import expit, softmax

import nbreplay
from benchmarks.trials import error_and_coverage, on_all_cores
from nbreplay.arrays import Floats
from nbreplay.replay.results.records import PolicyResult
from nbreplay.tables import Table

ESTIMATORS = ("dr", "ips", "dm", "mips", "sn-mips", "offcem", "sn-offcem", "dr-shrink", "auto")
POLICY = "column,name=mine"
_KINDS_OF_USER, _EXPLORED = 200, 0.1


@dataclass(frozen=True)
class Catalogue:
    """Clicks whose log-odds follow the user and the item's category.

    Attributes:
        seen, unseen: how much a category's items differ by their features, and otherwise.
    """

    seen: float = 0.0
    unseen: float = 0.0
    actions: int = 1000
    categories: int = 20

    @cached_property
    def _tables(self) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        """The users' and the items' features; then click rates, the logger and the policy."""
        rng = np.random.default_rng(1)
        users, items = rng.normal(size=(_KINDS_OF_USER, 3)), rng.normal(size=(self.actions, 3))
        tastes = np.column_stack([np.ones(len(users)), users])
        logit = (0.3 * tastes @ rng.normal(size=(4, self.categories)))[:, self._groups] - 1.5
        logit += self.seen * tastes @ rng.normal(size=(4, 3)) @ items.T / np.sqrt(12)
        logit += self.unseen * rng.normal(size=logit.shape)
        logger = softmax(rng.normal(size=logit.shape), axis=1)
        policy = np.full(logit.shape, _EXPLORED / self.actions)
        best = (logit + 0.3 * rng.normal(size=logit.shape)).argmax(axis=1)
        policy[np.arange(len(users)), best] += 1 - _EXPLORED
        return users, items, expit(logit), logger, policy

    @property
    def _groups(self) -> np.ndarray:
        return np.arange(self.actions) % self.categories

    @property
    def truth(self) -> float:
        _, _, rates, _, policy = self._tables
        return float((rates * policy).sum(axis=1).mean())

    @property
    def items(self) -> pl.DataFrame:
        groups = [f"g{each}" for each in self._groups]
        return pl.DataFrame({"action": range(self.actions), "group": groups, "x": self._tables[1]})

    def log(self, rows: int, seed: int) -> pl.DataFrame:
        users, _, rates, logger, policy = self._tables
        rng = np.random.default_rng(seed)
        pairs = rng.choice(logger.size, rows, p=logger.ravel() / len(users))
        user, action = np.divmod(pairs, self.actions)
        by_group = logger @ np.eye(self.categories)[self._groups]
        return pl.DataFrame(
            {
                "context": users[user],
                "action": action,
                "reward": rng.random(rows) < rates[user, action],
                "propensity": logger[user, action],
                "category_propensity": by_group[user, self._groups[action]],
                "mine": policy[user],
            }
        )


CASES = {
    "are alike": Catalogue(),
    "differ by their features": Catalogue(seen=0.3),
    "differ unseen": Catalogue(unseen=0.3),
}


def trial(case: str, seed: int) -> PolicyResult:
    world = CASES[case]
    return nbreplay.evaluate(
        world.log(10_000, seed),
        POLICY,
        estimators=ESTIMATORS,
        items=world.items,
        all_items=True,
        map={"category_propensity": "category_propensity"},
    ).results[0]


def main(logs: int = 200) -> None:
    columns = []
    for name, world in CASES.items():
        found = on_all_cores(partial(trial, name), logs)
        cells = [
            error_and_coverage([each.estimates[estimator] for each in found], world.truth)
            for estimator in ESTIMATORS
        ]
        warned = [any("Do not go by offcem" in text for text in each.warnings) for each in found]
        columns.append([f"{world.truth:.3f}", *cells, f"{np.mean(warned):.1%}"])
    names = ("true value", *ESTIMATORS, "logs where the check warns")
    header = ("within a category, items", *CASES)
    print(Table(header, list(zip(names, *columns, strict=True)), range(1, 4)).markdown())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
