"""`import dsjson`: Vowpal Wabbit's `--json` and `--dsjson`, which Azure Personalizer writes too."""

import json
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

import msgspec

from nbreplay.data.importers.event_import import import_events
from nbreplay.data.importers.events import (
    NOT_SHOWN,
    WITHOUT_LABEL,
    Event,
    Parsed,
    Slate,
    as_paths,
    check_offer,
    line_by_line,
    most_candidates,
)
from nbreplay.data.importers.lines import ParseError, TextFile, number, numbered_lines
from nbreplay.data.importers.scanning.output import Scanned
from nbreplay.data.importers.scanning.scanner import Scanner
from nbreplay.data.importers.scanning.tokens import Bytes
from nbreplay.data.importers.scanning.vw_json import JsonForm, scan_json
from nbreplay.data.importers.vowpal.json_features import TOO_DEEP, Example, Pairs, add_mark
from nbreplay.data.importers.vowpal.json_labels import (
    Marks,
    chosen,
    label_of,
    refuse_ranges,
    text_label,
)
from nbreplay.data.importers.vowpal.json_slots import has_slots, kind_of_slots, slate_of
from nbreplay.data.importers.vowpal.labels import SINGLE, action_number, are_for_eval, mixed_kinds
from nbreplay.data.importers.vowpal.names import REPEATED_TAGS, as_id, told_apart
from nbreplay.data.importers.vowpal.reader import USUAL_WIDTH, Reader, width_of
from nbreplay.data.schema.footer import Written
from nbreplay.storage.arguments import plain_arguments
from nbreplay.storage.paths import PathLike

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_DECODER = json.JSONDecoder(object_pairs_hook=tuple)
_TEXT_LABEL = re.compile(r'"_label"\s*:\s*"([^"]*)"')
_BESIDE_CONTEXT = ("a", "c", "o", "pdrop", "Timestamp", "Version", "VWState")
_NO_TIME = "events have a Timestamp that is no ISO 8601 time, so the log has no times."
_OUTCOME_AS_FEATURE = (
    "events are no dsjson, so their lists a and p were read as features. If they are the logger's "
    "ranking and probabilities, they tell its choice: put the context and _multi under c."
)


@plain_arguments
def import_dsjson(
    sources: PathLike | Sequence[PathLike],
    output: PathLike,
    *,
    hash_width: int = USUAL_WIDTH,
    sparse: bool = False,
    on_invalid: str = "stop",
) -> Written:
    """Write Vowpal Wabbit's JSON or Azure Personalizer's as a log. Rewards are minus the costs.

    The keywords are the options of `nbreplay import dsjson`.

    Examples:
        >>> import json
        >>> event = {"_label_cost": -1, "_label_probability": 0.5, "_labelIndex": 0}
        >>> event["c"] = {"hour": 9, "_multi": [{"tea": 1}, {"milk": 1}]}
        >>> from pathlib import Path
        >>> _ = Path("events.json").write_text(json.dumps(event))
        >>> nbreplay.import_dsjson("events.json", "log.parquet").rows
        1
    """
    paths = as_paths(sources)
    reader = _JsonLines(width_of(hash_width, sparse), bool(are_for_eval(_text_labels(paths))))
    return import_events(paths, output, reader.format(), on_invalid)


def _text_labels(paths: Sequence[PathLike]) -> Iterator[list[str]]:
    """The words of each `_label`, up to the first event that is not written as for `--cb`."""
    for path in paths:
        for _, text in numbered_lines(path):
            found = _TEXT_LABEL.search(text)
            if '"_multi"' in text or '"_label_' in text:
                return
            if found:
                yield found[1].split()


