"""What a user should know about how a log's rows were read, by the kind of fault."""

import re
from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from nbreplay.data.reading.continuous import about_fractions, many_fractions
from nbreplay.data.reading.shape import LogShape
from nbreplay.data.reading.statistics import LogStatistics
from nbreplay.data.rewards.pairs import ESTIMATED
from nbreplay.data.schema.roles import Layout
from nbreplay.errors import listing

_SELDOM = 10
"""Ids are played more often than this, on average."""
_BIASED = "If they are not like the other rows, the estimates are biased"


def by_cause(skipped: Mapping[str, int]) -> str:
    return "; ".join(f"{n:,} where {why}" for why, n in skipped.items())


def about_rows(
    name: str, layout: Layout, shape: LogShape, statistics: LogStatistics, filtered: Sequence[str]
) -> Iterator[tuple[str, str]]:
    """`filtered` names the columns that `--where` reads."""
    if skipped := statistics.skipped:
        count = f"{skipped.total():,} invalid rows of {name}"
        yield "invalid", f"Skipped {count}: {by_cause(skipped)}. {_BIASED}: fix them."
    if layout.skipped:
        yield (
            "invalid",
            f"{name} lacks {sum(layout.skipped.values()):,} invalid rows that --on-invalid skip "
            f"dropped when it was written: {by_cause(layout.skipped)}. {_BIASED}: fix them, and "
            "import it again.",
        )
    if statistics.backwards:
        yield (
            "time",
            f"Time runs backwards, first at {statistics.backwards}. Rows are replayed as stored, "
            "so a learner would see the future: sort the log by time, as `nbreplay import table "
            "--sort` does.",
        )
    if statistics.unknown_time:
        yield (
            "time",
            f"Column {layout.get('timestamp')!r} holds {statistics.unknown_time!r}, which is not a "
            "time in a known form, so the rows' order was not checked. Convert it with `nbreplay "
            "import table --time-format`, or ignore it with --map timestamp=.",
        )
    if used := [column for column in filtered if column in layout.outcome_columns]:
        yield (
            "propensities",
            f"--where selects rows by {listing(used)}, which is known only after the choice. The "
            "propensities no longer describe these rows: filter on the context instead.",
        )
    if shape.first_position and shape.top_slots.zeros:
        yield (
            "slots",
            f"Column {layout.get('position')!r} has the position 0 in only "
            f"{shape.top_slots.zeros:,} rows, and 1 in {shape.top_slots.ones:,}. So 1 is taken as "
            "the top slot, and those rows count as shown there. Fix them, or leave them out with "
            "--where.",
        )
    if layout.has_pairs and layout.logging == "estimate":
        yield "propensities", ESTIMATED
    if statistics.loggers:
        yield from (("loggers", text) for text in statistics.loggers.warnings())
    is_text = shape.actions.dtype == pl.String and not layout.get("candidates")
    if is_text and _SELDOM * len(shape.actions) > statistics.rows and many_fractions(shape.actions):
        yield "actions", f"Each is taken as an id, but {about_fractions(layout.action_column)}"
    if re.fullmatch(r"(?i)(_label_)?(cost|loss)", reward := layout.columns["reward"].strip()):
        yield (
            "reward",
            f"The reward is column {reward!r}, and higher counts as better. If lower is better, "
            f"give --map reward=-{reward}.",
        )


def about_repeats(layout: Layout) -> str:
    uniform = (
        "The logger is taken to be uniform over the distinct actions. If it drew from the list's "
        "entries, give their probability in a column `propensity`, and drop --logging uniform."
    )
    stated = (
        "A propensity that is one over the list's length, or that entry's in `logging_probs`, is "
        "added up over the action's entries. Any other must be that of the action."
    )
    return (
        f"Some rows of column {layout.get('candidates')!r} list an action twice, which counts "
        "once. " + (uniform if layout.logging == "uniform" else stated)
    )
