"""A mixture of saved policies, as `plan` writes it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nbreplay.arrays import Floats, read_only
from nbreplay.data.ids import id_text
from nbreplay.errors import require
from nbreplay.policies.fixed.basic import Constant
from nbreplay.policies.protocol import Probabilities
from nbreplay.policies.sampling.choices import to_scores
from nbreplay.policies.sampling.served import serve
from nbreplay.policies.saved import MixtureRecord
from nbreplay.policies.serving.decisions import Decision, as_decisions
from nbreplay.policies.serving.policy import Context, SavedPolicy
from nbreplay.policies.serving.request_draws import RequestDraws
from nbreplay.policies.serving.requests import offers_of, one_each, request_count
from nbreplay.policies.specs import Spec


class Mixture(SavedPolicy):
    """It asks each policy for its probabilities, mixes those, and draws once from the mixture.

    What no policy claims is spread evenly, and so is the share of a constant that is not on offer.
    """

    def __init__(
        self,
        specs: Sequence[Spec],
        mixture: MixtureRecord,
        seed: int | None,
        items: Any,
        floor: float,
    ) -> None:
        self.label, self._actions = "mixture", list(mixture.actions)
        self._learners, self._constants = (
            list[tuple[float, SavedPolicy]](),
            list[tuple[float, Any]](),
        )
        for spec, share in zip(specs, mixture.shares, strict=True):
            if share and spec.learns:
                served = SavedPolicy(spec, mixture.greedy, seed, items, mixture.floor)
                self._learners.append((share, served))
            elif isinstance(policy := spec.make(), Constant):
                self._constants.append((share, id_text(policy.action)))
        self._draws = RequestDraws(seed, 0, {"shares": np.array(mixture.shares)}, False, floor)

    @property
    def actions(self) -> list[Any]:
        return list(self._actions)

    def act(
        self,
        context: Context = None,
        *,
        candidates: Sequence[Any] | None = None,
        user: Any = None,
        arm_features: Any = None,
        request_id: Any = None,
        slots: int | None = None,
    ) -> Any:
        one = {"users": [user], "arm_features": [arm_features], "request_ids": [request_id]}
        return self.act_many([context], candidates=[candidates], slots=slots, **one)[0]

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
        require(slots is None, "a mixture chooses single actions. Leave out slots.")
        if not (n := request_count(contexts)):
            return []
        offers = offers_of(candidates, n, self._actions)
        count = np.array([len(each) for each in offers])
        offered = np.arange(count.max()) < count[:, None]
        texts = [[id_text(each) for each in ids] for ids in offers]
        is_valid = all(0 < len(ids) == len(set(ids)) for ids in texts)
        require(is_valid, "give at least one candidate, and each once.")
        shares: Floats = np.zeros(offered.shape)
        asked = {"users": users, "arm_features": arm_features, "request_ids": request_ids}
        for share, policy in self._learners:
            answers: list[Decision] = policy.act_many(contexts, candidates=offers, **asked)
            shares[offered] += share * np.array(
                [p for e in answers for p in e.probabilities.values()]
            )
        for share, action in self._constants:
            shares[offered] += share * np.array([each == action for ids in texts for each in ids])
        shares += offered * ((1 - shares.sum(axis=1)).clip(0) / count)[:, None]
        rows = self._draws.rows(one_each("request_ids", request_ids, n))
        scores = to_scores(Probabilities(shares), *shares.shape)
        served = serve(scores, read_only(count), read_only(rows), 1, self._draws.rule)
        return as_decisions(served, offers)
