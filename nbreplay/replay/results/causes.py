"""Warnings by their cause, which is told from their words, since a stored run keeps only those."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Cause:
    """A reason for warnings.

    Attributes:
        words: a pattern that its warnings match.
        obstacle: for one that rules out a decision, what it does to the policy `{}`.
        remedy: what would then allow one, unless more rows would.
    """

    name: str
    words: str
    obstacle: str = ""
    remedy: str = ""


NO_SUPPORT = Cause(
    "Actions that the logger never plays",
    "^No support",
    "{} chooses actions that the logging policy does not try",
    "Log some traffic that explores them, or limit the policy to the logger's candidates.",
)
STARVED = Cause(
    "Too few rounds for a learner",
    "too few to learn from",
    "{} had too few rounds to learn from",
    "Evaluate again with --learn-from completed, which gives it all rounds.",
)
THIN = Cause(
    "Too little data",
    r"^One row carries|^The weighted estimates rest|^Only \S+ rewarded rows",
    "the log has too few rows on which the logging policy did what {} would do",
)
FALSE_ASSUMPTION = Cause(
    "An assumption that fails",
    "^The headline's assumption fails",
    "estimators that assume less give another value for {}",
    "Evaluate again with the --estimator that the warning names.",
)
NO_INTERVAL = Cause(
    "No interval",
    "",
    "the estimate for {} has no interval",
    "Evaluate again with the estimator dr, snips or ips first.",
)
"""It has no warning, so it is not among the causes below."""
CAUSES = (
    NO_SUPPORT,
    Cause(
        "Weights that fail their check",
        "^The mean weight is|^The intervals of .* do not overlap|^The policy's probabilities are",
        "the logged probabilities fail their check for {}",
        "Check the propensity column and the candidates; `nbreplay inspect` looks at both.",
    ),
    FALSE_ASSUMPTION,
    Cause(
        "An assumption that cannot be proved",
        "^The headline rests on an assumption",
        "the estimate for {} holds only if its assumption about the categories does",
        "Evaluate again with dr first, or test the policy online.",
    ),
    STARVED,
    THIN,
    Cause(
        "A few rows that weigh too much",
        r"^The (weights|weighted rewards) have a heavy tail",
        "the figure for {} hangs on a few extreme rows",
        "Have the logger give every action a floor, and cap extreme rewards.",
    ),
    Cause("Actions that the logger seldom plays", "^Partial support"),
    Cause("Estimators that disagree", "^The estimators disagree"),
    Cause("Loggers that disagree", "^The loggers disagree"),
    Cause("A bandwidth at the end of its grid", "^The bandwidth is the"),
    Cause("Too few accepted rows", "too few for the replay estimate"),
    Cause("Estimates outside the rewards' range", "outside the rewards' range"),
    Cause("A biased replay", "^--accept-quantile"),
    Cause("A world that may mislead", "^The world|^Two kinds of world|^Over its first"),
)


def cause_of(warning: str) -> Cause | None:
    return next((cause for cause in CAUSES if re.search(cause.words, warning)), None)


def obstacles(warnings: Iterable[str]) -> list[Cause]:
    """The causes among these warnings that rule out a decision, the gravest first."""
    found = set(map(cause_of, warnings))
    return [cause for cause in CAUSES if cause in found and cause.obstacle]


def by_cause(about: Mapping[str, Sequence[str]]) -> list[tuple[str, list[str]]]:
    """Warnings, each with the policies that it is about, as headings with their facts.

    A warning's last sentence is its remedy. Warnings that share a cause and a remedy get those as
    their heading. Any other is its own heading, with no facts under it.
    """
    groups: dict[tuple[Cause | None, str], list[tuple[str, str]]] = {}
    for text, names in about.items():
        (facts, _, remedy), cause = text.rpartition(". "), cause_of(text)
        key = (cause, remedy) if cause and facts else (None, text)
        whose = " and ".join(names)
        groups.setdefault(key, []).append((f"{whose}: {text}", f"{whose}: {facts}."))
    order = [*CAUSES, None]
    return [
        (f"{cause.name}. {remedy}", [facts for _, facts in found])
        if cause and len(found) > 1
        else (found[0][0], [])
        for (cause, remedy), found in sorted(groups.items(), key=lambda g: order.index(g[0][0]))
    ]
