"""Numbers in messages, with enough digits for the message to be true as it is printed."""


def apart_from(value: float, limit: float, digits: int = 3) -> str:
    """The value with `digits` digits, or with as many more as keep it on its side of `limit`."""
    for count in range(digits, 17):
        shown = float(text := f"{value:.{count}g}")
        if (shown < limit, shown > limit) == (value < limit, value > limit):
            return text
    return repr(value)


def percent(share: float) -> str:
    """A share with two decimals. One that is over 0 is never printed as 0."""
    return "under 0.01%" if 0 < share < 0.00005 else f"{share:.2%}"
