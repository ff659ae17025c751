"""Joining outcomes to their decisions: by event id, or by user and time."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from nbreplay.data.importers.joins import JoinBuilder
from nbreplay.data.importers.staging import Staging
from nbreplay.data.schema.roles import find_column, require_column
from nbreplay.data.schema.suggestions import suggestion
from nbreplay.data.source import Source
from nbreplay.data.validation import LARGEST
from nbreplay.errors import InputError, require, require_choice
from nbreplay.storage.sql import literal

_RULES = {
    "stop": "max(reward)",
    "sum": "sum(reward)",
    "max": "max(reward)",
    "first": "arg_min(reward, (time, place))",
    "last": "arg_max(reward, (time, place))",
}


@dataclass(frozen=True)
class OutcomeRule:
    """The options of a join with outcomes. docs/importing.md explains each field."""

    window: str | None
    default_reward: float
    duplicates: str

    def __post_init__(self) -> None:
        require_choice("rule for --duplicates", self.duplicates, _RULES)
        require(abs(self.default_reward) < LARGEST, "--default-reward must be a finite number.")


def add_outcomes(
    builder: JoinBuilder, outcomes: Source, stated: Mapping[str, str], rule: OutcomeRule
) -> None:
    """Join the reward, and the other columns of the outcomes that `stated` maps to roles."""
    decisions, staging = builder.source, builder.staging
    reward, is_cost = _reward_column(outcomes, decisions, stated.get("reward", "reward"))
    window = _match(builder, outcomes, reward, rule, is_cost)
    _report(builder, outcomes, rule, window)
    paid = (
        f"SELECT decision, {_RULES[rule.duplicates]} AS reward, arg_min(place, (time, place)) AS "
        "first FROM counted GROUP BY decision"
    )
    value = f"coalesce(o.reward, '{float(rule.default_reward)!r}'::DOUBLE)"
    builder.join(
        f"LEFT JOIN ({paid}) AS o ON o.decision = d.place",
        {reward: f"0 - {value}" if is_cost else value},
    )
    lacking = (name for name in stated.values() if name and not find_column(name, decisions.schema))
    found = (find_column(name, outcomes.schema) for name in lacking)
    if others := [name for name in dict.fromkeys(found) if name and name != reward]:
        builder.join(
            f"LEFT JOIN {staging.draft(outcomes.read(others), others)} AS f ON f.place = o.first",
            {name: f"f.c{at}" for at, name in enumerate(others)},
        )


def _reward_column(outcomes: Source, decisions: Source, name: str) -> tuple[str, bool]:
    """The column, and whether it is a cost."""
    is_cost = name.startswith("-") and not find_column(name, outcomes.schema)
    name = name[1:] if is_cost else name
    if (column := find_column(name, outcomes.schema)) is None:
        raise InputError(
            f"{outcomes.name}: no column {name!r} for the reward. Name it with --map reward=COLUMN."
            f"{suggestion(['reward'], outcomes.schema)} If each row is a click, add a column of 1s."
        )
    require(
        not find_column(name, decisions.schema),
        f"{decisions.name} has a column {name!r}, and so do the outcomes. Rename one of them.",
    )
    return column, is_cost


def _key_column(builder: JoinBuilder, outcomes: Source, rule: OutcomeRule) -> tuple[str, bool]:
    """The decisions' column to join on, and whether it holds users, who may come again."""
    event, user = builder.roles.get("event_id"), builder.roles.get("user")
    shares_user = bool(user and find_column(user, outcomes.schema))
    if not shares_user or (event and find_column(event, outcomes.schema)):
        column = builder.role("event_id", "--outcomes")
        return column, bool(rule.window and (column == user or suggestion(["user"], [column])))
    require(
        bool(rule.window),
        f"{outcomes.name} shares no event id with {builder.source.name}. Name it with --map "
        "event_id=COLUMN, or give --window, such as 30m, to join by user and time.",
    )
    return str(user), True


