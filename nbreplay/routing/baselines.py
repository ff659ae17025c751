"""What a router is set beside: random mixtures of single actions, and the best in hindsight."""

import itertools
from collections.abc import Sequence

import numpy as np

from nbreplay.estimators.accumulators.sums import Sums
from nbreplay.estimators.intervals import Estimate, combine, padded
from nbreplay.replay.engine.outcomes import REWARD
from nbreplay.replay.engine.study import Study
from nbreplay.routing.point import ALWAYS, HINDSIGHT, MIXTURE, SINGLE, Point


def place(point: Point) -> tuple[float, float]:
    """Its cost and its quality."""
    assert point.cost.value is not None and point.quality.value is not None
    return point.cost.value, point.quality.value


def worth_mixing(points: Sequence[Point]) -> list[Point]:
    """The single actions that no random mixture of others beats, from the cheapest to the best."""
    singles = [each for each in points if each.kind == SINGLE and each.quality.value is not None]
    hull: list[Point] = []
    for point in sorted(singles, key=lambda each: (place(each)[0], -place(each)[1])):
        if hull and place(point)[1] <= place(hull[-1])[1]:
            continue
        while len(hull) > 1 and _slope(hull[-2], hull[-1]) <= _slope(hull[-1], point):
            hull.pop()
        hull.append(point)
    return hull


def _slope(cheaper: Point, dearer: Point) -> float:
    (cost, quality), (other_cost, other_quality) = place(cheaper), place(dearer)
    return (other_quality - quality) / (other_cost - cost)


def mixtures(points: Sequence[Point]) -> list[Point]:
    """An even mixture of each two neighbours. Any other share lies on the line between them."""
    return [
        Point(
            policy=" or ".join(each.policy.removeprefix(ALWAYS) for each in (one, other)),
            kind=MIXTURE,
            price=None,
            quality=_between(one.quality, other.quality),
            cost=_between(one.cost, other.cost),
            difference=_between(one.difference, other.difference),
        )
        for one, other in itertools.pairwise(worth_mixing(points))
    ]


def _between(one: Estimate, other: Estimate) -> Estimate:
    """The mean of the ends is wide enough however the two errors are related."""
    both = zip(vars(one).values(), vars(other).values(), strict=True)
    return Estimate(*(None if None in pair else sum(pair) / 2 for pair in both))


def cost_of_mixture(points: Sequence[Point], quality: float | None) -> float | None:
    """That of the cheapest one with this quality. None if none is so good."""
    hull = [place(each) for each in worth_mixing(points)]
    if quality is None or not hull or quality > hull[-1][1]:
        return None
    costs, qualities = zip(*hull, strict=True)
    return float(np.interp(quality, qualities, costs))


def in_hindsight(study: Study, cost: str, prices: Sequence[float]) -> list[Point]:
    """Each row's best action at each price, where all outcomes are known. The cheaper wins ties."""
    sums = [{REWARD: Sums(2), cost: Sums(2)} for _ in prices]
    for batch in study.log.batches(features=False):
        outcomes = {REWARD: batch.all_rewards, cost: batch.with_reward(cost).all_rewards}
        for price, own in zip(prices, sums, strict=True):
            net = np.where(batch.offered, outcomes[REWARD] - price * outcomes[cost], -np.inf)
            is_best = net == net.max(axis=1, keepdims=True)
            chosen = np.arange(len(batch)), np.where(is_best, outcomes[cost], np.inf).argmin(axis=1)
            for key, values in outcomes.items():
                own[key].add(study.units(batch), batch.weight * values[chosen], batch.weight)

    def estimate(key: str, of: Sums) -> Estimate:
        limits, leverage = study.outcomes[key].rewards, of.products[1, 1] / of.totals[1] ** 2
        return combine([padded(*of.ratio(), float(leverage), limits)], limits)

    points: dict[tuple[float, float], Point] = {}
    for price, own in zip(prices, sums, strict=True):
        quality, spent = (estimate(key, each) for key, each in own.items())
        point = Point("best in hindsight", HINDSIGHT, price, quality, spent, Estimate())
        points.setdefault(place(point), point)
    return list(points.values())
