"""What the columns of a file of decisions mean, by their names and types."""

from dataclasses import dataclass

import polars as pl

from nbreplay.arrays import inner, is_list, is_number
from nbreplay.data.ids import can_be_id
from nbreplay.data.log import Log
from nbreplay.data.schema.roles import find_column, list_of
from nbreplay.data.side_tables.items import UNNAMED_INDEX
from nbreplay.data.source import Source
from nbreplay.errors import InputError, listing, require

RANKING = "ranking"
"""The form that puts some or all of the actions in order."""

_TYPES = {
    "action": can_be_id,
    "actions": list_of(can_be_id),
    "score": is_number,
    "scores": list_of(is_number),
    "probability": is_number,
    "probabilities": list_of(is_number),
    "rank": is_number,
}
_FORMS = {
    frozenset({"action"}): "action",
    frozenset({"scores"}): "scores",
    frozenset({"probabilities"}): "probabilities",
    frozenset({"probability"}): "logged-probability",
    frozenset({"action", "score"}): RANKING,
    frozenset({"action", "rank"}): RANKING,
    frozenset({"actions"}): RANKING,
    frozenset({"actions", "scores"}): RANKING,
}


@dataclass(frozen=True)
class Key:
    """What joins the file to the log. `unit` is "event" or "user"."""

    unit: str
    in_file: str
    in_log: str


@dataclass(frozen=True)
class Form:
    """How the file states its decisions.

    Attributes:
        holds: as for the policy `column`, or `RANKING`.
        columns: the file's columns by their meaning, such as "action" and "score".
    """

    holds: str
    columns: dict[str, str]


def id_columns(log: Log) -> list[str]:
    """The names under which a file may hold ids."""
    roles = ["event_id", "user"] if log.layout.continuous else ["event_id", "user", "action"]
    return [*log.layout.named(roles), *roles]


def find_key(source: Source, log: Log) -> Key:
    """The event id, or the user where the file has no event id."""
    for role, unit in (("event_id", "event"), ("user", "user")):
        in_file, in_log = _role_column(role, source, log), log.layout.get(role)
        if in_file is not None:
            require(
                in_log is not None,
                f"{source.name} has a decision for each {unit}, and {log.name} has no {unit} ids. "
                f"Name their column with --map {role}=COLUMN.",
            )
            return Key(unit, in_file, str(in_log))
    event, user = (log.layout.get(role) or role for role in ("event_id", "user"))
    unmapped = not log.layout.named(["event_id", "user"])
    remedy = " Name such a column of the log with --map event_id=COLUMN or user=COLUMN." * unmapped
    raise InputError(
        f"{source.name}: it needs event ids in a column {event!r}, or else users in a column "
        f"{user!r}. The columns are {listing(source.schema)}.{remedy}"
    )


def _role_column(role: str, source: Source, log: Log) -> str | None:
    """The file's column that is named like the log's, or like the role."""
    like_the_log = find_column(log.layout.get(role) or role, source.schema)
    return like_the_log or find_column(role, source.schema)


def find_form(source: Source, log: Log, key: Key) -> Form:
    if log.layout.continuous:
        return _continuous_form(source, log, key)
    named = _by_meaning(source, log, key)
    if "rank" in named and (set(named) != {"action", "rank"} or not _repeats(source, key)):
        # Beside a score it adds nothing, and beside an id's only action it orders nothing.
        del named["rank"]
    typed = all(_TYPES[name](source.schema[column]) for name, column in named.items())
    if frozenset(named) not in _FORMS or not typed:
        raise InputError(
            f"{source.name}: beside the {key.unit} id it must have just one of these: `action`; "
            "`action` and a `score` or `rank`, with a row for each; a list of `actions`, the best "
            "first; a list of `scores` or of `probabilities`; or the logged action's "
            f"`probability`. The columns are {listing(source.schema)}."
        )
    form = Form(_FORMS[frozenset(named)], named)
    require(
        "actions" not in named or not log.layout.facets,
        f"{source.name}: the actions of {log.name} are combinations, so a list could be one action "
        "or several in order. Give a list of `scores`, with an entry for each combination.",
    )
    if key.unit == "user":
        _require_fit_for_users(form, source, log)
    return form


def _continuous_form(source: Source, log: Log, key: Key) -> Form:
    others = _beside_ids(source, log, key)
    column = find_column("action", others) or find_column(log.layout.action_column, others)
    column = column or (others[0] if len(others) == 1 else None)
    require(
        column is not None and is_number(source.schema[column]),
        f"{source.name}: the actions of {log.name} are continuous, so beside the {key.unit} id it "
        f"must have a column `action` of numbers. The columns are {listing(source.schema)}.",
    )
    return Form("action", {"action": str(column)})


def _beside_ids(source: Source, log: Log, key: Key) -> list[str]:
    ids = key.in_file, _role_column("user", source, log), UNNAMED_INDEX
    return [column for column in source.schema if column not in ids]


def _by_meaning(source: Source, log: Log, key: Key) -> dict[str, str]:
    schema, others = source.schema, _beside_ids(source, log, key)
    named = {name: column for name in _TYPES if (column := find_column(name, others))}
    if not named.keys() & {"action", "actions"}:
        column = find_column(log.layout.columns["action"], others)
        if column := column or _lone_action(schema, others, named):
            named["action"] = column
    for one, several in (("action", "actions"), ("score", "scores")):
        if one in named and several not in named and is_list(schema[named[one]]):
            named[several] = named.pop(one)
    if "action" in named:
        # Beside the chosen action, such a list is what was on offer.
        named.pop("actions", None)
    return named


def _lone_action(schema: pl.Schema, others: list[str], named: dict[str, str]) -> str | None:
    """A single column of ids, alone or beside a score or a rank, can only be the action."""
    rest = [column for column in others if column not in named.values()]
    ranks = named.keys() <= {"score", "rank"} and all(is_number(schema[c]) for c in named.values())
    if len(rest) != 1 or not ranks:
        return None
    dtype = schema[rest[0]]
    # Floats could be probabilities, and a list of numbers could be scores.
    could_be_other = inner(dtype) != pl.String if is_list(dtype) else dtype.is_float()
    return None if could_be_other else rest[0]


def _repeats(source: Source, key: Key) -> bool:
    return pl.concat(source.read([key.in_file]))[key.in_file].n_unique() < source.rows


def _require_fit_for_users(form: Form, source: Source, log: Log) -> None:
    """A user's decision must mean the same on each of that user's rows."""
    cause = None
    if form.holds == "logged-probability":
        cause = "the logged action's probability differs from row to row"
    elif form.holds in ("scores", "probabilities") and log.layout.get("candidates"):
        cause = "its lists follow the candidates, which can differ from row to row"
    elif form.holds == "action" and log.statistics.slots > 1:
        cause = f"one action cannot fill {log.statistics.slots} slots"
    require(
        cause is None,
        f"{source.name} has a decision for each user, but {cause}. Give event ids, or an `action` "
        "and a `score` in a row for each of a user's actions.",
    )
