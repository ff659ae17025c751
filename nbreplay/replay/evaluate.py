"""`evaluate`: what would these policies have earned on this log?"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from nbreplay.data.log import Log
from nbreplay.data.schema import LogOptions
from nbreplay.errors import require
from nbreplay.estimators.models.registry import parse_reward_model
from nbreplay.estimators.registry import DEFAULT_ESTIMATORS, parse_estimators
from nbreplay.policies.specs import label_of, parse_specs
from nbreplay.replay.engine import Advance, Engine
from nbreplay.replay.result import Result
from nbreplay.replay.settings import Settings
from nbreplay.replay.summary import summarise
from nbreplay.replay.warm_start import open_warm_start


def evaluate(
    log: Any,
    policies: Any,
    *,
    against: Any = None,
    estimators: Sequence[str] = DEFAULT_ESTIMATORS,
    reward_model: Any = "ridge",
    reward_range: tuple[float, float] | None = None,
    action_cost: Mapping[Any, float] | None = None,
    learn_from: str = "accepted",
    warm_start: Any = None,
    accept_quantile: float = 0.0,
    seed: int = 0,
    repeats: int = 1,
    map: Mapping[str, str] | None = None,
    features: Sequence[str] | None = None,
    items: Any = None,
    logging: str | None = None,
    where: str | None = None,
    on_invalid: str = "stop",
    progress: bool = False,
) -> Result:
    """Estimate each policy's mean reward on a log, in one pass over it.

    Args:
        log: a Parquet file, folder or glob, a list of them, or a polars, pandas or Arrow table.
        policies: a SPEC such as "linucb,alpha=0.5", a policy class or object, a list of these,
            or a dict of them by label. Objects are copied, so yours learn nothing.
        against: the policy that the others are compared with; by default the first. It is
            added if it is not among them.
        estimators: their names, as in "dr" or "switch-dr,lambda=10".
            The first that has a value is the headline.
        reward_model: "ridge", "logistic", "mlp", "column:NAME" for a list of predictions per row,
            or an object with scikit-learn's `fit` and `predict`.
        reward_range: the smallest and largest possible reward, if the log may not show them.
        action_cost: what to take off the reward, by action id; "*" stands for all others.
        learn_from: "accepted" rows, as online; or "all" rows, each after it was scored.
        warm_start: an earlier log that learners are trained on first.
        accept_quantile: accept more rows, at the price of a bias, by taking this quantile of
            the propensities as c and not their minimum.
        seed: repeat r runs under seed + r.
        repeats: how many times each policy is run.
        map: column names by role, as in {"action": "item_id"}. An empty name drops a role.
        features: the columns to encode as the context, with wildcards. Empty for no context.
        items: a table, or its file, with a row of features per action.
        logging: for a log without propensities: "uniform" if its actions were drawn so, or
            "estimate" to fit them from the features.
        where: a SQL condition that selects rows.
        on_invalid: "stop" at the first invalid row, or "skip" and count them.
        progress: show a bar on stderr.

    Raises:
        InputError: with the cause and a remedy.
    """
    specs, recipes = parse_specs(policies), parse_estimators(estimators)
    require(bool(specs), "name at least one policy. `nbreplay policies` lists them.")
    weighted = any(recipe.kind.needs_weights for recipe in recipes)
    reference = 0 if weighted and len(specs) > 1 else None
    if against is not None:
        if label_of(against) not in [spec.label for spec in specs]:
            specs += parse_specs(against)
        reference = [spec.label for spec in specs].index(label_of(against))
    settings = Settings(
        estimators=recipes,
        reward_model=parse_reward_model(reward_model),
        reward_range=reward_range,
        against=reference,
        learn_from=learn_from,
        accept_quantile=accept_quantile,
        seed=seed,
        repeats=repeats,
    )
    options = LogOptions(map or {}, features, items, logging, where, on_invalid, action_cost or {})
    with _progress_bar(progress) as begin:
        opened = Log(log, options)
        warm = None if warm_start is None else open_warm_start(warm_start, opened)
        engine = Engine(opened, specs, settings, warm)
        engine.run(begin(opened.survey.rows + (warm.survey.rows if warm else 0)))
    return summarise(engine)


@contextmanager
def _progress_bar(shown: bool) -> Iterator[Any]:
    """Yields a function that takes the number of rows, and gives the one that counts them off."""
    if not shown:
        yield lambda total: lambda rows: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Reading the log", total=None)

        def begin(total: int) -> Advance:
            bar.update(task, description=f"Replaying {total:,} rows", total=total)
            return lambda rows: bar.advance(task, rows)

        yield begin
