"""Which actions and users a learner has had rewards for, before the log that judges it."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from nbreplay.arrays import Mask
from nbreplay.data.codebook import Codebook
from nbreplay.data.ids import Vocabulary
from nbreplay.data.log import Log
from nbreplay.policies.saved import StoredPolicy


def vocabularies(codebook: Codebook) -> dict[str, Vocabulary]:
    """Its actions and its users. Users that come from a column of the policy's own are left out."""
    if codebook.features.user_column:
        return {"actions": codebook.actions}
    no_users = Vocabulary(pl.Series([], dtype=pl.Int64))
    return {"actions": codebook.actions, "users": codebook.users or no_users}


def seen_in_training(
    codebook: Codebook, saved: StoredPolicy | None, taught: Sequence[Log]
) -> dict[str, Mask]:
    """For each id of the `vocabularies`, whether it is in the rows that the policy learned from.

    Args:
        saved: the policy as it was loaded. Where its file does not say, all its ids count as seen.
        taught: the logs that it learned from since.
    """
    known = vocabularies(codebook)
    seen = {kind: np.zeros(len(ids), np.bool_) for kind, ids in known.items()}
    if saved and saved.codebook:
        for kind, ids in vocabularies(saved.codebook).items():
            seen[kind][: len(ids)] = saved.seen.get(kind, True)
    for log in taught:
        played = log.actions.ids.filter(log.statistics.plays > 0)
        for kind, present in (("actions", played), ("users", log.statistics.users)):
            if kind in known and present is not None:
                places = known[kind].index(present)
                seen[kind][places[places >= 0]] = True
    return seen
