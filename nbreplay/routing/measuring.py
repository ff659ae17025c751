"""A log in its three parts, and the quality and cost of policies on one of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from nbreplay.data.log import Log
from nbreplay.data.reading.layout import laid_out
from nbreplay.data.schema.roles import TOTAL_COST, unused_name
from nbreplay.data.sources.opening import open_source
from nbreplay.errors import require
from nbreplay.estimators.intervals import Estimate
from nbreplay.policies.specs import numbered
from nbreplay.replay.engine.study import Study
from nbreplay.replay.evaluation import Evaluation
from nbreplay.replay.guardrails import HOLDS, UNDECIDED, judge_loss
from nbreplay.replay.options import Options
from nbreplay.replay.results.comparisons import pair_of
from nbreplay.replay.results.result import Result
from nbreplay.replay.results.standings import obstacles_of
from nbreplay.replay.setup.training import holdout_split, open_side
from nbreplay.routing.point import Point
from nbreplay.routing.routers import Contender, silent

_CHOOSING = 0.4
"""Of the rows that do not judge. The others train."""


@dataclass(frozen=True)
class Rows:
    """A log in three parts. `others` are the first two together. Their reward is the quality."""

    training: Log
    choosing: Log
    others: Log
    judging: Log

    @classmethod
    def of(cls, log: Any, options: Options, holdout: float, by: str | None) -> "Rows":
        source = open_source(log)
        require(
            bool(options.log.action_cost or laid_out(source, options.log)[1].get("costs")),
            f"{source.name}: frontier needs costs. Give --action-cost ACTION=COST, or name a "
            "column such as tokens with --map costs=COLUMN.",
        )
        cost = unused_name(TOTAL_COST, source.schema)
        whole = Log(source, replace(options.log, price=0.0, metrics=[cost]))
        held_out, asked, remedy = holdout_split(whole, holdout, by)
        judging = open_side(whole, held_out, asked, remedy)
        others = open_side(whole, replace(held_out, held_out=False), asked, remedy)
        chooses = replace(holdout_split(others, _CHOOSING, by)[0], salt="choosing ")
        training = open_side(others, replace(chooses, held_out=False), asked, remedy)
        return cls(training, open_side(others, chooses, asked, remedy), others, judging)


@dataclass(frozen=True)
class Measured:
    """Some contenders on some rows, with a point for each. `cost` is the metric's name."""

    contenders: Sequence[Contender]
    points: list[Point]
    cost: str
    result: Result
    study: Study

    def verdict(self, index: int, within: float, best: Contender) -> str:
        """Whether that contender is shown to lose at most this share of the best one's quality."""
        if self.contenders[index] is best:
            return HOLDS
        at = self.contenders.index(best)
        level, difference = self.points[at].quality.value, self.points[index].difference
        doubted = any(obstacles_of(self.result.results[each]) for each in (index, at))
        gain, low, high = difference.value, difference.low, difference.high
        if doubted or level is None or gain is None or low is None or high is None:
            return UNDECIDED
        return judge_loss(gain, low, high, within * abs(level))

    def cheapest(self, within: float, best: Contender) -> Contender:
        """Of those whose verdict holds. Where none is cheaper, it is the best single action."""
        costs = {
            at: (each.cost.value, self.contenders[at] is not best)
            for at, each in enumerate(self.points)
            if each.cost.value is not None and self.verdict(at, within, best) == HOLDS
        }
        return self.contenders[min(costs, key=costs.__getitem__)] if costs else best


def measured(
    log: Log, contenders: Sequence[Contender], best: Contender | None, options: Options
) -> Measured:
    specs, cost = numbered([each.spec for each in contenders]), log.layout.columns[TOTAL_COST]
    against = None if best is None else specs[contenders.index(best)].label
    frozen = replace(
        options,
        estimation=replace(options.estimation, against=against),
        learning=replace(options.learning, frozen=True, greedy=True),
    )
    evaluation = Evaluation(log, (), frozen, specs, compare=best is not None)
    result, engine, points = evaluation.run(silent), evaluation.engine, []
    for index, (each, own) in enumerate(zip(contenders, result.results, strict=True)):
        difference = Estimate(0.0, 0.0, 0.0) if each is best else Estimate()
        if pair := pair_of(engine, index):
            paired = pair.comparison(0.025, engine.study.rewards.span_with_zero)
            difference = Estimate(paired.difference, paired.low, paired.high)
        figures = own.headline, own.metrics[cost].headline, difference
        points.append(Point(each.policy, each.kind, each.price, *figures))
    return Measured(contenders, points, cost, result, engine.study)
