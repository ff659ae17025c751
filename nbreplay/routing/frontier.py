"""`frontier`: what is the cheapest router that is nearly as good as the best single action?"""

import math
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nbreplay.charts import check_picture
from nbreplay.errors import require
from nbreplay.estimators.registry import DEFAULT_ESTIMATORS
from nbreplay.learning.learners import GREEDY, parse_learners
from nbreplay.policies.saved import write_policies
from nbreplay.policies.specs import parse_specs
from nbreplay.replay.options import RIDGE, Options
from nbreplay.replay.progress import progress_bar
from nbreplay.replay.trace.origins import inputs_of
from nbreplay.routing.baselines import cost_of_mixture, in_hindsight, mixtures, place, worth_mixing
from nbreplay.routing.measuring import Rows, measured
from nbreplay.routing.page import page_of
from nbreplay.routing.point import ROUTER, Point
from nbreplay.routing.result import Frontier
from nbreplay.routing.routers import LEARNED, Contender, at_price, single_actions
from nbreplay.storage.arguments import plain_arguments
from nbreplay.storage.atomic import whole_or_absent
from nbreplay.storage.guard import guard_outputs
from nbreplay.storage.paths import PathLike

_OWN = ("log", "policies", "learners", "prices", "within", "holdout", "holdout_by", "output")
_MOST_PRICES = 100


@plain_arguments
def frontier(
    log: Any,
    policies: Any = (),
    *,
    learners: Sequence[str] | None = None,
    prices: Sequence[float] | None = None,
    within: float = 0.01,
    holdout: float = 0.3,
    holdout_by: str | None = None,
    output: PathLike | None = None,
    plot: PathLike | None = None,
    html: PathLike | None = None,
    action_cost: Mapping[Any, float] | None = None,
    unit_cost: Mapping[Any, float] | None = None,
    estimators: Sequence[str] = DEFAULT_ESTIMATORS,
    reward_model: Any = RIDGE,
    seed: int = 0,
    map: Mapping[str, str] | None = None,
    features: Sequence[str] | None = None,
    items: Any = None,
    logging: str | None = None,
    where: str | None = None,
    on_invalid: str = "stop",
    user_key: Sequence[str] | None = None,
    progress: bool = False,
) -> Frontier:
    """Train routers at many prices of cost, choose the cheapest that is good enough, and judge it.

    The arguments that are not explained here are those of `evaluate`.

    Args:
        policies: further ones. A learner is trained at each price, and then plays its best guess.
        learners: those among which `learn` chooses at each price. By default they are the greedy
            ones, and none if `policies` has a learner.
        prices: the rewards that one unit of cost is worth. By default they lie around the price at
            which the best action and the cheapest break even.
        within: the share of the best single action's quality that may be lost.
        holdout: the share of the rows that judges the chosen point.
        output: a file for the chosen router, which `load_policy` serves.
        plot, html: a picture to write, and a page.

    Examples:
        >>> table = {"small": [1, 0, 1, 0] * 100, "large": [1] * 400, "hard": [0, 1] * 200}
        >>> log = nbreplay.import_table(
        ...     table, "table.parquet", full_information=["small", "large"], features=["hard"]
        ... ).path
        >>> found = nbreplay.frontier(log, action_cost={"large": 1}, learners="greedy-linear")
        >>> found.best.policy
        'always large'
    """
    keywords = {k: v for k, v in locals().items() if k not in (*_OWN, "plot", "html", "progress")}
    options, specs = Options.of(**keywords), parse_specs(policies)
    online = [each for each in specs if each.learns]
    names = [] if online and learners is None else parse_learners(learners or [GREEDY])
    _check(within, prices)
    if plot is not None:
        check_picture(plot)
    guard_outputs([output, plot, html], inputs_of(log, policies, options))
    with progress_bar(progress, "Training routers") as begin, tempfile.TemporaryDirectory() as own:
        rows = Rows.of(log, options, holdout, holdout_by)
        singles = single_actions(rows.judging)
        known = measured(rows.others, singles, None, options).points
        hull = worth_mixing(known)
        require(bool(hull), f"{rows.others.name}: no single action has a value. Log more of each.")
        best = singles[known.index(hull[-1])]
        prices = sorted(set(prices)) if prices else _usual_prices(rows.others.name, known)
        contenders = [Contender(e.label, ROUTER, e) for e in specs if not e.learns]
        advance = begin(len(prices))
        for price in prices:
            contenders += at_price(rows.training, price, names, online, options, Path(own))
            advance(1)
        contenders = [*sorted(contenders, key=lambda each: each.policy), *singles]
        choosing = measured(rows.choosing, contenders, best, options)
        chosen = choosing.cheapest(within, best)
        judging = measured(
            rows.judging, [chosen, best] if chosen is not best else [best], best, options
        )
        beside = measured(rows.judging, singles, None, options).points
    points = [*choosing.points, *mixtures(choosing.points)]
    if rows.choosing.layout.is_full_information:
        points += in_hindsight(choosing.study, choosing.cost, prices)
    file = None if output is None or chosen.stored is None else os.fspath(output)
    found = Frontier(
        within=float(within),
        training_rows=rows.training.statistics.rows,
        choosing_rows=rows.choosing.statistics.rows,
        judging_rows=rows.judging.statistics.rows,
        points=points,
        chosen=judging.points[0],
        best=judging.points[-1],
        verdict=judging.verdict(0, within, best),
        mixture_cost=cost_of_mixture(beside, judging.points[0].quality.value),
        file=file,
        notes=[] if output is None else [_about_file(os.fspath(output), chosen)],
        evaluation=judging.result,
    )
    if file and chosen.stored:
        write_policies(file, [chosen.stored])
    if plot is not None:
        found.plot().save(plot)
    if html is not None:
        with whole_or_absent(html) as draft:
            draft.write_text(page_of(found), "utf-8")
    return found


def _check(within: Any, prices: Any) -> None:
    is_share = isinstance(within, int | float) and 0 <= within < 1
    require(is_share, "--within must be a share from 0 to 1. Within 1% is 0.01.")
    if prices is not None:
        is_list = isinstance(prices, list | tuple) and 1 <= len(prices) <= _MOST_PRICES
        require(
            is_list and all(isinstance(e, int | float) and 0 <= e < math.inf for e in prices),
            f"--price takes from 1 to {_MOST_PRICES} numbers, none of them negative.",
        )


def _usual_prices(name: str, singles: Sequence[Point]) -> list[float]:
    """0, and steps of √2 from an eighth of the break-even price to about three times it."""
    hull = worth_mixing(singles)
    among = hull if len(hull) > 1 else [e for e in singles if e.quality.value is not None]
    costs, qualities = np.ptp([place(each) for each in among], axis=0)
    require(
        bool(costs > 0 and qualities > 0),
        f"{name}: the actions cost or earn the same on average, so no price suggests itself. Check "
        "the costs, or give --price.",
    )
    return [0.0, *(float(f"{qualities / costs * 2 ** (step / 2):.2g}") for step in range(-6, 4))]


def _about_file(file: str, chosen: Contender) -> str:
    if chosen.stored is None:
        return f"{file} was not written, since {chosen.policy} was not learned here."
    greedy = "" if chosen.policy == LEARNED else ", greedy=True"
    return f"Wrote the chosen router. Serve it as it was judged: load_policy({file!r}{greedy})."
