"""Where tensors live, and the way between them and numpy.

torch is imported when it is first used, so that listing the policies does not wait for it.
"""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np

from nbreplay.arrays import Array, Floats
from nbreplay.errors import InputError, first_line

if TYPE_CHECKING:
    import torch
    from torch import Tensor
else:

    class _Later:
        def __getattr__(self, name: str) -> Any:
            setattr(self, name, value := getattr(importlib.import_module("torch"), name))
            return value

    torch, Tensor = _Later(), Any

__all__ = ["Tensor", "torch"]
_WORTH_THREADS = 500_000


def check_device(name: str) -> None:
    try:
        torch.zeros(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(
            f"--device {name} cannot be used ({first_line(error).split('. ')[0]}). Leave it out to "
            "use the CPU, or install a torch that is built for your GPU."
        ) from error


@contextmanager
def working(device: str, weights: int) -> Iterator[None]:
    """New tensors go to the device. A small network gets one thread: more gain it little, and
    on a busy machine they spend most of their time waiting for each other."""
    before = torch.get_num_threads()
    torch.set_num_threads(before if weights >= _WORTH_THREADS else 1)
    try:
        with nullcontext() if device == "cpu" else torch.device(device):
            yield
    finally:
        torch.set_num_threads(before)


def tensor(values: Array) -> Tensor:
    """Floats become float32."""
    single = np.float32 if values.dtype.kind == "f" else values.dtype
    return torch.as_tensor(np.require(values, single, "W"))


def array(values: Tensor | Array) -> Array:
    """On the CPU, a view."""
    return values if isinstance(values, np.ndarray) else values.cpu().numpy()


def floats(values: Tensor) -> Floats:
    return array(values).astype(np.float64)


def on_cpu(values: Tensor) -> bool:
    """Whether the kernels can reach it."""
    return values.is_cpu


def add_rows(target: Tensor, places: Tensor, rows: Tensor) -> Tensor:
    """target[places] += rows, in a fixed order. Each way is the one that keeps it on its device."""
    if on_cpu(target):
        return target.index_add_(0, places, rows)
    return target.index_put_((places,), rows, accumulate=True)


def views(*tensors: Tensor) -> list[Any]:
    """For a kernel. What it is to write to must be contiguous."""
    return [each.contiguous().numpy() for each in tensors]
