"""Opening the log that learners are trained on before the evaluation begins."""

from dataclasses import replace
from typing import Any

from nbreplay.data.log import Log
from nbreplay.data.overlap import share_rows, sketch
from nbreplay.data.schema.roles import ROLES, find_column
from nbreplay.data.sources.opening import open_source
from nbreplay.errors import require

_NEEDED = ("action", "reward", "context", "user", "arm_features")


def open_warm_start(warm: Any, log: Log) -> Log:
    """It is read with the evaluated log's roles, features, items and encoding, and no filter."""
    source, layout = open_source(warm), log.own_layout
    shared = {file.resolve() for file in source.files} & {f.resolve() for f in log.source.files}
    require(not shared, f"{source.name}: {_OWN_ROWS}")
    roles = {role: layout.get(role) or "" for role in ROLES}
    roles = {
        r: c if r in _NEEDED or find_column(c, source.schema) else "" for r, c in roles.items()
    }
    roles |= dict.fromkeys(("propensity", "logging_probs", "expected_rewards"), "")
    if log.options.user_key:
        roles["user"] = ""
    options = replace(
        log.options, map=roles, features=layout.features, items=None, where=None, user_graph=None
    )
    opened = Log(source, options, splits=log.splits, like=log, need_propensities=False)
    require(
        opened.shape.widths == log.shape.widths,
        f"{source.name}: its vectors have the lengths {opened.shape.widths}, and the evaluated "
        f"log's {log.shape.widths}. Warm-start from a log with the same features.",
    )
    sketches = (sketch(each, lambda batch: batch, ()) for each in (opened, log))
    require(not share_rows(*sketches), f"{source.name}: {_OWN_ROWS}")
    return opened


_OWN_ROWS = (
    "--warm-start holds rows of the evaluated log, so a policy would be judged on rewards that "
    "it has already seen. Warm-start from earlier rows, kept in another file."
)
