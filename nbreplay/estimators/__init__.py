"""Estimates of a policy's value from streamed rows, with their intervals and diagnostics.

The names in `__all__` are public: each estimator as a function on arrays.
"""

from nbreplay.estimators.functions import (
    clipped_dr,
    clipped_ips,
    cressie_read,
    dm,
    dr,
    dr_replay,
    dr_shrink,
    empirical_likelihood,
    ips,
    replay,
    sndr,
    snips,
    subgaussian_dr,
    subgaussian_ips,
    switch_dr,
)
from nbreplay.estimators.intervals import Estimate

__all__ = [
    "Estimate",
    "clipped_dr",
    "clipped_ips",
    "cressie_read",
    "dm",
    "dr",
    "dr_replay",
    "dr_shrink",
    "empirical_likelihood",
    "ips",
    "replay",
    "sndr",
    "snips",
    "subgaussian_dr",
    "subgaussian_ips",
    "switch_dr",
]
