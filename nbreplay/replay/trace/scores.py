"""Why a policy chose as it did: its estimates, its bonuses, and whether it explored."""

import numpy as np
import polars as pl

from nbreplay.arrays import Ints
from nbreplay.data.batch import Batch
from nbreplay.policies.sampling.sampler import GAUSSIAN, PROBABILITIES, Decisions
from nbreplay.replay.engine.runs import RunOutput
from nbreplay.replay.trace.regret import at_chosen, ranked

_FORMS = pl.Series(["greedy", "gaussian", "probabilities", "correlated", "beta"])
_MOST_SCORES = 50_000_000
_FEWEST_ACTIONS = 3


def actions_to_keep(rows: int, most_candidates: int) -> int:
    """All of them, until a policy's table of scores would outgrow its trace by far."""
    return min(max(_MOST_SCORES // rows, _FEWEST_ACTIONS), most_candidates)


def about_choice(batch: Batch, out: Decisions) -> dict[str, pl.Series]:
    """A choice explores when it passes over a greater estimate, or when all are alike."""
    if not out.estimates.shape[1]:
        types = {"form": pl.String, "estimate": pl.Float64, "bonus": pl.Float64}
        return {
            name: pl.repeat(None, len(batch), dtype=dtype, eager=True)
            for name, dtype in (types | {"explored": pl.Boolean}).items()
        }
    estimate = at_chosen(out.estimates, out.chosen)
    alike = ((out.estimates == estimate[:, None]) | ~batch.offered).all(axis=1) & (batch.count > 1)
    explored = (estimate < ranked(out.estimates, batch.offered, batch.slot)) | alike
    scored = np.where(out.form == PROBABILITIES, np.nan, 1)
    return {
        "form": _FORMS.gather(out.form),
        "estimate": pl.Series(estimate * scored, nan_to_null=True),
        "bonus": pl.Series(at_chosen(out.bonuses, out.chosen) * scored, nan_to_null=True),
        "explored": pl.Series(explored),
    }


def candidate_scores(
    batch: Batch, output: RunOutput, chosen: Ints, actions: pl.Series, most: int
) -> pl.DataFrame:
    """A row per candidate: the `most` highest, the chosen and the logged one.

    Where the sampler worked out no distribution, only a draw, the probability is null.
    """
    out, shares, keep = output.decisions, output.distribution, batch.offered.copy()
    unknown, every = np.full(keep.shape, np.nan), np.arange(len(batch))
    estimates, bonuses = (out.estimates, out.bonuses) if out.estimates.shape[1] else [unknown] * 2
    if shares is None:
        shares = unknown.copy()
        shares[every, batch.logged] = out.probability
    elif out.estimates.shape[1]:
        spread = (out.form == GAUSSIAN) & (bonuses * keep).any(axis=1)
        lower = (out.form == PROBABILITIES) & (batch.slot > 0)
        shares = np.where(((spread | lower) & (shares.max(axis=1) == 1))[:, None], np.nan, shares)
    if most < keep.shape[1]:
        merit = estimates + bonuses if out.estimates.shape[1] else np.nan_to_num(shares)
        rest = np.argpartition(np.where(keep, -merit, np.inf), most, axis=1)[:, most:]
        keep[every[:, None], rest] = False
        keep[every, batch.logged] = keep[every, np.where(chosen < 0, batch.logged, chosen)] = True
    with np.errstate(over="ignore"):
        numbers = {
            name: pl.Series(values[keep].astype(np.float32), nan_to_null=True)
            for name, values in zip(
                ("estimate", "bonus", "probability"), (estimates, bonuses, shares), strict=True
            )
        }
    places = {
        "row": np.repeat(batch.row, keep.sum(axis=1)),
        "action": actions.gather(batch.candidates[keep]),
    }
    return pl.DataFrame(places | numbers)
