"""The block path: between two updates a policy is fixed, so many rows are scored at once."""

import numpy as np

from nbreplay.arrays import Ints, read_only
from nbreplay.policies.compiled import CompiledPolicy
from nbreplay.policies.protocol import Learner, Outcomes, Rounds
from nbreplay.policies.sampling.choices import sample, to_clusters, to_scores
from nbreplay.policies.sampling.sampler import GREEDY, Cursor, Decisions, ReplayPlan, Scores

_TILE = 32


def play_blocks(
    policy: Learner, rounds: Rounds, outcomes: Outcomes, plan: ReplayPlan, out: Decisions
) -> None:
    """Score a tile of rows, and keep the scores up to the row that brings an update."""
    n, width = rounds.candidates.shape
    size, patience = getattr(policy, "_tile", _TILE), getattr(policy, "_patience", lambda: 1)
    next_scored = np.append(np.flatnonzero(plan.scored), n)
    records, cluster = read_only(outcomes.records), getattr(policy, "cluster", None)
    cursor, learned = Cursor(patience()), 0
    idle = Scores.empty(GREEDY, 0, 0, width, 0)
    while cursor.row < n:
        row, first, scores = cursor.row, 0, idle
        end = int(next_scored[next_scored.searchsorted(row)])
        if end == row:
            tile, first, end = rounds._tile(row, size)
            scores = to_scores(policy.choose(tile), size, width)
            if callable(cluster):
                out.cluster[row:end] = to_clusters(cluster(tile), size)[row - first : end - first]
        sample(scores, -first, plan, out, records, cursor.until(end))
        if cursor.awaited <= 0 or cursor.row == n:
            due = slice(learned, learned := cursor.waiting)
            rows = due.start + np.flatnonzero(out.accepted[due] | plan.taught[due])
            teach(policy, rounds, outcomes, plan.logged, rows, plan.draw_row)
            cursor.awaited = patience()


def teach(
    policy: Learner, rounds: Rounds, outcomes: Outcomes, played: Ints, rows: Ints, impression: Ints
) -> None:
    """A policy that does not say how long it can wait is taught one impression at a time."""
    chunks = [rows]
    if len(rows) > 1 and not (isinstance(policy, CompiledPolicy) or hasattr(policy, "_patience")):
        chunks = np.split(rows, np.flatnonzero(np.diff(impression[rows])) + 1)
    for some in filter(len, chunks):
        policy.learn(outcomes.feedback(rounds, played, some))
