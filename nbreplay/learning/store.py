"""The training rows, encoded once and shuffled on disk, so that learners can go over them often.

Each row goes to one of several files at random, and one file is in memory at a time.
"""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from nbreplay.arrays import Array, Mask
from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.errors import require
from nbreplay.kernels.random import Stream
from nbreplay.learning.outcomes import TrainingOutcomes
from nbreplay.policies.learned.policies import Standardiser
from nbreplay.replay.progress import Advance

_FILE_BYTES = 1 << 26
_VALIDATION, _MOST_VALIDATION_ROWS = 0.2, 200_000
_FEWEST_USERS, _FEWEST_ROWS = 50, 5
_LARGEST_SINGLE = 1e30


def record_type(log: Log, outcomes: int) -> np.dtype:
    """A row as it is stored. The names are those of `Batch`, and of `TrainingOutcomes`."""
    width = log.shape.most_candidates
    fields = [
        ("context", np.float32, (log.context_width,)),
        ("arm_lists", np.float32, (width, log.own_arm_width)),
        ("candidates", np.int32, (width,)),
        ("predicted", np.float32, (width, outcomes)),
        ("seen", np.float32, (outcomes,)),
        ("propensity", np.float32),
        ("weight", np.float32),
        ("logged", np.int32),
        ("slot", np.int32),
        ("supported", np.bool_, (width,)),
        ("validates", np.bool_),
    ]
    return np.dtype(fields, align=True)


def require_room(log: Log, outcomes: int, folder: Path) -> None:
    needed = log.statistics.rows * record_type(log, outcomes).itemsize
    free = shutil.disk_usage(folder).free
    require(
        needed < free,
        f"{log.name}: its training rows would take {needed / 1e9:,.1f} GB beside the output, and "
        f"{free / 1e9:,.1f} GB are free. Write to another disk, or use fewer rows with --where.",
    )


class RowStore:
    """The stored rows. A fifth of them, up to a bound, are for validation, and stay in memory.

    Attributes:
        items: the standardised item table.
        is_complete: whether `predicted` has each candidate's true outcomes.
        played: [actions] whether some row has played each.
    """

    def __init__(
        self, log: Log, outcomes: TrainingOutcomes, folder: Path, seed: int, advance: Advance
    ) -> None:
        self._type, self.rows = record_type(log, len(outcomes)), log.statistics.rows
        size = self.rows * self._type.itemsize
        self._files = [folder / str(number) for number in range(-(-size // _FILE_BYTES))]
        self._loaded: tuple[Path, Array] | None = None
        self._standardise = Standardiser(log.scalings, log.items)
        self.items = self._standardise.items.astype(np.float32)
        self.is_complete = log.layout.is_full_information
        self.played = log.statistics.plays > 0
        share = min(_VALIDATION, _MOST_VALIDATION_ROWS / self.rows, _FILE_BYTES / size)
        users = log.statistics.users
        self._by_user = users is not None and len(users) * share >= _FEWEST_USERS * _VALIDATION
        self._share, self._seed, kept = share, seed, []
        for file in self._files:
            file.touch()
        columns = [*outcomes.reads, *log.layout.named(["logging_probs"])]
        for batch in log.batches(features=True, columns=columns):
            records = self._records(batch, outcomes, log.statistics.events / self.rows)
            records["validates"] = self.validates(batch)
            kept.append(records[records["validates"]])
            self._append(records, Stream(seed, "files").uniform(batch.row) * len(self._files))
            advance(len(batch))
        self.validation = np.concatenate(kept, dtype=self._type)
        require(
            _FEWEST_ROWS <= len(self.validation) <= self.rows - _FEWEST_ROWS,
            f"{log.name}: {self.rows:,} rows are left to train on, which is too few to choose a "
            "policy by some of them. Use a longer log.",
        )

    def validates(self, batch: Batch) -> Mask:
        """Which of these rows are for validation."""
        unit = batch.user if self._by_user else batch.first_row
        return Stream(self._seed, "validation").uniform(unit) < self._share

    def _records(self, batch: Batch, outcomes: TrainingOutcomes, mean_weight: float) -> Array:
        records = np.zeros(len(batch), self._type)
        inputs = self._standardise(batch.context, batch.candidates, batch.arm_lists)
        records["context"] = inputs.context.clip(-_LARGEST_SINGLE, _LARGEST_SINGLE)
        records["arm_lists"] = inputs.arm_lists.clip(-_LARGEST_SINGLE, _LARGEST_SINGLE)
        records["seen"], records["predicted"] = outcomes.seen(batch), outcomes.predicted(batch)
        for name in ("candidates", "propensity", "logged", "slot"):
            records[name] = getattr(batch, name)
        records["weight"] = batch.weight / mean_weight
        possible = batch.logging_probs > 0 if batch.logging_probs.size else True
        records["supported"] = batch.offered & possible & self.played[batch.candidates]
        return records

    def _append(self, records: Array, places: Array) -> None:
        number = places.astype(np.int64)
        ends = np.bincount(number, minlength=len(self._files)).cumsum()
        parts = np.split(records[np.argsort(number, kind="stable")], ends[:-1])
        for file, part in zip(self._files, parts, strict=True):
            with open(file, "ab") as opened:
                opened.write(part.tobytes())

    def _read(self, file: Path) -> Array:
        if self._loaded is None or self._loaded[0] != file:
            self._loaded = None
            self._loaded = file, np.fromfile(file, self._type)
        return self._loaded[1]

    def chunks(self, with_validation: bool, size: int = 4096) -> Iterator[Array]:
        """One pass over the rows."""
        for file in self._files:
            records = self._read(file)
            for start in range(0, len(records), size):
                part = records[start : start + size]
                yield part if with_validation else part[~part["validates"]]

    def minibatches(
        self, with_validation: bool, size: int, rng: np.random.Generator
    ) -> Iterator[Array]:
        """Pass after pass, each in a new order."""
        while True:
            for number in rng.permutation(len(self._files)):
                records = self._read(self._files[number])
                order = rng.permutation(np.flatnonzero(~records["validates"] | with_validation))
                for rows in np.array_split(order, max(round(len(order) / size), 1)):
                    if len(rows):
                        yield records.take(rows)
