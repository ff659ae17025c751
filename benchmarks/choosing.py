"""Two rules for λ, and `auto`: their error over that of the unbiased estimator.

    python -m benchmarks.choosing [LOGS]

A setting has 30 actions, no context, and a fixed reward model that is off by a known amount.
"""

import itertools
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from benchmarks.trials import on_all_cores
from nbreplay.estimators.accumulators.sums import Sums
from nbreplay.estimators.basic import Estimator, LogFacts
from nbreplay.estimators.intervals import Range
from nbreplay.estimators.observations import Observations
from nbreplay.estimators.registry import parse_estimators
from nbreplay.estimators.shrunk import cross_validated_loss, gap_plus_variance
from nbreplay.estimators.weights import Weights
from nbreplay.tables import Table

ACTIONS = 30
SHRUNK = {"dr-shrink": "dr", "switch-dr": "dr", "clipped-dr": "dr", "clipped-ips": "ips"}
SHRUNK |= {"subgaussian-dr": "dr", "subgaussian-ips": "ips"}
RULES = {"cross-validation": cross_validated_loss, "squared gap plus variance": gap_plus_variance}


class Setting(NamedTuple):
    rows: int
    rate: float
    skew: float
    model_error: float


SETTINGS = list(
    itertools.starmap(Setting, itertools.product((500, 5000), (0.05, 0.4), (1, 2.5), (0, 0.2, 0.6)))
)


def observed(number: int, seed: int) -> tuple[Observations, float]:
    """A log of a setting, and the policy's true value. The model's error is relative."""
    setting, world = SETTINGS[number], np.random.default_rng(number)
    rates = setting.rate * world.uniform(0.5, 1.5, ACTIONS)
    model = rates * (1 + setting.model_error * world.normal(size=ACTIONS))
    logger = softmax(setting.skew * world.normal(size=ACTIONS))
    policy = softmax(2 * world.normal(size=ACTIONS))
    rng, ones = np.random.default_rng([seed, number]), np.ones(setting.rows)
    action = rng.choice(ACTIONS, setting.rows, p=logger)
    reward, weight = ones * (rng.random(len(ones)) < rates[action]), (policy / logger)[action]
    rows = Observations(
        reward, weight, ones, ones < 0, model[action], ones * (policy @ model), None
    )
    return rows, float(policy @ rates)


def value_by(loss: Callable[[Sums], float], estimator: Estimator) -> float:
    """A shrunk estimator's value under the λ that has the least of this loss."""
    total, _, rows = min(vars(estimator)["_by_threshold"].values(), key=loss).totals
    return float(total / rows)


def squared_errors(seed: int) -> list[dict[str, float]]:
    found = []
    for number in range(len(SETTINGS)):
        (rows, truth), weights, values = observed(number, seed), Weights(), {}
        weights.add(rows)
        for spec in parse_estimators(["dr", "ips", "auto", *SHRUNK]):
            estimator = spec.make(Range(0, 1), LogFacts())
            estimator.add(rows)
            result = estimator.result(weights)
            assert result is not None
            values[spec.label] = result.value
            for rule, loss in RULES.items() if spec.label in SHRUNK else ():
                values[f"{spec.label} {rule}"] = value_by(loss, estimator)
        found.append({name: (value - truth) ** 2 for name, value in values.items()})
    return found


def main(logs: int = 200) -> None:
    found = on_all_cores(squared_errors, logs)

    def summary(name: str, unbiased: str) -> str:
        own, base = (
            np.mean([[each[key] for each in log] for log in found], axis=0)
            for key in (name, unbiased)
        )
        ratios = np.sqrt(own / base)
        return f"{np.exp(np.log(ratios).mean()):.2f} ({ratios.max():.2f})"

    rows = [(n, *(summary(f"{n} {rule}", base) for rule in RULES)) for n, base in SHRUNK.items()]
    header = ("estimator", *RULES)
    print(Table(header, [*rows, ("auto", summary("auto", "dr"), "")], (1, 2)).markdown())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
