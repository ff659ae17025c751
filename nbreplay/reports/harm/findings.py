"""A run's paired gains and its tests for harm, from which the advice is given."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from nbreplay.estimators.design.power import joint_z
from nbreplay.estimators.intervals import Z
from nbreplay.replay.results.advice import Advice, advise, standings_of
from nbreplay.replay.results.result import is_by_completed_replay
from nbreplay.replay.results.standings import LOGGED, Gain, Harm, HurtGroup, Standing
from nbreplay.replay.trace.manifest import Manifest
from nbreplay.reports.database import Connection
from nbreplay.reports.groupings import Grouping
from nbreplay.reports.harm.search import RuleSearch
from nbreplay.reports.harm.testing import Test, tested
from nbreplay.reports.result import group_name
from nbreplay.storage.sql import literal

_FOR_CLUSTERS, _FOR_SEGMENTS, _FOR_RULES = 0.015, 0.01, 0.02
"""The chance of a false alarm that each kind of group may take. Together they stay under 5%."""


@dataclass(frozen=True)
class Findings:
    """The advice, with what it was given from. A policy with an obstacle has no `harm`."""

    advice: Advice
    standings: list[Standing]
    harm: dict[str, Harm]


def find(
    connection: Connection, manifest: Manifest, reference: str, grouping: Grouping
) -> Findings:
    """`grouping` adds the segments that the user named."""
    connection.execute(
        "CREATE OR REPLACE TEMP TABLE cells AS WITH marked AS (SELECT *, "
        "{'cluster': log_cluster, 'new': visit = 0} AS label "
        f"FROM measured({literal(reference)})) FROM bucket_sums('marked')"
    )

    @cache
    def gains(versus: str) -> dict[str, Gain]:
        means = _merged("0")
        if versus != reference:
            everyone = f"SELECT *, 0 AS label FROM measured({literal(versus)})"
            means = f"WITH everyone AS ({everyone}) FROM group_means('everyone')"
        return _gains(connection, manifest, versus, means)

    result = manifest.result
    standings = standings_of(result.log, result.results, reference, gains(reference))
    harm = _harm(connection, manifest, reference, grouping, standings)
    return Findings(advise(result.log, result.results, reference, gains, harm), standings, harm)


def _merged(label: str, kept: str = "true") -> str:
    """A query for the means of groups that are made of whole cells."""
    return (
        f"WITH relabelled AS (SELECT * REPLACE ({label} AS label) FROM cells WHERE {kept}), "
        "merged AS (FROM merged_buckets('relabelled')) FROM bucket_means('merged')"
    )


def _gains(connection: Connection, manifest: Manifest, versus: str, means: str) -> dict[str, Gain]:
    """Under completed replay, no interval is narrower than the learner's own, which also allows
    for its luck and for its world. The errors of an estimated position bias are added."""
    z, floors = joint_z(len({*manifest.policies} - {versus, LOGGED})), {}
    for each in manifest.result.results if is_by_completed_replay(manifest.result) else ():
        if each.completed and each.completed.low is not None and each.completed.high is not None:
            floors[each.policy] = (each.completed.high - each.completed.low) / 2 * z / Z
    found = connection.sql(
        f"SELECT policy, -regret, pad(variance, jump, z := {z}) + unsupported * span() "
        f"FROM ({means}) WHERE if_supported(regret, unsupported) IS NOT NULL"
    )
    gains, errors = {}, dict(zip(manifest.policies, manifest.measure.bias_errors, strict=False))
    for policy, gain, paired in found.fetchall():
        reach = max(paired, floors.get(policy, 0), floors.get(versus, 0))
        reach = math.hypot(reach, z * (errors.get(policy, 0) + errors.get(versus, 0)))
        gains[policy] = Gain(gain, gain - reach, gain + reach)
    return gains


def _harm(
    connection: Connection,
    manifest: Manifest,
    reference: str,
    grouping: Grouping,
    standings: list[Standing],
) -> dict[str, Harm]:
    harm = {each.policy: Harm([], []) for each in standings if not each.obstacles}
    rows, clusters = manifest.result.log.rows, manifest.clusters

    def add(tests: Iterable[Test], prefix: str = "") -> None:
        for test in tests:
            # A group that is everyone is the policy's gain, which is tested apart.
            if test["policy"] in harm and test["rows"] < rows:
                harm[test["policy"]].detectable.append(test["detectable"])
                if test["hurt"]:
                    label = group_name(test["label"])
                    described = prefix + label if prefix else _described(label, clusters.traits)
                    group = HurtGroup(label, described, test["rows"] / rows, test["loss"])
                    harm[test["policy"]].hurt.append(group)

    usual = _merged("label.cluster"), _merged("'cold start'", "label.new")
    add(tested(connection, "FROM ({}) UNION ALL FROM ({})".format(*usual), _FOR_CLUSTERS))
    # Clusters that have names explain their own loss. Those of k-means are better told by a rule.
    named = not clusters.origin.startswith("k-means")
    explained = {
        each.policy: [group.label for group in harm[each.policy].hurt if named]
        for each in standings
        if each.policy in harm and not each.is_ruled_out
    }
    if grouping.labels:
        means = (
            f"WITH named AS ({grouping.labels}), joined AS (FROM measured({literal(reference)}) "
            "JOIN named USING (row)) FROM group_means('joined')"
        )
        add(tested(connection, means, _FOR_SEGMENTS), f"those whose {grouping.name} is ")
    if explained:
        found = RuleSearch(connection, manifest, reference).hurt(explained, _FOR_RULES)
        for policy, groups in found.items():
            harm[policy].hurt.extend(groups)
    return harm


def _described(label: str, traits: dict[str, str]) -> str:
    if label == "cold start":
        return "users on their first visit"
    if label.isdigit() or label in traits or label == group_name(None):
        return f"cluster {label}" + (f", with {traits[label]}" if traits.get(label) else "")
    return label
