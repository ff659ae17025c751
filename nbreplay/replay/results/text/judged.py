"""What a result says about a judge, and about values that are only a model's guess."""

from collections.abc import Sequence
from functools import partial

from nbreplay.replay.results.records import PolicyResult
from nbreplay.replay.results.text.numbers import figure, interval_text, number_format, widths
from nbreplay.tables import Section, Table


def judge_table(results: Sequence[PolicyResult]) -> list[Section]:
    judged = {each.policy: each.judge for each in results if each.judge}
    if not judged:
        return []
    number = number_format(widths([each.bias for each in judged.values()]))
    interval = partial(interval_text, number)
    rows = [
        (
            *(policy, number(each.score.value), number(each.bias.value), interval(each.bias)),
            interval(each.labels_alone),
            "not enough rows" if each.more_labels is None else f"{each.more_labels:,}",
        )
        for policy, each in judged.items()
    ]
    header = "policy", "judge", "its bias", "95% interval", "labels alone", "more labels"
    about = "The last column has the further true labels that would halve the value's interval."
    return [Table(header, rows, right=(1, 2, 3, 4, 5)), about]


def about_guesses(results: Sequence[PolicyResult]) -> list[Section]:
    return [
        f"The reward model guesses {figure(each.guess)} for {each.policy}, from the features of "
        "actions that were never tried. No logged reward checks that guess."
        for each in results
        if each.guess is not None
    ]
