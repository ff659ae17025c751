"""Putting a saved state back, also into a policy that has since met more actions or users."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nbreplay.arrays import Array
from nbreplay.errors import require


def restore(buffers: Mapping[str, Any], state: Mapping[str, Array]) -> None:
    """Copy each array into the first corner of its buffer: new actions and users come last."""
    for name, buffer in buffers.items():
        values = state.get(name)
        require(
            values is not None
            and values.ndim == buffer.ndim
            and all(
                size <= capacity for size, capacity in zip(values.shape, buffer.shape, strict=True)
            ),
            f"its saved state does not fit it (in {name!r}). Train and save it again.",
        )
        assert values is not None
        buffer[(*map(slice, values.shape), ...)] = (
            buffer.new_tensor(values) if hasattr(buffer, "new_tensor") else values
        )


def state_of(policy: object) -> dict[str, Array]:
    state: Any = getattr(policy, "state", None)
    require(
        isinstance(state, dict)
        and all(isinstance(v, np.ndarray) and v.dtype.kind in "biuf" for v in state.values()),
        "a learner must keep what it learns in `state`, a dict of numpy arrays of numbers.",
    )
    return dict(state)
