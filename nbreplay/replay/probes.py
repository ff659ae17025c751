"""Figures that only some policies have. Unlike a policy, a probe may see the ground truth."""

from typing import Protocol

import numpy as np

from nbreplay.data.array_file import Arrays
from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.policies.fixed import Logged
from nbreplay.policies.sampler import Decisions
from nbreplay.replay.agreement import Agreement
from nbreplay.replay.players import Player


class Probe(Protocol):
    """`state` holds all that it has seen, and is changed in place."""

    reads: tuple[str, ...]
    needs_scores: bool
    state: Arrays

    def add(self, batch: Batch, out: Decisions) -> None: ...

    def result(self) -> dict[str, float]: ...


def probes_for(player: Player, log: Log, exposure: bool) -> list[Probe]:
    probes: list[Probe] = [Exposure(player, log)] if exposure else []
    if getattr(player.policy, "_explores_both_ways", False):
        probes.append(Directions(log))
    if player.has_clusters and player.book and player.book.users and log.users:
        probes.append(Agreement(player, log))
    return probes


class Exposure:
    """The Gini index of how often each action is drawn, as the view `exposure_summary` has it."""

    reads: tuple[str, ...] = ()
    needs_scores = False

    def __init__(self, player: Player, log: Log) -> None:
        self._logs = isinstance(player.policy, Logged)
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


class Directions:
    """An accepted round explores upward when its true mean exceeds the estimate.

    Without ground truth there is only the policy's own opinion: the sign of its bonus.
    """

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
        names += ["upward_exploration", "downward_exploration"] * bool(self.reads)
        return {name: n / rounds for name, n in zip(names, counts, strict=False) if rounds}
