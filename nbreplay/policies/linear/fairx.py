"""Exposure in proportion to merit."""

import math
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from nbreplay.arrays import Floats, Ints
from nbreplay.kernels.algebra import dot
from nbreplay.kernels.jit import cached_kernel, inlined
from nbreplay.kernels.random import normal_quantile, uniform
from nbreplay.policies.base import Traits
from nbreplay.policies.compiled import KernelArgs, KernelRounds, no_cluster, replay_rows
from nbreplay.policies.linear.base import PlainLinear
from nbreplay.policies.linear.disjoint import DisjointModels, score_disjoint, update_disjoint
from nbreplay.policies.linear.lints import LinTS
from nbreplay.policies.parameters import NonNegative
from nbreplay.policies.protocol import Setup
from nbreplay.policies.sampling.sampler import PROBABILITIES, Scores


class Fair(NamedTuple):
    """The state of FairX-LinTS.

    Attributes:
        draw_row: [n] the row whose draw of the weights a row uses: one for an impression.
        luck: 1, or 0 to keep to the estimates.
        loadings, normals: [K, D] and [D] scratch space, for weights that arms share.
    """

    posterior: DisjointModels
    merit: float
    key: int
    draw_row: Ints
    luck: float
    loadings: Floats
    normals: Floats


@inlined
def _score(
    m: Fair, seen: KernelRounds, i: int, odds: Floats, spread: Floats, loadings: Floats
) -> None:
    count, row, shared = seen.offered[i], m.draw_row[i], len(m.normals)
    score_disjoint(m.posterior, seen, i, odds, spread, m.loadings)
    for j in range(shared):
        m.normals[j] = normal_quantile(uniform(m.key, row, j))
    best, total = -math.inf, 0.0
    for b in range(count):
        if shared:
            odds[b] += m.luck * dot(m.loadings[b], m.normals, shared)
        else:
            odds[b] += (
                m.luck * spread[b] * normal_quantile(uniform(m.key, row, seen.candidates[i, b]))
            )
        best, spread[b] = max(best, odds[b]), 0.0
    for b in range(count):
        odds[b] = math.exp(m.merit * (odds[b] - best))
        total += odds[b]
    for b in range(count):
        odds[b] /= total


@inlined
def _update(m: Fair, seen: KernelRounds, i: int, played: int, reward: float) -> bool:
    return update_disjoint(m.posterior, seen, i, played, reward)


@cached_kernel
def _replay(model: Fair, seen: KernelRounds, task: KernelArgs) -> int:
    return replay_rows(_score, _update, no_cluster, model, seen, task)


@dataclass(kw_only=True)
class FairXLinTS(PlainLinear, LinTS):
    """Shows each arm in proportion to its merit, under weights that are drawn as for `lints`.

    An arm's merit is exp(c·xᵀw). FairX-LinTS of Wang, Bai, Sun and Joachims (2021),
    arXiv:2103.02735.

    Departures: those of `lints`. The probabilities in a run are those given the drawn w.
    """

    c: Annotated[
        NonNegative, "Per unit of reward. 0 shows all arms alike, and a large one is lints."
    ] = 10.0

    traits = Traits(has_fair_shares=True)

    def start(self, setup: Setup) -> None:
        super().start(setup)
        self._key, self._luck = setup.stream("weights").key, 1.0

    def keep_to_estimates(self) -> None:
        self._luck = 0.0

    def fair_shares(self, means: Floats) -> Floats:
        gaps = means - means.max(axis=1, keepdims=True)
        merits = np.exp(self.c * np.maximum(gaps, -1e100)) * (gaps > -np.inf)
        return np.asarray(merits / merits.sum(axis=1, keepdims=True))

    def _scores(self, rounds: int, width: int) -> Scores:
        return Scores.empty(PROBABILITIES, 0.0, rounds, width, 0)

    def _replay(self, seen: KernelRounds, task: KernelArgs) -> int:
        assert isinstance(self._model, DisjointModels)
        scratch = np.zeros((seen.candidates.shape[1], self._loadings)), np.zeros(self._loadings)
        draws = self._key, task.plan.draw_row, self._luck * (not task.plan.exploit)
        return _replay(Fair(self._model, float(self.c), *draws, *scratch), seen, task)
