"""What the readers of Vowpal Wabbit's text and of its JSON share."""

from collections import Counter
from collections.abc import Iterator

from nbreplay.data.importers.events import Event, Format, Parsed, Sparse, check_offer
from nbreplay.data.importers.lines import ParseError
from nbreplay.data.importers.vowpal.labels import action_number, only_label
from nbreplay.data.validation import MAX_FEATURES
from nbreplay.errors import require
from nbreplay.storage.paths import PathLike

UNLABELLED = "events without a label"
COMMENTS = "lines of comment"
_REPEATED = "events list an action twice. It was counted once."
_EVALUATED = (
    " The evaluated policy's actions are in the column eval_action: give "
    "--policy column,name=eval_action."
)


class Reader:
    """Reads one import's files.

    Attributes:
        evaluates: each label starts with the action of another policy, as for `--eval`.
        noticed: what deserves a warning, as in `Format`.
    """

    def __init__(self, width: int, evaluates: bool) -> None:
        require(1 <= width < MAX_FEATURES, f"--hash-width must be from 1 to {MAX_FEATURES - 1:,}.")
        self.width, self.evaluates = width, evaluates
        self.noticed: Counter[str] = Counter()

    def parse(self, path: PathLike) -> Iterator[Parsed]:
        raise NotImplementedError

    def format(self, lead: str = "", doubt: str = "") -> Format:
        remark = (
            f"{lead}Rewards are minus the costs, and features are hashed to {self.width:,} numbers."
        )
        if self.evaluates:
            remark += _EVALUATED
        return Format(self.parse, self.width, True, remark, doubt, self.noticed)

    def numbered_event(self, words: list[str], context: Sparse) -> Event | str:
        """An event whose actions are numbers, from the words of its label."""
        listed = [action_number(word.partition(":")[0]) for word in words]
        if (label := only_label(words)) is None:
            return UNLABELLED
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
