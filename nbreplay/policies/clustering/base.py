"""What the collaborative linear policies share: parameters, per-user state, and its size."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

import numpy as np

from nbreplay.arrays import Ints
from nbreplay.errors import require
from nbreplay.kernels.algebra import aligned_zeros
from nbreplay.policies.base import Traits
from nbreplay.policies.clustering.cluster_models import ClusterModels
from nbreplay.policies.clustering.user_models import Scale, UserModels
from nbreplay.policies.compiled import CompiledPolicy, KernelArgs, KernelRounds
from nbreplay.policies.linear.base import WIDEST_AUTOMATIC_PRODUCT, check_arithmetic
from nbreplay.policies.linear.reward_scale import RewardScale
from nbreplay.policies.linear.ridge import RidgeBank
from nbreplay.policies.linear.vectors import CONCAT, PRODUCT, vector_width
from nbreplay.policies.neighbours import require_users
from nbreplay.policies.parameters import Memory, NonNegative, Positive
from nbreplay.policies.protocol import Rounds, Setup, State
from nbreplay.policies.sampling.sampler import GREEDY, Cursor, Scores
from nbreplay.policies.state import restore


def scale(stated: float | None, usual: float) -> Scale:
    return Scale(float(usual if stated is None else stated), stated is not None)


@dataclass(kw_only=True)
class Collaborative(CompiledPolicy):
    """A linear policy that shares what it learns among users."""

    alpha: Annotated[
        NonNegative | None,
        "The bonus's weight, in the rewards' units. Unset: rewards are standardised, and "
        "a vector without a constant gains one.",
    ] = None
    encoding: Annotated[
        Literal["auto", "block", "arm", "product"],
        "An arm's vector. auto is block without arm features, which multiplies the memory by the "
        "actions; else their product with the context, or past 256 numbers they alone.",
    ] = "auto"
    ridge: Annotated[Positive, "The penalty λ."] = 1.0
    memory_gb: Memory = 8.0

    traits = Traits(needs_users=True)
    _usual_alpha: ClassVar[float] = 1.0
    _alpha_in_units: ClassVar[bool] = True
    """Whether a stated α is in the rewards' units, and so gives the paper's plain model."""
    _remedy: ClassVar[str] = "Use fewer features or users"

    @abstractmethod
    def _build(self, setup: Setup) -> None: ...

    @abstractmethod
    def _replay(self, seen: KernelRounds, task: KernelArgs) -> int: ...

    @abstractmethod
    def _arrays(self, whole: bool) -> State:
        """Views of all that is learned, or with `whole` of all the room for it."""

    def start(self, setup: Setup) -> None:
        require_users(setup)
        features, self._bytes = setup._codebook.features, 0
        self.remarks = ()
        arm_width = self._arm_width(setup)
        if self.encoding == "auto":
            wide = vector_width(PRODUCT, setup.context_width, arm_width) > WIDEST_AUTOMATIC_PRODUCT
            with_arms = "product" if features.has_context and not wide else "arm"
            self.encoding = with_arms if arm_width else "block"  # type: ignore[assignment]
            if self.encoding == "arm" and features.has_context:
                self.remarks += ("It leaves out the context; encoding=product takes it in.",)
        block = self.encoding == "block"
        require(block or arm_width > 0, "this encoding needs arm features. Give them, or drop it.")
        lacks = self.encoding == "arm" or (block and not features.has_constant)
        standardise = self.alpha is None or not self._alpha_in_units
        self._intercept = lacks and standardise
        self._encoding = PRODUCT if self.encoding == "product" else CONCAT
        self._blocks = len(setup.actions) if block else 1
        context = setup.context_width * (self.encoding != "arm") + self._intercept
        self._width = vector_width(self._encoding, context, arm_width * (not block))
        alpha = self._usual_alpha if self.alpha is None else self.alpha
        self._rewards = RewardScale(standardise, float(alpha), np.zeros(3))
        self._count = setup.users
        self._build(setup)

    def _arm_width(self, setup: Setup) -> int:
        return setup.arm_width

    def _reserve(self, size: int) -> None:
        """Count bytes that are about to be allocated."""
        self._bytes += size
        features = self._width * self._blocks
        require(
            self._bytes <= self.memory_gb * 1e9,
            f"{self._count:,} users with {features:,} features each could take "
            f"{self._bytes / 1e9:,.1f} GB or more. {self._remedy}, or raise memory_gb from "
            f"{self.memory_gb:g}.",
        )

    def _ridges(self, regressions: int, most: int | None = None) -> RidgeBank:
        owners = regressions * self._blocks
        learners = owners if most is None else min(owners, most)
        self._reserve(RidgeBank.bytes_for(owners, learners, self._width, 2))
        return RidgeBank.prior(owners, learners, self._width, 2, self.ridge, factored=False)

    def _new_users(self, most: int | None) -> UserModels:
        ridges, rounds = self._ridges(self._count, most), np.zeros(self._count, dtype=np.int64)
        scratch = np.zeros(self._width), aligned_zeros(ridges.matrix.shape[1]), np.zeros(2)
        skip = int(self._intercept and self.encoding == "arm")
        return UserModels(
            ridges, self._rewards, self._encoding, self._blocks, rounds, np.zeros(1), skip, *scratch
        )

    def _user_arrays(self, users: UserModels, whole: bool) -> State:
        own: State = {
            "rewards": users.rewards.moments,
            "rounds": users.rounds,
            "power": users.power,
        }
        return own | users.ridges.arrays("users", whole, self._blocks)

    def _scores(self, rounds: int, width: int) -> Scores:
        return Scores.empty(GREEDY, 0.0, rounds, width, 0)

    def _seen(self, rounds: Rounds) -> KernelRounds:
        context = rounds.context[:, : 0 if self.encoding == "arm" else None]
        if self._intercept:
            context = np.column_stack([context, np.ones(len(context))])
        return KernelRounds.of(rounds, context, self._arms(rounds))

    def _arms(self, rounds: Rounds) -> Any:
        return rounds._arm_lists[:, :, :0] if self.encoding == "block" else rounds.arm_features

    def _run(self, rounds: Rounds, task: KernelArgs, cursor: Cursor) -> None:
        check_arithmetic(self._replay(self._seen(rounds), task))

    def _restore(self, state: State) -> None:
        restore(self._arrays(whole=True), state)

    @property
    def state(self) -> State:
        return self._arrays(whole=False)

    @state.setter
    def state(self, state: State) -> None:
        self._restore(state)


@dataclass(kw_only=True)
class Partitioning(Collaborative):
    """A policy that scores by the pooled regression of the user's cluster."""

    traits = Traits(needs_users=True, finds_clusters=True)
    _usual_alpha = 0.2

    def _partition(
        self, setup: Setup, first: Ints, capacity: int, copies: int = 1, used: int = 0
    ) -> None:
        self._users = self._new_users(setup._rows)
        self._clusters = ClusterModels.of(self._ridges(capacity), first, copies, capacity, used)

    def _arrays(self, whole: bool) -> State:
        return self._user_arrays(self._users, whole) | self._clusters.arrays(whole, self._blocks)

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self._host = self._clusters.admit(len(state["rounds"]), self._copies_in_use())

    def _copies_in_use(self) -> int:
        return 1

    def memberships(self) -> Ints:
        return np.column_stack([self._clusters.label[0], np.arange(self._count)])