class _JsonLines(Reader):
    name = "dsjson"

    def __init__(self, width: int, evaluates: bool) -> None:
        super().__init__(width, evaluates)
        self.scanner = Scanner(self._microseconds)
        self._has_candidates: bool | None = None
        self._kind: str | None = None
        self._last_is_dsjson = False

    def parse(self, path: PathLike) -> Iterator[Parsed]:
        file = TextFile(path)

        def scan(data: Bytes, at: int, out: Scanned) -> int:
            """It looks for events that are like the last one."""
            kind = self._last_is_dsjson, bool(self._has_candidates)
            form = JsonForm(self.width, most_candidates(self.width), *kind, file.is_utf8)
            return scan_json(form, data, at, out)

        return self.scanner.read(file, line_by_line(self._line, file), scan)

    def _line(self, text: str) -> Event | Slate | str:
        text = text.strip()
        if text[0] != "{":
            return _between_events(text)
        try:
            return self._event(_decoded(text))
        except UnicodeError as error:
            raise ParseError("it holds text that is not UTF-8") from error

    def _event(self, pairs: Pairs) -> Event | Slate | str:
        top = dict(pairs)
        if top.get("_skipLearn") is True:
            return NOT_SHOWN
        self._last_is_dsjson = _is_dsjson(top)
        if not self._last_is_dsjson:
            if _has_ranking(top):
                self.noticed[_OUTCOME_AS_FEATURE] += 1
            return self._decision(Example(pairs, self.width))
        dropped = number(top.get("pdrop") or 0, "pdrop")
        if dropped == 1:
            return "events whose pdrop is 1, which can be given no weight"
        if not 0 <= dropped < 1:
            raise ParseError("pdrop is outside [0, 1]", dropped)
        context = Example(top["c"], self.width)
        for key, value in pairs:
            if key[:1] == "_" or key == "c":
                add_mark(context.marks, key, value)
        event = self._decision(context)
        if isinstance(event, str):
            return event
        time, event_id = self._microseconds(top.get("Timestamp")), as_id(top.get("EventId"))
        for row in event.rows if isinstance(event, Slate) else [event]:
            row.weight, row.timestamp, row.event_id = 1 / (1 - dropped), time, event_id
            if event_id is not None and row.slot is not None:
                # Rows without positions are separate choices, and equal ids would be duplicates.
                row.event_id = f"{event_id}/{row.slot}"
        return event

    def _decision(self, context: Example) -> Event | Slate | str:
        offers = context.marks.get("_multi") or []
        if not isinstance(offers, list) or not all(type(each) is tuple for each in offers):
            raise ParseError("its _multi is not a list of candidates")
        check_offer(len(offers), self.width)
        candidates = [Example(each, self.width) for each in offers]
        marks = [each.marks for each in candidates]
        refuse_ranges(context.marks)
        if any("__aid" in each for each in marks):
            raise ParseError(
                "a candidate has an __aid, which stands for features that are kept elsewhere",
                remedy="Export the log with each candidate's features written out",
            )
        if has_slots(context.marks):
            kind = kind_of_slots(context.marks, candidates)
            slate = slate_of(kind, context, candidates, self.width, self.noticed)
            if isinstance(slate, Slate):
                self._require_one_kind(kind)
            return slate
        event = self._among(candidates, context) if candidates else self._numbered(context)
        if isinstance(event, Event):
            self._require_one_kind(SINGLE)
            if self._has_candidates is None:
                self._has_candidates = bool(candidates)
            if self._has_candidates != bool(candidates):
                raise ParseError(
                    "some events list their candidates in _multi and others do not",
                    remedy="Import the two kinds separately",
                )
        return event

    def _require_one_kind(self, kind: str) -> None:
        self._kind = self._kind or kind
        if kind != self._kind:
            raise mixed_kinds(kind, self._kind)

    def _numbered(self, context: Example) -> Event | str:
        """An event as for `--cb`."""
        if words := text_label(context.marks):
            return self.numbered_event(words, context.features)
        if (label := label_of(context.marks)) is None:
            return WITHOUT_LABEL
        if "_labelindex" in context.marks or not label.action:
            raise ParseError("it has a label, but no candidates in _multi")
        action = action_number(label.action)
        return Event(action, label.reward, label.propensity, None, context.features)

    def _among(self, candidates: list[Example], context: Example) -> Event | str:
        """An event as for `--cb_adf`."""
        if (found := chosen(context.marks, [each.marks for each in candidates])) is None:
            return WITHOUT_LABEL
        place, label = found
        tags = [as_id(each.marks.get("_tag")) for each in candidates]
        names = [tag or str(at) for at, tag in enumerate(tags, 1)]
        if len(set(names)) < len(names):
            names = told_apart(names)
            self.noticed[REPEATED_TAGS] += 1
        return Event(
            action=names[place],
            reward=label.reward,
            propensity=label.propensity,
            candidates=names,
            context=context.features,
            arms=[each.features for each in candidates],
            place=None if any(tags) else place,
        )

    def _microseconds(self, text: object) -> int | None:
        if text is None:
            return None
        try:
            time = msgspec.convert(text, datetime)
        except msgspec.ValidationError:
            self.noticed[_NO_TIME] += 1
            return None
        return ((time if time.tzinfo else time.replace(tzinfo=UTC)) - _EPOCH) // _MICROSECOND


def _between_events(text: str) -> str:
    """Why a line that starts with no brace is left out. It is a fault if it could hold an event."""
    if text[0] == "[" and '"_label' in text:
        raise ParseError("it is a list of events", remedy="Write each event on a line of its own")
    if text[0] in "[#" or not any(mark in text for mark in '{}"|'):
        return "lines that are no events, such as checkpoints"
    if "|" in text and "}" not in text:
        raise ParseError("it is no JSON", text, remedy="Import text with `nbreplay import vw`")
    raise ParseError("it is no JSON event: its start is missing", text, skippable=True)


def _decoded(text: str) -> Pairs:
    try:
        pairs: Pairs = _DECODER.decode(text)
    except RecursionError as error:
        raise ParseError(TOO_DEEP) from error
    except ValueError as error:
        if text.count("{") > text.count("}"):
            raise ParseError(
                "it is no JSON event: its end is missing",
                remedy="Write each event whole on one line",
                skippable=True,
            ) from error
        near = max(getattr(error, "pos", 0) - 10, 0)
        raise ParseError("it is no JSON event", text[near : near + 25]) from error
    return pairs


def _has_ranking(top: Marks) -> bool:
    return isinstance(top.get("a"), list) and isinstance(top.get("p"), list)


def _is_dsjson(top: Marks) -> bool:
    """dsjson has its context under `c`. Plain JSON is all context, where `c` is a namespace."""
    inside = top.get("c")
    if "_multi" in top or not isinstance(inside, tuple):
        return False
    if any(key == "_multi" for key, _ in inside) or _has_ranking(top) or "EventId" in top:
        return True
    return "a" in top and all(key in _BESIDE_CONTEXT or key[:1] == "_" for key in top)
