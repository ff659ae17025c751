"""How much of a log's actions and users a trained policy has never seen."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nbreplay.replay.engine.runner import PolicyRunner
from nbreplay.replay.engine.seen import seen_in_training, vocabularies
from nbreplay.replay.engine.study import Study


class Unseen(NamedTuple):
    """How many ids of one kind are new to a policy, and how many the log has."""

    new: int
    total: int


def count_unseen(study: Study, runner: PolicyRunner) -> dict[str, Unseen]:
    """By kind of id. It is empty for a policy that was not loaded, warm-started or held out."""
    log, saved, codebook = study.log, runner.spec.saved, runner.codebook
    if codebook is None or not (saved or study.warm):
        return {}
    seen = seen_in_training(codebook, saved, [study.warm] if study.warm else [])
    offered = log.actions.ids.filter(log.statistics.even_plays > 0)
    if runner.traits.is_frozen:
        del seen["users"]  # What `learn` writes keeps no users.
    found = {}
    for kind, ids in (("actions", offered), ("users", log.statistics.users)):
        if kind in seen and ids is not None:
            places = vocabularies(codebook)[kind].index(ids)
            known = int(np.count_nonzero(seen[kind][places[places >= 0]]))
            found[kind] = Unseen(len(ids) - known, len(ids))
    return found


def about_unseen(study: Study, runner: PolicyRunner, unseen: dict[str, Unseen]) -> Iterator[str]:
    for kind, (new, total) in unseen.items():
        if 2 * new > total and (kind == "actions" or _new_users_matter(study, runner)):
            yield (
                f"It never saw {new:,} of this log's {total:,} {kind} in training, so its value "
                f"says little about what it learned of the {kind}. Check that the ids are spelled "
                f"as they were then, or train it on rows with these {kind}."
            )


def _new_users_matter(study: Study, runner: PolicyRunner) -> bool:
    """They do not under a holdout by user, which is meant to judge on new ones."""
    log = study.log
    held_out = study.settings.learning.holdout is not None
    if held_out and log.splits[-1].column == log.layout.get("user"):
        return False
    owner, users = runner.policy.owner, runner.codebook.user_count if runner.codebook else 0
    if owner is runner.policy:
        return runner.traits.needs_users
    # A learner of the user's does not say, but one that tells users apart keeps a row for each.
    state = getattr(owner, "state", None)
    return isinstance(state, dict) and any(users in np.shape(each) for each in state.values())
