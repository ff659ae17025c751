"""One policy in the world of one seed."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from nbreplay.arrays import Floats, Ints
from nbreplay.errors import InputError
from nbreplay.experiments.online import OnlinePlay
from nbreplay.experiments.worlds import WrittenWorld
from nbreplay.policies.specs import Spec
from nbreplay.replay.evaluation import Evaluation
from nbreplay.replay.options import Options


@dataclass(frozen=True)
class Trial:
    """What a policy earned in one world.

    Attributes:
        reward, best, uniform: the true mean reward of its choices, and of the best and of a
            uniform choice among the same candidates.
        curve: its regret so far, after each of the rounds that were asked for.
    """

    reward: float
    best: float
    uniform: float
    regret: float
    curve: Floats
    seconds: float
    diagnostics: dict[str, float]
    warnings: list[str]


def run_trial(spec: Spec, world: WrittenWorld, rounds: Ints, delay: int, device: str) -> Trial:
    """It runs on one thread, so that times and digits are the same with and without workers."""
    options = Options.of(estimators="replay", seed=world.seed, delay=delay, device=device, jobs=1)
    rule = partial(OnlinePlay, world=world)
    try:
        evaluation = Evaluation(world.path, (), options, [spec], rule=rule)
        with threadpool_limits(1):
            (result,) = evaluation.run(lambda rows: lambda done: None).results
    except InputError as error:
        raise InputError(str(error).replace(str(world.path), "the world")) from error
    online, policy = evaluation.engine.study.rule, evaluation.engine.first_repeats[0].policy
    assert isinstance(online, OnlinePlay)
    earned, best, uniform = np.hstack(online.means)
    regret = np.cumsum(best - earned)
    return Trial(
        reward=float(earned.mean()),
        best=float(best.mean()),
        uniform=float(uniform.mean()),
        regret=float(regret[-1]),
        curve=regret[rounds - 1],
        seconds=online.seconds,
        diagnostics=result.diagnostics,
        warnings=policy.warnings(),
    )
