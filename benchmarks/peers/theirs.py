"""One peer's work on the benchmark's files. It runs in the peers' environment, without nbreplay.

    python theirs.py NAME FOLDER [ARGUMENTS]

Each function does its reading and setting up, and returns the work that is timed. That work returns
the number of rows and the answer.
"""

import importlib
import json
import logging
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq

ACTIONS = 10
Work = Callable[[], tuple[int, list[float]]]


def read(file: Path, *names: str) -> list[np.ndarray]:
    table, columns = pq.read_table(file, columns=list(names)), []
    for column in (table[name].combine_chunks() for name in names):
        nested = hasattr(column, "flatten")
        values = column.flatten().to_numpy().reshape(len(column), -1) if nested else column
        columns.append(np.array(values, np.float64 if nested else None))
    return columns


def rows_of(folder: Path, name: str) -> list[np.ndarray]:
    return read(folder / f"{name}.parquet", "context", "action", "reward")


def accepted(rewards: np.ndarray | list[float]) -> list[float]:
    return [len(rewards), float(np.mean(rewards))]


def obp(folder: Path) -> Work:
    from obp.policy import LinUCB

    replay = importlib.import_module("obp.simulator.replay")
    replay.tqdm = lambda rows, total: rows  # It calls the module tqdm as if it were a function.
    context, action, reward = rows_of(folder, "head")
    feedback = {"context": context, "action": action, "reward": reward, "n_rounds": len(action)}
    feedback |= {"position": None, "pscore": np.full(len(action), 1 / ACTIONS)}
    policy = LinUCB(dim=context.shape[1], n_actions=ACTIONS, epsilon=1.0)
    for x, a, r in zip(*rows_of(folder, "warm"), strict=True):
        policy.update_params(a, r, x[None])

    def work() -> tuple[int, list[float]]:
        chosen = replay.run_bandit_replay(feedback, policy)[:, :, 0].argmax(axis=1)
        return len(action), accepted(reward[chosen == action])

    return work


def mabwiser(folder: Path) -> Work:
    from mabwiser.mab import MAB, LearningPolicy

    policy = MAB(list(range(ACTIONS)), LearningPolicy.LinUCB(alpha=1.0, l2_lambda=1.0))
    context, action, reward = rows_of(folder, "warm")
    policy.fit(action, reward, context)
    rows = list(zip(*rows_of(folder, "head"), strict=True))

    def work() -> tuple[int, list[float]]:
        kept = []
        for x, a, r in rows:
            if policy.predict(x[None]) == a:
                policy.partial_fit([a], [r], x[None])
                kept.append(r)
        return len(rows), accepted(kept)

    return work


def contextualbandits(folder: Path) -> Work:
    from contextualbandits.evaluation import evaluateRejectionSampling
    from contextualbandits.online import LinUCB

    policy = LinUCB(ACTIONS, alpha=1.0, fit_intercept=False, use_float=False, random_state=1)
    policy.fit(*rows_of(folder, "warm"))
    rows = rows_of(folder, "head")

    def learn(x: np.ndarray, a: np.ndarray, r: np.ndarray) -> None:
        """Its own `partial_fit` path takes rows' numbers for places in the batch."""
        if len(a):
            policy.partial_fit(x[-1:], a[-1:], r[-1:])

    def work() -> tuple[int, list[float]]:
        warmed = SimpleNamespace(predict=policy.predict, fit=learn)
        mean, count = evaluateRejectionSampling(warmed, *rows, start_point_online=0, batch_size=1)
        return len(rows[0]), [int(count), float(mean)]

    return work


def coba(folder: Path) -> Work:
    import coba as cb

    actions = [tuple(row) for row in np.eye(ACTIONS, dtype=int).tolist()]
    policy = cb.LinUCBLearner(alpha=1, features=["ax"])
    for x, a, r in zip(*rows_of(folder, "warm"), strict=True):
        policy.learn(x.tolist(), actions[a], r, 1.0)
    rows = [
        cb.LoggedInteraction(x.tolist(), actions[a], float(r), 1 / ACTIONS, actions=actions)
        for x, a, r in zip(*rows_of(folder, "head"), strict=True)
    ]

    def work() -> tuple[int, list[float]]:
        kept = cb.RejectionCB(cpct=0, seed=0).evaluate(SimpleNamespace(read=lambda: rows), policy)
        return len(rows), accepted([each["reward"] for each in kept])

    return work


def vowpal_wabbit(folder: Path) -> Work:
    """ε-greedy SGD, which is less work than LinUCB. The first run makes its cache."""
    from vowpalwabbit import Workspace

    context, action, reward = (values[:200_000] for values in rows_of(folder, "log"))
    with (text := folder / "log.vw").open("w") as file:
        for x, a, r in zip(context.tolist(), action, reward, strict=True):
            file.write("shared |x " + " ".join(f"{j}:{v:.6g}" for j, v in enumerate(x)) + "\n")
            for b in range(ACTIONS):
                file.write((f"0:{-r}:{1 / ACTIONS} " if a == b else "") + f"|a {b}\n")
            file.write("\n")
    flags = "--cb_explore_adf -q xa --ignore_linear x --explore_eval --quiet -c"

    def work() -> tuple[int, list[float]]:
        Workspace(arg_list=[*flags.split(), "-d", str(text)]).finish()
        return len(action), []

    work()
    return work


