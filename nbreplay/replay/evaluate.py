"""`evaluate`: what would these policies have earned on this log?"""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from nbreplay.errors import require
from nbreplay.estimators.registry import DEFAULT_ESTIMATORS
from nbreplay.replay.evaluation import Evaluation
from nbreplay.replay.forecast import Forecast
from nbreplay.replay.options import ACCEPTED, RIDGE, Options
from nbreplay.replay.progress import progress_bar
from nbreplay.replay.results.result import Result
from nbreplay.replay.trace.kept_run import KeptRun
from nbreplay.storage.arguments import plain_arguments
from nbreplay.storage.keywords import naming_keywords
from nbreplay.storage.paths import PathLike


@naming_keywords
def evaluate(
    log: Any,
    policies: Any = (),
    *,
    decisions: Any = None,
    against: Any = None,
    estimators: Sequence[str] = DEFAULT_ESTIMATORS,
    reward_model: Any = RIDGE,
    reward_range: tuple[float, float] | None = None,
    temperature: float | None = None,
    position_bias: Sequence[float] | None = None,
    guardrails: Mapping[str, float] | Sequence[str] | None = None,
    category: str | int | None = None,
    model_error: float | None = None,
    bandwidth: float | None = None,
    action_cost: Mapping[Any, float] | None = None,
    learn_from: str = ACCEPTED,
    horizon: int | None = None,
    warm_start: Any = None,
    save_policy: PathLike | None = None,
    load_policy: Any = None,
    frozen: bool = False,
    greedy: bool = False,
    floor: float = 0.0,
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
    logging_temperature: float | None = None,
    metrics: Sequence[str] | None = None,
    continuous: tuple[float, float] | None = None,
    all_items: bool = False,
    unit_cost: Mapping[Any, float] | None = None,
    price: float = 1.0,
    out: PathLike | None = None,
    force: bool = False,
    clusters: int | None = None,
    explain_actions: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    checkpoint: PathLike | None = None,
    checkpoint_every: float = 30.0,
    resume: bool = False,
    memory_limit: str | None = None,
    trace: bool = False,
    progress: bool = False,
) -> Result:
    """Estimate each policy's mean reward on a log, in one pass over it.

    Args:
        log: a Parquet file, folder, glob or URL, or a list of them; a polars, pandas or Arrow
            table; a dict of arrays; or Open Bandit Pipeline's `bandit_feedback`.
        policies: a SPEC such as "linucb,alpha=0.5", a function that scores a frame of
            candidates, a fitted scikit-learn model, a policy class or object, a list of these, or
            a dict of them by label. Learners are copied, so yours learn nothing.
        decisions: a file or table with the scores or choices of a model that runs elsewhere, or a
            list of them. Each is joined by event id or by user, and is one more policy.
        against: the policy that the others are compared with; by default the first. It is
            added if it is not among them. It may be a label, a SPEC, a file or an object.
        estimators: their names, as in "dr" or "switch-dr,lambda=10".
            The first that has a value is the headline.
        reward_model: "ridge", "logistic", "mlp", "trees", "network", "low-rank" or "mixed-effects";
            "auto" for the best of them, which is the default for worlds; "column:NAME" for a list
            of predictions per row; or an object with scikit-learn's `fit` and `predict`. A log of
            pairs has "bradley-terry".
        reward_range: the smallest and largest possible reward, if the log may not show them.
        temperature: your own rankers draw by the softmax of their scores over this.
        position_bias: for "pbm", how much each slot is looked at, from the top. By default it is
            estimated from the log.
        guardrails: by metric, the share by which it may worsen, as in {"revenue": 0.02}. A minus
            before its name, as in "-latency", says that lower is better.
        category: for "mips" and "offcem", the column with each action's category, in the item table
            or the log; or a number of clusters. By default the item table's `group`.
        model_error: the most by which the reward model is off on actions that the logger never
            plays. It narrows the bounds of a policy that chooses them.
        bandwidth: how far a continuous action may be from the chosen one and still count for it.
            By default it is chosen from the log, for each policy.
        action_cost: what to take off the reward, by action id; "*" stands for all others.
        learn_from: "accepted" rows, as online; "all" rows, each after it was scored; or all rows
            as "completed" by a fitted world. Unless it is stated, completed replay is added for
            learners that would have under 1,000 accepted rows.
        horizon: also give a learner's value over this many rounds, by completed replay. Rounds
            past the log's end are a simulation.
        warm_start: an earlier log that learners are trained on first.
        save_policy: a file to write the policies to, as the first repeat leaves them.
        load_policy: such a file, or a list of them. Its policies go on from where they were.
        frozen: learners learn nothing from the log that judges them.
        greedy: frozen learners play their best estimate, without exploring.
        floor: learners and loaded policies play this share of their rounds uniformly, as they do
            when `load_policy` serves them with that floor.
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
        logging_temperature: what the logger divided the role `logging_scores` by. By default 1.
        metrics: further outcomes to estimate: "COLUMN", "COLUMN=LOW:HIGH" with its limits, or a
            ratio such as "revenue/click". "total_cost" is the sum of an action's costs.
        continuous: the lowest and the highest action, where an action is a number and its
            propensity a density.
        all_items: every row of the item table is on offer, also those that the log never shows.
        unit_cost: what one unit of the role `costs`, such as a token, costs under each action. "*"
            stands for all others, for which it is otherwise 1.
        price: the reward that one unit of cost is worth. With 0, nothing is taken off the reward.
        out: a folder to write the run to, for `report`, `query` and `explain`.
        force: replace a run that is already there.
        clusters: group the run's users into this many by k-means. By default the log's `cluster`
            column is used, and without one there are 8.
        explain_actions: keep the scores of this many of each row's candidates in the run.
            By default all are kept, up to 50 million a policy.
        jobs: work in this many processes, of one thread each.
        scheduler: work on the Dask cluster at this address.
        checkpoint: without `out`, a folder for checkpoints. With it they are in `out`.partial.
        checkpoint_every: the seconds between two.
        resume: go on from the checkpoint, if there is one.
        memory_limit: refuse a run that would take more, such as "8GB". By default the machine's.
        trace: keep every row's decisions, for the result's `report` and `query`. They lie in a
            temporary folder, which is deleted with the result. `out` keeps them too.
        progress: show a bar on stderr.

    Raises:
        InputError: with the cause and a remedy.

    Examples:
        >>> log = nbreplay.simulate("linear", "log.parquet", rows=2000, actions=3, dim=4).path
        >>> def always_first(frame):
        ...     return frame["candidate"] == 0
        >>> result = nbreplay.evaluate(log, [always_first, "linucb"], against="logged", trace=True)
        >>> sorted(result.to_frame()["policy"])
        ['always_first', 'linucb', 'logged']
        >>> result.query("SELECT count(*) FROM trace").item()
        6000
    """
    evaluation, run = _evaluation(**locals())
    with progress_bar(progress) as begin:
        result = evaluation.run(begin)
    if run:
        run.attach_to(result)
    return result


