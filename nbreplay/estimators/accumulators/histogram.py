"""Sums per bin of a positive number, in bounded memory."""

import numpy as np

from nbreplay.arrays import Floats, Ints
from nbreplay.estimators.accumulators.base import Accumulator
from nbreplay.storage.array_file import Arrays

_LOWEST, _HIGHEST = 2.0**-24, 2.0**40


class LogHistogram(Accumulator):
    """Sums in bins of equal relative width: a bin is a float's exponent and first few bits."""

    _merge_ops = {"sums": np.add}

    def __init__(self, bits: int, terms: int) -> None:
        self._dropped = 52 - bits
        self.sums = np.zeros((terms, (64 << bits) + 1))

    def _bin(self, values: Floats) -> Ints:
        raw = values.clip(_LOWEST, _HIGHEST).view(np.int64) - np.float64(_LOWEST).view(np.int64)
        return np.asarray(raw >> self._dropped)

    def add(self, values: Floats, *terms: Floats) -> None:
        bins = self._bin(values)
        for sums, term in zip(self.sums, terms, strict=True):
            np.add.at(sums, bins, term)

    def arrays(self) -> Arrays:
        """Most bins are empty."""
        bins = np.flatnonzero(self.sums.any(axis=0))
        return {"bins": bins, "sums": self.sums[:, bins]}

    def restore(self, arrays: Arrays, prefix: str = "") -> None:
        self.sums = np.zeros(self.sums.shape)
        self.sums[:, arrays[f"{prefix}bins"]] = arrays[f"{prefix}sums"]

    def filled(self) -> Floats:
        """[terms, bins] in rising order, for the bins whose first term is not 0."""
        return self.sums[:, self.sums[0] != 0]
