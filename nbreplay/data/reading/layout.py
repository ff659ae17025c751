"""How a log is to be read: what it stores about itself, and what the user says."""

import fnmatch
from collections.abc import Mapping, Sequence
from dataclasses import replace

from nbreplay.data.cells.column_type import ColumnHint
from nbreplay.data.reading.continuous import with_continuous_action
from nbreplay.data.reading.derived_roles import (
    lacks_actions,
    with_item_columns,
    with_negated_cost,
    with_one_action,
)
from nbreplay.data.reading.loggers import with_logger_roles
from nbreplay.data.reading.metrics import with_metrics
from nbreplay.data.rewards.costs import check_cost_options, with_total_cost
from nbreplay.data.rewards.full_information import as_full_information, with_drawn_action
from nbreplay.data.rewards.judge import check_judge_roles
from nbreplay.data.rewards.pairs import check_pair_options, with_winner
from nbreplay.data.schema.footer import stored_layout
from nbreplay.data.schema.roles import (
    ONLY_WHEN_MAPPED,
    ROLES,
    SLOT_PROPENSITY_ROLES,
    SPARSE_ROLES,
    EarlierLogOptions,
    Layout,
    LogOptions,
    check_role_types,
    find_column,
    find_roles,
    resolve_features,
)
from nbreplay.data.side_tables.items import read_items
from nbreplay.data.side_tables.user_graph import read_user_graph
from nbreplay.data.source import Source
from nbreplay.data.sources.typed_text import hint_of_feature, with_typed_text
from nbreplay.errors import require

_LISTS = ("context", "arm_features", "logging_probs", "expected_rewards", "side_rewards")
ROLE_HINTS = {
    **dict.fromkeys(("action", "user", "impression", "event_id", "cluster"), ColumnHint.ID),
    **dict.fromkeys(("reward", "propensity", "position", "weight"), ColumnHint.NUMBER),
    **dict.fromkeys(("prefix_propensity", "slate_propensity", "slate_reward"), ColumnHint.NUMBER),
    **dict.fromkeys((*_LISTS, "facet_rewards"), ColumnHint.NUMBERS),
    **dict.fromkeys(("slot_propensities", "logging_scores"), ColumnHint.NUMBERS),
    "logger": ColumnHint.ID,
    "logger_propensities": ColumnHint.NUMBERS,
    "category_propensity": ColumnHint.NUMBER,
    "candidates": ColumnHint.IDS,
    "all_rewards": ColumnHint.NUMBERS,
    "costs": ColumnHint.ONE_OR_MORE,
    **dict.fromkeys(("judge", "label_weight"), ColumnHint.NUMBER),
    **dict.fromkeys(("rival", "winner"), ColumnHint.ID),
    "timestamp": ColumnHint.TIME,
    **dict.fromkeys(SPARSE_ROLES, ColumnHint.ANY),
}


def laid_out(source: Source, options: LogOptions) -> tuple[Source, Layout]:
    """The stored layout with the user's options laid over it, and a source with all its columns."""
    stored, mapped = stored_layout(source), options.roles
    stated = stated_roles(stored, mapped)
    patterns = stored.features if options.features is None else options.features
    patterns = patterns.split(",") if isinstance(patterns, str) else patterns
    if mapped.get("context") and options.features is None:
        patterns = None
    for role in ("slot_propensities", "logger_propensities"):
        if find_column(role, patterns or ()):
            stated.setdefault(role, "")
    if isinstance(options, EarlierLogOptions) and not stated.get("logger"):
        stated.setdefault("logger_propensities", "")
    categories = source.categories | set(stored.categories)
    source = with_values_of_cells(source, stated, patterns or (), categories)
    is_table = bool(stated.get("all_rewards"))
    if is_table:
        source, stated = with_drawn_action(source, stated)
    elif stated.get("winner"):
        source, stated = with_winner(source, stated)
    source, cost = with_negated_cost(source, stated.get("reward"))
    has_actions = bool(options.continuous) or not lacks_actions(source, stated)
    if not has_actions:
        source, stated["action"] = with_one_action(source)
    action = find_column(stated.get("action", "action"), source.schema)
    items = None
    if options.items is not None and action:
        key = stated["candidates"] if is_table else action
        table = read_items(options.items, "action" if key == "candidates" else key)
        source, items = with_item_columns(source, action, stated, table)
    columns = find_roles(source, stated, needed=["action", "reward"])
    layout = replace(
        stored,
        columns=columns | ({"cost": cost} if cost else {}),
        features=None,
        logging=options.logging or stored.logging,
        categories=tuple(sorted(categories)),
        has_actions=has_actions,
    )
    is_remapped = columns["action"] != stored.columns.get("action", "action")
    if has_actions and is_remapped and not is_table:
        layout = replace(layout, actions=None, items=None, logging=options.logging, continuous=None)
    if columns.get("position") != stored.columns.get("position"):
        layout = replace(layout, first_position=1)
    if any(map(mapped.get, SLOT_PROPENSITY_ROLES)):
        layout = replace(layout, logging=options.logging)
    if options.continuous or layout.continuous:
        source, layout = with_continuous_action(source, layout, options)
    check_role_types(source, layout)
    layout = with_logger_roles(source, _with_slate_options(source, layout, options))
    source, layout = _with_reward_roles(source, layout, options)
    source, metrics = with_metrics(source, layout, options.metrics or ())
    layout = replace(layout, metrics=metrics)
    if patterns is not None:
        layout = replace(layout, features=resolve_features(source, layout, patterns))
    if layout.logging == "estimate":
        unused = dict.fromkeys(filter(layout.get, SLOT_PROPENSITY_ROLES), "")
        unused |= {"propensity": "", "logging_probs": ""}
        layout = replace(layout, columns={**layout.columns, **unused})
    if options.items is not None:
        layout = replace(layout, items=items)
    if options.user_graph is not None:
        layout = replace(layout, user_graph=read_user_graph(options.user_graph))
    return source, layout


