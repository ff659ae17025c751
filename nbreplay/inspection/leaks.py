"""A feature that gives the reward away, as one that was recorded after the choice does."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from nbreplay.arrays import Floats
from nbreplay.data.log import Log
from nbreplay.inspection.check import Finding, surprise

_BINS = 32
_LEAST_ROWS = 200
_MOST_EXPLAINED = 0.5
_MOST_SURPRISE = 30


def leaks(log: Log) -> Iterator[Finding]:
    """Each feature is judged alone, on the log's sample, without knowing the action."""
    chunks = [
        (np.hstack([batch.context, batch.at_logged(batch.arm_lists)]), batch.gross_reward)
        for batch in log.sample(logged_only=True)
    ]
    features, reward = map(np.concatenate, zip(*chunks, strict=True))
    if len(reward) < _LEAST_ROWS or reward.min() == reward.max():
        return
    arms = [f"{log.layout.get('arm_features')}[{j}]" for j in range(log.own_arm_width)]
    names, rank = [*log.context_names, *arms], pl.Series(reward).rank().to_numpy()
    centred, rewarded = rank - rank.mean(), 1.0 * (reward > reward.min())
    found: set[str] = set()
    for name, values in zip(names, features.T, strict=True):
        if name not in found and (how := _giveaway(values, centred, rewarded)):
            found.add(name)
            yield Finding(
                "leak",
                f"The feature {name!r} gives the reward away: {how}. If it is recorded after the "
                "choice, it makes policies look better than they are: leave it out.",
            )


def _giveaway(values: Floats, rank: Floats, rewarded: Floats) -> str | None:
    # Searching from both sides gives a value that many rows share, such as 0, a bin of its own.
    edges = np.unique(np.sort(values)[:: max(len(values) // _BINS, 1)])
    bins = np.searchsorted(edges, values, "left") + np.searchsorted(edges, values, "right")
    rows = np.bincount(bins)
    filled = np.flatnonzero(rows)
    rows, ranks, hits = (
        each[filled] for each in (rows, np.bincount(bins, rank), np.bincount(bins, rewarded))
    )
    left = (1 - np.sum(ranks**2 / rows) / (rank @ rank)) * (len(rank) - 1) / (len(rank) - len(rows))
    if 1 - left > _MOST_EXPLAINED:
        return f"alone it explains {1 - left:.0%} of the variance of the rewards' ranks"
    rate = float(rewarded.mean())
    for pure, chance, word in ((hits == rows, rate, "all"), (hits == 0, 1 - rate, "none")):
        largest = int(rows[pure].max(initial=0))
        if (
            rate <= 0.5 + (word == "all") * 0.4
            and surprise(largest, largest, chance) > _MOST_SURPRISE
        ):
            return f"of {largest:,} rows with one range of its values, {word} are rewarded"
    return None
