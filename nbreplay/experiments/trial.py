"""One policy in the world of one seed."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from nbreplay.arrays import Floats, Ints
from nbreplay.errors import InputError
from nbreplay.experiments.duels import Duels
from nbreplay.experiments.online import OnlinePlay, Search
from nbreplay.experiments.worlds import WrittenWorld
from nbreplay.policies.specs import Spec
from nbreplay.replay.evaluation import Evaluation
from nbreplay.replay.options import Options

_RULES: dict[str, type[OnlinePlay]] = {"preferences": Duels, "search": Search}


@dataclass(frozen=True)
class Trial:
    """What a policy earned in one world.

    Attributes:
        reward, best, uniform: the true mean reward of its choices, and of the best and of a
            uniform choice among the same candidates.
        curve: its regret so far, after each of the rounds that were asked for.
        best_found, best_action: in a search, the greatest reward so far after each of those rounds,
            and the action that has it in the end.
    """

    reward: float
    best: float
    uniform: float
    regret: float
    curve: Floats
    seconds: float
    diagnostics: dict[str, float]
    warnings: list[str]
    best_found: Floats | None = None
    best_action: Any = None

    @property
    def merit(self) -> float:
        """What tuning goes by. A search should find good actions early."""
        return self.reward if self.best_found is None else float(self.best_found.mean())


def run_trial(spec: Spec, world: WrittenWorld, rounds: Ints, delay: int, device: str) -> Trial:
    """It runs on one thread, so that times and digits are the same with and without workers."""
    kind = _RULES.get(world.kind, OnlinePlay)
    options = Options.of(
        estimators=kind.estimator, seed=world.seed, delay=delay, device=device, jobs=1
    )
    rule = partial(kind, world=world)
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
    trial = Trial(
        reward=float(earned.mean()),
        best=float(best.mean()),
        uniform=float(uniform.mean()),
        regret=float(regret[-1]),
        curve=regret[rounds - 1],
        seconds=online.seconds,
        diagnostics=result.diagnostics,
        warnings=policy.warnings(),
    )
    if not isinstance(online, Search):
        return trial
    action = evaluation.engine.log.actions.ids[online.tried[int(earned.argmax())]]
    return replace(trial, best_found=np.maximum.accumulate(earned)[rounds - 1], best_action=action)
