"""A started policy, and the path by which it goes through a batch."""

import numpy as np

from nbreplay.arrays import Floats, Ints, read_only
from nbreplay.data.batch import Batch
from nbreplay.data.codebook import Codebook, Translation
from nbreplay.data.log import Log
from nbreplay.data.reading.continuous import is_outside
from nbreplay.data.sparse import SparseReader
from nbreplay.errors import PolicyError, require
from nbreplay.policies.base import LearningPolicy
from nbreplay.policies.fixed.basic import FixedPolicy, play_number
from nbreplay.policies.protocol import Outcomes, Rounds, Setup
from nbreplay.policies.sampling.numbers import ChosenNumbers
from nbreplay.policies.sampling.sampler import Decisions, ReplayPlan
from nbreplay.policies.specs import Spec, policy_errors
from nbreplay.replay.engine.delay import DelayQueue
from nbreplay.replay.options import LearningOptions


class PolicyRunner:
    """A policy that has been started on a log, under one seed.

    Attributes:
        learner: the policy, unless it is a fixed one.
        learns: whether it goes on learning while it is judged.
        reads: the raw columns that it needs in each batch.
        codebook: how a learner sees rows.
        copies: by name, the further runners of the same learner that completed replay takes.
    """

    def __init__(
        self,
        spec: Spec,
        log: Log,
        seed: int,
        warm: Log | None = None,
        learning: LearningOptions | None = None,
    ) -> None:
        self.label, self.seed, self.spec = spec.label, seed, spec
        self._learning = learning or LearningOptions()
        self.learns = spec.learns_online and not self._learning.frozen
        self.queue = DelayQueue(self._learning.delay)
        self.codebook: Codebook | None = None
        self.copies: dict[str, PolicyRunner] = {}
        self._translations: dict[int, Translation] = {}
        self._sparse: dict[int, SparseReader] = {}
        with policy_errors(self.label):
            self.policy = spec.make()
            if isinstance(self.policy, FixedPolicy):
                self.policy.start(log)
                self.reads = self.policy.reads
            self._limits, traits = log.layout.continuous, self.policy.traits
            require(
                not self._limits or traits.gives_numbers or traits.is_logger,
                f"the actions of {log.name} are continuous, and no logged number ever matches a "
                "chosen one, so nothing can be replayed or learned. Give a fixed policy: constant, "
                "column, --decisions, or a class with a method act.",
            )
        self.learner = self.policy if isinstance(self.policy, LearningPolicy) else None
        if self.learner:
            self._start_learner(self.learner, log, warm)
        self.traits = self.policy.traits
        if self.traits.knows_all_actions and not self.traits.is_logger:
            log.require_actions(self.label)

    def _start_learner(self, policy: LearningPolicy, log: Log, warm: Log | None) -> None:
        saved, logs = self.spec.saved, [each for each in (log, warm) if each]
        if not saved and policy.traits.needs_features:
            log.require_features(self.label, policy.traits.reads_sparse)
        rows, device = sum(each.statistics.rows for each in logs), self._learning.device
        rows += self._learning.horizon or 0  # A learner needs room for those rounds too.
        with policy_errors(self.label):
            if saved and saved.codebook:
                codebook = saved.codebook
                for each in logs:
                    codebook = codebook.extended(each)
                saved.start(policy, codebook, rows, device)
                has_users = bool(log.users or codebook.features.user_column)
                require(
                    has_users or not policy.traits.needs_users,
                    "it learned about users. Name their column with --map user=COLUMN.",
                )
            else:
                codebook = Codebook.of(log, warm, policy.traits.user_column)
                policy.start(Setup._of(codebook, self.seed, rows, device))
            teachers = list(filter(None, (log if self.learns else None, warm)))
            if policy.traits.needs_unit_rewards:
                for each in teachers:
                    _require_unit_rewards(each)
            if policy.traits.needs_pairs:
                for each in teachers:
                    require(
                        each.layout.has_pairs,
                        f"it learns from pairs, and {each.name} has none. Name their columns with "
                        "--map action=COLUMN,rival=COLUMN,winner=COLUMN.",
                    )
            if self.learns and "side_rewards" in policy.traits.extra_rewards:
                require(
                    log.layout.get("side_rewards") is not None or log.layout.has_pairs,
                    "the log has no side rewards. Name their column with --map "
                    "side_rewards=COLUMN, or say side_rewards=false.",
                )
            if saved or codebook.features.user_column:
                before = saved.record.rows if saved else 0
                self._translations = {id(e.source): Translation(codebook, e, before) for e in logs}
            if policy.traits.reads_sparse:
                self._sparse = {id(each.source): SparseReader(codebook, each) for each in logs}
        self.codebook, self.reads = codebook, self.reads_in(log)

    def reads_in(self, log: Log) -> tuple[str, ...]:
        """What a learner needs of this log, which may be the warm start's."""
        readers = self._translations.get(id(log.source)), self._sparse.get(id(log.source))
        rewards = log.layout.named(self.policy.traits.extra_rewards)
        return (*rewards, *(column for each in readers if each for column in each.reads))

    def translate(self, batch: Batch) -> Batch:
        """The batch by the learner's own codebook."""
        return self._translations[id(batch.source)](batch) if self._translations else batch

    def rounds(self, batch: Batch) -> Rounds:
        """What the learner is shown."""
        seen = self.translate(batch)
        return Rounds._of(seen, self._sparse[id(batch.source)](seen) if self._sparse else None)

    def play(
        self,
        batch: Batch,
        plan: ReplayPlan,
        explained: bool = False,
        drawn: Floats | None = None,
        ranked: bool = False,
    ) -> Decisions:
        """`drawn` is that of `Outcomes`. If `ranked`, the decisions say how it fills a slate."""
        width, held = batch.candidates.shape[1], len(self.queue)
        scores = width if explained and self.traits.has_scores else 0
        ranks = width if ranked and self.traits.fills_slates else 0
        out = Decisions.empty(held + len(batch), width * plan.needs_probabilities, scores, ranks)
        if self.traits.gives_numbers:
            play_number(out)
            return out
        with policy_errors(self.label, batch):
            if isinstance(self.policy, FixedPolicy):
                self.policy.decide(batch, plan, out)
                return out
            try:
                self._play(self.policy, batch, plan, out, drawn)
            except PolicyError as error:
                error.index = max(error.index - held, 0)
                raise
        return Decisions._make(values[held:] for values in out)

    def stated_prefix(self, batch: Batch) -> Floats | None:
        """[n] the policy's own probabilities of the logged slots, where it gives them."""
        if not (isinstance(self.policy, FixedPolicy) and self.traits.states_prefixes):
            return None
        with policy_errors(self.label, batch):
            return self.policy.prefix_probability(batch)

    def numbers(self, batch: Batch, bandwidth: float = 0.0) -> ChosenNumbers | None:
        """What it plays, where actions are continuous."""
        if not (
            isinstance(self.policy, FixedPolicy) and self.traits.gives_numbers and self._limits
        ):
            return None
        with policy_errors(self.label, batch):
            actions, predicted = self.policy.numbers(batch)
        outside = is_outside(actions, self._limits)
        return ChosenNumbers(actions.clip(*self._limits), outside, predicted, bandwidth)

    def shortlist(self, batch: Batch) -> Ints:
        """Where its traits say that it has one."""
        assert isinstance(self.policy, FixedPolicy)
        with policy_errors(self.label, batch):
            return self.policy.shortlist(batch)

    def _shown(self, batch: Batch, drawn: Floats | None = None) -> tuple[Rounds, Outcomes]:
        outcomes = Outcomes.of(batch, self.traits.extra_rewards, drawn)
        return self.rounds(batch), outcomes

    def _play(
        self,
        policy: LearningPolicy,
        batch: Batch,
        plan: ReplayPlan,
        out: Decisions,
        drawn: Floats | None,
    ) -> None:
        rounds, outcomes = self._shown(batch, drawn)
        plan = plan._replace(floor=float(self._learning.floor))
        delayed = self.learns and self._learning.delay > 0
        if delayed:
            rounds, outcomes, plan = self.queue.join(batch, rounds, outcomes, plan)
            out.chosen[: len(self.queue)] = plan.logged[: len(self.queue)]
        elif not self.learns:
            never = read_only(np.full(len(batch), len(batch)))
            plan = plan._replace(due=never, exploit=self._learning.greedy)
        policy.replay(rounds, outcomes, plan, out)
        if delayed:
            self.queue.keep(outcomes, plan, out)

    def teach(self, batch: Batch, rows: Ints) -> None:
        """Learn from rows without being scored on them."""
        if self.learner:
            with policy_errors(self.label, batch):
                self.learner.teach(*self._shown(batch), batch.logged, rows, batch.first_row)

    def practise(self, batch: Batch, plan: ReplayPlan) -> None:
        """Play rows of a table with every outcome, and learn from them without being scored."""
        if self.learner:
            with policy_errors(self.label, batch):
                shown = self._shown(batch, batch.all_rewards)
                self.learner.replay(*shown, plan, Decisions.empty(len(batch), 0))

    def flush_delayed(self) -> None:
        """Learn from the rewards that were still on their way when the log ended."""
        if len(self.queue) and self.codebook and self.learner:
            waiting, rows = self.queue.waiting, np.arange(len(self.queue))
            with policy_errors(self.label):
                rounds, outcomes = self.queue.rest(self.codebook.items)
                self.learner.teach(rounds, outcomes, waiting["logged"], rows, waiting["draw_row"])
            self.queue.waiting = {}


def _require_unit_rewards(log: Log) -> None:
    low = log.statistics.lowest_reward - float(log.costs.max())
    high = log.statistics.highest_reward - float(log.costs.min())
    net = ", net of costs," if log.is_net_of_costs else ", corrected," if log.correction else ""
    require(
        low >= 0 and high <= 1,
        f"it needs rewards from 0 to 1, such as clicks, and those of {log.name}{net} run from "
        f"{low:g} to {high:g}. Scale them, or use linucb, lints or ucb1.",
    )
