"""What the estimators of a result assume, how that was checked, and what `auto` chose."""

from collections.abc import Iterator, Mapping, Sequence

from nbreplay.replay.results.records import PolicyResult
from nbreplay.replay.results.text.numbers import interval_text, number_format, widths
from nbreplay.tables import Section, Table


def about_estimators(
    results: Sequence[PolicyResult], assumptions: Mapping[str, str]
) -> Iterator[Section]:
    alike: dict[str, list[str]] = {}
    for name, assumption in assumptions.items():
        alike.setdefault(assumption, []).append(name)
    if alike:
        yield Table(("estimator", "assumes"), [(", ".join(v), text) for text, v in alike.items()])
    checks = [(p.policy, name, gap) for p in results for name, gap in p.assumption_checks.items()]
    if checks:
        number = number_format(widths(gap for _, _, gap in checks))
        rows = [(*names, number(gap.value), interval_text(number, gap)) for *names, gap in checks]
        yield (
            "An interval that goes by categories holds only if its assumption does. Its gap to "
            "the weights of single actions is then 0, but a wide interval around 0 proves little:"
        )
        yield Table(("policy", "estimator", "gap", "95% interval"), rows, right=(2, 3))
    for policy in results:
        for name, choice in policy.choices.items():
            yield f"For {policy.policy}, {name} chose {choice}. Its interval is that of dr."
