"""The demo's world: five kinds of viewer, six shelves to open with, and a logger that is fair."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from nbreplay.data.schema.footer import write_log
from nbreplay.data.schema.roles import Layout
from nbreplay.data.simulators.worlds import as_lists
from nbreplay.storage.paths import PathLike

_SHELVES = pl.Series(["cartoons", "cooking", "films", "music", "news", "sport"])
# Each kind's share of the users; its usual age, hour and minutes; and each shelf's click rate.
_KINDS = {
    "commuters": (0.30, (38, 8, 15), (0.04, 0.08, 0.06, 0.26, 0.42, 0.20)),
    "families": (0.27, (37, 18, 70), (0.46, 0.20, 0.22, 0.08, 0.07, 0.12)),
    "students": (0.22, (21, 20, 35), (0.12, 0.06, 0.22, 0.44, 0.05, 0.18)),
    "retirees": (0.17, (69, 13, 60), (0.03, 0.43, 0.18, 0.06, 0.28, 0.12)),
    "sports fans": (0.04, (36, 17, 52), (0.03, 0.04, 0.08, 0.05, 0.09, 0.60)),
}
_SPREAD = np.array([4.0, 1.5, 7.0])


def write_demo_log(path: PathLike, rows: int, users: int, seed: int) -> None:
    """The sports fans are few and look much like families, so a learner may well miss them.
    The logger, a rule written by an editor, knows them and is otherwise nearly uniform."""
    layout = Layout(features=("age", "hour", "minutes"), actions=_SHELVES.to_list())
    write_log(path, _visits(rows, users, np.random.default_rng(seed)), layout)


def _visits(rows: int, users: int, rng: np.random.Generator) -> Iterator[pl.DataFrame]:
    shares, habits, rates = map(np.array, zip(*_KINDS.values(), strict=True))
    kind = rng.choice(len(shares), users, p=shares)
    own_habits = habits[kind] + _SPREAD * rng.standard_normal((users, 3))
    own_rates = (rates[kind] * rng.lognormal(-0.03, 0.25, (users, len(_SHELVES)))).clip(0, 0.95)
    activity = rng.lognormal(0, 0.8, users)
    user = rng.choice(users, rows, p=activity / activity.sum())
    odds = np.full((len(shares), len(_SHELVES)), 1 / len(_SHELVES))
    odds[-1] = [0.1] * (len(_SHELVES) - 1) + [0.5]
    odds = odds[kind[user]]
    action = (rng.random((rows, 1)) >= odds.cumsum(axis=1)[:, :-1]).sum(axis=1)
    age, hour, minutes = own_habits[user].T
    yield pl.DataFrame(
        {
            "user": pl.Series(user).cast(pl.String).str.zfill(4).str.pad_start(5, "u"),
            "cluster": pl.Series(list(_KINDS)).gather(kind[user]),
            "age": age.round().astype(int),
            "hour": hour.round(1),
            "minutes": minutes.round(),
            "action": _SHELVES.gather(action),
            "reward": (rng.random(rows) < own_rates[user, action]).astype(np.int64),
            "propensity": odds[np.arange(rows), action],
            "logging_probs": as_lists(odds),
            "expected_rewards": as_lists(own_rates[user]),
        }
    )
