"""How a log is to be read: what it stores about itself, and what the user says."""

from dataclasses import replace

from nbreplay.data.schema.footer import stored_layout
from nbreplay.data.schema.roles import (
    Layout,
    LogOptions,
    check_role_types,
    find_roles,
    resolve_features,
)
from nbreplay.data.side_tables.items import read_items
from nbreplay.data.side_tables.user_graph import read_user_graph
from nbreplay.data.source import Source


def resolve_layout(source: Source, options: LogOptions) -> Layout:
    """The stored layout, with the user's options laid over it."""
    stored = stored_layout(source)
    mapped = options.roles
    columns = find_roles(source, {**stored.columns, **mapped}, needed=["action", "reward"])
    layout = replace(stored, columns=columns, logging=options.logging or stored.logging)
    if columns["action"] != stored.columns.get("action", "action"):
        layout = replace(layout, actions=None, items=None, logging=options.logging)
    if columns.get("position") != stored.columns.get("position"):
        layout = replace(layout, first_position=1)
    if mapped.get("propensity"):
        layout = replace(layout, logging=options.logging)
    if mapped.get("context"):
        layout = replace(layout, features=None)
    check_role_types(source, layout)
    patterns = layout.features if options.features is None else options.features
    if patterns is not None:
        layout = replace(layout, features=resolve_features(source, layout, patterns))
    if layout.logging == "estimate":
        layout = replace(layout, columns={**columns, "propensity": "", "logging_probs": ""})
    if options.items is not None:
        layout = replace(layout, items=read_items(options.items, columns["action"]))
    if options.user_graph is not None:
        layout = replace(layout, user_graph=read_user_graph(options.user_graph))
    return layout
