"""What the engine may ask of any policy. A user's class gets there through `user_learner.py`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from nbreplay.arrays import Floats, Ints
from nbreplay.policies.protocol import Choice, Feedback, Outcomes, Rounds, Setup, State
from nbreplay.policies.sampling.choices import to_scores
from nbreplay.policies.sampling.sampler import Decisions, ReplayPlan, Scores


@dataclass(frozen=True)
class Traits:
    """The facts about a policy that decide how it is run. Its `start` may change them.

    Attributes:
        knows_all_actions: false where only the logged action's probability is known.
        names_actions: whether it says an action's id, which may then not be on offer.
        is_logger: whether it is the policy that wrote the log, and so draws no action.
        has_scores: whether it chooses by estimates, which can explain the choice.
        fills_slates: false where it states each slot's choice apart, and no way to rank.
        states_prefixes: whether it gives the probability of the logged slots down to each row's.
        gives_numbers: whether it plays continuous actions.
        has_shortlist: whether it can name, for each row, the few actions that it might play.
        needs_features, needs_users: what a log must have. The first is read before `start`.
        reads_sparse: whether it is shown sparse features. It is read before `start`.
        user_column: a column that stands in for the log's users. It is read before `start`.
        extra_rewards: the roles that it learns from beside `reward`.
        fixed_actions: the part of it, in words, that cannot take new actions once it is saved.
        finds_clusters: whether it says which cluster it puts each round's user in.
        explores_both_ways: whether its bonus can be negative.
        has_fair_shares: whether it has a `fair_shares` to aim for.
        needs_unit_rewards: whether its rewards must lie from 0 to 1, as clicks do.
        needs_pairs: whether it learns from comparisons. Each is two records: the action's with
            its outcome, and then the rival's.
        has_prior: whether it can be judged frozen without any training.
        is_frozen: whether it was trained offline, and learns no more.
    """

    knows_all_actions: bool = True
    names_actions: bool = False
    is_logger: bool = False
    has_scores: bool = True
    fills_slates: bool = True
    states_prefixes: bool = False
    gives_numbers: bool = False
    has_shortlist: bool = False
    needs_features: bool = True
    needs_users: bool = False
    reads_sparse: bool = False
    user_column: str | None = None
    extra_rewards: tuple[str, ...] = ()
    fixed_actions: str | None = None
    finds_clusters: bool = False
    explores_both_ways: bool = False
    has_fair_shares: bool = False
    needs_unit_rewards: bool = False
    needs_pairs: bool = False
    has_prior: bool = False
    is_frozen: bool = False


class Policy:
    """The base of all policies.

    Attributes:
        remarks: what the user should be told about how it reads this log.
        network: a network of the user's that it is built on, or that network's `file.py:Class`.
        earlier_defaults: for each parameter that a released version lacked, the value that does
            what that version did. Files that were stored without the parameter get this value.
    """

    traits = Traits()
    remarks: tuple[str, ...] = ()
    network: Any = None
    earlier_defaults: ClassVar[Mapping[str, Any]] = {}

    @property
    def owner(self) -> Any:
        """The object that has its parameters and its code: the user's, where it wraps one."""
        return self

    def warnings(self) -> list[str]:
        """What the user should be told after the pass."""
        return list(self.remarks)

    def diagnostics(self) -> dict[str, float]:
        """The figures that it counts itself."""
        return {}


class LearningPolicy(Policy, ABC):
    """A policy that learns. It has the methods of `Learner`, and defaults for all the rest.

    Attributes:
        seconds_a_round: roughly what choosing and learning take, for a note on time.
    """

    state: State
    seconds_a_round = 3e-5

    @abstractmethod
    def start(self, setup: Setup) -> None: ...

    @abstractmethod
    def choose(self, rounds: Rounds) -> Choice: ...

    @abstractmethod
    def learn(self, feedback: Feedback) -> None: ...

    @abstractmethod
    def replay(self, rounds: Rounds, outcomes: Outcomes, plan: ReplayPlan, out: Decisions) -> None:
        """Choose and learn through a batch, as the plan says."""

    def scores(self, rounds: Rounds) -> Scores:
        """Its choice in the sampler's form, for serving. The next call may overwrite it."""
        return to_scores(self.choose(rounds), *rounds.candidates.shape)

    def estimates(self, rounds: Rounds) -> Floats:
        """[n, K] values whose greatest is its best guess."""
        return self.scores(rounds).value

    def teach(
        self, rounds: Rounds, outcomes: Outcomes, played: Ints, rows: Ints, impression: Ints
    ) -> None:
        """Learn from some rows, which may span many impressions."""
        if len(rows):
            self.learn(outcomes.feedback(rounds, played, rows))

    def load_state(self, state: State, growth: set[tuple[int, int]]) -> None:
        """Take a saved state. `growth` has the numbers of actions and users, as (before, now)."""
        self.state = state

    def training_steps(self, rewards: float) -> float:
        """About how much training so many rewards bring, for a forecast."""
        return rewards

    def memberships(self) -> Ints | None:
        """[pairs, 2] a cluster and a user in it, if it keeps such a list."""
        return None

    def fair_shares(self, means: Floats) -> Floats:
        """[n, K] what it would play if it knew the means, which are -inf in the padding."""
        raise NotImplementedError

    def keep_to_estimates(self) -> None:
        """Stop any exploration of its own that the sampler cannot switch off."""
