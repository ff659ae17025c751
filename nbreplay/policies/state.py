"""Putting a saved state back, also into a policy that has since met more actions or users."""

from collections.abc import Mapping
from typing import Any

from nbreplay.arrays import Array
from nbreplay.errors import require


def restore(buffers: Mapping[str, Any], state: Mapping[str, Array]) -> None:
    """Copy each array into the first corner of its home: new actions and users come last."""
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


def grown(
    fresh: Mapping[str, Array], saved: Mapping[str, Array], growth: set[tuple[int, int]]
) -> dict[str, Array]:
    """A saved state of a user's class, with a fresh one's entries for new actions and users.

    Args:
        growth: the numbers of actions and of users, each as (before, now).
    """
    state = dict(saved)
    for name in saved.keys() & fresh.keys():
        axes = set(zip(saved[name].shape, fresh[name].shape, strict=False))
        if axes & growth and all(pair in growth or pair[0] == pair[1] for pair in axes):
            state[name] = fresh[name].copy()
            restore({name: state[name]}, saved)
    return state
