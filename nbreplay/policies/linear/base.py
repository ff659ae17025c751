"""What the linear policies share: choosing a model for the log, and holding its state."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, Literal

import numpy as np

from nbreplay.arrays import read_only
from nbreplay.data.widths import offers_many
from nbreplay.errors import PolicyError, require
from nbreplay.kernels.algebra import aligned_zeros
from nbreplay.policies.compiled import CompiledPolicy, KernelArgs, KernelRounds
from nbreplay.policies.linear.disjoint import DisjointModels, replay_disjoint
from nbreplay.policies.linear.hybrid import Hybrid, replay_hybrid
from nbreplay.policies.linear.many_arms import ManyArms, replay_many_arms
from nbreplay.policies.linear.reward_scale import RewardScale
from nbreplay.policies.linear.ridge import RidgeBank
from nbreplay.policies.linear.vectors import CONCAT, ENCODINGS, PRODUCT, vector_width
from nbreplay.policies.parameters import Memory, Positive, SideRewards
from nbreplay.policies.protocol import Rounds, Setup, State
from nbreplay.policies.sampling.sampler import GAUSSIAN, GREEDY, Cursor, Scores
from nbreplay.policies.state import restore

WIDEST_AUTOMATIC_PRODUCT = 256


@dataclass(kw_only=True)
class LinearPolicy(CompiledPolicy):
    """A policy on ridge regressions."""

    model: Annotated[
        Literal["auto", "shared", "per-arm", "per-user", "hybrid"],
        "Who has a regression of their own. auto is per-arm without arm features, else shared, "
        "or hybrid where the product encoding would pass 256 numbers.",
    ] = "auto"
    encoding: Annotated[
        Literal["auto", "block", "arm", "product", "concat"],
        "How the context and an arm's features make one vector; for hybrid, its shared part.",
    ] = "auto"
    intercept: Annotated[
        bool | None,
        "Whether to add a constant to each vector. Unset: to the context of per-arm weights, if "
        "it has none and the exploration is unset too.",
    ] = None
    ridge: Annotated[Positive, "The penalty λ."] = 1.0
    side_rewards: SideRewards = False
    memory_gb: Memory = 8.0

    _kind: ClassVar[int]

    @abstractmethod
    def _exploration(self) -> tuple[bool, float, float]:
        """Whether rewards are standardised, the multiplier of a width, and ε."""

    def _adds_intercept(self) -> bool:
        return self._exploration()[0]

    def start(self, setup: Setup) -> None:
        self._resolve(setup)
        side = ("side_rewards",) if self.side_rewards else ()
        self.traits = replace(self.traits, needs_users=self.model == "per-user", extra_rewards=side)
        standardise, explore, self._epsilon = self._exploration()
        lacks = not setup._codebook.features.has_constant and (
            self.encoding == "block" or self.model == "hybrid"
        )
        adds = self._adds_intercept()
        self.remarks = (_NO_CONSTANT,) if lacks and self.intercept is None and not adds else ()
        self.intercept = lacks and adds if self.intercept is None else self.intercept
        self._constant_alone = self.intercept and self.encoding == "arm" and self.model != "hybrid"
        context = 1 if self._constant_alone else setup.context_width + self.intercept
        setup = replace(setup, context_width=context)
        # An item's features are constant within its own block, so they are left out there.
        in_blocks = self.encoding == "block"
        self._widths = context, setup.arm_width - in_blocks * setup._codebook.items.shape[1]
        rewards = RewardScale(standardise, float(explore), np.zeros(3))
        build = self._hybrid if self.model == "hybrid" else self._disjoint
        self._model = build(setup, rewards)
        self._many_arms = None
        has_many = offers_many(setup._codebook.features.usual_width, len(setup.actions))
        is_plain = self.model == "per-arm" and not self._widths[1]
        if has_many and is_plain and isinstance(self._model, DisjointModels):
            self._many_arms = ManyArms.of(self._model)

    def _resolve(self, setup: Setup) -> None:
        has_context = setup._codebook.features.has_context
        product = vector_width(PRODUCT, setup.context_width, setup.arm_width)
        too_wide = has_context and product > WIDEST_AUTOMATIC_PRODUCT
        plain = self.encoding == "auto" and not setup.arm_width
        if self.model == "auto" and (self.encoding == "block" or plain):
            self.model = "per-arm"
        elif self.model == "auto":
            self.model = "hybrid" if too_wide and self.encoding == "auto" else "shared"
        if self.encoding == "auto" and (self.model == "per-arm" or not setup.arm_width):
            self.encoding = "concat" if self.model == "hybrid" else "block"
        elif self.encoding == "auto":
            alone = not has_context or (too_wide and self.model == "hybrid")
            self.encoding = "arm" if alone else "product"
        block = self.encoding == "block"
        require(self.model != "per-user" or setup.users > 0, _NO_USERS)
        require(self.model != "per-arm" or block, "model=per-arm is the block encoding; drop one.")
        require(
            self.model != "hybrid" or not block, "model=hybrid needs another encoding than block."
        )
        with_context = (self.model, self.encoding) == ("hybrid", "concat")
        require(block or with_context or setup.arm_width > 0, _NO_ARM_FEATURES)

    def _disjoint(self, setup: Setup, rewards: RewardScale) -> DisjointModels:
        block, per_user = self.encoding == "block", self.model == "per-user"
        encoding = CONCAT if block or self._constant_alone else ENCODINGS[self.encoding]
        width = vector_width(encoding, *self._widths)
        arms = len(setup.actions) if block else 1
        factored = self._kind == GAUSSIAN and not block
        self._loadings = width * factored
        ridges = self._ridges(setup, arms * (setup.users if per_user else 1), width, 2, factored)
        scratch = np.zeros(width), aligned_zeros(ridges.matrix.shape[1]), np.zeros(2)
        steps, unasked = (arms * per_user, int(block)), read_only(np.zeros(0, np.int64))
        return DisjointModels(ridges, rewards, encoding, *steps, *scratch, unasked)

    def _hybrid(self, setup: Setup, rewards: RewardScale) -> Hybrid:
        encoding = ENCODINGS[self.encoding]
        width = vector_width(encoding, setup.context_width, setup.arm_width)
        self._loadings = width * (self._kind == GAUSSIAN)
        ridges = self._ridges(setup, len(setup.actions), setup.context_width, width + 2, False)
        shared = self._ridges(setup, 1, width, 2, True)
        scratch = aligned_zeros(ridges.matrix.shape[1]), np.zeros(width + 2), np.zeros(width + 2)
        return Hybrid(ridges, shared, rewards, encoding, *scratch, np.zeros(setup.context_width))

    def _ridges(
        self, setup: Setup, owners: int, width: int, targets: int, factored: bool
    ) -> RidgeBank:
        learners = min(owners, setup._rows * (len(setup.actions) if self.side_rewards else 1))
        self._require_memory(RidgeBank.bytes_for(owners, learners, width, targets), learners, width)
        return RidgeBank.prior(owners, learners, width, targets, self.ridge, factored)

    def _require_memory(self, size: int, learners: int, width: int) -> None:
        gigabytes = size / 1e9
        require(
            gigabytes <= self.memory_gb,
            f"{learners:,} regressions on {width:,} features could take {gigabytes:,.1f} GB. Use "
            f"fewer features or another model, or raise memory_gb from {self.memory_gb:g}.",
        )

    def _scores(self, rounds: int, width: int) -> Scores:
        return Scores.empty(self._kind, self._epsilon, rounds, width, self._loadings)

    def _run(self, rounds: Rounds, task: KernelArgs, cursor: Cursor) -> None:
        arms = rounds._arm_lists if self.encoding == "block" else rounds.arm_features
        context = rounds.context[:, : 0 if self._constant_alone else None]
        if self.intercept:
            context = np.column_stack([context, np.ones(len(context))])
        check_arithmetic(self._replay(KernelRounds.of(rounds, context, arms), task))

    def _replay(self, seen: KernelRounds, task: KernelArgs) -> int:
        if isinstance(self._model, Hybrid):
            return replay_hybrid(self._model, seen, task)
        model, plan = self._model, task.plan
        is_lone_request = len(plan.scored) == 1 and self._scoring and task.out is self._scoring.out
        if self._many_arms and not is_lone_request:
            return replay_many_arms(self._many_arms, seen, task)
        wanted = plan.needs_probabilities or task.out.estimates.size or task.outcomes.drawn.size
        if self._kind == GREEDY and not wanted and not plan.slot.any():
            model = model._replace(logged=plan.logged)
        return replay_disjoint(model, seen, task)

    def _arrays(self, whole: bool) -> State:
        arrays, model = {"rewards": self._model.rewards.moments}, self._model
        if isinstance(model, Hybrid):
            arrays |= model.shared.arrays("shared", whole)
        per_user = model.user_step if isinstance(model, DisjointModels) else 0
        return arrays | model.ridges.arrays("ridges", whole, per_user or 1)

    @property
    def state(self) -> State:
        return self._arrays(whole=False)

    @state.setter
    def state(self, state: State) -> None:
        restore(self._arrays(whole=True), state)


@dataclass(kw_only=True)
class PlainLinear(LinearPolicy):
    """A linear policy that has one regression in all, or one per arm."""

    model: Annotated[
        Literal["auto", "shared", "per-arm"],
        "Who has a regression of their own. auto is per-arm without arm features, else shared.",
    ] = "auto"

    def _resolve(self, setup: Setup) -> None:
        if self.model == "auto" and setup.arm_width and self.encoding != "block":
            self.model = "shared"
        super()._resolve(setup)


def check_arithmetic(failed: int) -> None:
    if failed >= 0:
        raise PolicyError(failed, _ILL_CONDITIONED)


_NO_CONSTANT = (
    "The context has no constant, so this policy cannot learn that an action is better across the "
    "board. Say intercept=true, or intercept=false to keep the paper's model."
)
_NO_USERS = "model=per-user needs users. Name their column with --map user=COLUMN."
_NO_ARM_FEATURES = "this encoding needs arm features. Give an arm_features column or --items."
_ILL_CONDITIONED = (
    "its features are too large and too alike for ridge regression in float64. Have them scaled "
    "by naming the column in --features, remove duplicate features, or raise ridge."
)
