"""Running every check in one pass."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from nbreplay.data.feature_checks import LogSurvey
from nbreplay.data.log import Log
from nbreplay.data.schema.roles import LogOptions
from nbreplay.errors import require
from nbreplay.estimators.models.propensities import estimate_propensities
from nbreplay.inspection.check import Finding, LogCheck
from nbreplay.inspection.drift import Drift
from nbreplay.inspection.duplicates import Duplicates
from nbreplay.inspection.labels import about_labels
from nbreplay.inspection.leaks import leaks
from nbreplay.inspection.loggers import FrequenciesByLogger, summarise_loggers
from nbreplay.inspection.ntk import neural_tangent_kernel, sample_vectors
from nbreplay.inspection.overlap import Overlap
from nbreplay.inspection.propensities import Densities, Frequencies, Predictability
from nbreplay.inspection.result import KERNEL_ROWS, Column, Inspection
from nbreplay.inspection.slates import SlateSupport
from nbreplay.storage.arguments import plain_arguments


@plain_arguments
def inspect(
    log: Any,
    *,
    lift: float = 0.05,
    map: Mapping[str, str] | None = None,
    features: Sequence[str] | None = None,
    items: Any = None,
    logging: str | None = None,
    logging_temperature: float | None = None,
    where: str | None = None,
    on_invalid: str = "stop",
    continuous: tuple[float, float] | None = None,
    all_items: bool = False,
) -> Inspection:
    """Describe a log, and look for what would make an evaluation on it wrong.

    Args:
        lift: the relative gain over the logger that the log should be long enough to detect.

    The other arguments are those of `nbreplay.evaluate`.

    Examples:
        >>> log = nbreplay.simulate("linear", "log.parquet", rows=2000, actions=3, dim=4).path
        >>> found = nbreplay.inspect(log)
        >>> found.rows, found.findings
        (2000, [])
    """
    require(1e-9 <= lift < math.inf, "--lift must be positive, such as 0.05 for 5%.")
    options = LogOptions(
        map=map,
        features=features,
        items=items,
        logging=logging,
        logging_temperature=logging_temperature,
        where=where,
        on_invalid=on_invalid,
        continuous=continuous,
        all_items=all_items,
        price=0.0,
    )
    opened = Log(log, options, need_propensities=False)
    layout, statistics = opened.layout, opened.statistics
    found = [Finding(check, text) for check, text in opened.findings()]
    found += _where_propensities_come_from(opened)
    if fault := about_labels(opened):
        found.append(Finding("labels", fault[0].upper() + fault[1:]))
    known, slates = layout.has_slot_propensities and layout.has_logger, SlateSupport(opened)
    found += slates.findings
    overlap, duplicates = Overlap(opened), Duplicates(opened)
    checks: list[LogCheck] = [overlap] if known and layout.has_actions else []
    checks += [*_checks_of_propensities(opened), duplicates, Drift(opened)]
    columns = [*duplicates.reads, *layout.named(["logging_probs"])]
    survey = LogSurvey(opened)
    for batch in opened.batches(
        features=True, columns=columns, logged_only=opened.has_too_many_pairs
    ):
        survey.add_batch(batch)
        for check in checks:
            check.add(batch)
    found += [*(finding for check in checks for finding in check.findings()), *leaks(opened)]
    found += [Finding("features", text) for text in survey.warnings()]
    found += [Finding("missing", text) for text in survey.notes()]
    roles = dict.fromkeys(layout.features or (), "feature") | {
        c: r for r, c in layout.columns.items()
    }
    schema = dict(opened.source.schema)
    for role in {"action", "reward"} - layout.stored_roles.keys():
        del schema[layout.columns[role]]
    if layout.continuous:
        roles[layout.action_column] = "action"
        del schema[layout.columns["action"]]
    needed = overlap.rows_to_detect(lift) if overlap in checks else None
    accepted = statistics.smallest_propensity * statistics.events / statistics.largest_weight
    dimension = None
    if opened.context_width + opened.arm_width > 1:
        vectors = sample_vectors(opened, KERNEL_ROWS)
        dimension = neural_tangent_kernel(vectors).effective_dimension
    return Inspection(
        name=opened.name,
        rows=statistics.rows,
        actions=len(opened.actions),
        users=len(opened.users) if opened.users else None,
        slots=statistics.slots,
        mean_reward=opened.mean_reward,
        columns=[Column(c, str(dtype), roles.get(c)) for c, dtype in schema.items()],
        findings=found,
        lift=lift,
        effective_dimension=dimension,
        smallest_propensity=statistics.smallest_propensity if known else None,
        accepted_rows=round(accepted) if known and not layout.continuous else None,
        rows_needed=needed,
        more_rows_needed=None if needed is None else max(needed - statistics.rows, 0),
        position_bias=slates.position_bias,
        assumptions=slates.assumptions,
        loggers=summarise_loggers(opened),
        continuous=list(layout.continuous) if layout.continuous else None,
    )


def _checks_of_propensities(log: Log) -> Iterator[LogCheck]:
    layout, known = log.layout, log.layout.has_slot_propensities
    if layout.logging == "estimate" or not layout.has_actions or known != layout.has_propensities:
        return
    if not layout.has_logger:
        return
    if layout.continuous:
        yield from [Densities(log)] if known else []
        return
    if known:
        yield FrequenciesByLogger(log) if log.shape.loggers else Frequencies(log)
    if (layout.feature_columns or not known) and not log.has_too_many_pairs:
        yield Predictability(log)


def _where_propensities_come_from(log: Log) -> Iterator[Finding]:
    if log.layout.needs_logger_model:
        yield Finding("propensities", estimate_propensities(log).warning)
    elif not log.layout.has_propensities:
        yield Finding(
            "propensities",
            "The log has no propensities. Name their column with --map propensity=COLUMN, or say "
            "--logging uniform or --logging estimate.",
        )
