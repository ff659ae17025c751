"""`LogWriter`: a service's decisions, and their rewards, as a log."""

import logging
import os
import threading
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from multiprocessing.util import Finalize
from numbers import Real
from pathlib import Path
from typing import Any, Self

from nbreplay.data.features.single_row import is_sequence
from nbreplay.data.schema.footer import agrees_with, footer, shared_items_file
from nbreplay.data.schema.roles import ROLES, Layout
from nbreplay.data.side_tables.items import read_items
from nbreplay.data.source import LAYOUT_KEY
from nbreplay.data.sources.late_rewards import OUTCOMES_FOLDER
from nbreplay.errors import InputError, listing, require
from nbreplay.policies.serving.decisions import Decision, Slate
from nbreplay.policies.serving.locks import ProcessLock
from nbreplay.policies.serving.log_rows import (
    TEXT,
    Row,
    as_cell,
    as_id,
    as_reward,
    decision_rows,
    kind_of,
)
from nbreplay.policies.serving.part_files import PartFiles
from nbreplay.storage.access import writing
from nbreplay.storage.paths import PathLike, is_url

_NEW_FOLDER = "Start a new folder for them."


class LogWriter:
    """A writer of decisions to a folder, which `evaluate` and `learn` read with no flags.

    Threads may share one, and any number of processes may write to one folder. A process that is
    killed loses only the rows that it has not flushed: fewer than `flush_rows`, and none that is
    much older than `flush_seconds`. Close it at the end, or use it in a `with` block.

    Args:
        late_rewards: rewards come later, through `write_reward`, and not with their decisions.
        items: the item table, or its file, for the log to carry.

    Examples:
        >>> decision = nbreplay.Decision("hat", 0.8, {"hat": 0.8, "bag": 0.2})
        >>> with nbreplay.LogWriter("served") as log:
        ...     request_id = log.write(decision, {"age": 30}, reward=1)
        >>> nbreplay.inspect("served").rows
        1
    """

    def __init__(
        self,
        folder: PathLike,
        *,
        late_rewards: bool = False,
        items: Any = None,
        flush_rows: int = 10_000,
        flush_seconds: float = 10.0,
    ) -> None:
        require(not is_url(folder), f"{folder}: write to a local folder, and copy its files there.")
        require(
            all(isinstance(each, Real) and 0 < each < 1e9 for each in (flush_rows, flush_seconds)),
            "flush_rows and flush_seconds must be numbers over 0.",
        )
        self._folder, self._is_late = Path(folder).absolute(), late_rewards
        self._flush_rows, self._flush_seconds = flush_rows, flush_seconds
        self._decisions = PartFiles(self._folder)
        self._rewards = PartFiles(self._folder / OUTCOMES_FOLDER)
        table = None if items is None else read_items(items, "action")
        with writing(folder):
            self._claim_folder()
            self._items_file = None if table is None else shared_items_file(self._folder, table)
        self._guard, self._process = ProcessLock(), 0
        self._layout: Layout | None = None
        self._kinds: dict[str, str | None] = {}
        self._closed = threading.Event()
        self._at_exit: Finalize | None = None

    def _claim_folder(self) -> None:
        # Another process may be starting too. It makes the folder of rewards before any file.
        has_rows, is_late = self._decisions.any_schema() is not None, self._rewards.folder.is_dir()
        require(
            is_late == self._is_late or not (is_late or has_rows),
            f"{self._folder} was written with late_rewards={is_late}. Say so, or use another.",
        )
        (self._rewards if self._is_late else self._decisions).folder.mkdir(
            parents=True, exist_ok=True
        )

    def write(
        self,
        decision: Decision | Slate,
        context: Any = None,
        *,
        reward: float | Sequence[float] | None = None,
        request_id: Any = None,
        user: Any = None,
        arm_features: Any = None,
        columns: Mapping[str, Any] | None = None,
    ) -> str:
        """Log a decision with what it was made from, and give its id.

        Args:
            context: as for `act`. All of a dict's entries become features, also unused ones.
            reward: unless rewards are late. For a slate, one for each slot.
            request_id: by default a new random one.
            columns: further values to keep, which are no features, such as a metric's.
        """
        event_id = uuid.uuid4().hex if request_id is None else as_id("request_id", request_id)
        rows = decision_rows(decision, event_id)
        for row, value in zip(rows, self._rewards_of(reward, decision, len(rows)), strict=False):
            row["reward"] = value
        roles = {"event_id": event_id, "user": None if user is None else as_id("user", user)}
        roles |= {"arm_features": arm_features}
        roles |= {} if isinstance(context, Mapping) else {"context": context}
        roles = {role: value for role, value in roles.items() if value is not None}
        features = context if isinstance(context, Mapping) else {}
        own = [*rows[0], *roles]
        cells = _cells(own, features, columns or {}) | {
            role: as_cell(role, value) for role, value in roles.items()
        }
        kinds = {name: kind for name, (_, kind) in cells.items()} | dict.fromkeys(rows[0])
        kinds["action"] = as_cell("action", rows[0]["action"])[1]
        shared = {name: cell for name, (cell, _) in cells.items()}
        with self._guard.lock:
            self._start_process()
            if self._layout is None:
                self._begin(own, features, kinds)
            self._check(kinds)
            now = {"timestamp": datetime.now(UTC)}
            self._add(self._decisions, [now | row | shared for row in rows])
        return event_id

    def write_reward(self, request_id: Any, reward: float, *, action: Any = None) -> None:
        """Log a late reward, from any process. A decision without one gets 0, and of several the
        last counts. For a slate, name the `action` that earned it."""
        require(self._is_late, "write_reward needs LogWriter(..., late_rewards=True).")
        row = {
            "timestamp": datetime.now(UTC),
            "event_id": as_id("request_id", request_id),
            "rewarded_action": None if action is None else as_id("the action", action),
            "reward": as_reward(reward),
        }
        with self._guard.lock:
            self._start_process()
            self._add(self._rewards, [row])

    def flush(self) -> None:
        """Put all that this process has written on disk."""
        with self._guard.lock:
            if self._process == os.getpid():
                self._flush()

    def close(self) -> None:
        """Write the remaining rows, and stop."""
        self._closed.set()
        self.flush()
        if self._at_exit:
            self._at_exit.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _rewards_of(self, reward: Any, decision: Decision | Slate, slots: int) -> list[float]:
        if self._is_late:
            require(reward is None, "rewards are late in this log. Give it to write_reward.")
            return []
        require(reward is not None, "give the reward, or say LogWriter(..., late_rewards=True).")
        if isinstance(decision, Decision):
            return [as_reward(reward)]
        require(is_sequence(reward) and len(reward) == slots, f"give {slots} rewards, one a slot.")
        return list(map(as_reward, reward))

    def _start_process(self) -> None:
        """A forked process leaves the rows that it inherited to its parent, and has no timer."""
        require(not self._closed.is_set(), "this LogWriter is closed. Open a new one.")
        if self._process != os.getpid():
            self._process, self._closed = os.getpid(), threading.Event()
            self._decisions.rows, self._rewards.rows = [], []
            threading.Thread(target=self._flush_in_time, daemon=True).start()
            # Unlike atexit, this also runs when a worker of multiprocessing ends.
            self._at_exit = Finalize(None, self.flush, exitpriority=0)

    def _flush_in_time(self) -> None:
        while not self._closed.wait(self._flush_seconds):
            try:
                self.flush()
            except InputError as error:
                logging.getLogger("nbreplay").error("The rows are kept for another try: %s", error)

    def _begin(
        self, roles: Sequence[str], features: Mapping[str, Any], kinds: Mapping[str, str | None]
    ) -> None:
        """The first decision fixes the columns. They must be those of the folder's other files.

        The processes' files overlap in time, so the column `timestamp` is given no role.
        """
        columns = {role: role if role in (*roles, "reward") else "" for role in ROLES}
        layout = Layout(columns, None if "context" in roles else tuple(sorted(features)))
        known: dict[str, str | None] = dict.fromkeys(kinds)
        if (schema := self._decisions.any_schema()) is not None:
            stored = (schema.metadata or {}).get(LAYOUT_KEY)
            require(
                agrees_with(stored, footer(layout, self._items_file)),
                f"{self._folder} holds rows with other features, roles or items. {_NEW_FOLDER}",
            )
            known |= {each.name: kind_of(each.type) for each in schema if each.name in kinds}
        self._layout, self._kinds = layout, known

    def _check(self, kinds: Mapping[str, str | None]) -> None:
        if odd := kinds.keys() ^ self._kinds.keys():
            raise InputError(
                f"only some of this log's decisions have {listing(sorted(odd))}. Give all of them "
                "the same arguments and features, with None for a feature that is not known."
            )
        for name, kind in kinds.items():
            if kind and self._kinds[name] not in (None, kind):
                raise InputError(
                    f"{name!r} holds {kind} here, and {self._kinds[name]} in earlier decisions. "
                    "Give it one type."
                )
        self._kinds |= {name: kind for name, kind in kinds.items() if kind}

    def _add(self, files: PartFiles, rows: Sequence[Row]) -> None:
        files.rows += rows
        if len(self._decisions.rows) + len(self._rewards.rows) >= self._flush_rows:
            self._flush()

    def _flush(self) -> None:
        if self._layout is not None:
            text = tuple(n for n in self._layout.features or () if self._kinds[n] == TEXT)
            stored = footer(replace(self._layout, categories=text), self._items_file)
            self._decisions.flush({LAYOUT_KEY: stored})
        self._rewards.flush({})


def _cells(
    roles: Sequence[str], features: Mapping[str, Any], columns: Mapping[str, Any]
) -> dict[str, tuple[Any, str | None]]:
    taken = {*roles, "reward", "timestamp"}
    for name in (*features, *columns):
        if not isinstance(name, str) or name.lower() in taken:
            raise InputError(
                f"the log has a column {name!r} already, or that is no name. Rename it."
            )
        taken.add(name.lower())
    return {name: as_cell(name, value) for name, value in (*features.items(), *columns.items())}
