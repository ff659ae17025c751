"""What a result on slates adds: its values per impression, and the position bias."""

from collections.abc import Iterator, Sequence

from nbreplay.estimators.intervals import Estimate
from nbreplay.estimators.slates.position_bias import bias_text
from nbreplay.replay.results.records import LogSummary, PolicyResult
from nbreplay.replay.results.text.numbers import interval_text, number_format, widths
from nbreplay.tables import Section, Table


def about_slates(log: LogSummary, results: Sequence[PolicyResult]) -> Iterator[Section]:
    summed = {p.policy: p.per_impression.get(p.estimator or "", Estimate()) for p in results}
    if log.impressions and any(summed[p.policy].value != p.headline.value for p in results):
        number = number_format(widths(summed.values()))
        rows = [(name, number(e.value), interval_text(number, e)) for name, e in summed.items()]
        yield "The values above are means per row, which is one slot. Summed over an impression:"
        yield Table(("policy", "per impression", "95% interval"), rows, right=(1, 2))
    if log.position_bias:
        yield f"The position bias from the top is {bias_text(log.position_bias)}."
