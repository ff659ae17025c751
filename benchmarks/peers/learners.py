"""One peer's offline learner on a log. It runs in the peers' environment, without nbreplay.

    python learners.py NAME FILE

FILE holds the log's arrays and the test examples. It prints the seconds of training and the
accuracy on those examples. A peer learns from the whole log, on standardised features.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np

Arrays = dict[str, np.ndarray]
Predict = Callable[[np.ndarray], np.ndarray]


def obp(make: Callable[[int, int], object], log: Arrays) -> Predict:
    learner = make(int(log["actions"]), log["context"].shape[1])
    learner.fit(log["context"], log["action"], log["reward"], log["propensity"])
    return lambda context: learner.predict(context)[:, :, 0].argmax(axis=1)


def obp_learners() -> dict[str, Callable[[Arrays], Predict]]:
    """Its three learners with their defaults. QLearner has no default model, and gets a forest."""
    from obp.policy import IPWLearner, NNPolicyLearner, QLearner
    from sklearn.ensemble import RandomForestClassifier

    makers = {
        "IPWLearner": lambda k, d: IPWLearner(k),
        "IPWLearner, forest": lambda k, d: IPWLearner(
            k, base_classifier=RandomForestClassifier(random_state=0)
        ),
        "QLearner": lambda k, d: QLearner(k, base_model=RandomForestClassifier(random_state=0)),
        "NNPolicyLearner": lambda k, d: NNPolicyLearner(
            k, dim_context=d, off_policy_objective="ipw", random_state=0
        ),
    }
    return {name: partial(obp, make) for name, make in makers.items()}


def vowpal_wabbit(kind: str, passes: int, log: Arrays) -> Predict:
    from vowpalwabbit import Workspace

    workspace = Workspace(f"--cb_adf --cb_type {kind} -q sa -b 22 --quiet")

    def example(context: np.ndarray, played: int = -1, label: str = "") -> list[str]:
        shared = " ".join(f"f{at}:{value:.5g}" for at, value in enumerate(context) if value)
        actions = range(int(log["actions"]))
        return [f"shared |s {shared}", *(f"{label * (b == played)} |a a{b}" for b in actions)]

    rows = zip(log["context"], log["action"], log["reward"], log["propensity"], strict=True)
    examples = [example(x, int(a), f"0:{-r}:{p}") for x, a, r, p in rows]
    for lines in examples * passes:
        workspace.learn(lines)
    return lambda context: np.array([np.argmin(workspace.predict(example(x))) for x in context])


def main(name: str, file: str) -> None:
    log = dict(np.load(file))
    if name.startswith("cb_adf"):
        _, kind, passes = name.split()
        fit = partial(vowpal_wabbit, kind, int(passes))
    else:
        fit = obp_learners()[name]
    start = time.perf_counter()
    predict = fit(log)
    seconds = time.perf_counter() - start
    print(json.dumps([seconds, float(np.mean(predict(log["test"]) == log["label"]))]))


if __name__ == "__main__":
    main(*sys.argv[1:])
