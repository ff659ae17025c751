"""What an experiment found. The fields are the keys of `bench --format json`."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from scipy.special import stdtrit

from nbreplay.arrays import Floats
from nbreplay.tables import Printable, Section, Table


@dataclass(frozen=True)
class OverSeeds:
    """A mean over the seeds, with its 95% t interval. One seed gives no interval."""

    value: float
    low: float | None
    high: float | None
    by_seed: list[float]

    @classmethod
    def of(cls, values: Sequence[float] | Floats) -> Self:
        mean, count, by_seed = float(np.mean(values)), len(values), list(map(float, values))
        if count < 2:
            return cls(mean, None, None, by_seed)
        margin = float(stdtrit(count - 1, 0.975) * np.std(values, ddof=1) / count**0.5)
        return cls(mean, mean - margin, mean + margin, by_seed)


@dataclass(frozen=True)
class CurvePoint:
    """The regret of the first rounds, as a mean over the seeds."""

    round: int
    regret: float
    low: float | None
    high: float | None


@dataclass(frozen=True)
class FoundPoint:
    """The reward of the best action among the first evaluations, as a mean over the seeds."""

    round: int
    reward: float
    low: float | None
    high: float | None


@dataclass(frozen=True)
class BestFound:
    """What a search has found.

    Attributes:
        reward: that of the best action which it has evaluated in the end.
        difference, verdict: that less the reference's, as in `Played`.
        actions: that action, for each seed.
    """

    reward: OverSeeds
    difference: OverSeeds | None
    verdict: str | None
    actions: list[Any]
    curve: list[FoundPoint]


@dataclass(frozen=True)
class Played:
    """One policy's results.

    Attributes:
        setting: the SPEC that played, which tuning may have chosen.
        tried: the mean reward of each setting on the tuning seeds; empty without tuning. In a
            search it is the mean of the best reward so far.
        reward: the true mean reward of its choices.
        regret: how far that fell short of the best candidate's, summed over the rounds.
        gain_share: 0 for a uniform choice and 1 for the best. None where the two are equal.
        difference: its reward less the reference's, seed by seed. None for the reference.
        verdict: "better", "worse", "same" or "unclear"; None for the reference.
        seconds: of choosing and learning, for one seed.
        best_found: in a search.
    """

    policy: str
    setting: str
    tried: dict[str, float]
    reward: OverSeeds
    regret: OverSeeds
    gain_share: OverSeeds | None
    difference: OverSeeds | None
    verdict: str | None
    seconds: float
    diagnostics: dict[str, float]
    curve: list[CurvePoint]
    warnings: list[str]
    best_found: BestFound | None = None


@dataclass(frozen=True, repr=False)
class Experiment(Printable):
    """What `bench` found.

    Attributes:
        rounds: for each of the `seeds`. Ratings give each seed a number of its own.
        reference: the policy that the others are compared with.
    """

    world: str
    seeds: list[int]
    tuning_seeds: list[int]
    rounds: list[int]
    reference: str
    results: list[Played]
    notes: list[str]

    _width = 120

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def _sections(self) -> list[Section]:
        return _sections(self)

    def _warnings(self) -> list[str]:
        return [f"warning: {e.policy}: {text}" for e in self.results for text in e.warnings]


def experiment_csv(found: Experiment) -> str:
    figures = "reward", "regret", "gain_share", "difference"
    is_search = any(each.best_found for each in found.results)
    names = (*figures, *["best_found"] * is_search)
    header = [f"{name}{end}" for name in names for end in ("", "_low", "_high")]
    rows = []
    for each in found.results:
        means = [each.reward, each.regret, each.gain_share, each.difference]
        means += [each.best_found.reward] if each.best_found else []
        cells = [v for m in means for v in ((m.value, m.low, m.high) if m else [None] * 3)]
        rows.append((each.policy, each.setting, *cells, each.verdict, each.seconds))
    return Table(("policy", "setting", *header, "verdict", "seconds"), rows).csv()


def _with_margins(column: Sequence[OverSeeds | None], sign: str = "") -> list[str]:
    """All with the same decimals: two digits of the usual margin, and at most five of a value."""
    known = [each for each in column if each]
    largest = max((abs(each.value) for each in known), default=0) or 1
    margins = [each.high - each.value for each in known if each.high is not None]
    usual = max(float(np.median(margins)) if margins else largest / 100, largest / 1000)
    decimals = max(1 - math.floor(math.log10(usual)), 0)

    def cell(each: OverSeeds) -> str:
        margin = "" if each.high is None else f" ± {each.high - each.value:,.{decimals}f}"
        return f"{each.value:{sign},.{decimals}f}{margin}"

    return [cell(each) if each else "-" for each in column]


def _search_table(results: Sequence[Played]) -> list[Section]:
    searches = [each.best_found for each in results if each.best_found]
    if not searches:
        return []
    points = len(searches[0].curve)
    columns = {"best found": [each.policy for each in results]}
    for at in sorted({max(points // part, 1) - 1 for part in (10, 4, 2, 1)}):
        own = [each.curve[at] for each in searches]
        cells = [OverSeeds(each.reward, each.low, each.high, []) for each in own]
        columns[f"after {own[0].round:,}"] = _with_margins(cells)
    columns["difference"] = _with_margins([each.difference for each in searches], "+")
    columns["verdict"] = [each.verdict or "-" for each in searches]
    rows = list(zip(*columns.values(), strict=True))
    return [Table(list(columns), rows, range(1, len(columns) - 1))]


def _sections(found: Experiment) -> list[Section]:
    results, (fewest, most) = found.results, (min(found.rounds), max(found.rounds))
    columns = {
        "policy": [each.policy for each in results],
        "mean reward": _with_margins([each.reward for each in results]),
        "regret": _with_margins([each.regret for each in results]),
        "share of gain": _with_margins([each.gain_share for each in results]),
        "difference": _with_margins([each.difference for each in results], "+"),
        "verdict": [each.verdict or "-" for each in results],
        "seconds": [f"{each.seconds:,.2f}" for each in results],
    }
    rounds = f"{fewest:,}" + f" to {most:,}" * (most > fewest)
    seeds = f"each of {len(found.seeds)} seeds. Margins are those of 95% intervals over the seeds."
    if len(found.seeds) == 1:
        seeds = "one seed, which gives no interval."
    sections: list[Section] = [
        f"{found.world}: {rounds} rounds online for {seeds}",
        Table(list(columns), list(zip(*columns.values(), strict=True)), (1, 2, 3, 4, 6)),
        f"The difference is in mean reward, seed by seed, against {found.reference}. The share of "
        "gain is 0 for a uniform choice and 1 for the best.",
    ]
    sections[1:1] = _search_table(results)
    if found.tuning_seeds:
        rows = [(each.policy, len(each.tried) or 1, each.setting) for each in results]
        sections.append(f"Each was tuned on {len(found.tuning_seeds)} other seeds:")
        sections.append(Table(("policy", "settings tried", "chosen"), rows, (1,)))
    return [*sections, *found.notes]
