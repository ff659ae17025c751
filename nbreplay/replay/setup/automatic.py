"""When `evaluate` adds completed replay by itself, and with which options."""

from dataclasses import replace

from nbreplay.data.sparse import gains_from_sparse
from nbreplay.errors import require
from nbreplay.policies.specs import Spec
from nbreplay.replay.engine.loop import Engine
from nbreplay.replay.engine.study import ENOUGH_ACCEPTED
from nbreplay.replay.options import COMPLETED, Options, Unstated

MOST_CANDIDATES = 50_000_000
"""The log's rows times their candidates, beyond which completed replay must be asked for."""


def learners_to_complete(engine: Engine, options: Options) -> list[Spec]:
    """Those that exact replay would starve, unless the user has said what they learn from."""
    log, learning = engine.log, options.learning
    is_small = log.statistics.rows * log.shape.most_candidates <= MOST_CANDIDATES
    is_starved = engine.study.expected_accepted < ENOUGH_ACCEPTED
    wanted = (is_starved and is_small) or learning.horizon is not None
    by_slot = engine.study.estimation.weighting.of_actions
    require(
        by_slot or learning.horizon is None,
        "--horizon takes completed replay, which needs an estimator for single slots, such as dr.",
    )
    if not (wanted and by_slot) or not isinstance(learning.learn_from, Unstated):
        return []
    learners = [runner for runner in engine.first_repeats.values() if runner.learns]
    if learning.horizon is None and gains_from_sparse(log) and not log.layout.is_sparse:
        # A dense world cannot tell apart all the categories that a sparse learner can.
        learners = [runner for runner in learners if not runner.traits.reads_sparse]
    return [runner.spec for runner in learners]


def completing_options(options: Options) -> Options:
    """Those of the same evaluation by completed replay, with its own estimators and no output."""
    learning = replace(options.learning, learn_from=COMPLETED, load_policy=None)
    estimation = options.estimation
    kept = {"reward_model": estimation.reward_model, "reward_range": estimation.reward_range}
    kept |= {"guardrails": estimation.guardrails}
    execution = replace(options.execution, checkpoint=None, resume=False)
    completing = Options.of(**vars(learning), **kept)
    return replace(completing, log=options.log, execution=execution)
