"""Speed against plain implementations, on one core.

    python benchmarks/speed.py

Every figure is a ratio taken in this run, at 10 actions and 20 features. Linux only.
"""

import os

os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", POLARS_MAX_THREADS="1")

# ruff: noqa: E402
import math
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
import torch

import nbreplay
from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.data.schema.roles import LogOptions
from nbreplay.policies.neural.networks.base import Weights
from nbreplay.policies.protocol import Rounds
from nbreplay.policies.specs import parse_spec
from nbreplay.replay.engine.feedback import Acceptance, AcceptedRows
from nbreplay.replay.engine.runner import PolicyRunner
from nbreplay.tables import Table

ACTIONS, ROWS = 10, 1_000_000


def rates(**contenders: Callable[[], int]) -> dict[str, float]:
    """Rows a second: the best of five turns each, taken in rotation after a warm-up."""
    best = dict.fromkeys(contenders, 0.0)
    for turn in range(6):
        for name, work in contenders.items():
            start = time.perf_counter()
            rows = work()
            best[name] = max(best[name], rows / (time.perf_counter() - start)) if turn else 0.0
    return best


def numpy_linucb(batch: Batch, warm: int) -> list[int]:
    """Vectorised over arms, with cached inverses. Returns the accepted rows."""
    d = batch.context.shape[1]
    inverse, sums = np.tile(np.eye(d), (ACTIONS, 1, 1)), np.zeros((ACTIONS, d))
    stacked, theta, accepted = inverse.reshape(-1, d), np.zeros((ACTIONS, d)), []
    rows = zip(batch.context, batch.action.tolist(), batch.reward.tolist(), strict=True)
    for row, (x, action, reward) in enumerate(rows):
        gains = stacked.dot(x).reshape(ACTIONS, d)
        if row < warm or (theta.dot(x) + np.sqrt(gains.dot(x))).argmax() == action:
            gain = gains[action]
            inverse[action] -= np.outer(gain, gain / (1 + gain.dot(x)))
            sums[action] += reward * x
            theta[action] = inverse[action].dot(sums[action])
            accepted.append(row)
    return accepted[warm:]


def replay(
    runner: PolicyRunner, batches: list[Batch], constant: float, needs_probabilities: bool
) -> np.ndarray:
    acceptance = AcceptedRows(Acceptance(constant, 1.0, needs_probabilities=needs_probabilities))
    return np.concatenate([runner.play(b, acceptance.plan(b, 0)).accepted for b in batches])


def linear(path: Path, log: Log) -> list[tuple[str, float, float, str]]:
    batches, table = list(log.batches(features=True)), pl.read_parquet(path)
    head, warm = next(log.batches(features=True, size=100_000)), 100

    def runner() -> PolicyRunner:
        return PolicyRunner(parse_spec("linucb,alpha=1", "linucb"), log, 0)

    checked = runner()
    checked.teach(head, np.arange(warm))
    ours = warm + np.flatnonzero(replay(checked, [head.filter(head.row >= warm)], 0.1, False))
    assert ours.tolist() == numpy_linucb(head, warm), "the two disagree"
    speed = rates(
        plain=lambda: numpy_linucb(head, warm) and len(head),
        arrays=lambda: len(replay(runner(), batches, 0.1, needs_probabilities=False)),
        table=lambda: nbreplay.evaluate(table, "linucb,alpha=1", estimators="replay").log.rows,
    )
    return [
        ("linucb replay, from arrays", speed["arrays"], speed["plain"], "10"),
        ("evaluate on a table in memory, with its checks", speed["table"], speed["plain"], "-"),
    ]


def autograd_scores(runner: PolicyRunner, batch: Batch) -> np.ndarray:
    """NeuralTS's means and deviations, as the papers' code gets them: a backward pass per arm."""
    policy = runner.policy
    contexts, width = policy._shown(Rounds._of(batch)).context, policy.width

    def for_block_vectors(values: Weights) -> list[torch.Tensor]:
        first = values.context.view(-1, ACTIONS, width).transpose(0, 1).reshape(-1, width)
        return [first, values.output.clone()]

    weights = [part.requires_grad_() for part in for_block_vectors(policy._f.weights)]
    inverse_z = torch.cat([part.flatten() for part in for_block_vectors(policy._z._inverse)])
    scores = np.zeros((2, len(batch), ACTIONS))
    for row, context in enumerate(contexts):
        for arm, x in enumerate(torch.block_diag(*[context] * ACTIONS)):
            output = torch.relu(x @ weights[0]) @ weights[1]
            gradient = torch.cat([g.flatten() for g in torch.autograd.grad(output, weights)])
            deviation = (gradient * gradient * inverse_z).sum().sqrt()
            scores[:, row, arm] = output.item() * math.sqrt(width), deviation.item()
    return scores


def neural(log: Log) -> list[tuple[str, float, float, str]]:
    batches = list(log.batches(features=True))[:8]
    runner, few = PolicyRunner(parse_spec("neuralts", "neuralts"), log, 0), batches[1]
    replay(runner, batches[:1], 0.1, needs_probabilities=False)
    few = few.filter(few.row < few.row[200])
    widths = runner.policy._mean_and_width(runner.policy._shown(Rounds._of(few)))[1]
    np.testing.assert_allclose(widths, autograd_scores(runner, few)[1], rtol=1e-4)

    def scoring(needs_probabilities: bool) -> int:
        """An acceptance constant of almost 0 rejects every row, so nothing is trained."""
        plan = AcceptedRows(Acceptance(1e-300, 1.0)).plan
        return sum(
            len(runner.play(b, plan(b, 0)._replace(needs_probabilities=needs_probabilities)).chosen)
            for b in batches
        )

    speed = rates(
        plain=lambda: autograd_scores(runner, few).shape[1],
        drawn=lambda: scoring(needs_probabilities=False),
        weighed=lambda: scoring(needs_probabilities=True),
    )
    return [
        ("neuralts scoring and drawing", speed["drawn"], speed["plain"], "300"),
        ("the same, with probabilities for IPS and DR", speed["weighed"], speed["plain"], "-"),
    ]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "log.parquet"
        nbreplay.simulate("linear", path, rows=ROWS)
        log = Log(path, LogOptions())
        rows = [
            (name, f"{ours:,.0f}", f"{plain:,.0f}", f"{ours / plain:,.1f}", target)
            for name, ours, plain, target in (*linear(path, log), *neural(log))
        ]
        header = ("rows a second", "nbreplay", "plain", "ratio", "target")
        print(Table(header, rows, (1, 2, 3, 4)).markdown())


if __name__ == "__main__":
    main()
