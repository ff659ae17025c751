"""What `monitor` found, and how people read it. Its fields are the keys of the JSON."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import polars as pl

from nbreplay.charts import Chart, panel
from nbreplay.errors import require
from nbreplay.estimators.intervals import Estimate
from nbreplay.replay.guardrails import BROKEN, FAIL, PASS
from nbreplay.replay.results.records import Comparison, PolicyResult
from nbreplay.replay.results.text.frames import policy_frame
from nbreplay.replay.results.text.numbers import NONE, interval_text, number_format, widths
from nbreplay.tables import Printable, Section, Table, printable

_ALERTS_SHOWN = 10
_SHOWN_WIDTHS = 2
_INTERVAL = "95% sequence"


@dataclass(frozen=True)
class PolicyVerdict:
    """Whether a policy passes, fails or is undecided, and about how much more would decide it."""

    policy: str
    verdict: str
    more_rows: int | None
    more_days: int | None


@dataclass(frozen=True)
class HealthAlert:
    """A change in the logger, which was found after so many rows. The state stores these.

    Attributes:
        kind: "weights", "actions", "missing" or "reward".
    """

    kind: str
    rows: int
    text: str


@dataclass(frozen=True)
class PastLook:
    """Each policy's value, and its difference from the reference, after so many rows."""

    rows: int
    values: dict[str, Estimate]
    differences: dict[str, Estimate]


@dataclass(frozen=True, repr=False)
class Monitored(Printable):
    """The result of `monitor`: values on all rows so far, with intervals that hold at every look.

    Attributes:
        verdict: the worst of the `verdicts`, which is what the `exit_code` says.
        new_rows, waiting_rows: those that this call added, and those whose window is still open.
        days: how many the rows cover.
        results, comparisons: as in a `Result`.
    """

    verdict: str
    exit_code: int
    rows: int
    new_rows: int
    waiting_rows: int
    reference: str
    margin: float
    max_weight: float | None
    reward_range: list[float]
    days: float | None = None
    results: list[PolicyResult] = field(default_factory=list)
    comparisons: list[Comparison] = field(default_factory=list)
    verdicts: list[PolicyVerdict] = field(default_factory=list)
    health: list[HealthAlert] = field(default_factory=list)
    history: list[PastLook] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        """All of the result, as `--format json` prints it."""
        return asdict(self)

    def to_frame(self) -> pl.DataFrame:
        """A row for each `policy`. Its `verdict` is "pass", "fail" or "undecided"."""
        verdicts = {each.policy: each for each in self.verdicts}
        own = [verdicts.get(each.policy) for each in self.results]
        types = {"verdict": pl.String, "more_rows": pl.Int64, "more_days": pl.Int64}
        return policy_frame(self.results, self.comparisons).with_columns(
            pl.Series(name, [getattr(each, name, None) for each in own], dtype)
            for name, dtype in types.items()
        )

    def plot(self) -> Chart:
        """Each policy's gain over the reference at every look, with its interval."""
        require(bool(self.history), "no rows have been added yet, so there is nothing to plot.")
        frame = history_frame([(look.rows, look.differences) for look in self.history])
        labels = pl.Series(list(map(printable, frame["policy"])))
        frame = frame.select("low", "high", series=labels, x="rows", y="value")
        gain = f"gain per row over {printable(self.reference)}"
        title = labels[0] if labels.n_unique() == 1 else ""
        return Chart([panel(frame, "rows so far", gain, title, level=0.0)])

    def _sections(self) -> list[Section]:
        return [" ".join(answers(self)), about_rows(self), *tables(self), *self.notes]

    def _warnings(self) -> list[str]:
        return [f"warning: {text}" for text in all_warnings(self)]


def history_frame(history: Sequence[tuple[int, Mapping[str, Estimate]]]) -> pl.DataFrame:
    """For a chart. The first intervals are so wide that they would flatten it, so they are cut."""
    frame = pl.DataFrame(
        {"policy": policy, "rows": rows, **vars(estimate)}
        for rows, estimates in history
        for policy, estimate in estimates.items()
    )
    last = frame.filter(rows=history[-1][0])
    low, high = last["low"].to_numpy(), last["high"].to_numpy()
    room = _SHOWN_WIDTHS * (high - low).max()
    return frame.with_columns(
        pl.col("value", "low", "high").clip(low.min() - room, high.max() + room)
    )


