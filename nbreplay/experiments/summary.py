"""From a policy's trials, one for each seed, to its results."""

from collections.abc import Sequence

import numpy as np

from nbreplay.arrays import Ints
from nbreplay.experiments.records import BestFound, CurvePoint, FoundPoint, OverSeeds, Played
from nbreplay.experiments.trial import Trial


def summarise(
    names: tuple[str, str],
    tried: dict[str, float],
    trials: Sequence[Trial],
    reference: Sequence[Trial],
    rounds: Ints,
) -> Played:
    """`names` are the policy's label and the setting that played."""
    reward, best, uniform = np.array([(e.reward, e.best, e.uniform) for e in trials]).T
    difference = None
    if trials is not reference:
        difference = OverSeeds.of(reward - [each.reward for each in reference])
    has_gain = (best > uniform).all()
    so_far = map(OverSeeds.of, np.transpose([each.curve for each in trials]))
    figures = [name for name in trials[0].diagnostics if all(name in e.diagnostics for e in trials)]
    return Played(
        *names,
        tried=tried,
        reward=OverSeeds.of(reward),
        regret=OverSeeds.of([each.regret for each in trials]),
        gain_share=OverSeeds.of((reward - uniform) / (best - uniform)) if has_gain else None,
        difference=difference,
        verdict=_verdict(difference) if difference else None,
        seconds=float(np.median([each.seconds for each in trials])),
        diagnostics={k: float(np.mean([e.diagnostics[k] for e in trials])) for k in figures},
        curve=[
            CurvePoint(int(at), each.value, each.low, each.high)
            for at, each in zip(rounds, so_far, strict=True)
        ],
        warnings=trials[0].warnings,
        best_found=_best_found(trials, reference, rounds),
    )


def _best_found(
    trials: Sequence[Trial], reference: Sequence[Trial], rounds: Ints
) -> BestFound | None:
    if trials[0].best_found is None:
        return None
    own, theirs = (np.array([each.best_found for each in side]) for side in (trials, reference))
    difference = None if trials is reference else OverSeeds.of(own[:, -1] - theirs[:, -1])
    so_far = zip(rounds, map(OverSeeds.of, own.T), strict=True)
    return BestFound(
        reward=OverSeeds.of(own[:, -1]),
        difference=difference,
        verdict=_verdict(difference) if difference else None,
        actions=[each.best_action for each in trials],
        curve=[FoundPoint(int(at), each.value, each.low, each.high) for at, each in so_far],
    )


def _verdict(difference: OverSeeds) -> str:
    if not any(difference.by_seed):
        return "same"
    if difference.low is None or difference.high is None or difference.low <= 0 <= difference.high:
        return "unclear"
    return "better" if difference.low > 0 else "worse"
