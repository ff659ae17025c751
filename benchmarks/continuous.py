"""The error and coverage of the kernel estimators, with the bandwidth that they choose.

    python -m benchmarks.continuous [LOGS [WARFARIN]]

WARFARIN is the file of the International Warfarin Pharmacogenetics Consortium (PharmGKB, CC BY-SA
4.0), with each patient's weekly dose.
"""

import sys
import tempfile
from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.stats import norm

import nbreplay
from benchmarks.trials import error_and_coverage, on_all_cores
from nbreplay.data.simulators.continuous import BEST_ACTION, click_rate
from nbreplay.estimators.intervals import Estimate
from nbreplay.tables import Table

ROWS, ESTIMATORS = 5000, ("dr", "snips", "ips")
DOSE = "Therapeutic Dose of Warfarin"
Found = dict[str, dict[str, Estimate]]


class DoseByWeightAndGenotype:
    """A rule of thumb in mg a week, to have a policy to value. It is no medical advice."""

    columns = ("Weight (kg)", "VKORC1 -1639 consensus", "CYP2C9 consensus")

    def act(self, frame: pl.DataFrame) -> pl.Series:
        weight, vkorc1, cyp2c9 = (frame[name] for name in self.columns)
        by_vkorc1 = vkorc1.replace_strict({"G/G": 1.25, "A/A": 0.7}, default=1.0).fill_null(1.0)
        is_slow = cyp2c9.str.contains(r"\*[23]").fill_null(False)
        return (14 + 0.23 * weight.fill_null(78.0)) * by_vkorc1 * (1 - 0.2 * is_slow)


PEAKS = {
    "the middle, 0.5": "constant,action=0.5",
    "the edge, 1": "constant,action=1",
    "each row's best action": f"column,name={BEST_ACTION}",
}
CURVE = {"the middle, 0.5": "constant,action=0.5", "the edge, 1": "constant,action=1"}
DOSES = {"by weight and genotype": DoseByWeightAndGenotype(), "35 mg for all": "constant,action=35"}


def parabola(action: Any) -> Any:
    return 0.6 - 1.2 * (action - 0.7) ** 2


def curved_log(rows: int, seed: int) -> pl.DataFrame:
    """Uniform actions from 0 to 1, no features, and clicks at the rate `parabola`."""
    rng = np.random.default_rng(seed)
    action = rng.random(rows)
    reward = rng.random(rows) < parabola(action)
    return pl.DataFrame({"action": action, "reward": reward, "propensity": 1.0})


def _estimates(log: Any, policies: Mapping[str, Any], **options: Any) -> Found:
    result = nbreplay.evaluate(log, policies, estimators=ESTIMATORS, **options)
    return {each.policy: each.estimates for each in result.results}


def on_the_curve(seed: int) -> Found:
    return _estimates(curved_log(ROWS, seed), CURVE, continuous=(0, 1))


def simulated(policies: Mapping[str, Any], options: Mapping[str, Any], seed: int) -> Found:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log.parquet")
        nbreplay.simulate("continuous", log, rows=ROWS, logging="softmax", seed=seed, **options)
        return _estimates(log, policies)


def truths_of_peaks() -> list[float]:
    best = 0.5 + 0.4 * np.tanh(norm.ppf((np.arange(100_000) + 0.5) / 100_000))
    return [float(click_rate(best * 0 + action, best).mean()) for action in (0.5, 1.0, best)]


@cache
def patients(file: Path) -> pl.DataFrame:
    return pl.read_csv(file, null_values="NA", infer_schema_length=None).drop_nulls(DOSE)


def truths_of_doses(file: Path) -> list[float]:
    right, rule = patients(file)[DOSE], DoseByWeightAndGenotype().act(patients(file))
    return [-float(np.abs((right - dose).to_numpy()).mean()) for dose in (rule, 35)]


def rows_of(world: str, found: Sequence[Found], truths: Sequence[float]) -> list[tuple[str, ...]]:
    return [
        (
            "" if at else world,
            policy,
            f"{truth:.3g}",
            *(error_and_coverage([e[policy][name] for e in found], truth) for name in ESTIMATORS),
        )
        for at, (policy, truth) in enumerate(zip(found[0], truths, strict=True))
    ]


def main(logs: int, warfarin: Path | None) -> None:
    rows = rows_of("a parabola", on_all_cores(on_the_curve, logs), [parabola(0.5), parabola(1)])
    found = on_all_cores(partial(simulated, PEAKS, {"dim": 5}), logs)
    rows += rows_of("simulate continuous", found, truths_of_peaks())
    if warfarin:
        source = {"source": patients(warfarin), "label": DOSE}
        found = on_all_cores(partial(simulated, DOSES, source), logs)
        rows += rows_of("warfarin", found, truths_of_doses(warfarin))
    header = ("world", "policy", "true value", *ESTIMATORS)
    print(Table(header, rows, range(2, 6)).markdown())


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 300, Path(sys.argv[2]) if sys.argv[2:] else None)
