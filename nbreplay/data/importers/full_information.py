"""`--full-information`: a table with every outcome, as a row per prompt with lists by action."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from nbreplay.arrays import Ints, anonymous, is_number, lists_of, numbers
from nbreplay.data.cells.column_type import ColumnHint
from nbreplay.data.ids import as_labels
from nbreplay.data.importers.staging import ORIGIN, StagedSource, Staging
from nbreplay.data.reading.derived_roles import with_negated_cost
from nbreplay.data.schema.roles import Layout, find_column, match_columns, require_column
from nbreplay.data.source import ROW, Source
from nbreplay.data.validation import RowValidator
from nbreplay.errors import listing, require

_FLAG = "--full-information"
_PROMPT = "__nbreplay_prompt"


@dataclass(frozen=True)
class Gathered:
    """A table with a row per prompt.

    Attributes:
        roles: the columns of `candidates` and `all_rewards`.
        by_action: all the columns that have an entry per candidate.
    """

    source: Source
    roles: dict[str, str]
    by_action: list[str]
    notes: list[str]


@dataclass(frozen=True)
class FullInformation:
    """What the user says about the table.

    Attributes:
        names: the actions' columns, or in the long form those that identify a prompt.
        mapped: the roles of `--map`.
    """

    names: Sequence[str]
    per_action: Sequence[str]
    mapped: Mapping[str, str]

    @property
    def is_long(self) -> bool:
        is_one_column = len(self.names) == 1 and "*" not in self.names[0]
        return is_one_column or any(map(self.mapped.get, ("action", "reward")))

    @property
    def hints(self) -> dict[str, ColumnHint]:
        """What is known of the columns before a text file is read."""
        if self.is_long:
            return dict.fromkeys(self.names, ColumnHint.ID)
        more = (each.replace("*", name) for each in self.per_action for name in self.names)
        return dict.fromkeys([*self.names, *more], ColumnHint.NUMBER)

    def gathered(self, source: Source, staging: Staging) -> Gathered:
        columns = match_columns(source, Layout(), self.names, _FLAG)
        roles = {role: self.mapped.get(role, role) for role in ("action", "reward")}
        source, _ = with_negated_cost(source, roles["reward"])
        has_both = all(find_column(name, source.schema) for name in roles.values())
        require(
            has_both == self.is_long or any(map(self.mapped.get, roles)),
            f"{source.name}: {_FLAG} needs the rewards' column of each action, as in {_FLAG} "
            "small,large. With a row per prompt and action, it names the prompt's columns, and "
            "goes with --map action=COLUMN,reward=COLUMN.",
        )
        if self.is_long:
            require(not self.per_action, "--per-action needs a column per action. Drop it.")
            return _from_long(source, columns, self.mapped, staging)
        spelled = {find_column(name, source.schema): name for name in self.names}
        actions = {column: spelled.get(column, column) for column in columns}
        return _from_wide(source, actions, self.per_action, staging)


def _from_wide(
    source: Source, actions: Mapping[str, str], patterns: Sequence[str], staging: Staging
) -> Gathered:
    """`actions` has each column's id, which is its name as the user spelled it."""
    lists = {"rewards": list(actions)}
    lists |= dict(_named_by(source, pattern, list(actions)) for pattern in patterns)
    taken = [name for each in lists.values() for name in each]
    for name in taken:
        require(
            is_number(source.schema[name]) or source.schema[name] == pl.Null,
            f"{source.name}: column {name!r} is of type {source.schema[name]}, but an action's "
            "outcomes must be numbers or booleans. Convert it.",
        )
    kept = [name for name in source.own_columns if name not in taken]
    for name in ("candidates", *lists):
        require(
            not find_column(name, kept), f"{_FLAG} needs the name {name!r}. Rename that column."
        )
    gaps = 0

    def frames() -> Iterator[pl.DataFrame]:
        nonlocal gaps
        for frame in source.read(list(dict.fromkeys([*kept, *taken]))):
            cells = {
                name: np.column_stack([numbers(frame[each]) for each in columns])
                for name, columns in lists.items()
            }
            offered = ~np.isnan(cells["rewards"])
            gaps += int(np.count_nonzero(~offered))
            entries = {"candidates": pl.Series(list(actions.values())).gather(offered.nonzero()[1])}
            entries |= {k: pl.Series(v[offered], nan_to_null=True) for k, v in cells.items()}
            new = [
                lists_of(each, offered.sum(axis=1)).alias(name) for name, each in entries.items()
            ]
            yield pl.DataFrame([*(frame[name] for name in kept), *new, frame[ROW].alias(ORIGIN)])

    staged = StagedSource(staging.write(frames()), source)
    notes = [f"{gaps:,} empty cells are actions that were not on offer."] if gaps else []
    roles = {"candidates": "candidates", "all_rewards": "rewards"}
    return Gathered(staged, roles, list(lists), notes)