def answers(found: Monitored) -> list[str]:
    """A sentence for each policy."""
    pairs = zip(found.verdicts, found.comparisons, strict=True)
    return [_answer(found, *pair) for pair in pairs] or ["Undecided: no rows have been added yet."]


def _answer(found: Monitored, own: PolicyVerdict, comparison: Comparison) -> str:
    policy, reference = own.policy, found.reference
    (result,) = (each for each in found.results if each.policy == policy)
    guarded = {name: each.guardrail for name, each in result.metrics.items() if each.guardrail}
    if own.verdict == PASS:
        claims = {"better": f"is better than {reference}", "same": f"chooses as {reference} does"}
        claim = claims.get(
            comparison.verdict, f"loses under {100 * found.margin:g}% to {reference}"
        )
        return f"Pass: {policy} {claim}{', and its guardrails hold' * bool(guarded)}."
    if own.verdict == FAIL:
        broken = " and ".join(name for name, verdict in guarded.items() if verdict == BROKEN)
        claim = f"breaks the guardrail on {broken}" if broken else f"is worse than {reference}"
        return f"Fail: {policy} {claim}."
    if own.more_rows is None:
        return f"Undecided: {policy}, and at these estimates more rows would not decide it."
    days = f"{own.more_days:,} more day{'s' * (own.more_days != 1)}"
    return (
        f"Undecided: {policy} needs about {days} ({own.more_rows:,} rows), if its estimates stay "
        "as they are."
    )


def about_rows(found: Monitored) -> str:
    waiting = f" {found.waiting_rows:,} more wait for their rewards." * bool(found.waiting_rows)
    return f"{found.rows:,} rows so far, of which {found.new_rows:,} are new.{waiting}"


def tables(found: Monitored) -> Iterator[Table]:
    """The reward's, and then each metric's."""
    if not found.results:
        return
    values = {each.policy: each.headline for each in found.results}
    yield _table("value", values, found.comparisons, {e.policy: e.verdict for e in found.verdicts})
    for name in found.results[0].metrics:
        own = {each.policy: each.metrics[name] for each in found.results}
        comparisons = [comparison for each in own.values() for comparison in each.comparisons]
        verdicts = {policy: each.guardrail for policy, each in own.items() if each.guardrail}
        yield _table(name, {p: each.headline for p, each in own.items()}, comparisons, verdicts)


def _table(
    title: str, values: dict[str, Estimate], comparisons: list[Comparison], verdicts: dict[str, str]
) -> Table:
    number, rows = number_format(widths([*values.values(), *comparisons])), []
    paired = {c.policy: (number(c.difference), interval_text(number, c)) for c in comparisons}
    for policy, value in values.items():
        own = policy, number(value.value), interval_text(number, value)
        rows.append((*own, *paired.get(policy, (NONE, NONE)), verdicts.get(policy, NONE)))
    header = ("policy", title, _INTERVAL, "difference", _INTERVAL, "verdict")
    return Table(header, rows, right=(1, 2, 3, 4))


def all_warnings(found: Monitored) -> list[str]:
    own = [f"{each.policy}: {text}" for each in found.results for text in each.warnings]
    alerts = [f"After {each.rows:,} rows: {each.text}" for each in found.health[-_ALERTS_SHOWN:]]
    return [*alerts, *own, *found.warnings]


def as_csv(found: Monitored) -> str:
    """A row for each value and each difference."""
    verdicts, rows = {e.policy: e.verdict for e in found.verdicts}, list[tuple[object, ...]]()
    for policy in found.results:
        own = [c for c in found.comparisons if c.policy == policy.policy]
        outcomes: list[tuple[str | None, Estimate, list[Comparison], str | None]]
        outcomes = [(None, policy.headline, own, verdicts.get(policy.policy))]
        outcomes += [(n, m.headline, m.comparisons, m.guardrail) for n, m in policy.metrics.items()]
        for metric, value, comparisons, verdict in outcomes:
            rows.append(
                (policy.policy, policy.estimator, *vars(value).values(), None, metric, None)
            )
            rows += [
                (c.policy, "difference", c.difference, c.low, c.high, c.against, metric, verdict)
                for c in comparisons
            ]
    header = ("policy", "estimator", "value", "low", "high", "against", "metric", "verdict")
    return Table(header, rows).csv()
