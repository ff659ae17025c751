"""A saved policy that chooses for live requests."""

import hashlib
import os
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from nbreplay.arrays import Ints
from nbreplay.data.ids import id_text
from nbreplay.errors import require
from nbreplay.kernels.plackett_luce import MAX_SLOTS
from nbreplay.kernels.random import Stream
from nbreplay.policies.base import LearningPolicy
from nbreplay.policies.naming import pick_saved
from nbreplay.policies.protocol import Rounds
from nbreplay.policies.sampling.gaussian_wins import normal_table
from nbreplay.policies.sampling.served import DRAWS, ServingRule, serve
from nbreplay.policies.saved import read_policies
from nbreplay.policies.serving.decisions import Decision, Slate, as_decisions, as_slates
from nbreplay.policies.serving.locks import ProcessLock
from nbreplay.policies.serving.requests import RequestReader, one_each
from nbreplay.policies.specs import Spec, policy_errors
from nbreplay.storage.arguments import plain_arguments
from nbreplay.storage.paths import PathLike

Context = Mapping[str, Any] | ArrayLike | None
_ROW_BYTES = 6
"""A request's draws are those of a row with a number of this size."""


@plain_arguments
def load_policy(
    file: PathLike,
    policy: Any = None,
    *,
    greedy: bool = False,
    floor: float = 0.0,
    seed: int | None = None,
    items: Any = None,
) -> "SavedPolicy":
    """Open what `learn` or `evaluate(..., save_policy=file)` wrote. The file never runs code.

    Args:
        policy: which one, by its label or SPEC, if the file holds several learners. For a class
            or a network of your own, the SPEC, class or object that was trained.
        greedy: play the best estimate, without the policy's own exploration.
        floor: the share of uniform exploration to mix in, so that its log can judge other policies.
        seed: makes the sequence of draws repeatable, as tests need. By default every draw is
            independent of all others, in any thread or process.
        items: an item table, or its file, with actions that are new to it.
    """
    is_share = isinstance(floor, Real) and 0 <= floor <= 1
    require(is_share, "floor must be a share from 0 to 1, such as 0.05.")
    learners = [each for each in read_policies(file) if each.codebook is not None]
    require(bool(learners), f"{file} holds no policy that learns. Save one that does.")
    return SavedPolicy(pick_saved(file, learners, policy), greedy, seed, items, floor)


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
        self._next_row = None if seed is None else saved.record.rows
        # An id that comes again under the next policy must not bring the same draws with it.
        state = [zlib.crc32(saved.state[name].tobytes()) for name in sorted(saved.state)]
        self._id_salt = f"{state}/".encode()
        keys = (Stream(seed or 0, name).key for name in ("shares", "served"))
        # The table is faster. A seed gives the draws that it gave in every release.
        normals = normal_table(DRAWS) if seed is None else np.zeros(0)
        self._rule = ServingRule(next(keys), next(keys), bool(greedy), float(floor), normals)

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
        arm_features: ArrayLike | None = None,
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
        arm_features: ArrayLike | None = None,
        request_id: Any = None,
        slots: int,
    ) -> Slate: ...

    def act(
        self,
        context: Context = None,
        *,
        candidates: Sequence[Any] | None = None,
        user: Any = None,
        arm_features: ArrayLike | None = None,
        request_id: Any = None,
        slots: int | None = None,
    ) -> Decision | Slate:
        """Form a probability for each candidate, and draw from those very probabilities.

        Args:
            context: the features by column, or the vector of a log's `context`.
            candidates: the ids on offer; by default all `actions`.
            arm_features: a vector per candidate, if it learned on them.
            request_id: the same id gets the same draws, in any process.
            slots: fill a `Slate` of so many actions, and not a single `Decision`.
        """
        reader = self._reader
        rows, offers = self._rows([request_id]), [reader.offer(candidates)]
        rounds = reader.rounds(rows, reader.encode(context)[None], offers, [user], [arm_features])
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
        reader = self._reader
        encoded = reader.encode_many(contexts)
        offers, n = reader.offers(candidates, len(encoded)), len(encoded)
        people, arms = one_each("users", users, n), one_each("arm_features", arm_features, n)
        rows = self._rows(one_each("request_ids", request_ids, n))
        step, answers = reader.rows_per_chunk(max(map(len, offers), default=1) or 1), list[Any]()
        for part in (slice(start, start + step) for start in range(0, n, step)):
            rounds = reader.rounds(
                rows[part], encoded[part], offers[part], people[part], arms[part]
            )
            answers += self._answer(rounds, offers[part], slots)
        return answers

    def _rows(self, request_ids: Sequence[Any]) -> Ints:
        """Without an id or a seed, the system's randomness says where the rows start. Nothing is
        then kept between calls that a fork could copy."""
        if self._next_row is None:
            first = int.from_bytes(os.urandom(_ROW_BYTES))
        else:
            with self._guard.lock:
                first, self._next_row = self._next_row, self._next_row + len(request_ids)
        rows = np.arange(first, first + len(request_ids))
        for at, request_id in enumerate(request_ids):
            if request_id is not None:
                text = (id_text(request_id) or str(request_id)).encode(errors="surrogatepass")
                digest = hashlib.blake2b(self._id_salt + text, digest_size=_ROW_BYTES).digest()
                rows[at] = int.from_bytes(digest)
        return rows

    def _answer(self, rounds: Rounds, offers: Sequence[list[Any]], slots: int | None) -> list[Any]:
        if slots is not None:
            is_count = isinstance(slots, int | np.integer) and 1 <= slots <= MAX_SLOTS
            require(is_count, f"slots must be a whole number from 1 to {MAX_SLOTS}.")
        filled = min(slots or 1, rounds.candidates.shape[1])
        # A policy scores in scratch space of its own.
        with self._guard.lock, policy_errors(self.label):
            scores = self._policy.scores(rounds)
            served = serve(scores, rounds._count, rounds.row, filled, self._rule)
        return as_decisions(served, offers) if slots is None else as_slates(served, offers)