def _named_by(source: Source, pattern: str, actions: Sequence[str]) -> tuple[str, list[str]]:
    """The name of the lists that a pattern such as `*_tokens` makes, and each action's column."""
    name = re.sub(r"[\W_]*\*[\W_]*", "_", pattern).strip("_")
    require(
        pattern.count("*") == 1 and name not in ("", "rewards"),
        f"--per-action {pattern}: write a name with * for the action, as in '*_tokens'.",
    )
    return name, [require_column(source, pattern.replace("*", a), "--per-action") for a in actions]


def _from_long(
    source: Source, keys: Sequence[str], stated: Mapping[str, str], staging: Staging
) -> Gathered:
    action, reward = (
        require_column(source, stated.get(role, role), f"the role {role}")
        for role in ("action", "reward")
    )
    require(
        not {action, reward} & set(keys),
        f"{source.name} has a row per prompt and action, so {_FLAG} must name the columns that "
        f"identify a prompt, and not {listing({action, reward} & set(keys))}.",
    )
    require(
        is_number(source.schema[reward]),
        f"{source.name}: column {reward!r} is of type {source.schema[reward]}, but a reward must "
        "be a number or a boolean. Convert it, or map another column.",
    )
    ordered = _by_prompt(source, keys, reward, staging)
    # Each answer may have its own time and id. The prompt takes those of its first.
    single = [find_column(stated.get(r, r), source.schema) for r in ("timestamp", "event_id")]
    varying = _varying_columns(ordered, action) | {action, reward}
    by_action = [name for name in source.own_columns if name in varying and name not in single]

    def frames() -> Iterator[pl.DataFrame]:
        for frame, starts in _whole_prompts(ordered):
            lengths = np.diff(starts, append=frame.height)
            yield pl.DataFrame(
                lists_of(each, lengths).alias(each.name)
                if each.name in by_action
                else each.gather(starts).alias(ORIGIN if each.name == ROW else each.name)
                for each in frame
                if each.name != _PROMPT
            )

    staged = StagedSource(staging.write(frames()), ordered)
    notes = [f"These differ by action, and hold a list for each prompt: {listing(by_action)}."]
    if gaps := source.rows - ordered.rows:
        notes.append(f"{gaps:,} rows without a reward are actions that were not on offer.")
    return Gathered(staged, {"candidates": action, "all_rewards": reward}, by_action, notes)


def _by_prompt(source: Source, keys: Sequence[str], reward: str, staging: Staging) -> Source:
    """The rows that have a reward. A prompt's are together, where its first one was."""
    names = source.own_columns
    read = list(dict.fromkeys([*names, *keys]))

    def checked() -> Iterator[pl.DataFrame]:
        for frame in source.read(read):
            checks = RowValidator(source, frame)
            for key in keys:
                checks.present(key, "Say which prompt the row belongs to")
            checks.stop()
            yield frame.filter(~np.isnan(numbers(frame[reward])))

    listed = ", ".join(f"c{at}" for at in range(len(names)))
    same = ", ".join(f"c{read.index(key)}" for key in keys)
    with staging.sql_errors(f"the rows of {source.name} cannot be put together: {{}}."):
        rows = staging.database.sql(
            f"SELECT {listed}, origin, min(place) OVER (PARTITION BY {same}) AS prompt "
            f"FROM {staging.draft(checked(), read)} ORDER BY prompt, place"
        )
        spelled = [*names, ORIGIN, _PROMPT]
        draft = staging.write(
            pl.DataFrame(dict(zip(spelled, frame, strict=True))) for frame in staging.frames(rows)
        )
    require(draft.exists(), f"{source.name}: column {reward!r} is empty. Map another column.")
    return StagedSource(draft, source)


def _whole_prompts(ordered: Source) -> Iterator[tuple[pl.DataFrame, Ints]]:
    """Frames that split no prompt, each with the rows at which its prompts start."""
    held = None
    for frame in ordered.read(list(ordered.schema)):
        held = frame if held is None else pl.concat([held, frame])
        starts = np.flatnonzero(np.diff(held[_PROMPT].to_numpy(), prepend=-1))
        if len(starts) > 1:
            yield held.head(starts[-1]), starts[:-1]
            held = held.slice(starts[-1])
    if held is not None:
        yield held, np.zeros(1, np.int64)


def _varying_columns(ordered: Source, action: str) -> set[str]:
    """Those that differ among the rows of some prompt. An action that comes twice is refused."""
    found = set[str]()
    for frame, starts in _whole_prompts(ordered):
        first = starts.repeat(np.diff(starts, append=frame.height))
        for each in frame:
            if anonymous(each).ne_missing(anonymous(each).gather(first)).any():
                found.add(each.name)
        checks = RowValidator(ordered, frame)
        pairs = pl.DataFrame({"prompt": first, "action": as_labels(checks.present(action))})
        remedy = f"Name more columns in {_FLAG}, or average the rows with --query"
        again = ~pairs.to_struct().is_first_distinct().to_numpy()
        checks.flag(again, action, "comes twice for one prompt", remedy)
        checks.stop()
    return found
