"""A saved policy that chooses for one live context at a time."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from nbreplay.arrays import Floats, Ints, read_only
from nbreplay.data.codebook import checked_context
from nbreplay.data.schema.roles import require_column
from nbreplay.data.source import numbered
from nbreplay.data.sources.in_memory import TableSource
from nbreplay.data.validation import RowValidator
from nbreplay.errors import listing, require
from nbreplay.kernels.random import Stream
from nbreplay.policies.base import LearningPolicy
from nbreplay.policies.naming import pick_saved
from nbreplay.policies.protocol import Choice, Gaussian, Probabilities, Rounds
from nbreplay.policies.sampling.choices import sample_all, to_scores
from nbreplay.policies.sampling.sampler import Decisions, ReplayPlan
from nbreplay.policies.saved import read_policies
from nbreplay.policies.specs import Spec, policy_errors
from nbreplay.storage.arguments import plain, plain_arguments
from nbreplay.storage.paths import PathLike

_DRAWS = 512


@dataclass(frozen=True)
class Decision:
    """One live choice. Log `action` and `propensity`; `probabilities` has every candidate's."""

    action: Any
    propensity: float
    probabilities: dict[Any, float]


@plain_arguments
def load_policy(
    file: PathLike,
    policy: Any = None,
    *,
    greedy: bool = False,
    seed: int | None = None,
    items: Any = None,
) -> "SavedPolicy":
    """Open what `evaluate(..., save_policy=file)` wrote. The file alone never runs code.

    Args:
        policy: which one, by its label or SPEC, if the file holds several learners. For a class
            or a network of your own, the SPEC, class or object that was trained.
        greedy: play the best estimate, without exploring.
        seed: of the draws. By default a new one, so that two servers do not draw alike.
        items: an item table, or its file, with actions that are new to it.
    """
    learners = [each for each in read_policies(file) if each.codebook is not None]
    require(bool(learners), f"{file} holds no policy that learns. Save one that does.")
    spec = pick_saved(file, learners, policy)
    return SavedPolicy(spec, greedy, secrets.randbits(63) if seed is None else seed, items)


class SavedPolicy:
    """A trained policy that chooses for live contexts. It is frozen; give each thread its own."""

    def __init__(self, spec: Spec, greedy: bool, seed: int, items: Any = None) -> None:
        policy, saved = spec.make(), spec.saved
        assert isinstance(policy, LearningPolicy) and saved and saved.codebook
        self.label = spec.label
        self._policy = policy
        self._greedy = greedy
        self._codebook = saved.codebook
        self._row, self._seed = saved.record.rows, seed
        with policy_errors(self.label):
            self._codebook = self._codebook if items is None else self._codebook.with_items(items)
            saved.start(policy, replace(self._codebook, unknown_users=1), 1)
        if greedy:
            policy.keep_to_estimates()

    @property
    def actions(self) -> list[Any]:
        """The ids that it knows."""
        return self._codebook.actions.ids.to_list()

    def act(
        self,
        context: Mapping[str, Any] | ArrayLike | None = None,
        *,
        candidates: Sequence[Any] | None = None,
        user: Any = None,
        arm_features: ArrayLike | None = None,
    ) -> Decision:
        """Form a probability for each candidate, and draw from those very probabilities.

        Args:
            context: the features by column, or the vector of a log's `context`.
            candidates: the ids on offer; by default all `actions`.
            arm_features: a vector per candidate, if it learned on them.
        """
        codebook = self._codebook
        ids = self.actions if candidates is None else plain(list(candidates))
        offered = codebook.actions.index(pl.Series(ids, strict=False))
        unknown = [each for each, index in zip(ids, offered, strict=True) if index < 0]
        require(not unknown, f"the policy does not know the action {listing(unknown, 5)}.")
        require(0 < len(ids) == len(set(offered)), "give at least one candidate, and each once.")
        users = codebook.users
        person = users.index(pl.Series([plain(user)])) % (len(users) + 1) if users else [0]
        rounds = Rounds(
            row=read_only(np.array([self._row])),
            context=read_only(self._context(context)),
            candidates=read_only(offered[None]),
            user=read_only(np.asarray(person)),
            _count=read_only(np.array([len(ids)])),
            _arm_lists=read_only(self._arms(arm_features, len(ids))),
            _items=codebook.items,
        )
        with policy_errors(self.label):
            odds = self._probabilities(self._policy.choose(rounds), len(ids))
        drawn = self._sample(Probabilities(odds[None]), rounds.row, len(ids), "served").chosen[0]
        self._row += 1
        return Decision(ids[drawn], float(odds[drawn]), dict(zip(ids, odds.tolist(), strict=True)))

    def _context(self, context: Any) -> Floats:
        encoder = self._codebook.features.context
        if not isinstance(context, Mapping):
            names = [part.name for part in encoder.parts]
            require(
                len(names) == (context is not None),
                f"give the context as a dict with {listing(names) or 'nothing in it'}.",
            )
            context = dict.fromkeys(names, context)
        values = {name: [np.asarray(value).tolist()] for name, value in context.items()}
        frame = pl.DataFrame(values, strict=False) if values else pl.DataFrame(height=1)
        source = TableSource(frame)
        source.name = "the context"
        columns = [require_column(source, part.name, "the policy") for part in encoder.parts]
        return checked_context(encoder, columns, RowValidator(source, numbered(frame, 0)))

    def _arms(self, features: ArrayLike | None, count: int) -> Floats:
        width = self._codebook.features.own_arm_width
        arms = np.zeros((count, 0)) if features is None else np.asarray(features, dtype=np.float64)
        require(
            arms.shape == (count, width) and bool(np.isfinite(arms).all()),
            f"give arm_features as {count} by {width} finite numbers: a vector per candidate.",
        )
        return arms[None]

    def _probabilities(self, choice: Choice, count: int) -> Floats:
        """Exact, but for random scores: there, each candidate's share of a few hundred draws."""
        rows = np.array([self._row])
        if not isinstance(choice, Gaussian) or self._greedy:
            return np.asarray(self._sample(choice, rows, count, "shares").distribution[0])
        scores = to_scores(choice, 1, count)
        parts = (each.repeat(_DRAWS, 0) for each in (scores.value, scores.spread, scores.loadings))
        rows = rows * _DRAWS + np.arange(_DRAWS)
        chosen = self._sample(Gaussian(*parts), rows, count, "shares").chosen
        return np.bincount(chosen, minlength=count) / _DRAWS

    def _sample(self, choice: Choice, rows: Ints, count: int, stream: str) -> Decisions:
        weigh = len(rows) == 1
        plan = ReplayPlan.plain(rows, np.full(len(rows), count), rows * 0, learn=False)._replace(
            key=Stream(self._seed, stream).key, needs_probabilities=weigh, exploit=self._greedy
        )
        sample_all(choice, count, plan, out := Decisions.empty(len(rows), count * weigh))
        return out
