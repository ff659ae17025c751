"""The estimators by name."""

from nbreplay.estimators.basic import DM, DR, IPS, SNIPS, Estimator, Replay

ESTIMATORS: dict[str, type[Estimator]] = {
    "replay": Replay,
    "ips": IPS,
    "snips": SNIPS,
    "dm": DM,
    "dr": DR,
}
DEFAULT_ESTIMATORS = ("dr", "snips", "ips", "replay", "dm")
"""The first that has a value is a policy's headline."""