def stated_roles(stored: Layout, mapped: Mapping[str, str]) -> dict[str, str]:
    """The stored roles under the mapped ones. A slate's reward is the reward of its rows too."""
    stated = {**stored.columns, **mapped}
    if column := stated.get("slate_reward"):
        column = mapped.get("slate_reward") or mapped.get("reward") or column
        stated |= {"reward": column, "slate_reward": column}
    return stated


def _with_reward_roles(
    source: Source, layout: Layout, options: LogOptions
) -> tuple[Source, Layout]:
    if layout.is_full_information:
        layout = as_full_information(source, layout, options)
    if layout.has_pairs:
        check_pair_options(source, layout, options)
    if layout.named(["judge", "label_weight"]):
        check_judge_roles(source, layout)
    check_cost_options(source, layout, options)
    return with_total_cost(source, layout, options)


def _with_slate_options(source: Source, layout: Layout, options: LogOptions) -> Layout:
    for role in ("prefix_propensity", "slate_propensity", "slate_reward"):
        require(
            not layout.get(role) or bool(layout.get("impression")),
            f"{source.name}: the role {role} needs to know which rows were shown together. Name "
            "that column with --map impression=COLUMN. If each row holds a whole slate, import "
            "the log with `nbreplay import table --slates`.",
        )
    if options.logging_temperature is None:
        return layout
    require(
        bool(layout.get("logging_scores")),
        f"{source.name}: --logging-temperature needs the logger's scores. Name their column with "
        "--map logging_scores=COLUMN.",
    )
    return replace(layout, logging_temperature=float(options.logging_temperature))


def with_values_of_cells(
    source: Source, stated: Mapping[str, str], patterns: Sequence[str], categories: frozenset[str]
) -> Source:
    """Of the columns that roles and features name, those that hold arrays or objects as text, or
    values of several types, get the type that fits them."""
    hints = {}
    for role in ROLES:
        if name := stated.get(role, "" if role in ONLY_WHEN_MAPPED else role):
            hints[find_column(name.removeprefix("-"), source.schema)] = ROLE_HINTS[role]
    exact = {each.lower().strip() for each in patterns}
    wildcards = [each.lower() for each in patterns if set(each) & set("*?[")]
    structs = {outer for each in (*patterns, *stated.values()) for outer in _structs(each.lower())}
    uses, features = dict[str, ColumnHint](), []
    for name in source.schema:
        named = _is_named(name.lower(), exact, wildcards)
        has_fields = name.lower() in structs
        if (hint := hints.get(name)) in (ColumnHint.IDS, ColumnHint.NUMBERS):
            uses[name] = hint
        elif hint is not None and not has_fields:
            if name in source.mixed and hint is not ColumnHint.TIME:
                uses[name] = hint
        elif named and name in categories:
            uses[name] = ColumnHint.TEXT
        elif named or has_fields:
            uses[name] = hint_of_feature(source, name)
            features += [name] if named else []
    return with_typed_text(source, uses, features)


def _structs(name: str) -> list[str]:
    """Those of which it would be a field."""
    return [name[:at] for at, letter in enumerate(name) if letter == "."]


def _is_named(column: str, exact: set[str], wildcards: Sequence[str]) -> bool:
    """Whether a pattern names the column, or a struct of which the column is a field."""
    is_exact = not exact.isdisjoint([column.strip(), *_structs(column)])
    return is_exact or any(fnmatch.fnmatchcase(column, each) for each in wildcards)
