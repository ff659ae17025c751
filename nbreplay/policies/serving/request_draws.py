"""Where a request's random numbers come from."""

import hashlib
import os
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from nbreplay.arrays import Ints
from nbreplay.data.ids import id_text
from nbreplay.kernels.random import Stream
from nbreplay.policies.protocol import State
from nbreplay.policies.sampling.gaussian_wins import normal_table
from nbreplay.policies.sampling.served import DRAWS, ServingRule
from nbreplay.policies.serving.locks import ProcessLock

_ROW_BYTES = 6


class RequestDraws:
    """A request gets the sampler's draws of some row, whose number this chooses.

    Args:
        first_row: the number from which they go on, under a seed.
        state: the policy's. An id that comes again under the next policy gets other draws.
    """

    def __init__(
        self, seed: int | None, first_row: int, state: State, greedy: bool, floor: float
    ) -> None:
        self._next_row, self._guard = None if seed is None else first_row, ProcessLock()
        self._salt = f"{[zlib.crc32(state[name].tobytes()) for name in sorted(state)]}/".encode()
        keys = (Stream(seed or 0, name).key for name in ("shares", "served"))
        # The table is faster. A seed gives the draws that it gave in every release.
        normals = normal_table(DRAWS) if seed is None else np.zeros(0)
        self.rule = ServingRule(next(keys), next(keys), bool(greedy), float(floor), normals)

    def rows(self, request_ids: Sequence[Any]) -> Ints:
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
                digest = hashlib.blake2b(self._salt + text, digest_size=_ROW_BYTES).digest()
                rows[at] = int.from_bytes(digest)
        return rows
