"""What an experiment found. The fields are the keys of `bench --format json`."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import polars as pl

from nbreplay.charts import Chart
from nbreplay.experiments.plot import curves_of
from nbreplay.experiments.records import OverSeeds, Played
from nbreplay.replay.results.text.frames import interval_columns
from nbreplay.tables import Printable, Section, Table


@dataclass(frozen=True, repr=False)
class Experiment(Printable):
    """The result of `bench`: each policy's reward and regret online, as means over the seeds.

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
        """All of the result, as `--format json` prints it."""
        return asdict(self)

    def to_frame(self) -> pl.DataFrame:
        """A row for each `policy`, with its means over the seeds and their intervals."""
        results = self.results
        columns = [pl.Series(n, [getattr(e, n) for e in results]) for n in ("policy", "setting")]
        for name in ("reward", "regret", "gain_share", "difference"):
            columns += interval_columns(name, [getattr(each, name) for each in results])
        if searches := [each.best_found.reward for each in results if each.best_found]:
            columns += interval_columns("best_found", searches)
        columns.append(pl.Series("verdict", [each.verdict for each in results], pl.String))
        return pl.DataFrame([*columns, pl.Series("seconds", [each.seconds for each in results])])

    def plot(self) -> Chart:
        """Each policy's regret by round, or in a search the best action that it has found."""
        return Chart([curves_of(self.results, self.world, len(self.seeds))])

    def _sections(self) -> list[Section]:
        return _sections(self)

    def _warnings(self) -> list[str]:
        return [f"warning: {e.policy}: {text}" for e in self.results for text in e.warnings]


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
