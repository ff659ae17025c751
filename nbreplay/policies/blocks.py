"""The block path: between two updates a policy is fixed, so many rows are scored at once."""

import numpy as np
from numpy.typing import ArrayLike

from nbreplay.arrays import read_only
from nbreplay.policies.base import LearningPolicy
from nbreplay.policies.protocol import Outcomes, Rounds
from nbreplay.policies.sampling.choices import sample, to_clusters, to_scores
from nbreplay.policies.sampling.sampler import GREEDY, Cursor, Decisions, ReplayPlan, Scores


class BlockPolicy(LearningPolicy):
    """A learner whose `choose` scores a tile of `tile_rows` rounds at once.

    Attributes:
        tile_width: a tile's candidates, where a log's batches differ in width.
    """

    tile_rows = 32
    tile_width: int | None = None

    def rewards_until_update(self) -> int:
        """How many more rewards it takes before its choices can change."""
        return 1

    def cluster(self, rounds: Rounds) -> ArrayLike:
        """A whole number for each round, where its traits say that it finds clusters."""
        raise NotImplementedError

    def replay(self, rounds: Rounds, outcomes: Outcomes, plan: ReplayPlan, out: Decisions) -> None:
        """Score a tile of rows, and keep the scores up to the row that brings an update."""
        (n, width), size = rounds.candidates.shape, self.tile_rows
        next_scored = np.append(np.flatnonzero(plan.scored), n)
        records = read_only(outcomes.records)
        cursor, learned = Cursor(self.rewards_until_update()), 0
        idle = Scores.empty(GREEDY, 0, 0, width, 0)
        while cursor.row < n:
            row, first, scores = cursor.row, 0, idle
            end = int(next_scored[next_scored.searchsorted(row)])
            if end == row:
                tile, first, end = rounds._tile(row, size, self.tile_width)
                scores = to_scores(self.choose(tile), *tile.candidates.shape)
                if self.traits.finds_clusters:
                    clusters = to_clusters(self.cluster(tile), len(tile))
                    out.cluster[row:end] = clusters[row - first : end - first]
            sample(scores, -first, plan, out, records, cursor.until(end))
            if cursor.awaited <= 0 or cursor.row == n:
                due = slice(learned, learned := cursor.waiting)
                rows = due.start + np.flatnonzero(out.accepted[due] | plan.taught[due])
                played = outcomes.played(plan.logged, out.chosen)
                self.teach(rounds, outcomes, played, rows, plan.draw_row)
                cursor.awaited = self.rewards_until_update()
