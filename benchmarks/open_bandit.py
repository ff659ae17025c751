"""The Open Bandit experiment: value the Thompson-sampling policy from the random log, and
compare with what that policy earned in its own log.

    python benchmarks/open_bandit.py FOLDER

FOLDER holds the dataset's sample: random/ and bts/, and the policy's prior_bts.yaml.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import yaml

import nbreplay
from nbreplay.estimators import Estimate
from nbreplay.tables import Table

ESTIMATORS = ("dr", "snips", "ips", "empirical-likelihood", "dm")
DRAWS = 200_000


def slot_probabilities(prior: dict[str, list[float]]) -> np.ndarray:
    """[3, items] how often each item is first, second and third among draws from its Beta prior."""
    items = len(prior["alpha"])
    draws = np.random.default_rng(0).beta(prior["alpha"], prior["beta"], (DRAWS, items))
    slates = np.argsort(-draws, axis=1)[:, :3]
    return np.stack([np.bincount(slot, minlength=items) / DRAWS for slot in slates.T])


def experiment(folder: Path, campaign: str) -> dict[str, Estimate]:
    odds = slot_probabilities(yaml.safe_load((folder / "prior_bts.yaml").read_text())[campaign])

    class Thompson:
        """Its probabilities are already those of the row's slot, so slots are switched off."""

        columns = ("position",)

        def score(self, frame: object) -> nbreplay.Probabilities:
            return nbreplay.Probabilities(odds[frame["position"] - 1, frame["candidate"]])

    with tempfile.TemporaryDirectory() as scratch:
        random, own = (
            nbreplay.import_obd(
                folder / name / campaign / f"{campaign}.csv.gz", Path(scratch) / name
            ).path
            for name in ("random", "bts")
        )
        found = nbreplay.evaluate(random, Thompson, estimators=ESTIMATORS, map={"position": ""})
        earned = nbreplay.evaluate(own, "logged", estimators="snips").results[0].headline
    return {"its own log": earned, **found.results[0].estimates}


def main(folder: Path) -> None:
    def percent(e: Estimate) -> str:
        return f"{e.value:.2%}" + ("" if e.low is None else f" ({e.low:.2%} to {e.high:.2%})")

    found = {campaign: experiment(folder, campaign) for campaign in ("all", "men")}
    rows = [(name, *(percent(each[name]) for each in found.values())) for name in found["all"]]
    print(Table(("click rate", *found), rows, (1, 2)).markdown())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
