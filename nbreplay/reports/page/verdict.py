"""A run in a sentence, for someone who will read nothing else."""

from dataclasses import dataclass

import polars as pl

from nbreplay.replay.results.records import PolicyResult
from nbreplay.replay.results.result import Result
from nbreplay.reports.result import Report, group_name

_NAMED = 3


@dataclass(frozen=True)
class Verdict:
    """A run in a sentence. `tone` is "good", "bad" or "unclear"."""

    tone: str
    sentence: str
    caveat: str


def judge(result: Result, harm: Report | None) -> Verdict:
    """A policy counts as better or worse than the logger only where their intervals are apart,
    and where nothing was warned of that bears on them."""
    log, others = result.log, [each for each in result.results if each.policy != "logged"]
    valued = [each for each in others or result.results if each.headline.value is not None]
    if not valued:
        cause = "They play actions that the logging policy did not try."
        return Verdict("unclear", "This log cannot say what these policies would earn.", cause)
    better = [each for each in valued if _side(each, result) > 0]
    best = max(better or valued, key=lambda each: each.headline.value or 0)
    side, gain = _side(best, result), (best.headline.value or 0) - log.mean_reward
    amount = f"{abs(best.lift):.0%}" if best.lift and abs(best.lift) > 0.01 else f"{abs(gain):.2g}"
    if side == 0:
        leader = f"{best.policy}, the most promising here," if len(valued) > 1 else best.policy
        sentence = f"This log cannot tell {leader} from the logging policy."
        return Verdict("unclear", sentence, _harm(best, harm))
    doubted = bool(best.warnings or log.warnings)
    sentence = (
        f"{best.policy} {'may' if doubted else 'would'} have earned {amount} "
        f"{'more' if side > 0 else 'less'} than the logging policy"
        f"{', and no other did better' if side < 0 and len(valued) > 1 else ''}."
    )
    rivals = [each.policy for each in better if each is not best and _overlap(each, best)]
    close = f" {' and '.join(rivals)} may have done as well." if rivals else ""
    doubt = " Read the warnings before you rely on it." if doubted else ""
    caveat = _harm(best, harm) + close + doubt
    return Verdict(
        "unclear" if doubted else "good" if side > 0 else "bad", sentence, caveat.strip()
    )


def _overlap(lower: PolicyResult, upper: PolicyResult) -> bool:
    return (lower.headline.high or 0) >= (upper.headline.low or 0)


def _side(policy: PolicyResult, result: Result) -> int:
    own, log = policy.headline, result.log
    if own.low is None or own.high is None or log.low is None or log.high is None:
        return 0
    return (own.low > log.high) - (own.high < log.low)


def _harm(policy: PolicyResult, harm: Report | None) -> str:
    if harm is None or policy.policy not in harm.summary["policy"]:
        return ""
    counts = harm.summary.filter(policy=policy.policy).row(0, named=True)
    if counts["groups"] == 1:
        return ""
    before = "the logging policy" if harm.against == "logged" else harm.against
    groups = f"{counts['groups']:,} {'clusters' if harm.by == 'cluster' else 'groups'}"
    if not counts["flagged"]:
        return f"None of the {groups} is shown to be worse off than under {before}."
    hurt = harm.groups.filter(pl.col("flagged"), policy=policy.policy)[harm.by].to_list()
    names = ", ".join(map(group_name, hurt[:_NAMED]))
    names += " and more" if len(hurt) > _NAMED else ""
    return f"{counts['flagged']:,} of the {groups} would be worse off than under {before}: {names}."