@naming_keywords
def dry_run(log: Any, policies: Any = (), **keywords: Any) -> Forecast:
    """Forecast the memory, time and disk that `evaluate` would take with the same arguments.

    It reads the narrow columns, tries each policy on the first rows, and writes nothing.

    Raises:
        InputError: as `evaluate` would before its pass, so also for a run that cannot fit.

    Examples:
        >>> log = nbreplay.simulate("linear", "log.parquet", rows=2000, actions=3, dim=4).path
        >>> nbreplay.dry_run(log, "linucb").rows
        2000
    """
    bound = inspect.signature(evaluate).bind(log, policies, **keywords)
    bound.apply_defaults()
    evaluation, _run = _evaluation(**bound.arguments)
    return evaluation.forecast()


@plain_arguments
def _evaluation(
    log: Any, policies: Any, trace: bool, progress: bool, out: Any, **keywords: Any
) -> tuple[Evaluation, KeptRun | None]:
    require(
        not (trace and out is None and (keywords["resume"] or keywords["checkpoint"])),
        "the temporary run of trace=True cannot be resumed. Name a folder with --out RUN.",
    )
    run = KeptRun(out) if trace or out is not None else None
    options = Options.of(out=run.path if run and out is None else out, **keywords)
    output = options.output
    if output.force or output.clusters is not None or output.explain_actions is not None:
        require(output.out is not None, "--clusters, --explain-actions and --force need --out RUN.")
    return Evaluation(log, policies, options, automatic=True), run
