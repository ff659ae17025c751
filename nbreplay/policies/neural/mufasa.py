"""MuFasa, for rounds that pick one arm in each of several facets."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from nbreplay.arrays import Array, Floats, Ints
from nbreplay.errors import require
from nbreplay.policies.neural.base import GradientPolicy
from nbreplay.policies.neural.networks.base import Inputs, NetworkBase
from nbreplay.policies.neural.networks.covariance import Covariance
from nbreplay.policies.neural.networks.device import Tensor, floats, tensor, torch
from nbreplay.policies.neural.networks.mlp import ReluNetwork, as_inputs
from nbreplay.policies.neural.networks.trainer import Trainer
from nbreplay.policies.parameters import Count, NonNegative
from nbreplay.policies.protocol import Feedback, Greedy, Rounds, Setup

_GAMMA = 0.5
_SHARED_WIDTH = 16


@dataclass(frozen=True)
class _Bounded:
    """A network with two Zs: one of its gradients now, and one of those at its start."""

    trainer: Trainer
    now: Covariance
    at_start: Covariance

    def output_and_bound(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        output, now = self.now.outputs_and_squares(self.trainer.weights, inputs)
        _, at_start = self.at_start.outputs_and_squares(self.trainer.initial, inputs)
        return output, now.sqrt_() + at_start.sqrt_()

    def widen(self, inputs: Inputs) -> None:
        self.now.add(self.trainer.weights, inputs)
        self.at_start.add(self.trainer.initial, inputs)


@dataclass(kw_only=True)
class MuFasa(GradientPolicy):
    """Plays the combination of facets' arms with the greatest bound on the final reward.

    A network per facet feeds a shared network F. Each facet's learns its own reward where that
    is seen, and the whole learns the final one. A combination scores F + γ(C·ΣBᵏ + B^F), where
    each B is NeuralUCB's width at the current weights plus that at the initial ones.
    Ban, He and Cook (2021), arXiv:2106.03039. A log of single actions is one facet.

    Departures: those of `neuralucb`. F is the sum of its inputs plus a network of 16 units, since
    a network that starts at 0 would pass no gradient on. Both losses are descended together.
    Past `combinations`, only a beam of each facet's best arms is searched.
    """

    gamma: Annotated[
        NonNegative | None,
        f"The bonus's weight, in the rewards' units. Unset: {_GAMMA:g} standard deviations.",
    ] = None
    lipschitz: Annotated[NonNegative, "C: the facets' bounds against the shared one."] = 1.0
    combinations: Annotated[Count, "The most that are scored in a round."] = 1024

    def _note_widths(self, setup: Setup) -> Mapping[str, int]:
        return {"facets": len(setup._codebook.features.facets) or 1}

    def _notes(self, feedback: Feedback) -> dict[str, Array]:
        unseen = np.full((len(feedback), len(self._sizes)), np.nan)
        return {"facets": unseen if feedback.facet_rewards is None else feedback.facet_rewards}

    def _build(self, setup: Setup) -> None:
        require(not self.side_rewards, "it takes facet rewards, and no side rewards.")
        self.traits = replace(self.traits, extra_rewards=("facet_rewards",))
        features = setup._codebook.features
        self._sizes = sizes = features.facets or (len(setup.actions),)
        own_width = features.own_arm_width // len(sizes)
        self._features = own_width if features.facets else setup.arm_width

        def bounded(name: str, net: NetworkBase) -> _Bounded:
            bounds = (self._confidence(f"{name}.{when}", net) for when in ("now", "at_start"))
            return _Bounded(self._trainer(name, net, setup), *bounds)

        context = self._buffer.context_width
        layouts = [self._layout(size, context, self._features) for size in sizes]
        self._facets = [bounded(f"f{k}", self._net(each, setup)) for k, each in enumerate(layouts)]
        self._shared = ReluNetwork(1, 1, len(sizes), 0, _SHARED_WIDTH, 1)
        self._top, self._blocks = bounded("shared", self._shared), layouts[0].blocks
        self._beam, self._ties = None, setup.stream("ties")
        if len(sizes) > 1 and math.prod(sizes) > self.combinations:
            self._beam = max(int(self.combinations ** (1 / len(sizes)) + 1e-9), 1)
            self.remarks = (
                f"It searched the combinations of each facet's {self._beam} best arms, not all "
                f"{math.prod(sizes):,}. Raise `combinations` to search more.",
            )
        arms = sum(sizes) if features.facets else max(self._blocks, features.most_candidates)
        per_arm = self._values_per_arm(self._facets[0].trainer.net)
        self._fit_tile(max(arms * per_arm, features.most_candidates * _SHARED_WIDTH))

    def _of_facet(self, facet: int, inputs: Inputs, arms: Tensor | None) -> Inputs:
        features = slice(facet * self._features, (facet + 1) * self._features)
        return Inputs(inputs.context, inputs.arms[:, :, features], arms)

    def _offers(self, rounds: Rounds) -> list[Inputs]:
        """A facet's arms are read off the combinations in which the others' come first."""
        if len(self._sizes) == 1:
            return [self._shown(rounds)]
        offers = []
        for facet, size in enumerate(self._sizes):
            some = np.arange(size) * math.prod(self._sizes[facet + 1 :])
            few = replace(
                rounds, candidates=rounds.candidates[:, some], _arm_lists=rounds._arm_lists[:, some]
            )
            arms = None if self.encoding == "block" else torch.arange(size).expand(len(rounds), -1)
            offers.append(self._of_facet(facet, self._buffer.shown(few), arms))
        return offers

    def _plays(self, places: Ints) -> list[Inputs]:
        inputs = self._played(places)
        arms = np.unravel_index(self._buffer.columns["actions"][places], self._sizes)
        return [self._of_facet(facet, inputs, tensor(each)) for facet, each in enumerate(arms)]

    def _searched(self, scores: list[Floats], rounds: Rounds) -> list[Ints]:
        """For each facet, [n, combinations searched] the place of its arm."""
        best = [np.broadcast_to(np.arange(each.shape[1]), each.shape) for each in scores]
        if self._beam:
            luck = self._ties.uniform(rounds.row, len(scores), max(self._sizes))
            keys = ((luck[:, k, : each.shape[1]], -each) for k, each in enumerate(scores))
            best = [np.lexsort(each)[:, : self._beam] for each in keys]
        grid = np.indices([each.shape[1] for each in best]).reshape(len(best), -1)
        return [each[:, at] for each, at in zip(best, grid, strict=True)]

    def _choose(self, rounds: Rounds) -> Greedy:
        kept, gamma = self._buffer, self._in_units(self.gamma, _GAMMA)
        pairs = [
            f.output_and_bound(x) for f, x in zip(self._facets, self._offers(rounds), strict=True)
        ]
        weight = gamma * self.lipschitz / kept.scale
        places = self._searched([floats(f + weight * bound) for f, bound in pairs], rounds)
        picked = [
            [v.gather(1, tensor(at)) for v in pair] for pair, at in zip(pairs, places, strict=True)
        ]
        outputs, bounds = (torch.stack(each, dim=-1) for each in zip(*picked, strict=True))
        final, bound = self._top.output_and_bound(as_inputs(outputs))
        estimate = kept.in_reward_units(final + outputs.sum(dim=-1))
        bonus = gamma * floats(bound + self.lipschitz * bounds.sum(dim=-1))
        if not self._beam:
            return Greedy(estimate, bonus)
        every = np.zeros((2, *rounds.candidates.shape))
        every[0] = estimate.min(axis=1, keepdims=True) - kept.scale
        at = np.ravel_multi_index(places, self._sizes)
        every[:, np.arange(len(rounds))[:, None], at] = estimate, bonus
        return Greedy(every[0], every[1])

    def _forward(self, plays: list[Inputs]) -> tuple[Tensor, list[list[Tensor]]]:
        """[n, 1, facets] the facets' outputs, and each one's activations."""
        runs = [f.trainer.run(inputs) for f, inputs in zip(self._facets, plays, strict=True)]
        return torch.stack([run[0] for run in runs], dim=-1), [run[1] for run in runs]

    def _update(self, newest: int, steps: int) -> None:
        kept, top = self._buffer, self._top.trainer
        for places in kept.newest(newest):
            plays = self._plays(places)
            for facet, inputs in zip(self._facets, plays, strict=True):
                facet.widen(inputs)
            self._top.widen(as_inputs(self._forward(plays)[0]))
        own = kept.columns["facets"][: kept.total]
        centers = np.nansum(own, axis=0, dtype=float) / np.maximum((own == own).sum(axis=0), 1)
        for places, pace in self._minibatches(steps):
            outputs, activations = self._forward(plays := self._plays(places))
            final, hidden = top.run(as_inputs(outputs))
            error = (final + outputs.sum(dim=-1))[:, 0] - kept.targets(places)
            slopes = error[:, None] * (1 + self._shared.input_slopes(top.weights, hidden)[:, 0])
            slopes += (outputs[:, 0] - tensor((own[places] - centers) / kept.scale)).nan_to_num_()
            top.descend(as_inputs(outputs), hidden, error, *pace)
            for k, facet in enumerate(self._facets):
                facet.trainer.descend(plays[k], activations[k], slopes[:, k], *pace)
