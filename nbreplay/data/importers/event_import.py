"""From the events of a text format to a log."""

import itertools
import reprlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from nbreplay.data.importers.event_draft import EventDraft
from nbreplay.data.importers.events import Event, EventBlock, Format, Parsed, Slate, SlotColumns
from nbreplay.data.importers.lines import FatalParseError, ParseError
from nbreplay.data.importers.places import ChosenPlaces
from nbreplay.data.importers.staging import scratch_folder
from nbreplay.data.log import Log
from nbreplay.data.schema.footer import Written, write_log
from nbreplay.data.schema.roles import Layout, LogOptions
from nbreplay.data.source import require_distinct, short_name
from nbreplay.errors import InputError, require, require_choice
from nbreplay.storage.guard import refuse_overwrite
from nbreplay.storage.paths import PathLike

_HELD_VALUES, _HELD_ROWS = 1 << 18, 1 << 13
_LOOK_AHEAD = 1000
_RENUMBERED = (
    "The chosen candidate has the same place in every event, so its place tells what was chosen. "
    "Each event's candidates are numbered by their features instead. Evaluate policies that score "
    "the features, and not one that names an action."
)
_PLACES_TELL = (
    "The first slot's action has the same place in every event, so the actions may be listed in "
    "the order in which they were shown. Their numbers would then tell what was chosen: evaluate "
    "policies that score the features alone, or export the actions in their original order."
)


def import_events(
    paths: Sequence[PathLike], output: PathLike, form: Format, on_invalid: str
) -> Written:
    """The files are parsed once, into a draft. Only then is it known which columns they fill."""
    require_choice("on_invalid", on_invalid, ("stop", "skip"))
    refuse_overwrite(output, paths)
    require_distinct(short_name(paths), [Path(path).resolve() for path in paths])
    events = _Events(form, on_invalid == "skip")
    with scratch_folder(output) as folder:
        draft = EventDraft(folder / "draft", form, events.blocks(paths))
        slots = events.slots
        left_out = [f"{n:,} {why}" for why, n in events.left_out.items()]
        causes = [f"{n:,} where {why}" for why, n in events.skipped.items()]
        found = "; ".join(left_out + causes) or "it is empty"
        remedy = form.doubt or "Check that it is of this format."
        require(draft.rows > 0, f"{short_name(paths)} has no labelled events ({found}). {remedy}")
        # Never with slots, where each row would give the same action another number.
        renumbers = events.places.tell_the_choice and draft.has_arm_features and not slots
        roles = draft.roles | dict(slots.roles if slots else {})
        hashed_from = form.hashed_from if draft.is_sparse else None
        layout = Layout(roles, skipped=events.skipped, hashed_from=hashed_from)
        frames = draft.frames(slots.names if slots else ["propensity"], renumbers)
        write_log(folder / "log", frames, layout, complete=("context", "arm_features"))
        log = Log(folder / "log", LogOptions())
        (folder / "log").replace(Path(output).resolve())
    notes = [slots.remark] if slots else []
    notes += [f"Left out: {text}." for text in left_out]
    warnings = [text.replace(str(folder / "log"), str(output)) for text in log.warnings()]
    if slots:
        warnings = [text.replace("invalid rows", "invalid events") for text in warnings]
    warnings += [f"{n:,} {what}" for what, n in form.noticed.items()]
    if renumbers:
        warnings.append(_RENUMBERED)
    if slots and events.places.tell_the_choice:
        warnings.append(_PLACES_TELL)
    if form.doubt:
        warnings.append(form.doubt)
    written = Written(str(output), draft.rows, len(log.actions), warnings)
    return replace(written, notes=[*filter(None, [form.remark]), *notes])


class _Events:
    """The sound events of some files, and a count of the others."""

    def __init__(self, form: Format, skip: bool) -> None:
        self._form, self._skip = form, skip
        self.left_out: Counter[str] = Counter()
        self.skipped: Counter[str] = Counter()
        self.places = ChosenPlaces()
        self.slots: SlotColumns | None = None
        self._impressions = itertools.count()

    def blocks(self, paths: Sequence[PathLike]) -> Iterator[EventBlock]:
        held, values = list[Event](), 0
        for found in self._sound(paths):
            if isinstance(found, Event):
                held.append(found)
                arms = found.arms or ()
                values += len(found.context) + sum(map(len, arms)) + len(found.candidates or ())
            is_full = values >= _HELD_VALUES or len(held) == _HELD_ROWS
            if held and (is_full or isinstance(found, EventBlock)):
                yield EventBlock.of(held)
                held, values = [], 0
            if isinstance(found, EventBlock) and found.frame.height:
                yield found
        if held:
            yield EventBlock.of(held)

    def _sound(self, paths: Sequence[PathLike]) -> Iterator[Event | EventBlock]:
        for path in paths:
            parsed, any_sound = self._form.parse(path), False
            for found in parsed:
                if isinstance(found, Event | Slate):
                    any_sound = True
                    rows = [found] if isinstance(found, Event) else self._rows_of(found)
                    self.places.add(rows[0].place, len(rows[0].arms or ()), rows[0].propensity)
                    yield from rows
                elif isinstance(found, EventBlock):
                    self.left_out.update(found.left_out)
                    self.places.add_block(found)
                    yield found
                elif isinstance(found, str):
                    self.left_out[found] += 1
                elif self._skip and not isinstance(found, FatalParseError):
                    self.skipped[found.cause] += 1
                else:
                    can_skip = found.skippable and (any_sound or _goes_on_soundly(parsed))
                    raise self._refusal(path, found, can_skip)

    def _rows_of(self, slate: Slate) -> list[Event]:
        self.slots = self.slots or slate.columns
        impression = next(self._impressions)
        for row in slate.rows:
            row.impression = impression
        return slate.rows

    def _refusal(self, path: PathLike, fault: ParseError, can_skip: bool) -> InputError:
        shown = f" ({reprlib.repr(fault.text)})" if fault.text != "" else ""
        or_skip = ", or drop such events with --on-invalid skip" if can_skip else ""
        remedy = self._form.doubt or f"{fault.remedy}{or_skip}."
        return InputError(f"{path}, line {fault.line}: {fault.cause}{shown}. {remedy}")


def _goes_on_soundly(parsed: Iterator[Parsed]) -> bool:
    """If no event of a file can be read, it is of another format, and skipping will not help."""
    try:
        ahead = itertools.islice(parsed, _LOOK_AHEAD)
        return any(isinstance(each, Event | Slate) for each in ahead)
    except InputError:
        return False
