"""Logs of preferences: each row compares its action with a rival, and says which of them won."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from nbreplay.arrays import Floats, Ints
from nbreplay.data.batch import Batch
from nbreplay.data.ids import Vocabulary, as_ids, as_labels
from nbreplay.data.schema.roles import (
    Layout,
    LogOptions,
    check_role_types,
    find_roles,
    refuse_other_roles,
)
from nbreplay.data.source import Source
from nbreplay.data.sources.derived import DerivedSource
from nbreplay.data.validation import RowValidator
from nbreplay.errors import require

_ROLES_THAT_FIT = (
    *("action", "reward", "propensity", "context", "user", "timestamp", "event_id", "cluster"),
    *("weight", "candidates", "arm_features", "expected_rewards", "rival", "winner"),
)
_FIRST = ("a", "model_a", "first", "left")
_SECOND = ("b", "model_b", "second", "right")
_TIE = r"^(tie|draw|both)\b"
ESTIMATED = (
    "The log has no propensities, so each pair is taken to be drawn as often as the log shows it, "
    "whatever the row. If the pairs followed the prompt or the user, the estimates are biased: log "
    "each pair's probability."
)


def with_winner(source: Source, stated: Mapping[str, str]) -> tuple[Source, dict[str, str]]:
    """The source with the reward that the role `winner` stands for, and the roles that name it."""
    require(
        bool(stated.get("rival")) and not stated.get("reward"),
        f"{source.name}: the role winner is for a log of pairs, in the place of the reward. Say "
        "--map action=COLUMN,rival=COLUMN,winner=COLUMN.",
    )
    roles = find_roles(source, {**stated, "reward": ""}, needed=["action"])
    check_role_types(source, Layout(roles))
    columns = roles["action"], roles["rival"], roles["winner"]
    derived = DerivedSource(source)
    reward = derived.add("action won", pl.Float64(), columns, partial(_won, *columns))
    derived.fields |= {reward}
    return derived, {**stated, "reward": reward}


def _won(action: str, rival: str, winner: str, frame: pl.DataFrame) -> pl.Series:
    """An id counts before a word for a side. Null where the winner is neither."""
    one, other, named = (as_labels(frame[each]) for each in (action, rival, winner))
    word = named.str.strip_chars().str.to_lowercase()
    reward = (
        pl.when(named == one)
        .then(1.0)
        .when(named == other)
        .then(0.0)
        .when(word.is_in([*_FIRST, action.lower()]))
        .then(1.0)
        .when(word.is_in([*_SECOND, rival.lower()]))
        .then(0.0)
        .when(word.str.contains(_TIE))
        .then(0.5)
    )
    return pl.select(reward).to_series()


def check_pair_options(source: Source, layout: Layout, options: LogOptions) -> None:
    refuse_other_roles(source, layout, _ROLES_THAT_FIT, "a log of pairs")
    require(
        not (options.action_cost or options.metrics),
        f"{source.name}: a log of pairs has only winners. Drop costs, metrics and guardrails.",
    )
    require(
        layout.logging != "estimate" or not layout.get("candidates"),
        f"{source.name}: --logging estimate counts how often each pair occurs, so every row must "
        "offer all actions. Give the pairs' propensities, or --logging uniform.",
    )


def check_winner(checks: RowValidator, layout: Layout) -> None:
    if column := layout.get("winner"):
        unknown = checks.frame[layout.columns["reward"]].is_null().to_numpy()
        remedy = "Give the id of the winner, or one of a, b and tie"
        checks.flag(unknown, column, "names neither action of its pair", remedy)


def with_rival(checks: RowValidator, batch: Batch, layout: Layout, actions: Vocabulary) -> Batch:
    """The rival's outcome is a side reward, so that a learner can be taught both."""
    column = layout.columns["rival"]
    rival = actions.index(as_ids(checks.present(column)))
    match = (batch.candidates == rival[:, None]) & batch.offered
    checks.flag(~match.any(axis=1), column, "is not among the row's candidates")
    checks.flag(rival == batch.action, column, "is the row's own action", "Leave that row out")
    remedy = "Give 1 for a win, 0 for a loss and 0.5 for a tie, or use the role winner"
    outside = (batch.reward < 0) | (batch.reward > 1)
    checks.flag(outside, layout.columns["reward"], "is outside 0 to 1", remedy)
    return as_pairs(batch, batch.logged, match.argmax(axis=1), batch.reward)


def as_pairs(batch: Batch, first: Ints, second: Ints, won: Floats) -> Batch:
    """The rows as comparisons of the candidates at these two places."""
    rows, side = np.arange(len(batch)), np.full(batch.candidates.shape, np.nan)
    side[rows, second] = 1 - won
    return replace(
        batch,
        logged=first,
        action=batch.candidates[rows, first],
        reward=won,
        gross_reward=won,
        side_rewards=side,
        rival=second[:, None],
    )


def rival_actions(batch: Batch) -> Ints:
    return batch.at_rival(batch.candidates)


@dataclass(frozen=True)
class PairShares:
    """How much of a log each pair is, in either order. `keys` are sorted."""

    keys: Ints
    shares: Floats

    @classmethod
    def count(cls, batches: Iterable[Batch]) -> "PairShares":
        events = Counter[int]()
        for batch in batches:
            keys, group = np.unique(_keys(batch), return_inverse=True)
            events.update(dict(zip(keys.tolist(), np.bincount(group, batch.weight), strict=True)))
        keys = np.array(sorted(events), np.int64)
        return cls(keys, np.array([events[key] for key in keys.tolist()]) / events.total())

    def of(self, batch: Batch) -> Floats:
        """An invalid row's pair was not counted, and gets another's share."""
        places = self.keys.searchsorted(_keys(batch))
        return np.append(self.shares, 1.0)[places]


def _keys(batch: Batch) -> Ints:
    rival = rival_actions(batch)
    return np.asarray((np.minimum(batch.action, rival) << 32) + np.maximum(batch.action, rival))
