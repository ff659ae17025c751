"""`import vw`: Vowpal Wabbit's text, with one choice an event or with several slots."""

from collections.abc import Iterator, Sequence
from functools import partial

from nbreplay.data.importers.event_import import import_events
from nbreplay.data.importers.events import (
    WITHOUT_LABEL,
    Event,
    Parsed,
    Sparse,
    as_paths,
    check_offer,
    line_by_line,
    most_candidates,
)
from nbreplay.data.importers.lines import ParseError, TextFile
from nbreplay.data.importers.scanning.vw_text import TextForm, scan_blocks, scan_lines
from nbreplay.data.importers.vowpal.blocks import blocks
from nbreplay.data.importers.vowpal.features import line_features
from nbreplay.data.importers.vowpal.kinds import (
    CB_OR_EVAL,
    KINDS,
    WITH_SLOTS,
    common_kind,
    doubt_about,
    kinds_of,
    lists_touch_the_bar,
    tags_look_like_actions,
)
from nbreplay.data.importers.vowpal.labels import (
    has_cost,
    is_comment,
    label_words,
    only_label,
    overlooked_words,
    refuse_other_problems,
)
from nbreplay.data.importers.vowpal.reader import COMMENTS, USUAL_WIDTH, Reader, width_of
from nbreplay.data.importers.vowpal.text_slots import SlotBlocks
from nbreplay.data.schema.footer import Written
from nbreplay.errors import require_choice
from nbreplay.storage.arguments import plain_arguments
from nbreplay.storage.paths import PathLike

_OVERLOOKED = (
    "labels touch the bar or precede a tab. They were read as labels, but Vowpal Wabbit would "
    "pass over them: put a space after each."
)
_ACTION_AT_BAR = (
    "lists of actions end in a number that touches the bar. It was read as an action, but Vowpal "
    "Wabbit would take it for a tag: put a space after it."
)
_TAGS_OR_ACTIONS = (
    "files end each label in a number that touches the bar. It was read as a tag, as Vowpal "
    "Wabbit reads it. If it is an action, put a space after it."
)


@plain_arguments
def import_vw(
    sources: PathLike | Sequence[PathLike],
    output: PathLike,
    *,
    kind: str | None = None,
    hash_width: int = USUAL_WIDTH,
    sparse: bool = False,
    on_invalid: str = "stop",
) -> Written:
    r"""Write Vowpal Wabbit's text as a log, whose rewards are minus the costs.

    The keywords are the options of `nbreplay import vw`.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("train.dat").write_text("1:-1:0.5 | tea\n2:0:0.5 | milk\n")
        >>> nbreplay.import_vw("train.dat", "log.parquet").rows
        2
    """
    paths = as_paths(sources)
    if kind:
        require_choice("kind", kind, KINDS)
    found = kinds_of(paths)
    read_as = kind or common_kind(found)
    lead = f"Read as --{WITH_SLOTS.get(read_as, read_as)}. "
    if not kind and list(found) == [CB_OR_EVAL]:
        lead += "If each line starts with the action of a policy to evaluate, give --kind eval. "
    reader = _reader(read_as, width_of(hash_width, sparse))
    return import_events(
        paths, output, reader.format(lead, doubt_about(read_as, found)), on_invalid
    )


def _reader(kind: str, width: int) -> Reader:
    if kind in WITH_SLOTS:
        return SlotBlocks(width, kind)
    return (_Blocks if kind == "cb_adf" else _Lines)(width, kind == "eval")


def _checked_words(line: str) -> list[str]:
    words = label_words(line)
    if words:
        refuse_other_problems(words)
    if "|" not in line and not has_cost(words) and words != ["shared"]:
        raise ParseError("it has no | before its features", line)
    return words


class _Lines(Reader):
    """An event a line, whose actions are numbers."""

    def parse(self, path: PathLike) -> Iterator[Parsed]:
        actions_touch_the_bar = lists_touch_the_bar(path)
        if not actions_touch_the_bar and tags_look_like_actions(path):
            self.noticed[_TAGS_OR_ACTIONS] += 1
        file = TextFile(path)
        parsed = line_by_line(partial(self._event, actions_touch_the_bar), file)
        form = TextForm(self.width, most_candidates(1), self.evaluates, not actions_touch_the_bar)
        return self.scanner.read(file, parsed, partial(scan_lines, form))

    def _event(self, actions_touch_the_bar: bool, line: str) -> Event | str:
        if is_comment(line):
            return COMMENTS
        words = _checked_words(line)
        if words[:1] == ["shared"]:
            raise ParseError("it is the shared line of an event of several lines", line)
        if not has_cost(words):
            if overlooked := overlooked_words(line):
                words = overlooked
                self.noticed[_OVERLOOKED] += 1
        elif actions_touch_the_bar:
            with_last = label_words(line, tag_at_bar=False)
            if with_last != words and with_last[-1].isdigit():
                words = with_last
                self.noticed[_ACTION_AT_BAR] += 1
        return self.numbered_event(words, line_features(line, self.width, self.noticed))


class _Blocks(Reader):
    """Events of several lines, each but the shared one a candidate, and blank lines between."""

    def parse(self, path: PathLike) -> Iterator[Parsed]:
        file, most = TextFile(path), most_candidates(self.width)
        parsed = (
            block if isinstance(block, str) else self._event(block)
            for block in blocks(file, most + 2)
        )
        form = TextForm(self.width, most, evaluates=False, tags_touch_the_bar=True)
        return self.scanner.read(file, parsed, partial(scan_blocks, form))

    def _event(self, lines: list[tuple[int, str]]) -> Parsed:
        context, arms, label, place, at = [], list[Sparse](), None, 0, lines[0][0]
        try:
            heads = []
            for at, line in lines:  # noqa: B007 (a fault is reported at this line)
                heads.append(_checked_words(line))
            if not any(map(has_cost, heads)):
                heads = self._with_overlooked(heads, lines)
            for (at, line), words in zip(lines, heads, strict=True):
                features = line_features(line, self.width, self.noticed)
                is_shared = words[:1] == ["shared"]
                own = only_label(words) if words else None
                if is_shared and own:
                    raise ParseError("its shared line has a label", line)
                if (is_shared and at != lines[0][0]) or (own and label):
                    raise ParseError("it starts a new event without a blank line", line)
                if own:
                    label, place = own, len(arms)
                if is_shared:
                    context = features
                else:
                    arms.append(features)
            if label and len(arms) == 1 and label.propensity < 1:
                raise ParseError(
                    "its only candidate has a probability under 1",
                    remedy="Check whether a blank line has cut the event in two",
                )
            check_offer(len(arms), self.width)
        except ParseError as fault:
            return fault.at(at)
        if not label:
            return WITHOUT_LABEL
        places = list(map(str, range(len(arms))))
        return Event(str(place), label.reward, label.propensity, places, context, arms, place=place)

    def _with_overlooked(
        self, heads: list[list[str]], lines: list[tuple[int, str]]
    ) -> list[list[str]]:
        overlooked = [overlooked_words(line) for _, line in lines]
        if any(overlooked):
            self.noticed[_OVERLOOKED] += 1
        return [new or old for new, old in zip(overlooked, heads, strict=True)]
