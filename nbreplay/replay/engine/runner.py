"""A started policy, and the path by which it goes through a batch."""

from dataclasses import dataclass

import numpy as np

from nbreplay.arrays import Ints, read_only
from nbreplay.data.batch import Batch
from nbreplay.data.codebook import Codebook
from nbreplay.data.log import Log
from nbreplay.data.translation import Translation
from nbreplay.errors import PolicyError, require
from nbreplay.policies.blocks import play_blocks, teach
from nbreplay.policies.compiled import CompiledPolicy
from nbreplay.policies.fixed.basic import FixedPolicy
from nbreplay.policies.protocol import Learner, Outcomes, Rounds, Setup
from nbreplay.policies.sampling.sampler import Decisions, ReplayPlan
from nbreplay.policies.specs import Spec, policy_errors
from nbreplay.replay.engine.delay import DelayQueue


@dataclass(frozen=True)
class LearningOptions:
    """How learners are run. `nbreplay.evaluate` explains each field."""

    frozen: bool = False
    greedy: bool = False
    delay: int = 0
    device: str = "cpu"


class PolicyRunner:
    """
    Attributes:
        learns: whether it goes on learning while it is judged.
        reads: the raw columns that it needs in each batch.
        codebook: a learner's codebook.
    """

    def __init__(
        self,
        spec: Spec,
        log: Log,
        seed: int,
        warm: Log | None = None,
        mode: LearningOptions | None = None,
    ) -> None:
        self.label = spec.label
        self.seed = seed
        self.spec = spec
        self._mode = mode or LearningOptions()
        self.learns = spec.learns and not self._mode.frozen
        self.queue = DelayQueue(self._mode.delay)
        self.codebook: Codebook | None = None
        self._translations: dict[int, Translation] = {}
        with policy_errors(self.label):
            self.policy = spec.make()
        self.fixed = self.policy if isinstance(self.policy, FixedPolicy) else None
        if not isinstance(self.policy, FixedPolicy):
            self._start_learner(self.policy, log, warm)
            return
        with policy_errors(self.label):
            self.policy.start(log)
        self.reads = self.policy.reads

    def _start_learner(self, policy: Learner, log: Log, warm: Log | None) -> None:
        saved, logs = self.spec.saved, [each for each in (log, warm) if each]
        if not saved and getattr(policy, "_needs_features", True):
            log.require_features(self.label)
        rows, device = sum(each.statistics.rows for each in logs), self._mode.device
        with policy_errors(self.label):
            if saved and saved.codebook:
                self.codebook = saved.codebook
                for each in logs:
                    self.codebook = self.codebook.extended(each)
                saved.start(policy, self.codebook, rows, device)
                require(
                    bool(log.users or self.codebook.features.user_column)
                    or not getattr(policy, "_needs_users", False),
                    "it learned about users. Name their column with --map user=COLUMN.",
                )
            else:
                self.codebook = Codebook.of(log, warm, getattr(policy, "_user_column", None))
                policy.start(Setup._of(self.codebook, self.seed, rows, device))
            self._extra = tuple(getattr(policy, "_extra_rewards", ()))
            require(
                "side_rewards" not in self._extra
                or not self.learns
                or log.layout.get("side_rewards") is not None,
                "the log has no side rewards. Name their column with --map side_rewards=COLUMN, "
                "or say side_rewards=false.",
            )
            if saved or self.codebook.features.user_column:
                before = saved.entry.rows if saved else 0
                self._translations = {
                    id(e.source): Translation(self.codebook, e, before) for e in logs
                }
        self.reads = self.reads_in(log)

    def reads_in(self, log: Log) -> tuple[str, ...]:
        """What a learner needs of this log, which may be the warm start's."""
        translation = self._translations.get(id(log.source))
        return (*log.layout.named(self._extra), *(translation.reads if translation else ()))

    def translate(self, batch: Batch) -> Batch:
        """The batch by the learner's own codebook."""
        return self._translations[id(batch.source)](batch) if self._translations else batch

    @property
    def knows_all_actions(self) -> bool:
        return self.fixed is None or self.fixed.knows_all_actions

    @property
    def remarks(self) -> tuple[str, ...]:
        """What the user should be told about how the policy reads this log."""
        if self.fixed:
            return self.fixed.remarks
        return (
            *getattr(self.policy, "_remarks", ()),
            *getattr(self.policy, "_late_remarks", list)(),
        )

    @property
    def has_clusters(self) -> bool:
        own = getattr(self.policy, "_finds_clusters", False)
        return own or callable(getattr(self.policy, "cluster", None))

    def play(self, batch: Batch, plan: ReplayPlan, explained: bool = False) -> Decisions:
        explained &= self.fixed is None or self.fixed.has_scores
        width, held = batch.candidates.shape[1], len(self.queue)
        out = Decisions.empty(
            held + len(batch), width * plan.needs_probabilities, width * explained
        )
        with policy_errors(self.label, batch):
            if isinstance(self.policy, FixedPolicy):
                self.policy.decide(batch, plan, out)
                return out
            try:
                self._play_learner(self.policy, batch, plan, out)
            except PolicyError as error:
                error.index = max(error.index - held, 0)
                raise
        return Decisions._make(values[held:] for values in out)

    def _play_learner(
        self, policy: Learner, batch: Batch, plan: ReplayPlan, out: Decisions
    ) -> None:
        rounds, outcomes = Rounds._of(self.translate(batch)), Outcomes.of(batch, self._extra)
        delayed = self.learns and self._mode.delay > 0
        if delayed:
            rounds, outcomes, plan = self.queue.join(batch, rounds, outcomes, plan)
        elif not self.learns:
            never = read_only(np.full(len(batch), len(batch)))
            plan = plan._replace(due=never, exploit=self._mode.greedy)
        if isinstance(policy, CompiledPolicy):
            policy.replay(rounds, outcomes, plan, out)
        else:
            play_blocks(policy, rounds, outcomes, plan, out)
        if delayed:
            self.queue.keep(plan, out)

    def teach(self, batch: Batch, rows: Ints) -> None:
        """Learn from rows without being scored on them."""
        if not isinstance(self.policy, FixedPolicy):
            with policy_errors(self.label, batch):
                rounds = Rounds._of(self.translate(batch))
                outcomes = Outcomes.of(batch, self._extra)
                teach(self.policy, rounds, outcomes, batch.logged, rows, batch.first_row)

    def flush_delayed(self) -> None:
        """Learn from the rewards that were still on their way when the log ended."""
        if len(self.queue) and self.codebook and not isinstance(self.policy, FixedPolicy):
            waiting, rows = self.queue.waiting, np.arange(len(self.queue))
            with policy_errors(self.label):
                training_rows = self.queue.rest(self.codebook.items)
                teach(self.policy, *training_rows, waiting["logged"], rows, waiting["draw_row"])
            self.queue.waiting = {}
