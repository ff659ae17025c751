"""A run's manifest.json."""

from pathlib import Path
from typing import Any

import msgspec

from nbreplay.errors import InputError, first_line, require
from nbreplay.replay.results.result import Result
from nbreplay.storage.access import require_permission
from nbreplay.storage.formats import Versioned, decode
from nbreplay.storage.layouts import MANIFEST
from nbreplay.storage.paths import PathLike

RUN_FORMAT = 1
METRIC_PREFIX = "metric_"
"""That of the trace's columns which only a report on a metric reads."""


class LogRecord(msgspec.Struct):
    """What a run records of its log.

    Attributes:
        paths: as they were given; empty for a table in memory.
        roles: each role's column.
        columns: the log's columns of single values, each with its name in log.parquet.
    """

    paths: list[str]
    fingerprint: str
    roles: dict[str, str]
    features: list[str] | None
    columns: dict[str, str]


class MetricRecord(msgspec.Struct):
    """A column that a metric reads: the width of its range, and its mean in the log."""

    span: float
    mean: float


class Measure(msgspec.Struct):
    """How regret was measured.

    Attributes:
        exact: from ground truth, and not by doubly robust scores.
        span: the most that one reward can change a row's regret by, before it is weighted.
        slates: whether the log has positions. A slot's exact regret can then be negative.
        weighted: whether a row may stand for several events.
        against_logger: whether the comparator is the logging policy, and not the best action.
        marginals: whether the trace's propensities are those of an action in its slot.
        heavy_weights: under a weighting of slates, each policy's typical weight among the rows
            that matter. No row's `reach` is less.
        bias_errors: under `pbm`, the standard error that the position bias gives each policy's
            difference from the logger.
        metrics: in the order of the trace's columns for them.
    """

    exact: bool
    span: float
    slates: bool
    weighted: bool
    against_logger: bool = False
    marginals: bool = True
    heavy_weights: list[float] = []
    bias_errors: list[float] = []
    metrics: dict[str, MetricRecord] = {}


class ClusterRecord(msgspec.Struct):
    """A run's clusters. `own` names the policies whose rows carry those that they found."""

    origin: str
    traits: dict[str, str]
    own: list[str]


class Manifest(Versioned):
    """The description of a run.

    `options` are the keywords of `evaluate`, and `command` the line that repeats the run.

    `identity` is all that the result depends on, by which `--resume` knows a finished run.

    `inputs` are the files and folders that the run was made from, and `folder` is where it was
    written, all as absolute paths. A run of an earlier release has neither.
    """

    versions: dict[str, str]
    command: str | None
    options: dict[str, Any]
    log: LogRecord
    measure: Measure
    clusters: ClusterRecord
    result: Result
    identity: dict[str, str] = {}
    inputs: list[str] = []
    folder: str | None = None

    @property
    def policies(self) -> list[str]:
        return [each.policy for each in self.result.results]

    def write(self, folder: Path) -> None:
        (folder / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(self)) + b"\n")


def read_manifest(run: PathLike) -> Manifest:
    path = Path(run) / MANIFEST
    require_permission(path)
    if not path.is_file():
        require(
            not Path(f"{Path(run)}.partial").is_dir(),
            f"{run} is not finished. Let it end, or run its command again with --resume.",
        )
        cause = f"it has no {MANIFEST}" if Path(run).exists() else "no such folder"
        raise InputError(f"{run} is not a run: {cause}. Write one with `evaluate --out RUN`.")
    try:
        if_newer = f"{run}: a newer nbreplay wrote this run."
        return decode(path.read_bytes(), Manifest, RUN_FORMAT, if_newer)
    except (OSError, msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path} cannot be read ({first_line(error)}). Copy the run again, or repeat it."
        ) from error
