"""ε-greedy, SquareCB and Thompson sampling on a sparse regression."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple

from msgspec import Meta

from nbreplay.arrays import Floats
from nbreplay.data.features.csr import SPARSE_BITS
from nbreplay.data.features.sparse_rounds import SparseRounds
from nbreplay.errors import PolicyError
from nbreplay.kernels.jit import cached_kernel, inlined
from nbreplay.policies.base import Traits
from nbreplay.policies.compiled import CompiledPolicy, KernelArgs, no_cluster, replay_rows
from nbreplay.policies.linear.by_gap import inverse_gaps
from nbreplay.policies.linear.reward_scale import deviation
from nbreplay.policies.parameters import Fraction, NonNegative, Positive
from nbreplay.policies.protocol import Rounds, Setup, State
from nbreplay.policies.sampling.sampler import GAUSSIAN, GREEDY, PROBABILITIES, Cursor, Scores
from nbreplay.policies.sparse import regression
from nbreplay.policies.sparse.regression import SparseRegression


class _Model(NamedTuple):
    """`explore` is ε, γ or the posterior's scale, by the `kind` of choice."""

    regression: SparseRegression
    kind: int
    explore: float


@dataclass(kw_only=True)
class SparsePolicy(CompiledPolicy):
    """A policy on the regression of `regression.py`."""

    bits: Annotated[
        int, Meta(ge=8, le=SPARSE_BITS), "The weights share 2^bits places, of 8 bytes each."
    ] = regression.BITS
    crosses: Annotated[
        bool, "Whether each pair of a context's feature and an arm's has a weight."
    ] = True
    ridge: Annotated[
        Positive, "The noise's variance over the prior's. More learns more slowly."
    ] = regression.RIDGE

    traits = Traits(reads_sparse=True)
    _kind: ClassVar[int]

    @abstractmethod
    def _explore(self) -> float: ...

    def start(self, setup: Setup) -> None:
        fitted = SparseRegression.empty(self.bits, self.ridge, self.crosses)
        self._model = _Model(fitted, self._kind, float(self._explore()))

    @property
    def state(self) -> State:
        return self._model.regression.state()

    @state.setter
    def state(self, state: State) -> None:
        self._model.regression.load(state)

    def _scores(self, rounds: int, width: int) -> Scores:
        epsilon = self._model.explore if self._kind == GREEDY else 0.0
        return Scores.empty(self._kind, epsilon, rounds, width, 0)

    def _run(self, rounds: Rounds, task: KernelArgs, cursor: Cursor) -> None:
        assert rounds._sparse is not None
        if (failed := _replay(self._model, rounds._sparse, task)) >= 0:
            raise PolicyError(failed, regression.TOO_LARGE)


@dataclass(kw_only=True)
class SparseEpsilonGreedy(SparsePolicy):
    """Plays the best arm of a regression on sparse features, or with probability ε any arm.

    The regression is linear in hashed features and in their crosses, with a mean and a variance
    for each weight. Its time follows the features that a round has, and not those of the log.
    """

    epsilon: Annotated[Fraction, "The share of rounds that explore."] = 0.05

    _kind = GREEDY

    def _explore(self) -> float:
        return self.epsilon


@dataclass(kw_only=True)
class SparseSquareCB(SparsePolicy):
    """Plays an arm the less often, the further a regression on sparse features puts it behind.

    An arm that is Δ behind has the probability 1/(K + γΔ), and the best one has the rest.
    Foster and Rakhlin (2020), arXiv:2002.04926, with μ = K.

    Departures: those of `squarecb`. The regression is that of `sparse-epsilon-greedy`.
    """

    gamma: Annotated[
        NonNegative, "γ over √(K·t), times the rewards' deviation; more exploits more."
    ] = 3.0

    _kind = PROBABILITIES

    def _explore(self) -> float:
        return self.gamma


@dataclass(kw_only=True)
class SparseTS(SparsePolicy):
    """Plays the best arm under scores drawn from the beliefs of a regression on sparse features.

    This is Thompson sampling with a diagonal Gaussian posterior. The regression is that of
    `sparse-epsilon-greedy`.

    Departures: each arm's score is drawn on its own, even where two arms share features. A cross
    that has never been met adds no noise, since most never will be.
    """

    v: Annotated[NonNegative, "The posterior's scale, in the rewards' deviations."] = 0.2

    _kind = GAUSSIAN

    def _explore(self) -> float:
        return self.v


@inlined
def _score(
    m: _Model, seen: SparseRounds, i: int, values: Floats, spread: Floats, loadings: Floats
) -> None:
    fitted, count = m.regression, seen.first_arm[i + 1] - seen.first_arm[i]
    common, best = regression.common_estimate(fitted, seen, i), -math.inf
    for b in range(count):
        values[b] = common + regression.own_estimate(fitted, seen, i, b)
        best = max(best, values[b])
    unit = deviation(fitted.rewards)
    if m.kind == PROBABILITIES:
        gamma = m.explore / unit * math.sqrt(count * fitted.rewards.moments[0])
        inverse_gaps(values, count, best, gamma)
    elif m.kind == GAUSSIAN:
        size = regression.context_size(seen, i)
        for b in range(count):
            prior = regression.first_variance(fitted, seen, i, b, size)
            variance = regression.own_variance(fitted, seen, i, b, prior, 0.0)
            spread[b] = m.explore * unit * math.sqrt(variance)


@inlined
def _update(m: _Model, seen: SparseRounds, i: int, played: int, reward: float) -> bool:
    return regression.observe(m.regression, seen, i, played, reward, 1.0)


@cached_kernel
def _replay(model: _Model, seen: SparseRounds, task: KernelArgs) -> int:
    return replay_rows(_score, _update, no_cluster, model, seen, task)
