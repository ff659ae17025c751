"""`evaluate`: what would these policies have earned on this log?"""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

from nbreplay.data.outputs import refuse_overwrite, require_file
from nbreplay.data.source import PathLike
from nbreplay.errors import require
from nbreplay.estimators.registry import DEFAULT_ESTIMATORS
from nbreplay.policies.specs import parse_specs
from nbreplay.replay.options import Options, start_engine
from nbreplay.replay.progress import progress_bar
from nbreplay.replay.result import Result
from nbreplay.replay.summary import summarise
from nbreplay.replay.trace.command import paths_of
from nbreplay.replay.trace.writing import claim_folder, write_run
from nbreplay.replay.training import save_policies


def evaluate(
    log: Any,
    policies: Any = (),
    *,
    decisions: Any = None,
    against: Any = None,
    estimators: Sequence[str] = DEFAULT_ESTIMATORS,
    reward_model: Any = "ridge",
    reward_range: tuple[float, float] | None = None,
    action_cost: Mapping[Any, float] | None = None,
    learn_from: str = "accepted",
    warm_start: Any = None,
    save_policy: PathLike | None = None,
    load_policy: Any = None,
    frozen: bool = False,
    greedy: bool = False,
    holdout: float | None = None,
    holdout_by: str | None = None,
    delay: int = 0,
    device: str = "cpu",
    accept_quantile: float = 0.0,
    seed: int = 0,
    repeats: int = 1,
    map: Mapping[str, str] | None = None,
    features: Sequence[str] | None = None,
    items: Any = None,
    logging: str | None = None,
    where: str | None = None,
    on_invalid: str = "stop",
    user_key: Sequence[str] | None = None,
    user_graph: Any = None,
    out: PathLike | None = None,
    force: bool = False,
    clusters: int | None = None,
    explain_actions: int | None = None,
    progress: bool = False,
) -> Result:
    """Estimate each policy's mean reward on a log, in one pass over it.

    Args:
        log: a Parquet file, folder, glob or URL, or a list of them; a polars, pandas or Arrow
            table; a dict of arrays; or Open Bandit Pipeline's `bandit_feedback`.
        policies: a SPEC such as "linucb,alpha=0.5", a policy class or object, a list of these,
            or a dict of them by label. Objects are copied, so yours learn nothing.
        decisions: a file or table with the scores or choices of a model that runs elsewhere, or a
            list of them. Each is joined by event id, and is one more policy.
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
        save_policy: a file to write the policies to, as the first repeat leaves them.
        load_policy: such a file, or a list of them. Its policies go on from where they were.
        frozen: learners learn nothing from the log that judges them.
        greedy: frozen learners play their best estimate, without exploring.
        holdout: train on the other rows, freeze, and judge on this share.
        holdout_by: "user", "row" or "time". By default by user, if the log has users.
        delay: a reward reaches a learner this many rows late.
        device: where networks run, as torch names it: "cpu", "cuda" or "cuda:1".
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
        user_key: for a log without users, the columns that together identify one.
        user_graph: a table, or its file, of edges between users.
        out: a folder to write the run to, for `report`, `query` and `explain`.
        force: replace a run that is already there.
        clusters: group the run's users into this many by k-means. By default the log's `cluster`
            column is used, and without one there are 8.
        explain_actions: keep the scores of this many of each row's candidates in the run.
            By default all are kept, up to 50 million a policy.
        progress: show a bar on stderr.

    Raises:
        InputError: with the cause and a remedy.
    """
    decisions, load_policy = _listed(decisions), _listed(load_policy)
    given = locals()
    options = Options(**{field.name: given[field.name] for field in fields(Options)})
    specs = parse_specs(policies)
    if out is None:
        unused = clusters is not None or explain_actions is not None or force
        require(not unused, "--clusters, --explain-actions and --force need --out RUN.")
    else:
        claim_folder(out, force, log, options)
    if save_policy is not None:
        refuse_overwrite(save_policy, [p for each in (log, *options.files) for p in paths_of(each)])
        require_file(save_policy)
    with progress_bar(progress) as begin:
        engine = start_engine(log, specs, options, detailed=out is not None)
        if out is None:
            engine.run(begin)
            result = summarise(engine)
        else:
            result = write_run(engine, begin, out, log, policies, options)
    if save_policy is not None:
        save_policies(
            save_policy, [runs[0].player for runs in engine.runs], engine.log, engine.warm
        )
    return result


def _listed(given: Any) -> list[Any] | None:
    if given is None:
        return None
    return list(given) or None if isinstance(given, list | tuple) else [given]
