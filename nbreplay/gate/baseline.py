"""A baseline: what a policy chose on each row of a log, small enough to keep in git."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from nbreplay.arrays import Array, Floats, Singles
from nbreplay.errors import InputError, first_line, require
from nbreplay.storage.access import require_permission
from nbreplay.storage.atomic import whole_folder
from nbreplay.storage.formats import Versioned, decode
from nbreplay.storage.guard import Folder
from nbreplay.storage.paths import PathLike

BASELINE_FORMAT = 1
ENTRIES = _ABOUT, _DECISIONS = "baseline.json", "decisions.parquet"
_DROPPED_BITS = 11
PRECISION = 2.0 ** (_DROPPED_BITS - 23)
UPDATE = "Record it with `nbreplay check --update`, on the code that you want to compare with."


class BaselineRecord(Versioned, omit_defaults=True):
    """The contents of baseline.json. With no date, version or path, only the policy changes it.

    Attributes:
        value: the headline estimate; None if the log could not give one.
        draws: whether the policy draws actions, or only gives π of the logged one.
        settings: all that decides which rows there are, and what a value means.
        columns: the digest of each column of the log.
        kept_rows, decisions: digests of which rows were replayed, and of decisions.parquet.
        sorted_key: whether it had a `user_key`, whose parts were in the order of their names.
        bias_gradients: under `pbm`, the gradient in the estimated position bias of its value of
            the reward, under the key "", and of each guardrail's metric.
    """

    policy: str
    learns: bool
    draws: bool
    value: float | None
    unsupported: float
    weights_off: bool
    rows: int
    seed: int
    repeats: int
    settings: dict[str, Any]
    columns: dict[str, str]
    kept_rows: str
    decisions: str
    sorted_key: bool = False
    bias_gradients: dict[str, list[float]] = {}


@dataclass(frozen=True)
class Choices:
    """The decisions, [repeats, rows]: the candidate that was drawn, and π of the logged one."""

    chosen: Array
    probability: Singles

    @classmethod
    def empty(cls, repeats: int, rows: int) -> "Choices":
        return cls(np.zeros((repeats, rows), "<i4"), np.zeros((repeats, rows), "<f4"))

    def digest(self) -> str:
        found = hashlib.sha256(self.chosen.data)
        found.update(self.probability.data)
        return found.hexdigest()[:32]


@dataclass(frozen=True)
class Baseline:
    """What a policy chose on a log, and the description of that."""

    about: BaselineRecord
    choices: Choices


def rounded(probability: Floats) -> Singles:
    """To 12 bits, a relative 0.01%: that halves the file, and hides the last digits' noise."""
    bits = np.where(np.abs(probability) < 1e-30, 0, probability).astype(np.float32).view(np.uint32)
    half = np.uint32(1 << (_DROPPED_BITS - 1))
    return np.asarray(((bits + half) >> _DROPPED_BITS << _DROPPED_BITS).view(np.float32))


def read_baseline(path: PathLike) -> Baseline:
    folder = Path(path)
    require_permission(*(folder / entry for entry in ENTRIES))
    require((folder / _ABOUT).is_file(), f"there is no baseline at {path}. {UPDATE}")
    try:
        if_newer = f"a newer nbreplay wrote the baseline {path}."
        about = decode((folder / _ABOUT).read_bytes(), BaselineRecord, BASELINE_FORMAT, if_newer)
        with pq.ParquetFile(folder / _DECISIONS) as file:
            table = file.read()
        arrays = (
            np.stack([table[f"{name}_{repeat}"].to_numpy() for repeat in range(about.repeats)])
            for name in ("chosen", "probability")
        )
        choices = Choices(*arrays)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, pa.ArrowException) as error:
        raise InputError(_damaged(path, first_line(error))) from error
    whole = choices.digest() == about.decisions and choices.chosen.shape[1] == about.rows
    require(whole, _damaged(path, "its two files do not belong together"))
    return Baseline(about, choices)


def _damaged(path: PathLike, cause: str) -> str:
    return f"the baseline {path} is damaged ({cause}). Restore it from git. Or else: {UPDATE}"


def baseline_output(path: PathLike) -> Folder:
    """For the guard."""
    folder = Path(path)
    only_hidden = folder.is_dir() and not any(folder.glob("[!.]*"))
    is_ours = only_hidden or any((folder / entry).is_file() for entry in ENTRIES)
    return Folder(path, "baseline", ENTRIES, is_ours)


def write_baseline(path: PathLike, baseline: Baseline) -> str:
    """Returns "recorded", or "unchanged" if the same one is there, which is then not touched."""
    try:
        if read_baseline(path).about == baseline.about:
            return "unchanged"
    except InputError:
        pass
    columns = {
        f"{name}_{repeat}": values
        for name, arrays in vars(baseline.choices).items()
        for repeat, values in enumerate(arrays)
    }
    with whole_folder(path, ENTRIES) as folder:
        text = msgspec.json.format(msgspec.json.encode(baseline.about))
        (folder / _ABOUT).write_bytes(text + b"\n")
        options = {"compression": "zstd", "write_statistics": False, "store_schema": False}
        pq.write_table(pa.table(columns), folder / _DECISIONS, **options)
    return "recorded"
