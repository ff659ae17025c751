"""Vowpal Wabbit's text for `--ccb_explore_adf` and `--slates`."""

import re
from collections import Counter
from collections.abc import Iterator

from nbreplay.data.importers.events import Parsed, Sparse, most_candidates
from nbreplay.data.importers.lines import ParseError, TextFile
from nbreplay.data.importers.vowpal.blocks import Block, blocks
from nbreplay.data.importers.vowpal.features import line_features
from nbreplay.data.importers.vowpal.labels import (
    SINGLE,
    SLOT_KINDS,
    is_of_single_choice,
    label_words,
    mixed_kinds,
    slot_kind,
)
from nbreplay.data.importers.vowpal.reader import Reader
from nbreplay.data.importers.vowpal.slot_labels import owner_of, slate_reward, slot_of
from nbreplay.data.importers.vowpal.slots import (
    Offer,
    Slot,
    check_size,
    ranking,
    separate_choices,
)
from nbreplay.data.reading.scan import MAX_IMPRESSION_ROWS
from nbreplay.storage.paths import PathLike

_PARTS = ("shared", "action", "slot")
_NUMBER = r"[-+]?[0-9.]+([eE][-+]?[0-9]+)?"
_LABEL_AT_BAR = re.compile(
    rf"""(ccb|slates)\ (shared|action|slot)
    | slates\ (shared|action)\ {_NUMBER}
    | slates\ slot\ [0-9]+:{_NUMBER}(,\S+)?
    | ccb\ slot\ ([0-9,]+\ )?[0-9]+:{_NUMBER}:(?![0-9][0-9]){_NUMBER}(,\S+)?
    | ccb\ slot\ (\S+:\S+\ )?[0-9]+(,[0-9]+)+""",
    re.VERBOSE,
)
"""Labels that are complete only with their last word, which is therefore no tag."""
_NUMBER_AT_BAR = re.compile(r"ccb slot (\S+:\S+ )?[0-9]+")
_TAG_OR_ACTION = (
    "events have a slot that ends in a number that touches the bar. It was read as a tag, as "
    "Vowpal Wabbit reads it. If it is the slot's only included action, put a space after it."
)
_OVERLOOKED = (
    "events have labels that touch the bar or precede a tab. They were read as labels, but Vowpal "
    "Wabbit would not read them: put a space after each."
)
_ORDER = "Write each event as its shared line, its actions, its slots and then a blank line"


class SlotBlocks(Reader):
    """Events of a shared line, actions and slots. Each line starts with the word `kind`."""

    def __init__(self, width: int, kind: str) -> None:
        super().__init__(width, evaluates=False)
        self._kind = kind

    def parse(self, path: PathLike) -> Iterator[Parsed]:
        most = most_candidates(self.width) + MAX_IMPRESSION_ROWS + 2
        for block in blocks(TextFile(path), most):
            if isinstance(block, str):
                yield block
                continue
            try:
                yield self._event(block)
            except ParseError as fault:
                yield fault.at(fault.line or block[0][0])

    def _event(self, lines: Block) -> Parsed:
        self._refuse_other_kinds(lines)
        heads, is_ranking = self._heads(lines), self._kind == "ccb"
        counts = Counter(words[1] for words in heads)
        check_size(counts["slot"], counts["action"], self.width, is_ranking)
        context: Sparse = []
        reward, arms, owners, slots = None, list[Sparse](), list[int](), list[Slot]()
        for (at, line), words in zip(lines, heads, strict=True):
            try:
                features = line_features(line, self.width, self.noticed)
                if words[1] == "slot":
                    slot = slot_of(words)
                    slot.features, slot.line = features, at
                    slots.append(slot)
                elif is_ranking and len(words) > 2:
                    raise ParseError("it has a label outside its slots", line)
                elif words[1] == "shared":
                    context, reward = features, slate_reward(words)
                else:
                    arms.append(features)
                    owners.append(0 if is_ranking else owner_of(words))
            except ParseError as fault:
                return fault.at(at)
        offer = Offer(context, arms, [None] * len(arms))
        if is_ranking:
            return ranking(offer, slots, self.noticed)
        return separate_choices(offer, owners, slots, reward)

    def _refuse_other_kinds(self, lines: Block) -> None:
        """Among lines of the import's own kind, one of another is only a damaged line."""
        kinds, own = [slot_kind(line) for _, line in lines], SLOT_KINDS[self._kind]
        if self._kind in kinds:
            return
        if other := next(filter(None, kinds), None):
            raise mixed_kinds(SLOT_KINDS[other], own)
        if any(is_of_single_choice(line) for _, line in lines):
            raise mixed_kinds(SINGLE, own)

    def _heads(self, lines: Block) -> list[list[str]]:
        """The words of each line's label."""
        heads, noticed = list[list[str]](), set[str]()
        for at, line in lines:
            try:
                heads.append(self._head(line, not heads, noticed))
            except ParseError as fault:
                raise fault.at(at) from None
        self.noticed.update(sorted(noticed))
        return heads

    def _head(self, line: str, is_first: bool, noticed: set[str]) -> list[str]:
        words = self._words(line, noticed)
        if len(words) < 2 or words[0] != self._kind or words[1] not in _PARTS:
            cause = f"a line does not start with {self._kind} and shared, action or slot"
            raise ParseError(cause, line)
        if "|" not in line and not line.endswith(" "):
            raise ParseError("a line has no | after its label", line)
        if is_first and words[1] != "shared":
            raise ParseError("it does not start with a shared line", line, remedy=_ORDER)
        if not is_first and words[1] == "shared":
            raise ParseError("it starts a new event without a blank line", line, remedy=_ORDER)
        return words

    def _words(self, line: str, noticed: set[str]) -> list[str]:
        theirs = label_words(line)
        if theirs[:1] != [self._kind]:
            line = line.replace("\t", " ")
        words, with_last = label_words(line), label_words(line, tag_at_bar=False)
        if with_last != words:
            if _LABEL_AT_BAR.fullmatch(" ".join(with_last)):
                words = with_last
            elif _NUMBER_AT_BAR.fullmatch(" ".join(with_last)):
                noticed.add(_TAG_OR_ACTION)
        if words != theirs:
            noticed.add(_OVERLOOKED)
        return words
