"""A saved policy that chooses for live requests."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from nbreplay.arrays import Floats, Ints
from nbreplay.data.importers.events import Sparse
from nbreplay.errors import require
from nbreplay.kernels.plackett_luce import MAX_SLOTS
from nbreplay.policies.base import LearningPolicy
from nbreplay.policies.protocol import Rounds
from nbreplay.policies.sampling.served import serve
from nbreplay.policies.serving.decisions import Decision, Slate, as_decisions, as_slates
from nbreplay.policies.serving.locks import ProcessLock
from nbreplay.policies.serving.request_draws import RequestDraws
from nbreplay.policies.serving.requests import RequestReader, as_rows, offer_of, offers_of, one_each
from nbreplay.policies.serving.sparse_requests import SparseRequests
from nbreplay.policies.specs import Spec, policy_errors

Context = Mapping[str, Any] | Sequence[Any] | ArrayLike | None


class SavedPolicy:
    """A trained policy that chooses for live requests. It is frozen, and threads may share it."""

    def __init__(
        self, spec: Spec, greedy: bool, seed: int | None, items: Any = None, floor: float = 0.0
    ) -> None:
        policy, saved = spec.make(), spec.saved
        assert isinstance(policy, LearningPolicy) and saved and saved.codebook
        self.label = spec.label
        self._policy, self._guard = policy, ProcessLock()
        with policy_errors(self.label):
            codebook = saved.codebook if items is None else saved.codebook.with_items(items)
            saved.start(policy, replace(codebook, unknown_users=1), 1)
        if greedy:
            policy.keep_to_estimates()
        needs_users = policy.traits.needs_users or policy.traits.user_column is not None
        self._reader = RequestReader(codebook, needs_users or policy.owner is not policy)
        self._sparse = SparseRequests(codebook) if policy.traits.reads_sparse else None
        self._draws = RequestDraws(seed, saved.record.rows, saved.state, greedy, floor)

    @property
    def actions(self) -> list[Any]:
        """The ids that it knows."""
        return list(self._reader.ids)

    @overload
    def act(
        self,
        context: Context = None,
        *,
        candidates: Sequence[Any] | None = None,
        user: Any = None,
        arm_features: Any = None,
        request_id: Any = None,
        slots: None = None,
    ) -> Decision: ...

    @overload
    def act(
        self,
        context: Context = None,
        *,
        candidates: Sequence[Any] | None = None,
        user: Any = None,
        arm_features: Any = None,
        request_id: Any = None,
        slots: int,
    ) -> Slate: ...

    def act(
        self,
        context: Context = None,
        *,
        candidates: Sequence[Any] | None = None,
        user: Any = None,
        arm_features: Any = None,
        request_id: Any = None,
        slots: int | None = None,
    ) -> Decision | Slate:
        """Form a probability for each candidate, and draw from those very probabilities.

        Args:
            context: the features by column, or the vector of a log's `context`. Sparse
                features are written as in the files that the log was imported from.
            candidates: the ids on offer; by default all `actions`.
            arm_features: those of each candidate, if it learned on them.
            request_id: the same id gets the same draws, in any process.
            slots: fill a `Slate` of so many actions, and not a single `Decision`.
        """
        reader = self._reader
        rows, offers = self._draws.rows([request_id]), [offer_of(candidates, reader.ids)]
        dense, entries = self._sparse.split(context) if self._sparse else (context, [])
        encoded = reader.encode(dense)[None]
        rounds = self._rounds(rows, (encoded, [entries]), offers, [user], [arm_features])
        answer: Decision | Slate = self._answer(rounds, offers, slots)[0]
        return answer

    def act_many(
        self,
        contexts: Any,
        *,
        candidates: Sequence[Any] | None = None,
        users: Sequence[Any] | None = None,
        arm_features: Any = None,
        request_ids: Sequence[Any] | None = None,
        slots: int | None = None,
    ) -> list[Any]:
        """What `act` gives for each of several requests.

        Args:
            contexts: a list of contexts, an array with a row for each, or a table.
            candidates: one list of ids for all requests, or a list for each.
            users, arm_features, request_ids: an entry for each request.
        """
        reader, entries = self._reader, list[Sparse]()
        if self._sparse:
            parts = [self._sparse.split(each) for each in as_rows(contexts)]
            contexts, entries = [dense for dense, _ in parts], [own for _, own in parts]
        encoded = reader.encode_many(contexts)
        offers, n = offers_of(candidates, len(encoded), reader.ids), len(encoded)
        people, arms = one_each("users", users, n), one_each("arm_features", arm_features, n)
        rows = self._draws.rows(one_each("request_ids", request_ids, n))
        step, answers = reader.rows_per_chunk(max(map(len, offers), default=1) or 1), list[Any]()
        for part in (slice(start, start + step) for start in range(0, n, step)):
            context = encoded[part], entries[part]
            rounds = self._rounds(rows[part], context, offers[part], people[part], arms[part])
            answers += self._answer(rounds, offers[part], slots)
        return answers

    def _rounds(
        self,
        rows: Ints,
        context: tuple[Floats, Sequence[Sparse]],
        offers: Sequence[list[Any]],
        users: Sequence[Any],
        arms: Sequence[Any],
    ) -> Rounds:
        """`context` has the dense part and the sparse one."""
        if self._sparse is None:
            return self._reader.rounds(rows, context[0], offers, users, arms)
        dense_arms = () if self._sparse.reads_arms else arms
        rounds = self._reader.rounds(rows, context[0], offers, users, dense_arms)
        return replace(rounds, _sparse=self._sparse(rounds, context[1], arms))

    def _answer(self, rounds: Rounds, offers: Sequence[list[Any]], slots: int | None) -> list[Any]:
        if slots is not None:
            is_count = isinstance(slots, int | np.integer) and 1 <= slots <= MAX_SLOTS
            require(is_count, f"slots must be a whole number from 1 to {MAX_SLOTS}.")
        filled = min(slots or 1, rounds.candidates.shape[1])
        # A policy scores in scratch space of its own.
        with self._guard.lock, policy_errors(self.label):
            scores = self._policy.scores(rounds)
            served = serve(scores, rounds._count, rounds.row, filled, self._draws.rule)
        return as_decisions(served, offers) if slots is None else as_slates(served, offers)
