"""Z = λI + Σggᵀ/m, and how unfamiliar it finds an arm."""

from nbreplay.errors import require
from nbreplay.policies.neural.networks.base import Inputs, NetworkBase, Weights
from nbreplay.policies.neural.networks.device import Tensor, torch


class Diagonal:
    """The diagonal of Z."""

    def __init__(self, net: NetworkBase, ridge: float) -> None:
        self._net, self.z, self._inverse = net, net.filled(ridge), net.filled(1 / ridge)

    def outputs_and_squares(self, weights: Weights, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """[n, K] f, and gᵀZ⁻¹g/m."""
        return self._net.outputs_and_norms(self._inverse, weights, inputs)

    def add(self, weights: Weights, inputs: Inputs) -> None:
        self._net.add_squared_gradients(self.z, weights, inputs)
        torch.reciprocal(self.z.flat, out=self._inverse.flat)

    def parts(self) -> dict[str, Tensor]:
        both = {"z": self.z, "inverse_z": self._inverse}
        return {f"{k}.{name}": v for k in both for name, v in self._net.parts(both[k]).items()}


class Full:
    """The whole of Z, whose inverse is kept in float64 by Woodbury's identity."""

    def __init__(self, net: NetworkBase, ridge: float, memory_gb: float) -> None:
        gigabytes = 8 * net.size**2 / 1e9
        require(
            gigabytes <= memory_gb,
            f"the full Z of {net.size:,} weights would take {gigabytes:,.1f} GB. Use a smaller "
            f"width or covariance=diagonal, or raise memory_gb from {memory_gb:g}.",
        )
        self._net, self._inverse = net, torch.eye(net.size, dtype=torch.float64).div_(ridge)

    def outputs_and_squares(self, weights: Weights, inputs: Inputs) -> tuple[Tensor, Tensor]:
        gradients = self._net.gradients(weights, inputs).double()
        squares = (gradients @ self._inverse).mul_(gradients).sum(dim=-1)
        return self._net.run(weights, inputs)[0], squares.clamp_(min=0).float()

    def add(self, weights: Weights, inputs: Inputs) -> None:
        gradients = self._net.gradients(weights, inputs)[:, 0].double()
        gains = gradients @ self._inverse
        factor = torch.linalg.cholesky(torch.eye(len(gains)) + gains @ gradients.T)
        gains = torch.linalg.solve_triangular(factor, gains, upper=False)
        self._inverse.addmm_(gains.T, gains, alpha=-1)

    def parts(self) -> dict[str, Tensor]:
        return {"inverse_z": self._inverse}


Covariance = Diagonal | Full
