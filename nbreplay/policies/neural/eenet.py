"""EE-Net."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from nbreplay.policies.base import Traits
from nbreplay.policies.neural.base import NeuralPolicy
from nbreplay.policies.neural.networks.base import Inputs
from nbreplay.policies.neural.networks.device import Tensor, array, floats, torch
from nbreplay.policies.neural.networks.mlp import ReluNetwork, as_inputs
from nbreplay.policies.protocol import Greedy, Rounds, Setup

Projections = Annotated[int, Meta(ge=1, le=4096), "How many numbers a gradient is shrunk to."]
_DECIDER_WIDTH = 20


@dataclass(kw_only=True)
class EENet(NeuralPolicy):
    """Plays the best sum of one network that exploits and one that explores.

    f₁ learns the reward. f₂ reads f₁'s gradient and learns r − f₁, both taken before f₁ trained
    on that reward. The score is f₁ + f₂, or else what a third network makes of the two.
    Ban, Yan, Banerjee and He (2022), arXiv:2110.03177.

    Departures: the gradient is shrunk by fixed random projections, not by LLE, and normalised
    after that. The third network learns by squared loss what f₁ + f₂ leaves of r. With --delay,
    the gradient and f₁ are taken when the reward arrives. Training is that of `neuralucb`.
    """

    projections: Projections = 32
    decision: Annotated[Literal["sum", "network"], "The decision maker."] = "sum"

    traits = Traits(explores_both_ways=True)

    def _note_widths(self, setup: Setup) -> Mapping[str, int]:
        return {"gradient": self.projections, "left": 1, "outputs": 2}

    def _build(self, setup: Setup) -> None:
        super()._build(setup)
        self._sketch = self._f.net.sketcher(setup.stream("projections"), self.projections)
        explorer = ReluNetwork(0, 1, self.projections, 0, self.width, self.layers)
        self._f2, self._f3 = self._trainer("f2", explorer, setup), None
        if self.decision == "network":
            self._f3 = self._trainer("f3", ReluNetwork(1, 1, 2, 0, _DECIDER_WIDTH, 1), setup)

    def _outputs(self, inputs: Inputs) -> tuple[Tensor, Tensor, Tensor]:
        """f₁, its shrunk gradient, and f₂."""
        first, activations = self._f.run(inputs)
        gradient = self._sketch(self._f.weights, inputs, activations)
        gradient = torch.nn.functional.normalize(gradient, dim=-1)
        return first, gradient, self._f2.run(as_inputs(gradient, constant=False))[0]

    def _choose(self, rounds: Rounds) -> Greedy:
        first, _, second = self._outputs(self._shown(rounds))
        if self._f3:
            second += self._f3.run(as_inputs(torch.stack([first, second], dim=-1)))[0]
        kept = self._buffer
        # An untrained f₂ is 0 but for rounding, which must not break the tie.
        return Greedy(kept.in_reward_units(first), self._f2.trained * kept.scale * floats(second))

    def _update(self, newest: int, steps: int) -> None:
        kept = self._buffer
        kept.rescale()
        for places in kept.newest(newest):
            first, gradient, second = self._outputs(self._played(places))
            kept.columns["gradient"][places] = array(gradient[:, 0])
            kept.columns["left"][places] = array(kept.targets(places)[:, None] - first)
            kept.columns["outputs"][places] = array(torch.cat([first, second], 1)) * self._f.trained
        for places, pace in self._minibatches(steps):
            self._f.step(self._played(places), kept.targets(places), *pace)
            gradient, left = kept.column("gradient", places), kept.column("left", places)[:, 0]
            self._f2.step(as_inputs(gradient[:, None], constant=False), left, *pace)
            if self._f3:
                outputs = kept.column("outputs", places)
                self._f3.step(as_inputs(outputs[:, None]), left - outputs[:, 1], *pace)