def _match(
    builder: JoinBuilder, outcomes: Source, reward: str, rule: OutcomeRule, is_cost: bool
) -> str | None:
    """Define the table `matched`, with each outcome's decision and fate, and give the window's SQL.

    Where both tables have the action, it is part of the key, as slates need. An outcome that is
    joined by user belongs to that user's latest decision.
    """
    decisions, roles = builder.source, builder.roles
    column, by_user = _key_column(builder, outcomes, rule)
    own = {"event": column}
    theirs = {"event": require_column(outcomes, column, "the event id"), "reward": reward}
    if action := roles.get("action") and find_column(roles["action"], outcomes.schema):
        own["action"], theirs["action"] = roles["action"], action
    clock = builder.role("timestamp", "--window") if rule.window else roles.get("timestamp")
    if clock and rule.window:
        own["time"], theirs["time"] = clock, require_column(outcomes, clock, "--window")
    elif clock and rule.duplicates in ("first", "last") and find_column(clock, outcomes.schema):
        theirs["time"] = require_column(outcomes, clock, "--duplicates")
    builder.define_keys("decided", decisions, own)
    builder.define_keys("seen", outcomes, theirs)
    keys = ["event", "action"] if action else ["event"]
    slates = "or for slates give the outcomes the action's column too."
    if by_user:
        again = f"the user {{}} has two decisions at one time. Keep one of them, {slates}"
        builder.refuse_repeats("decided", ", ".join([*keys, "time"]), decisions, again)
    else:
        again = f"the event {{}} comes again. Keep one row per event, {slates}"
        builder.refuse_repeats("decided", ", ".join(keys), decisions, again)
    clocks = decisions.schema.get(clock or ""), outcomes.schema.get(theirs.get("time", ""))
    window, timing = _window(builder.staging, rule.window, *clocks), "'counted'"
    if window:
        timing = (
            "CASE WHEN s.time < d.time THEN 'early' "
            f"WHEN s.time > d.time + {window} THEN 'late' ELSE 'counted' END"
        )
    same = " AND ".join(f"s.{key} = d.{key}" for key in keys)
    join = f"LEFT JOIN decided AS d ON {same}"
    builder.staging.database.execute(
        "CREATE TABLE matched AS SELECT s.place, s.event, d.place AS decision, "
        f"{'-reward' if is_cost else 'reward'} AS reward, "
        f"{'s.time' if 'time' in theirs else '0'} AS time, "
        f"if(d.place IS NULL, 'unknown', {timing}) AS fate "
        f"FROM seen AS s {f'ASOF {join} AND s.time >= d.time' if by_user else join};"
        "CREATE VIEW counted AS FROM matched WHERE fate = 'counted'"
    )
    if rule.duplicates == "stop":
        whose = "a decision for the user {}" if by_user else "the event {}"
        message = f"{whose} has a second outcome. Give --duplicates first, last, sum or max."
        builder.refuse_repeats("counted", "event, decision", outcomes, message)
    if by_user:
        _warn_of_overlaps(builder, ", ".join(keys), str(window))
    return window


def _warn_of_overlaps(builder: JoinBuilder, key: str, window: str) -> None:
    (cut_short,) = builder.staging.row(
        f"SELECT count(*) FROM (SELECT time, lead(time) OVER (PARTITION BY {key} ORDER BY time) AS "
        f"next FROM decided) WHERE next <= time + {window}"
    )
    builder.notes.append("Each outcome went to the latest decision for its user.")
    if cut_short:
        builder.warnings.append(
            f"Within the window of {cut_short:,} decisions their user had another, which takes the "
            "outcomes from then on. If outcomes are slow to come, some go to the wrong action: log "
            "an event id with them."
        )


def _window(staging: Staging, window: str | None, *clocks: pl.DataType | None) -> str | None:
    if not window:
        return None
    numeric = {bool(each and each.is_numeric()) for each in clocks}
    require(
        len(numeric) == 1,
        "one table's times are numbers, and the other's not. Make them alike.",
    )
    kind, remedy = "INTERVAL", "Give a length with its unit, such as 30m, 2h or 7d."
    if True in numeric:
        kind, remedy = "DOUBLE", "The times are plain numbers, so give it as one in their unit."
    value = f"TRY_CAST({literal(window)} AS {kind})"
    bare = kind == "INTERVAL" and not any(letter.isalpha() for letter in window)
    (fits,) = staging.row(f"SELECT {value} > {value} * 0")
    require(bool(fits) and not bare, f"--window {window} cannot be used. {remedy}")
    return value


def _report(builder: JoinBuilder, outcomes: Source, rule: OutcomeRule, window: str | None) -> None:
    staging, rows = builder.staging, builder.source.rows
    fates = dict(
        staging.database.execute("SELECT fate, count(*) FROM matched GROUP BY fate").fetchall()
    )
    require(
        fates.get("unknown", 0) < outcomes.rows,
        f"no row of {outcomes.name} matches a decision of {builder.source.name}. Check their ids.",
    )
    (paid,) = staging.row("SELECT count(DISTINCT decision) FROM counted")
    builder.notes.append(
        f"{paid:,} of {rows:,} decisions have an outcome; the other {rows - paid:,} get the "
        f"reward {rule.default_reward:g}."
    )
    counts = {
        "matched no decision": fates.get("unknown"),
        "came before their decision": fates.get("early"),
        "came after the window": fates.get("late"),
        f"were duplicates, taken by {rule.duplicates}": fates.get("counted", 0) - paid,
    }
    rest = "; ".join(f"{n:,} {what}" for what, n in counts.items() if n) or "all were counted"
    builder.notes.append(f"Of {outcomes.rows:,} outcomes, {rest}.")
    last = "(SELECT max(time) FROM (SELECT time FROM seen UNION ALL SELECT time FROM decided))"
    if window and (
        young := staging.row(f"SELECT count(*) FROM decided WHERE time + {window} > {last}")[0]
    ):
        builder.warnings.append(
            f"The window of the last {young:,} decisions reaches past the last time in either "
            "table. If outcomes were still to come, leave those decisions out with --where."
        )
