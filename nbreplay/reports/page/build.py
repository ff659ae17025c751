"""`report --html`: gathers a run's reports, and fills the template."""

import shlex
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from nbreplay.estimators.intervals import Estimate
from nbreplay.replay.results.guarding import with_verdicts
from nbreplay.replay.results.result import grouped_warnings
from nbreplay.replay.results.standings import LOGGED, obstacles_of
from nbreplay.replay.results.text.advice import about_harm
from nbreplay.replay.results.text.assumptions import about_estimators
from nbreplay.replay.results.text.continuous import about_bandwidths
from nbreplay.replay.results.text.metrics import metric_tables
from nbreplay.replay.results.text.numbers import number_format, widths
from nbreplay.replay.results.text.slates import about_slates
from nbreplay.reports.database import inputs_of_runs, opened
from nbreplay.reports.groupings import find_grouping
from nbreplay.reports.harm.findings import find
from nbreplay.reports.page import plots, sections
from nbreplay.reports.page.environment import template_environment
from nbreplay.reports.page.looks import LOGGER, UNIFORM, looks_of
from nbreplay.reports.regret import ReportRequest, make_report
from nbreplay.storage.arguments import plain_arguments
from nbreplay.storage.atomic import whole_or_absent
from nbreplay.storage.guard import refuse_overwrite
from nbreplay.storage.paths import PathLike, paths_of

_GROUPS = 12


@plain_arguments
def report_html(
    run: PathLike,
    file: PathLike,
    *,
    by: str | Sequence[str] = "cluster",
    against: str | None = None,
    comparator: str | None = None,
    bins: int | None = None,
    users: Any = None,
    memory_limit: str | None = None,
    metric: str | None = None,
) -> None:
    """Write one self-contained page about a run. The keywords are those of `report`.

    It opens with the advice against `against`, which is "logged" by default. Then come who would
    lose by a switch, how the learners learn, and the details.

    Examples:
        >>> log = nbreplay.simulate("linear", "log.parquet", rows=2000, actions=3, dim=4).path
        >>> result = nbreplay.evaluate(log, "uniform", out="run")
        >>> _ = nbreplay.report_html("run", "report.html")
    """
    refuse_overwrite(file, inputs_of_runs(run, users))
    with ExitStack() as stack:
        connection, subject = of_reward, _ = stack.enter_context(opened(run, users, memory_limit))
        manifest = subject.manifest
        if metric is not None:
            connection, subject = stack.enter_context(opened(run, users, memory_limit, metric))
        reference, result = against or LOGGED, manifest.result
        lagging, losing = ReportRequest(comparator), ReportRequest(reference, harm=True)
        alone = against is None and manifest.policies == [LOGGED]
        regret = make_report(connection, subject, by, lagging, _GROUPS, bins)
        harm = None if alone else make_report(connection, subject, by, losing, _GROUPS, bins)
        grouping = find_grouping(of_reward, manifest, by, None, losing.test, bins)
        findings, looks = (
            find(of_reward, manifest, reference, grouping),
            looks_of(manifest.policies),
        )
        # A figure with too little behind it would pass for a finding, so it is not drawn.
        clear = {e.policy: e.gain for e in findings.standings if e.gain and not e.obstacles}
        thin = [e.policy for e in result.results if obstacles_of(e) and e.policy not in clear]
        parts = {
            "over_time": sections.over_time(connection, subject, lagging, looks, thin),
            "users": sections.single_users(connection, subject, lagging, looks, thin),
            "exposure": sections.exposure(connection, looks, thin),
            "weights": sections.by_policy(connection, "FROM weight_summary()"),
        }
    logger = LOGGER if result.log.has_logger else UNIFORM
    versus = logger.label if reference == LOGGED else looks[reference].label
    flags = {"by": by, "against": against, "comparator": comparator, "bins": bins, "users": users}
    judged = with_verdicts(result.log, result.results, reference)
    intervals = [
        Estimate(result.log.mean_reward, result.log.low, result.log.high),
        *(each.headline for each in result.results),
    ]
    page = template_environment(looks).get_template("page.html")
    text = page.render(
        parts,
        manifest=manifest,
        findings=findings,
        gains=plots.gains({} if reference in thin else clear, looks, f"gain a row over {versus}"),
        about_harm=about_harm,
        warnings=grouped_warnings(result),
        number=number_format(widths(intervals)),
        looks=looks,
        logger=logger,
        thin=thin,
        all_rounds=sections.all_rounds(result, looks),
        regret=sections.without(regret, thin),
        harm=harm and sections.without(harm, manifest.policies if reference in thin else thin),
        report_flags=_flags(flags | {"metric": metric}),
        metric=subject.metric,
        metrics=list(metric_tables(result.log, judged)),
        slates=[
            *about_slates(result.log, result.results),
            *about_estimators(result.results, result.assumptions),
            *about_bandwidths(result.results),
        ],
        action_curve=sections.action_curve(result),
    )
    with whole_or_absent(file) as draft:
        draft.write_text(text, "utf-8")


def _flags(given: dict[str, Any]) -> str:
    """Those that ask for this page again. A table of users in memory has no name to give."""
    words = []
    for name, value in given.items():
        values = (paths_of(value) or ["USERS"]) if name == "users" and value is not None else value
        for each in values if isinstance(values, list | tuple) else [values]:
            words += [] if each is None else [f"--{name}", str(each)]
    return shlex.join(words)
