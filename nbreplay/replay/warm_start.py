"""Opening the log that learners are trained on before the evaluation begins."""

from dataclasses import replace
from typing import Any

import numpy as np

from nbreplay.data.log import Log
from nbreplay.data.schema import ROLES, find_column
from nbreplay.data.source import open_source
from nbreplay.errors import require

_NEEDED = ("action", "reward", "context", "user", "arm_features")


def open_warm_start(warm: Any, log: Log) -> Log:
    """It is read with the evaluated log's roles, features, items and encoding, and no filter."""
    source, layout = open_source(warm), log.layout
    shared = {file.resolve() for file in source.files} & {f.resolve() for f in log.source.files}
    require(not shared, f"{source.name}: {_OWN_ROWS}")
    roles = {role: layout.get(role) or "" for role in ROLES}
    roles = {
        r: c if r in _NEEDED or find_column(c, source.schema) else "" for r, c in roles.items()
    }
    roles |= dict.fromkeys(("propensity", "logging_probs", "expected_rewards"), "")
    if log.options.user_key:
        roles["user"] = ""
    options = replace(log.options, map=roles, features=layout.features, items=None, where=None)
    opened = Log(source, options, like=log, need_propensities=False)
    require(
        opened.catalog.widths == log.catalog.widths,
        f"{source.name}: its vectors have the lengths {opened.catalog.widths}, and the evaluated "
        f"log's {log.catalog.widths}. Warm-start from a log with the same features.",
    )
    require(not _same_rows(opened, log), f"{source.name}: {_OWN_ROWS}")
    return opened


def _same_rows(warm: Log, log: Log) -> bool:
    """Whether it is a copy: equal counts first, since comparing the rows takes a pass."""
    if warm.survey.rows != log.survey.rows or not np.isclose(
        warm.survey.reward_sum, log.survey.reward_sum
    ):
        return False
    pairs = zip(*(each.batches(features=True, size=4096) for each in (warm, log)), strict=False)
    fields = ("action", "reward", "context")
    return all(np.array_equal(getattr(a, f), getattr(b, f)) for a, b in pairs for f in fields)


_OWN_ROWS = (
    "--warm-start holds rows of the evaluated log, so a policy would be judged on rewards that "
    "it has already seen. Warm-start from earlier rows, kept in another file."
)
