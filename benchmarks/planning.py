"""Whether the rows that `plan` asks for give 80% power, and what its mixture saves.

    python -m benchmarks.planning power | mixture

Each plan is made from one earlier log. New logs of the planned size are then drawn under the
planned design, and `evaluate` judges each.
"""

import sys
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import polars as pl

import nbreplay
from benchmarks.trials import FIRST_SEED, on_all_cores
from nbreplay.planning.result import Design
from nbreplay.tables import Table

ACTIONS, FEATURES, KINDS, BUDGET = 10, 5, 20_000, 0.03
TRIALS, POWER_TRIALS = 200, 500


@dataclass(frozen=True)
class World:
    """A fair baseline, and targets that play the best action on just enough rows to gain `lift`.

    Attributes:
        epsilon: that of today's logger, which is ε-greedy around the baseline.
        logs_all: whether it logs the probabilities of all actions.
        visits: the rows of each user. A user has one context, and a taste that it does not show.
    """

    rate: float
    lift: float = 0.05
    epsilon: float = 0.3
    targets: int = 1
    logs_all: bool = True
    is_money: bool = False
    visits: int = 1
    seed: int = FIRST_SEED - 1

    @cached_property
    def tables(self) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
        """For each kind of visitor: the context, the mean rewards, and each policy's action."""
        rng = np.random.default_rng(self.seed)
        context, weights = rng.normal(size=(KINDS, FEATURES)), rng.normal(size=(FEATURES, ACTIONS))
        means = self.rate * (1 + 0.8 * np.tanh(context @ weights / 3))
        base = (context @ (weights + 1.2 * rng.normal(size=weights.shape))).argmax(axis=1)
        earned, choices = means[np.arange(KINDS), base], {"base": base}
        for number in range(self.targets):
            order = np.argsort(context @ rng.normal(size=FEATURES))
            gained = np.cumsum((means.max(axis=1) - earned)[order]) / earned.sum()
            assert gained[-1] > self.lift
            changed, own = order[gained <= self.lift], base.copy()
            own[changed] = means.argmax(axis=1)[changed]
            choices[f"target {number + 1}"] = own
        return context, means, choices

    @property
    def policies(self) -> dict[str, str]:
        return {name: f"column,name={name}" for name in self.tables[2]}

    def log(self, rows: int, shares: dict[str, float], seed: int) -> pl.DataFrame:
        """Under a mixture, or under today's logger if there are no shares."""
        rng, (context, means, choices) = np.random.default_rng(seed), self.tables
        shares = shares or {"base": 1 - self.epsilon, "uniform": self.epsilon}
        odds = np.full((KINDS, ACTIONS), shares["uniform"] / ACTIONS)
        for name, own in choices.items():
            odds[np.arange(KINDS), own] += shares.get(name, 0)
        user = np.arange(rows) // self.visits
        kind = rng.integers(KINDS, size=user[-1] + 1)[user]
        action = (rng.random((rows, 1)) > odds.cumsum(axis=1)[kind, :-1]).sum(axis=1)
        chance = means[kind, action]
        columns = {name: own[kind] for name, own in choices.items()}
        if self.visits > 1:
            columns["user"] = user
            chance = chance * rng.choice([0.1, 1.9], (user[-1] + 1, ACTIONS))[user, action]
        reward = (rng.random(rows) < chance) * (rng.gamma(4, 10, rows) if self.is_money else 1.0)
        columns |= {"context": context[kind], "action": action, "reward": reward}
        columns |= {"logging_probs": odds[kind]} if self.logs_all else {}
        return pl.DataFrame(columns | {"propensity": odds[kind, action]})

    def plan(self, rows: int = 400_000) -> nbreplay.Plan:
        options = {"against": "base", "lift": self.lift, "budget": BUDGET}
        return nbreplay.plan(self.log(rows, {}, self.seed), self.policies, **options)

    def detected(self, design: Design, rows: int, seed: int) -> dict[str, bool]:
        log = self.log(rows, design.shares, seed)
        found = nbreplay.evaluate(log, self.policies, against="base", estimators="dr")
        return {each.policy: each.verdict == "better" for each in found.comparisons}

    def power(self, design: Design, rows: int, trials: int) -> float:
        """That of the target which needs the most rows."""
        hardest = max(design.rows_by_policy, key=lambda name: design.rows_by_policy[name] or 0)
        found = on_all_cores(partial(self.detected, design, rows), trials)
        return float(np.mean([each[hardest] for each in found]))


WORLDS = {
    "30% clicks": (World(0.3, epsilon=1.0), "today's logger"),
    "5% clicks, only the logged propensity": (World(0.05, 0.1, logs_all=False), "today's logger"),
    "0.5% clicks": (World(0.005, 0.15), "mixture"),
    "amounts of money": (World(0.2, 0.1, is_money=True), "ε-greedy, ε = 0.2"),
    "users with 40 rows each": (World(0.25, visits=40), "today's logger"),
}


def power() -> None:
    table = []
    for name, (world, chosen) in WORLDS.items():
        (design,) = (each for each in world.plan().designs if each.name == chosen)
        found = world.power(design, design.rows, POWER_TRIALS)
        table.append((name, f"{world.lift:.0%}", chosen, f"{design.rows:,}", f"{found:.0%}"))
    print(Table(("world", "lift", "design", "planned rows", "power"), table, (1, 3, 4)).markdown())


def mixture() -> None:
    world, table = World(0.05, targets=3), []
    *others, best = world.plan().designs
    greedy = [each for each in others if each.kind == "epsilon-greedy"]
    alike = min(greedy, key=lambda each: abs(each.worst_cost - BUDGET))
    means, choices = world.tables[1:]
    values = {name: means[np.arange(KINDS), own].mean() for name, own in choices.items()}
    values["uniform"] = means.mean()
    for design, rows, trials in (
        (best, best.rows, TRIALS),
        (alike, best.rows, TRIALS),
        (alike, alike.rows, 50),
    ):
        cost = (
            1 - sum(share * values[name] for name, share in design.shares.items()) / values["base"]
        )
        found = world.power(design, rows, trials)
        table.append((design.name, f"{cost:.1%}", f"{rows:,}", trials, f"{found:.0%}"))
    print(Table(("design", "true cost", "rows", "logs", "power"), table, range(1, 5)).markdown())


if __name__ == "__main__":
    {"power": power, "mixture": mixture}[sys.argv[1]]()
