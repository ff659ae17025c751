"""Which policy to ship, how sure that is, and whom it hurts. Every output prints this advice."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from nbreplay.estimators.intervals import Estimate
from nbreplay.replay.results.guarding import guards_of
from nbreplay.replay.results.records import LogSummary, PolicyResult
from nbreplay.replay.results.standings import (
    LOGGED,
    Gain,
    Harm,
    Standing,
    obstacles_of,
)
from nbreplay.replay.results.text.advice import GainWords, about_harm

Gains = Callable[[str], Mapping[str, Gain]]
"""Given a policy, the gain over it of each other one that has a value."""


@dataclass(frozen=True)
class Advice:
    """What to do about a run's policies.

    Attributes:
        verdict: "ship", "keep" the reference, or "undecided".
        policy: the one to ship.
        tied: the best policy and those that cannot be told from it; empty if it stands alone.
        hurt: for each policy, the labels of the groups that it is shown to harm.
        reasons: plain sentences. The first is the answer.
    """

    verdict: str
    policy: str | None
    tied: list[str]
    hurt: dict[str, list[str]]
    reasons: list[str]


def standings_of(
    log: LogSummary, results: Sequence[PolicyResult], reference: str, gains: Mapping[str, Gain]
) -> list[Standing]:
    """Those of the policies that could replace the reference, the greatest gain first."""
    judged = [each for each in results if each.policy not in (reference, LOGGED)]
    guards = guards_of(log, results, reference)
    found = [Standing.of(each, gains.get(each.policy), guards[each.policy]) for each in judged]
    return sorted(found, key=lambda each: -each.value)


def advise(
    log: LogSummary,
    results: Sequence[PolicyResult],
    reference: str,
    gains: Gains,
    harm: Mapping[str, Harm] | None,
) -> Advice:
    """`harm` is None where the rows were not kept, so that nobody could look for it."""
    by_name = {each.policy: each for each in results}
    standings, own = standings_of(log, results, reference, gains(reference)), by_name.get(reference)
    level = own.headline if own else Estimate(log.mean_reward, log.low, log.high)
    words = GainWords(reference, level, log, len(standings))
    hurt = {name: [g.label for g in found.hurt] for name, found in (harm or {}).items()}
    hurt = {name: hurt.get(name, []) for name in by_name if name not in (reference, LOGGED)}
    better = [each for each in standings if each.can_ship]
    left = [each for each in standings if not each.breaks_a_guardrail]
    verdict, policy, tied = "undecided", None, list[str]()
    if not standings:
        reasons = [f"Undecided: the run has no policy to compare with {words.reference}."]
    elif own and reference != LOGGED and (causes := obstacles_of(own)):
        reasons = [f"Undecided: this log cannot say what {reference} itself would earn."]
        reasons += words.about_obstacle(causes[0], [Standing(reference, None, causes)])
    elif better:
        tied = _tied(better[0], [e for e in left if e.can_ship or not e.is_better], by_name, gains)
        chosen = _least_harmful([each for each in better if each.policy in tied], harm)
        verdict, policy, tied = "ship", chosen.policy, tied if len(tied) > 1 else []
        reasons = [*words.about_shipping(chosen, tied, harm), *_alternative(chosen, better, harm)]
        reasons += words.about_obstacles(standings)
    elif all(each.is_ruled_out for each in standings):
        verdict, reasons = "keep", words.about_keeping(standings)
    elif held := [each for each in left if each.is_better]:
        reasons = [words.about_holding_back(held[0]), *words.about_obstacles(left)]
    else:
        reasons = words.about_doubt(left)
    reasons += words.about_guardrails(standings, policy)
    # The advised policy's harm comes first. One that is worse on the whole needs no mention.
    told = [each.policy for each in standings if not each.is_ruled_out]
    for name, found in (harm or {}).items():
        if name == policy:
            reasons.insert(2, about_harm(name, found))
        elif name in told and (found.hurt or (policy is None and name == told[0])):
            reasons.append(about_harm(name, found))
    if harm is not None and (log.warnings or (policy and by_name[policy].warnings)):
        reasons.append("The evaluation gave warnings. Read them before you act on this.")
    return Advice(verdict, policy, tied, hurt, reasons)


def _tied(
    best: Standing, standings: Sequence[Standing], by_name: Mapping[str, PolicyResult], gains: Gains
) -> list[str]:
    """A paired difference leaves out the luck of a learner's path. So where one of two policies
    learns online, their own intervals must be apart too."""
    others = [each.policy for each in standings if each is not best and not each.obstacles]
    over_best, first = gains(best.policy) if others else {}, by_name[best.policy]

    def is_tied(other: PolicyResult) -> bool:
        learns = "online" in first.question or "online" in other.question
        overlap = (other.headline.high or 0) >= (first.headline.low or 0)
        gain = over_best.get(other.policy)
        return gain is not None and (gain.high >= 0 or (learns and overlap))

    return [best.policy, *(name for name in others if is_tied(by_name[name]))]


def _least_harmful(standings: Sequence[Standing], harm: Mapping[str, Harm] | None) -> Standing:
    return min(standings, key=lambda each: harm[each.policy].total if harm else 0)


def _alternative(
    chosen: Standing, better: Sequence[Standing], harm: Mapping[str, Harm] | None
) -> Iterator[str]:
    if harm and harm[chosen.policy].hurt:
        safe = _least_harmful(better, harm)
        if not harm[safe.policy].hurt:
            smaller = f"If nobody may lose, {safe.policy} is a smaller gain."
            yield f"{smaller} {about_harm(safe.policy, harm[safe.policy])}"
