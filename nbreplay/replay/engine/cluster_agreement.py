"""How well the clusters that a policy found agree with the log's own."""

import numpy as np
import polars as pl

from nbreplay.arrays import Ints
from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.kernels.hashing import hash_text
from nbreplay.policies.sampling.sampler import Decisions
from nbreplay.replay.engine.runner import PolicyRunner
from nbreplay.storage.array_file import Arrays


class ClusterAgreement:
    """A probe that compares the clusters that a policy found with the log's own.

    Each user counts once, as it was last served. One in no cluster is a cluster of its own.
    """

    key = "Agreement"
    needs_scores = False

    def __init__(self, runner: PolicyRunner, log: Log) -> None:
        assert runner.codebook is not None
        self._runner, self.reads = runner, tuple(log.layout.named(["cluster"]))
        found, true = np.zeros((2, runner.codebook.user_count), dtype=np.int64)
        self.state: Arrays = {
            "served": np.zeros(len(found), np.bool_),
            "found": found,
            "true": true,
        }

    def add(self, batch: Batch, out: Decisions) -> None:
        user = self._runner.translate(batch).user
        self.state["served"][user] = True
        self.state["found"][user] = np.where(out.cluster < 0, -1 - user, out.cluster)
        for column in self.reads:
            names = batch.frame[column].cast(pl.String).fill_null("")
            self.state["true"][user] = hash_text(names).view(np.int64)

    def result(self) -> dict[str, float]:
        users = pl.DataFrame(self.state).with_columns(user=pl.int_range(pl.len())).filter("served")
        figures: dict[str, float] = {"clusters": users["found"].n_unique()}
        if self.reads:
            members = users["found", "user"]
            if self._runner.learner and (own := self._runner.learner.memberships()) is not None:
                members = pl.DataFrame(own, ["found", "user"], orient="row")
            figures["f1"] = f1(members, users["user", "true"])
            figures["adjusted_rand_index"] = adjusted_rand(users)
        return figures


def f1(members: pl.DataFrame, truth: pl.DataFrame) -> float:
    """The mean over the true clusters of the best F1 of any found one. Those may overlap."""
    pairs = members.join(truth, on="user").with_columns(found_size=pl.len().over("found"))
    shared = pairs.group_by("found", "true", "found_size").len("shared")
    sizes = truth.group_by("true").len("size")
    score = 2 * pl.col("shared") / (pl.col("size") + pl.col("found_size"))
    best = shared.join(sizes, on="true").group_by("true").agg(best=score.max())["best"]
    return float(best.sort().sum()) / sizes.height


def adjusted_rand(users: pl.DataFrame) -> float:
    """Hubert and Arabie (1985), between the columns `found` and `true`."""

    def pairs(*columns: str) -> float:
        sizes: Ints = users.group_by(columns).len()["len"].cast(pl.Int64).to_numpy()
        return float((sizes * (sizes - 1) // 2).sum())

    found, true, every = pairs("found"), pairs("true"), users.height * (users.height - 1) / 2
    chance = found * true / max(every, 1)
    span = (found + true) / 2 - chance
    return (pairs("found", "true") - chance) / span if span else 1.0
