"""What a reader must know to take a report rightly, in words."""

from collections.abc import Iterator

import polars as pl

from nbreplay.replay.results.records import PolicyResult
from nbreplay.replay.trace.manifest import Manifest
from nbreplay.reports.groupings import Grouping
from nbreplay.reports.measure import Subject

_LEAST_TRUST = 0.25


def about_measure(subject: Subject, versus: str | None, harm: bool) -> Iterator[str]:
    manifest = subject.manifest
    exact = manifest.measure.exact
    how = "from the log's expected rewards" if exact else "estimated by doubly robust scores"
    if manifest.measure.against_logger:
        how, versus = (
            "estimated with the headline's weights",
            versus or manifest.result.log.logger_name,
        )
    if subject.metric is not None:
        side = "higher" if subject.lower_is_better else "lower"
        yield (
            f"{'Loss' if harm else 'Regret'} is how much {side} {subject.metric} is per row under "
            f"the policy than under {versus}, {how}. Below 0, the policy does better."
        )
    elif versus is not None:
        yield (
            f"{'Loss' if harm else 'Regret'} is what {versus} earns per row, less what the policy "
            f"earns on the same rows, {how}. Below 0, the policy earns more."
        )
    elif exact:
        yield f"Regret is what the best offered action earns per row, less the policy's, {how}."
    else:
        yield (
            "The log has no ground truth, so true regret cannot be known. Regret here is what the "
            f"reward model's best action earns per row, less the policy's, {how}. Below 0, the "
            "policy beats that model."
        )
    warned = [
        each.policy
        for each in manifest.result.results
        if each.warnings or _warned(each, subject.metric)
    ]
    if warned and not exact:
        about = f"about {_names(warned)}"
        yield f"The evaluation gave warnings {about}, which hold here too; the manifest has them."
    if any(manifest.measure.bias_errors):
        yield "A group's interval takes the estimated position bias as known."
    yield from manifest.result.log.warnings


def _warned(result: PolicyResult, metric: str | None) -> bool:
    return metric in result.metrics and bool(result.metrics[metric].warnings)


def in_own_clusters(grouping: Grouping, harm: bool) -> bool:
    """Whether a policy that finds clusters is shown in those."""
    return grouping.kind in ("own-cluster", "user") or (grouping.kind == "cluster" and not harm)


def about_groups(
    manifest: Manifest, grouping: Grouping, summary: pl.DataFrame, groups: pl.DataFrame, harm: bool
) -> Iterator[str]:
    if harm:
        yield (
            "A group is flagged when its loss is significant (Benjamini-Hochberg at 5%). One that "
            "is not may still lose up to about what is detectable."
        )
    else:
        yield (
            "A group is flagged when it has significantly more regret than the rest "
            "(Benjamini-Hochberg at 5%)."
        )
    if grouping.kind in ("cluster", "own-cluster", "user"):
        own = manifest.clusters.own if in_own_clusters(grouping, harm) else []
        found = f" For {_names(own)} they are the policy's own, as it held them before each row."
        yield f"The clusters come from {manifest.clusters.origin}." + (found if own else "")
    if grouping.kind == "user" and (thin := too_thin(groups)):
        yield (
            f"For {_names(thin)} the evidence is too thin to rank users: their own rows say "
            "little beyond their cluster's mean. Go by cluster, or use a log with more rows a user."
        )
    if grouping.kind == "action":
        missing = [name for name in manifest.policies if name not in summary["policy"]]
        if missing and not harm:
            yield f"Regret cannot be split by action for {_names(missing)}, which draws none."
    if names := summary.filter(pl.col("unsupported") > 0)["policy"].to_list():
        yield (
            f"Some groups have no figure for {_names(names)}: over 5% of the choices there are "
            "actions that were not on offer or that the logger never plays."
        )
    if names := summary.filter(pl.col("biased") > 0)["policy"].to_list():
        yield (
            f"In some groups the importance weights of {_names(names)} do not average 1, so those "
            "are marked as biased and never flagged. Either the grouping depends on the logged "
            "action, or the propensities are wrong there."
        )


def about_own_clusters(manifest: Manifest, sizes: pl.DataFrame) -> Iterator[str]:
    for result in manifest.result.results:
        own = sizes.filter(pl.col("policy") == result.policy, pl.col("cluster").is_not_null())
        periods = own.group_by("period").agg(pl.len(), pl.col("users").max()).sort("period")
        if periods.height:
            counts, largest = (", ".join(map(str, periods[name])) for name in ("len", "users"))
            yield (
                f"From one tenth of the log to the next, {result.policy} served {counts} clusters, "
                f"of which the largest had {largest} users. The view cluster_sizes has them all."
            )
        if "f1" in (found := result.diagnostics):
            yield (
                f"Against the log's own clusters, the last ones of {result.policy} have an F1 of "
                f"{found['f1']:.2f} and an adjusted Rand index of "
                f"{found['adjusted_rand_index']:.2f}."
            )


def too_thin(users: pl.DataFrame) -> list[str]:
    """The policies whose users do not differ significantly, or whose worst are mostly noise."""
    trusted = pl.col("rankable").all() & (pl.col("trust").head(20).median() >= _LEAST_TRUST)
    ranked = users.group_by("policy", maintain_order=True).agg(trusted.alias("ranked"))
    return ranked.filter(~pl.col("ranked"))["policy"].to_list()


def _names(policies: list[str]) -> str:
    return " and ".join(policies)
