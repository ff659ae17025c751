"""What the readers of Vowpal Wabbit's text and of its JSON share."""

from collections import Counter
from collections.abc import Iterator

from nbreplay.data.features.csr import SPARSE_WIDTH
from nbreplay.data.importers.events import WITHOUT_LABEL, Event, Format, Parsed, Sparse, check_offer
from nbreplay.data.importers.lines import ParseError
from nbreplay.data.importers.scanning.scanner import Scanner
from nbreplay.data.importers.vowpal.labels import action_number, only_label
from nbreplay.data.validation import MAX_FEATURES
from nbreplay.errors import require
from nbreplay.storage.paths import PathLike

USUAL_WIDTH = 128
COMMENTS = "lines of comment"
_REPEATED = "events list an action twice. It was counted once."
_EVALUATED = (
    " The evaluated policy's actions are in the column eval_action: give "
    "--policy column,name=eval_action."
)


def width_of(hash_width: int, sparse: bool) -> int:
    """The number of places that features are hashed to."""
    require(
        1 <= hash_width < MAX_FEATURES,
        f"--hash-width must be from 1 to {MAX_FEATURES - 1:,}. For more, use --sparse.",
    )
    require(
        not sparse or hash_width == USUAL_WIDTH,
        f"--sparse hashes features to {SPARSE_WIDTH:,} places. Drop --hash-width.",
    )
    return SPARSE_WIDTH if sparse else hash_width


class Reader:
    """Reads one import's files.

    Attributes:
        name: that of its format.
        evaluates: each label starts with the action of another policy, as for `--eval`.
        noticed: what deserves a warning, as in `Format`.
    """

    name = "vw"

    def __init__(self, width: int, evaluates: bool) -> None:
        self.width, self.evaluates = width, evaluates
        self.noticed: Counter[str] = Counter()
        self.scanner = Scanner()

    def parse(self, path: PathLike) -> Iterator[Parsed]:
        raise NotImplementedError

    def format(self, lead: str = "", doubt: str = "") -> Format:
        hashed = (
            "kept sparse" if self.width == SPARSE_WIDTH else f"hashed to {self.width:,} numbers"
        )
        remark = f"{lead}Rewards are minus the costs, and features are {hashed}."
        if self.evaluates:
            remark += _EVALUATED
        return Format(self.parse, self.width, True, remark, doubt, self.noticed, self.name)

    def numbered_event(self, words: list[str], context: Sparse) -> Event | str:
        """An event whose actions are numbers, from the words of its label."""
        listed = [action_number(word.partition(":")[0]) for word in words]
        if (label := only_label(words)) is None:
            return WITHOUT_LABEL
        if self.evaluates and ":" in words[0]:
            raise ParseError("it does not start with the evaluated policy's action", words[0])
        evaluated = listed.pop(0) if self.evaluates else None
        offered = list(dict.fromkeys(listed))
        check_offer(len(offered), 1)
        if len(offered) < len(listed):
            self.noticed[_REPEATED] += 1
        return Event(
            action=action_number(label.action),
            reward=label.reward,
            propensity=label.propensity,
            candidates=offered if len(offered) > 1 else None,
            context=context,
            eval_action=evaluated,
        )
