"""The labels of `ccb` and `slates` lines, from their words. The first two name the line's kind."""

from nbreplay.data.importers.lines import ParseError, number, probability
from nbreplay.data.importers.vowpal.slots import Choice, Slot

_LONGEST_INDEX = 9


def index(value: object, what: str) -> int:
    """A place among actions or slots, as text or as a JSON number."""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    if not (text.isascii() and text.isdigit() and len(text) <= _LONGEST_INDEX):
        raise ParseError(f"{what} is not a whole number from 0", value)
    return int(text)


def reward_of(cost: object) -> float:
    return 0.0 - number(cost, "the cost")


def slate_reward(words: list[str]) -> float | None:
    """From `slates shared COST`."""
    if len(words) > 3:
        raise ParseError("its shared line has more than a cost", " ".join(words))
    return reward_of(words[2]) if len(words) == 3 else None


def owner_of(words: list[str]) -> int:
    """From `slates action SLOT`."""
    if len(words) != 3:
        raise ParseError("an action's label is not the number of its slot", " ".join(words))
    return index(words[2], "an action's slot")


def slot_of(words: list[str]) -> Slot:
    """From `ccb slot ACTION:COST:PROBABILITY,... INCLUDED,...` or `slates slot ACTION:P,...`."""
    is_ranking, slot = words[0] == "ccb", Slot()
    outcomes = [word for word in words[2:] if ":" in word or not is_ranking]
    lists = [word for word in words[2:] if word not in outcomes]
    if len(outcomes) > 1 or len(lists) > 1:
        raise ParseError(
            "a slot's label has too many words",
            " ".join(words[2:]),
            remedy="Join each list with commas and no spaces, and start a tag with an apostrophe",
        )
    if lists:
        slot.included = {index(each, "an included action") for each in lists[0].split(",") if each}
    if outcomes:
        first, *others = (each.split(":") for each in outcomes[0].rstrip(",").split(","))
        form = "action:cost:probability" if is_ranking else "action:probability"
        if len(first) != len(form.split(":")) or any(len(each) != 2 for each in others):
            cause = f"a slot's label is not {form}, then any other actions as action:probability"
            raise ParseError(cause, outcomes[0])
        slot.choice = Choice(index(first[0], "a slot's action"), probability(first[-1]))
        slot.reward = reward_of(first[1]) if is_ranking else None
    return slot
