"""Sharing the policies and seeds out among workers."""

import numpy as np

from nbreplay.replay.engine.loop import Engine
from nbreplay.replay.engine.totals import RunGroup


def assign_groups(engine: Engine, workers: int, traced: bool) -> list[RunGroup]:
    """Policies that do not learn go shard by shard. The rest make at most a group per worker.

    A comparison pairs rows, so each group plays the reference too. A trace numbers each user's
    visits, so it cannot go shard by shard.
    """
    everything, against = engine.group, engine.settings.against
    first = {index: runs[0] for index, runs in engine.runs.items()}
    still = [
        p for p, run in first.items() if not (run.runner.learns or run.probes or run.estimator_runs)
    ]
    costly = against is not None and first[against].runner.learns
    if workers == 1 or traced or costly or len(engine.log.statistics.shards) == 1:
        still = []
    groups = [RunGroup(tuple(still), everything.repeats, sharded=True)] if still else []
    rest = sorted(set(first) - set(still), key=lambda p: (first[p].runner.learner is None, p))
    if not rest:
        return groups

    def shape(by_seed: int) -> tuple[int, int, int]:
        """The most runs in a group, and the numbers of sets of policies and of seeds."""
        options = range(1, min(workers // by_seed, len(rest)) + 1)
        each, count = min((-(-(len(rest) - costly) // n) + costly, n) for n in options)
        return each * -(-len(everything.repeats) // by_seed), count, by_seed

    _, count, by_seed = min(map(shape, range(1, min(workers, len(everything.repeats)) + 1)))
    dealt = [index for index in rest if not (costly and index == against)]
    # To and fro, so that no group gets all the costly values of a grid.
    turns = [*range(count), *reversed(range(count))]
    for group in range(count):
        indices = [index for at, index in enumerate(dealt) if turns[at % len(turns)] == group]
        indices += [against] if costly and against is not None and group == 0 else []
        for repeats in np.array_split(everything.repeats, by_seed):
            groups.append(
                RunGroup(tuple(sorted(indices)), tuple(repeats.tolist()), keeps_log=not groups)
            )
    return groups
