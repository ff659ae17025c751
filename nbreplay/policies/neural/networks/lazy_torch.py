"""torch, imported when it is first used, so that listing the policies does not wait for it."""

import importlib
from typing import TYPE_CHECKING, Any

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
