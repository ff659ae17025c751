"""Sharing the policies and seeds out among workers."""

import numpy as np

from nbreplay.replay.engine.loop import Engine
from nbreplay.replay.engine.totals import Lane


def plan_lanes(engine: Engine, workers: int, traced: bool) -> list[Lane]:
    """Policies that do not learn go in pieces. The rest make at most a lane per worker.

    A comparison pairs rows, so each lane plays the reference too. A trace numbers each user's
    visits, so it cannot go in pieces.
    """
    everything, against = engine.lane, engine.settings.against
    firsts = {place: runs[0] for place, runs in engine.runs.items()}
    still = [
        p for p, run in firsts.items() if not (run.player.learns or run.probes or run.side_runs)
    ]
    costly = against is not None and firsts[against].player.learns
    if workers == 1 or traced or costly or len(engine.log.survey.pieces) == 1:
        still = []
    lanes = [Lane(tuple(still), everything.repeats, in_pieces=True)] if still else []
    rest = sorted(set(firsts) - set(still), key=lambda p: (firsts[p].player.fixed is not None, p))
    if not rest:
        return lanes

    def shape(by_seed: int) -> tuple[int, int, int]:
        """The most runs in a lane, and the numbers of groups of policies and of seeds."""
        options = range(1, min(workers // by_seed, len(rest)) + 1)
        each, groups = min((-(-(len(rest) - costly) // n) + costly, n) for n in options)
        return each * -(-len(everything.repeats) // by_seed), groups, by_seed

    _, groups, by_seed = min(map(shape, range(1, min(workers, len(everything.repeats)) + 1)))
    dealt = [place for place in rest if not (costly and place == against)]
    # To and fro, so that no lane gets all the costly values of a grid.
    turns = [*range(groups), *reversed(range(groups))]
    for group in range(groups):
        places = [place for at, place in enumerate(dealt) if turns[at % len(turns)] == group]
        places += [against] if costly and against is not None and group == 0 else []
        for repeats in np.array_split(everything.repeats, by_seed):
            lanes.append(Lane(tuple(sorted(places)), tuple(repeats.tolist()), keeps_log=not lanes))
    return lanes
