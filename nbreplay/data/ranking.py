"""The actions that a user's model puts in order, which may be only its best few."""

import numpy as np
import polars as pl

from nbreplay.arrays import Floats, Ints, flatten, numbers, pad_rows, read_only
from nbreplay.data.batch import Batch
from nbreplay.data.ids import Vocabulary, as_ids
from nbreplay.data.validation import RowValidator
from nbreplay.errors import listing, require
from nbreplay.kernels.jit import cached_kernel

UNSCORED = -np.inf
"""The score of a candidate that the file leaves out. It ranks below all that it has."""
_LONGEST_SHORTLIST = 50


class Ranking:
    """A score for some pairs of a key, which is an event or a user, and an action.

    Args:
        checks: holds the file's rows.
        columns: the file's columns by their meaning.
        keys: the index of each row's key.

    Attributes:
        unknown: the file's actions that the log does not have.
    """

    def __init__(
        self, checks: RowValidator, columns: dict[str, str], keys: Ints, actions: Vocabulary
    ) -> None:
        read = _from_lists if "actions" in columns else _from_rows
        rows, ids, scores = read(checks, columns)
        pairs = pl.DataFrame({"key": keys[rows], "action": as_ids(ids)})
        again = ~pairs.select(pl.struct(pl.all())).to_series().is_first_distinct().to_numpy()
        repeated = np.isin(np.arange(len(keys)), rows[again])
        column = columns.get("actions") or columns["action"]
        checks.flag(repeated, column, "repeats an id with the same action", "Keep one of them")
        checks.stop()
        self._width, places = len(actions) + 1, actions.index(ids)
        self.unknown = ids.filter(places < 0).drop_nulls().unique(maintain_order=True)
        codes = self._codes(keys[rows], places)[places >= 0]
        order = np.argsort(codes)
        # The last entry is past every code, so that any search ends on an entry.
        self._scored = np.append(codes[order], np.iinfo(np.int64).max)
        self._scores = np.append(scores[places >= 0][order], UNSCORED)

    def _codes(self, key: Ints, action: Ints) -> Ints:
        return key * self._width + action + 1

    def counts(self, keys: int) -> Ints:
        """[keys] how many of the log's actions each one scores."""
        return np.bincount(self._scored[:-1] // self._width, minlength=keys)

    def best(self, keys: int, slots: int) -> Ints | None:
        """[keys, any number] the actions that could fill a slot, then -1. None if too many."""
        key, place = np.divmod(self._scored[:-1], self._width)
        scored = pl.DataFrame({"key": key, "action": place - 1, "score": self._scores[:-1]})
        top = scored.filter(pl.col("score").rank("min", descending=True).over("key") <= slots)
        counts = np.bincount(top["key"].to_numpy(), minlength=keys)
        if counts.min() < slots or counts.max() > _LONGEST_SHORTLIST:
            return None
        return pad_rows(top["action"].to_numpy(), counts, int(counts.max()), -1)

    def scores(self, keys: Ints, batch: Batch) -> Floats:
        """[n, K] each candidate's score under its row's key, or `UNSCORED`."""
        wanted = self._codes(keys[:, None], batch.candidates)
        found = self._scored.searchsorted(wanted)
        return np.where(self._scored[found] == wanted, self._scores[found], UNSCORED)


def scores_of_lists(lists: pl.Series, batch: Batch, actions: Vocabulary) -> Floats:
    """[n, K] minus each candidate's rank in its row's list of ids, or `UNSCORED`.

    An id that is not on offer is passed over, and a repeated one counts where it comes first.
    """
    ids, lengths = flatten(lists)
    known = actions.index(ids)
    require(
        bool((known >= 0).any()) or not len(ids),
        f"the log has none of the actions that it ranks, such as {ids.head(1).to_list()}. Spell "
        f"the ids as the log does: {listing(actions.ids, 5)}.",
    )
    ranked = pad_rows(known, lengths, int(lengths.max()), -1)
    scores = np.full(batch.candidates.shape, UNSCORED)
    _score_by_rank(read_only(ranked), batch.candidates, np.full(len(actions) + 1, UNSCORED), scores)
    return scores


@cached_kernel
def _score_by_rank(ranked: Ints, candidates: Ints, by_action: Floats, out: Floats) -> None:
    for i in range(len(out)):
        for rank in range(ranked.shape[1] - 1, -1, -1):
            by_action[ranked[i, rank]] = -1.0 - rank
        for b in range(out.shape[1]):
            out[i, b] = by_action[candidates[i, b]] if candidates[i, b] >= 0 else UNSCORED
        for action in ranked[i]:
            by_action[action] = UNSCORED


def _from_rows(checks: RowValidator, columns: dict[str, str]) -> tuple[Ints, pl.Series, Floats]:
    """Each entry's row in the file, its action and its score. The lowest rank is the best."""
    by_score = "score" in columns
    scores = checks.numbers(columns["score"]) if by_score else -checks.numbers(columns["rank"])
    return np.arange(len(scores)), checks.frame[columns["action"]], scores


def _from_lists(checks: RowValidator, columns: dict[str, str]) -> tuple[Ints, pl.Series, Floats]:
    """The same for a list of actions, which has the best first unless it comes with scores."""
    ids, lengths = flatten(checks.present(columns["actions"], "Give a list, which may be empty"))
    rows = np.repeat(np.arange(len(lengths)), lengths)
    if "scores" not in columns:
        ranks = 1.0 + np.arange(len(rows)) - (lengths.cumsum() - lengths)[rows]
        return rows, ids, -ranks
    column = columns["scores"]
    entries, counts = flatten(checks.frame[column])
    checks.flag(counts != lengths, column, "does not have one entry per action")
    checks.stop()
    scores = numbers(entries)
    broken = np.isin(np.arange(len(lengths)), rows[~np.isfinite(scores)])
    checks.flag(broken, column, "holds a null, NaN or infinity", "Give a finite number")
    return rows, ids, scores