def calvera(folder: Path) -> Work:
    """Scoring and Z alone: leaving its training out can only flatter it."""
    import torch
    from calvera.bandits import NeuralUCBBandit

    logging.disable(logging.WARNING)
    context, action, _ = (values[:3000] for values in rows_of(folder, "head"))
    width = ACTIONS * context.shape[1]
    layers = torch.nn.Linear(width, 100), torch.nn.ReLU(), torch.nn.Linear(100, 1)
    policy = NeuralUCBBandit(width, torch.nn.Sequential(*layers))

    def work() -> tuple[int, list[float]]:
        for x, a in zip(torch.from_numpy(context).float(), action, strict=True):
            before = policy.Z_t.clone()
            if not policy.forward(torch.block_diag(*[x] * ACTIONS)[None])[0][0, a]:
                policy.Z_t = before
        return len(action), []

    return work


def obp_intervals(folder: Path) -> Work:
    from obp import ope

    names = "action", "reward", "propensity", "probabilities", "predictions"
    action, reward, propensity, odds, predicted = read(folder / "columns.parquet", *names)
    feedback = {"action": action, "reward": reward, "pscore": propensity, "position": None}
    estimators = [
        ope.InverseProbabilityWeighting(),
        ope.SelfNormalizedInverseProbabilityWeighting(),
        ope.DoublyRobust(),
    ]
    judge = ope.OffPolicyEvaluation(feedback | {"context": np.ones((len(action), 1))}, estimators)
    given = odds[:, :, None], predicted[:, :, None]
    values = list(map(float, judge.estimate_policy_values(*given).values()))

    def work() -> tuple[int, list[float]]:
        judge.estimate_intervals(*given, random_state=0)
        return len(action), values

    return work


def obp_slates(folder: Path) -> Work:
    from obp import ope

    file, slots = folder / "slates.parquet", 5
    slate, position, reward = read(file, "impression", "position", "reward")
    own, prefix = read(file, "propensity", "prefix_propensity")
    target, prefix_target = read(file, "target", "prefix_target")
    feedback = {"slate_id": slate, "position": position, "reward": reward, "action": position}
    feedback |= {"context": np.ones((len(slate) // slots, 1)), "pscore_item_position": own}
    feedback |= {"pscore_cascade": prefix, "pscore": prefix[slots - 1 :: slots].repeat(slots)}
    kinds = ope.SlateIndependentIPS, ope.SlateRewardInteractionIPS, ope.SlateStandardIPS
    judge = ope.SlateOffPolicyEvaluation(feedback, [kind(len_list=slots) for kind in kinds])
    given = {
        "evaluation_policy_pscore_item_position": target,
        "evaluation_policy_pscore_cascade": prefix_target,
        "evaluation_policy_pscore": prefix_target[slots - 1 :: slots].repeat(slots),
    }
    values = list(map(float, judge.estimate_policy_values(**given).values()))

    def work() -> tuple[int, list[float]]:
        judge.estimate_intervals(**given, random_state=0)
        return len(slate), values

    return work


def obp_estimator(folder: Path, name: str, resamples: str) -> Work:
    """One estimator for several loggers, categories or continuous actions, with its interval."""
    from obp import ope
    from obp.utils import estimate_confidence_interval_by_bootstrap

    file = folder / "log.parquet"
    reward, action, own = read(file, "reward", "action", "propensity")
    kind, _, score = name.rpartition("-")
    if kind == "kernel":
        mine, predicted = read(file, "mine", "predicted_mine")
        given = {"action_by_behavior_policy": action, "action_by_evaluation_policy": mine}
        given |= {"pscore": own, "estimated_rewards_by_reg_model": predicted}
        names = {"ips": "InverseProbabilityWeighting", "dr": "DoublyRobust"}
        names["snips"] = "SelfNormalizedInverseProbabilityWeighting"
        estimator = getattr(ope, f"Kernelized{names[score]}")(kernel="epanechnikov", bandwidth=0.1)
    else:
        mine, predicted = read(file, "mine", "predicted")
        actions = predicted.shape[1]
        given = {"action": action, "action_dist": np.eye(actions)[mine][:, :, None]}
        if score == "mips":
            groups = np.arange(actions) % 10
            given |= {"context": np.ones((len(own), 1)), "action_embed": groups[action][:, None]}
            given |= {"pi_b": read(file, "logging_probs")[0][:, :, None]}
            given |= {"p_e_a": np.eye(10)[groups][:, :, None]}
            prefix = "SelfNormalized" if kind else ""
            estimator = getattr(ope, f"{prefix}MarginalizedInverseProbabilityWeighting")(actions)
        else:
            logger, each = read(file, "logger", "logger_propensities")
            given |= {"pscore": own, "pscore_avg": each.mean(axis=1), "stratum_idx": logger}
            given |= {"estimated_rewards_by_reg_model": predicted[:, :, None]}
            method = "DoublyRobust" if score == "dr" else "InverseProbabilityWeighting"
            estimator = getattr(ope, f"MultiLoggers{kind.title()}{method}")()
    value = float(estimator.estimate_policy_value(reward=reward, **given))

    def work() -> tuple[int, list[float]]:
        options = {"n_bootstrap_samples": int(resamples), "random_state": 0}
        if kind in ("balanced", "weighted"):
            # Their estimate_interval raises a TypeError for balanced IPS, so take its two steps.
            scores = estimator._estimate_round_rewards(reward=reward, **given)
            estimate_confidence_interval_by_bootstrap(scores, **options)
        else:
            estimator.estimate_interval(reward=reward, **given, **options)
        return len(reward), [value]

    return work


if __name__ == "__main__":
    timed = globals()[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
    start = time.perf_counter()
    count, answer = timed()
    print(json.dumps({"rate": count / (time.perf_counter() - start), "answer": answer}))
