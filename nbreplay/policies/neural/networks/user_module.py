"""A user's `torch.nn.Module` in place of the tutorial's network."""

import copy
import threading
from typing import Any

import torch
from torch import Tensor, func, nn

from nbreplay.errors import require
from nbreplay.kernels.random import Stream
from nbreplay.policies.neural.networks.base import Inputs, NetworkBase, Weights
from nbreplay.policies.neural.networks.mlp import ReluNetwork
from nbreplay.policies.registry import find_class

_SEEDED = threading.Lock()
"""torch has one generator for all of a Dask worker's threads."""


class ModuleNet(NetworkBase):
    """A user's module, which is given the papers' vectors x, [n, D], and answers [n] or [n, 1].

    It runs in evaluation mode, so it draws no noise. m is 1, and its last hidden layer is
    whatever its last `nn.Linear` is given.

    Args:
        network: a module, which is copied; or what makes one from D, or its `file.py:Class`.
        layout: the built-in network whose input it takes.
    """

    width = 1

    def __init__(self, network: Any, layout: ReluNetwork, seed: Stream) -> None:
        self._layout, make = layout, find_class(network) if isinstance(network, str) else network
        with _SEEDED, torch.random.fork_rng(devices=[]), torch.device("cpu"):
            torch.manual_seed(seed.key)
            module = copy.deepcopy(make) if isinstance(make, nn.Module) else make(layout.inputs)
            require(isinstance(module, nn.Module), "its network must be a torch.nn.Module.")
            shape = module.eval().float()(torch.zeros(3, layout.inputs)).shape
        require(shape in ((3,), (3, 1)), "its network must give one number for each input vector.")
        self._module = module.to(torch.empty(0).device)  # torch 2.6 has no other way to tell.
        self._own = {name: p for name, p in module.named_parameters() if p.requires_grad}
        self.size = sum(each.numel() for each in self._own.values())
        require(self.size > 0, "its network has no weights to train.")
        self._linear = [each for each in module.modules() if isinstance(each, nn.Linear)][-1:]

    def initial(self, stream: Stream) -> Weights:
        weights = self.filled(0.0)
        weights.flat.copy_(nn.utils.parameters_to_vector(self._own.values()).detach())
        return weights

    def _call(self, flat: Tensor, vectors: Tensor) -> tuple[Tensor, list[Tensor]]:
        chunks = torch.split(flat, [each.numel() for each in self._own.values()])
        named = {n: v.view_as(p) for (n, p), v in zip(self._own.items(), chunks, strict=True)}
        hidden: list[Tensor] = []
        hooks = [
            layer.register_forward_pre_hook(lambda _, given: hidden.append(given[0]))
            for layer in self._linear
        ]
        try:
            return func.functional_call(self._module, named, vectors).reshape(-1), hidden[-1:]
        finally:
            for hook in hooks:
                hook.remove()

    def run(self, weights: Weights, inputs: Inputs) -> tuple[Tensor, list[Tensor]]:
        vectors = self._layout.vectors(inputs)
        output, hidden = self._call(weights.flat, vectors.flatten(0, 1))
        n, arms = vectors.shape[:2]
        return output.view(n, arms), [values.reshape(n, arms, -1) for values in hidden]

    def gradients(self, weights: Weights, inputs: Inputs) -> Tensor:
        vectors = self._layout.vectors(inputs)
        one = func.grad(lambda flat, x: self._call(flat, x[None])[0][0])
        each: Tensor = func.vmap(one, in_dims=(None, 0))(weights.flat, vectors.flatten(0, 1))
        return each.view(*vectors.shape[:2], -1)

    def backpropagate(
        self, out: Weights, weights: Weights, inputs: Inputs, activations: list[Tensor], by: Tensor
    ) -> None:
        with torch.enable_grad():
            flat = weights.flat.detach().requires_grad_()
            output, hidden = self._call(flat, self._layout.vectors(inputs)[:, 0])
            out.flat.add_(torch.autograd.grad(output if by.ndim == 1 else hidden[0], flat, by)[0])
