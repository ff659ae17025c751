"""Figures that only some policies have. Unlike a policy, a probe may see the ground truth."""

from typing import Protocol

import numpy as np

from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.policies.base import LearningPolicy
from nbreplay.policies.sampling.sampler import Decisions
from nbreplay.replay.engine.cluster_agreement import ClusterAgreement
from nbreplay.replay.engine.runner import PolicyRunner
from nbreplay.storage.array_file import Arrays


class Probe(Protocol):
    """An observer of one policy's decisions, which gives some of its diagnostics.

    Attributes:
        key: the name under which checkpoints store its state, which never changes.
        state: all that it has seen. It is changed in place.
    """

    key: str
    reads: tuple[str, ...]
    needs_scores: bool
    state: Arrays

    def add(self, batch: Batch, out: Decisions) -> None: ...

    def result(self) -> dict[str, float]: ...


def probes_for(runner: PolicyRunner, log: Log, exposure: bool, accepts_rows: bool) -> list[Probe]:
    """Those that go by the accepted rows are left out where the feedback rule accepts none."""
    probes: list[Probe] = [Exposure(runner, log)] if exposure else []
    if accepts_rows and runner.traits.explores_both_ways:
        probes.append(ExplorationProbe(log))
    has_truth = accepts_rows and log.layout.get("expected_rewards")
    if runner.learner and runner.traits.has_fair_shares and has_truth:
        probes.append(Fairness(runner.learner, log))
    if runner.traits.finds_clusters and runner.codebook and runner.codebook.users and log.users:
        probes.append(ClusterAgreement(runner, log))
    return probes


class Exposure:
    """The Gini index of how often each action is drawn, as the view `exposure_summary` has it."""

    key = "Exposure"
    reads: tuple[str, ...] = ()
    needs_scores = False

    def __init__(self, runner: PolicyRunner, log: Log) -> None:
        self._logs = runner.traits.is_logger
        self.state: Arrays = {"shown": np.zeros(len(log.actions))}

    def add(self, batch: Batch, out: Decisions) -> None:
        chosen = batch.logged if self._logs else out.chosen
        drew = np.flatnonzero(chosen >= 0)
        np.add.at(self.state["shown"], batch.candidates[drew, chosen[drew]], batch.weight[drew])

    def result(self) -> dict[str, float]:
        shown = np.sort(self.state["shown"])
        if not shown.any():
            return {}
        rank = np.average(np.arange(1, len(shown) + 1), weights=shown)
        return {"gini": float((2 * rank - 1) / len(shown) - 1)}


class Fairness:
    """The L1 distance to the shares that the true means deserve, summed over accepted rounds."""

    key = "Fairness"
    needs_scores = True

    def __init__(self, policy: LearningPolicy, log: Log) -> None:
        self._policy = policy
        self.reads = tuple(log.layout.named(["expected_rewards"]))
        self.state: Arrays = {"regret": np.zeros(1)}

    def add(self, batch: Batch, out: Decisions) -> None:
        means = np.where(batch.offered, batch.expected_rewards, -np.inf)[out.accepted]
        fair = self._policy.fair_shares(means)
        distances = np.abs(fair - out.estimates[out.accepted]).sum(axis=1)
        # One by one, so that no digit depends on the batches.
        self.state["regret"][0] = np.append(self.state["regret"], distances).cumsum()[-1]

    def result(self) -> dict[str, float]:
        return {"fairness_regret": float(self.state["regret"][0])}


class ExplorationProbe:
    """A probe of the direction of exploration: upward where the true mean exceeds the estimate.

    Without ground truth there is only the policy's own opinion: the sign of its bonus.
    """

    key = "Directions"
    needs_scores = True

    def __init__(self, log: Log) -> None:
        self.reads = tuple(log.layout.named(["expected_rewards"]))
        self.state: Arrays = {"counts": np.zeros(5)}

    def add(self, batch: Batch, out: Decisions) -> None:
        gap = bonus = batch.at_logged(out.bonuses)[out.accepted]
        if self.reads:
            gap = batch.at_logged(batch.expected_rewards - out.estimates)[out.accepted]
        signs = (bonus == bonus, bonus > 0, bonus < 0, gap > 0, gap < 0)
        self.state["counts"] += [np.count_nonzero(each) for each in signs]

    def result(self) -> dict[str, float]:
        rounds, *counts = self.state["counts"].tolist()
        names = ["upward_bonus", "downward_bonus"]
        if self.reads:
            names += ["upward_exploration", "downward_exploration"]
        return {name: n / rounds for name, n in zip(names, counts, strict=False) if rounds}
