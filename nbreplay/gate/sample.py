"""`sample`: a fixed part of a log that is large enough for a margin."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from nbreplay.data.ids import as_ids
from nbreplay.data.log import Log
from nbreplay.data.schema.footer import Written, write_log
from nbreplay.data.schema.roles import LogOptions
from nbreplay.data.source import ROW
from nbreplay.errors import InputError, require
from nbreplay.estimators.design.power import detectable
from nbreplay.estimators.intervals import reward_range
from nbreplay.gate.noninferiority import rows_for
from nbreplay.kernels.hashing import hash_fraction
from nbreplay.storage.arguments import plain_arguments
from nbreplay.storage.guard import refuse_overwrite
from nbreplay.storage.paths import PathLike

_LUCK = 1.4
"""The spread between five repeats of a learner adds about this much to the variance."""


@plain_arguments
def sample(
    log: Any,
    output: PathLike,
    *,
    margin: float = 0.02,
    changed: float = 1.0,
    rows: int | None = None,
    map: Mapping[str, str] | None = None,
    features: Sequence[str] | None = None,
    items: Any = None,
    logging: str | None = None,
    logging_temperature: float | None = None,
    where: str | None = None,
    on_invalid: str = "stop",
    user_key: Sequence[str] | None = None,
    continuous: tuple[float, float] | None = None,
    all_items: bool = False,
) -> Written:
    """Write a smaller log, which is still long enough for the gate to decide on.

    It keeps the rows of those users whose hash is under a threshold, in their order.

    Without users the hash is of the impression, the event id or the row's number. A smaller
    sample is always part of a larger one. The other keywords are those of `evaluate`.

    Args:
        margin: the relative loss that a check on the sample must be able to decide.
        changed: the largest share of decisions that a change to the policy will alter.
        rows: about this many rows, whatever the margin asks for.

    Examples:
        >>> log = nbreplay.simulate("linear", "log.parquet", rows=2000, actions=3, dim=4).path
        >>> small = nbreplay.sample(log, "small.parquet", rows=500)
        >>> 400 < nbreplay.inspect("small.parquet").rows < 600
        True
    """
    require(0 < margin < 1, "--margin must be between 0 and 1. A margin of 2% is 0.02.")
    require(0 < changed <= 1, "--changed must be over 0 and at most 1.")
    require(rows is None or rows >= 1, "--rows must be at least 1.")
    refuse_overwrite(output, [log, items])
    options = LogOptions(
        map=map,
        features=features,
        items=items,
        logging=logging,
        logging_temperature=logging_temperature,
        where=where,
        on_invalid=on_invalid,
        continuous=continuous,
        all_items=all_items,
        price=0.0,
        user_key=user_key,
    )
    opened = Log(log, options)
    require(
        opened.layout.logging != "estimate" or rows is not None,
        "without logged propensities a sample cannot be sized for a margin. Give --rows.",
    )
    require(
        not opened.layout.continuous or rows is not None,
        "with continuous actions a sample cannot be sized for a margin. Give --rows.",
    )
    value = abs(opened.mean_reward)
    per_row = (math.inf, math.inf) if opened.layout.continuous else _row_noise(opened, changed)
    needed = rows_for(margin * value, *per_row) if math.isfinite(sum(per_row)) else None
    share = (rows or needed or math.inf) / opened.statistics.rows
    kept = write_log(output, _frames(opened, share), opened.own_layout)
    found = opened.warnings()
    if needed is not None and (rows or opened.statistics.rows) < needed:
        found.append(
            f"A margin of {100 * margin:g}% takes about {needed:,} rows. With {kept:,}, a change "
            f"to {changed:.0%} of the decisions can be judged to about "
            f"{detectable(kept, *per_row) / value:.1%}. Smaller changes need fewer: see --changed."
        )
    elif not value:
        found.append("The mean reward is 0, so no relative margin can be resolved.")
    return Written(str(output), kept, opened.action_count, found)


def _row_noise(log: Log, changed: float) -> tuple[float, float]:
    """One row's variance and jump in the difference of two policies that pick any two actions."""
    statistics, noise, weight = log.statistics, 0.0, 0.0
    for batch in log.batches(features=False, logged_only=True):
        noise += float(np.square(batch.weight * (batch.reward - log.mean_reward)).sum())
        weight += float(batch.weight @ (1 / (batch.propensity**2 * log.offered(batch))))
    low, high = reward_range(
        statistics.lowest_reward, statistics.highest_reward, statistics.binary, None
    )
    variance, weight = noise * statistics.rows / statistics.events**2, weight / statistics.events
    if log.layout.is_full_information:
        weight = 1.0
    return _LUCK * 2 * changed * weight * variance, (high - low) * weight


def _frames(log: Log, share: float) -> Iterator[pl.DataFrame]:
    names, held, written = log.own_columns, list[pl.DataFrame](), 0
    key = [*log.layout.named(["user", "impression", "event_id"]), ROW][0]
    for batch in log.batches(features=False, columns=names, logged_only=True):
        ids = as_ids(batch.frame[key]).cast(pl.String).fill_null(batch.frame[ROW].cast(pl.String))
        held.append(batch.frame[names].filter(hash_fraction(ids) < share))
        if (height := sum(frame.height for frame in held)) >= 1 << 15:
            yield pl.concat(held)
            held, written = [], written + height
    if any(frame.height for frame in held):
        yield pl.concat(held)
    elif not written:
        raise InputError(f"{log.name}: no user falls into so small a sample. Ask for more rows.")
