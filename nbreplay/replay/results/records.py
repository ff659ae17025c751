"""The parts of a result. The fields are the keys of `evaluate --format json`."""

from dataclasses import dataclass, field
from typing import Any

from nbreplay.estimators.intervals import Estimate
from nbreplay.estimators.models.propensities import Calibration


@dataclass(frozen=True)
class LoggedMetric:
    """A metric under the logging policy. A ratio has no `range`. A `margin` is a guardrail's."""

    value: float | None
    low: float | None
    high: float | None
    range: list[float] | None
    margin: float | None
    lower_is_better: bool


@dataclass(frozen=True)
class LogSummary:
    """The log's own figures.

    Attributes:
        rows: those replayed, after `where` and without the skipped ones.
        mean_reward, low, high: the logging policy's value, and its interval.
        skipped: the invalid rows that were dropped, here or when the log was written, by cause.
        calibration: the check of estimated propensities; None for logged ones.
        missing: how many rows lack a value, by feature.
        impressions: how many the rows make up, where the log names them.
        position_bias: for `pbm`, how much each slot is looked at.
        continuous: the lowest and the highest action, where an action is a number.
        has_logger: false on a table with every outcome and on pairs. A uniform choice then stands
            for the logging policy.
    """

    name: str
    rows: int
    actions: int
    users: int | None
    mean_reward: float
    low: float | None
    high: float | None
    reward_range: list[float]
    skipped: dict[str, int]
    calibration: Calibration | None
    warnings: list[str]
    missing: dict[str, int] = field(default_factory=dict)
    impressions: int | None = None
    position_bias: list[Estimate] | None = None
    metrics: dict[str, LoggedMetric] = field(default_factory=dict)
    continuous: list[float] | None = None
    has_logger: bool = True

    @property
    def logger_name(self) -> str:
        """What `logged` stands for, in a sentence."""
        return "the logging policy" if self.has_logger else "a uniform choice"


@dataclass(frozen=True)
class ActionValue:
    """What always playing one continuous action would have earned, by SNIPS."""

    action: float
    value: float | None
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Comparison:
    """A policy's value less that of the reference.

    Attributes:
        verdict: "better", "worse", "same" (on every row), "unclear", or "unknown" where the
            log cannot compare the two.
    """

    policy: str
    against: str
    difference: float | None
    low: float | None
    high: float | None
    verdict: str


@dataclass(frozen=True)
class MetricResult:
    """One policy's result for a metric. The attributes that it shares are as in `PolicyResult`.

    Attributes:
        comparisons: with the reference, and for a guardrail with the logging policy.
        guardrail: "holds", "broken" or "undecided", for a switch from the result's `reference`.
    """

    estimator: str | None
    estimates: dict[str, Estimate]
    per_impression: dict[str, Estimate]
    comparisons: list[Comparison]
    warnings: list[str]
    guardrail: str | None = None

    @property
    def headline(self) -> Estimate:
        return self.estimates[self.estimator] if self.estimator else Estimate()


@dataclass(frozen=True)
class CurvePoint:
    """A learner's mean reward over one period, which ends after `rounds`, and the logger's.

    A simulated period lies past the log's end. Its value is the model's alone, without a band.
    """

    rounds: int
    value: float
    low: float | None
    high: float | None
    logged: float
    simulated: bool


@dataclass(frozen=True)
class Horizon:
    """A learner's mean reward over its first `rounds`. Past the log's end it is a simulation."""

    rounds: int
    value: float | None
    low: float | None
    high: float | None
    simulated: bool


@dataclass(frozen=True)
class Completed:
    """A learner's value over all of the log's rounds, by completed replay.

    Attributes:
        world: the kind of model that gave the rewards which the log lacks.
        losses: the mean squared error of each kind that was tried, on held-out rows.
        model_only: the value by the model alone, which no logged reward has corrected.
        bounds: what it could be worth, where some of its choices have no support.
        overtakes: the round from which it earns more than the logger, if the log shows one.
        pays_back: the round from which it has also earned more in total.
        metrics: on all rounds, where completed replay was added beside exact replay.
    """

    value: float | None
    low: float | None
    high: float | None
    rounds: int
    world: str
    losses: dict[str, float]
    model_only: float
    bounds: list[float] | None
    curve: list[CurvePoint]
    overtakes: int | None
    pays_back: int | None
    horizon: Horizon | None
    warnings: list[str]
    metrics: dict[str, MetricResult] = field(default_factory=dict)


@dataclass(frozen=True)
class Judged:
    """What a judge and the true labels each say about a policy. All three figures are by SNIPS.

    Attributes:
        score: the judge's own, taken at its word.
        labels_alone: the true reward, from the labelled rows only.
        bias: how far the judge's score lies above the true reward.
        labels: how many equally weighted labels would say as much about this policy.
        more_labels: the further true labels, at random among all rows, that would halve the
            headline's interval. None if labelling every row would not.
    """

    score: Estimate
    labels_alone: Estimate
    bias: Estimate
    labels: float
    more_labels: int | None


@dataclass(frozen=True)
class PolicyResult:
    """One policy's result. Counts and diagnostics are means over the repeats.

    Attributes:
        question: what the value is the answer to.
        estimator: the headline, which is the first estimator asked for that has a value.
        lift: the headline value over the logging policy's, less 1.
        unsupported: the share of its choices that the logger never makes.
        bounds: what it could be worth given that share; None if there is none.
        thresholds: the λ of each estimator that has one (the median repeat's); None for infinity.
        diagnostics: figures that only this kind of policy has; docs/results.md lists them.
        completed: for a learner, if completed replay was asked for or was added.
        per_impression: `estimates`, which are means per row, as sums over an impression.
        choices: for `auto`, the estimator that it chose (in most repeats).
        assumption_checks: for an estimator that goes by categories, how far the weights of single
            actions put the value above it. That is 0 where its assumption holds.
        bandwidth: that of its value, where actions are continuous.
        judge: where a judge scores the rows.
        guess: for a policy without support, the reward model's value of it from the features of
            its actions. No logged reward checks that.
    """

    policy: str
    parameters: dict[str, Any]
    question: str
    estimator: str | None
    lift: float | None
    accepted: int
    effective_sample_size: float | None
    unsupported: float
    bounds: list[float] | None
    estimates: dict[str, Estimate]
    thresholds: dict[str, float | None]
    warnings: list[str]
    diagnostics: dict[str, float] = field(default_factory=dict)
    completed: Completed | None = None
    per_impression: dict[str, Estimate] = field(default_factory=dict)
    metrics: dict[str, MetricResult] = field(default_factory=dict)
    choices: dict[str, str] = field(default_factory=dict)
    assumption_checks: dict[str, Estimate] = field(default_factory=dict)
    bandwidth: float | None = None
    judge: Judged | None = None
    guess: float | None = None

    @property
    def headline(self) -> Estimate:
        return self.estimates[self.estimator] if self.estimator else Estimate()
