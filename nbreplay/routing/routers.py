"""The policies on a frontier: single actions, fixed policies, and a router for each price."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import mkdtemp

from nbreplay.data.log import Log
from nbreplay.errors import require
from nbreplay.learning.training import train, usable_learners
from nbreplay.policies.naming import pick_saved
from nbreplay.policies.saved import StoredPolicy
from nbreplay.policies.specs import Spec, always_playing, parse_spec
from nbreplay.replay.evaluation import Evaluation
from nbreplay.replay.options import Options
from nbreplay.replay.progress import Advance
from nbreplay.replay.setup.training import stored_policy
from nbreplay.routing.point import ALWAYS, ROUTER, SINGLE

MOST_ACTIONS = 100
LEARNED = "learned router"


@dataclass(frozen=True, eq=False)
class Contender:
    """A policy that could be chosen. `stored` is what a file would hold, if it was trained here."""

    policy: str
    kind: str
    spec: Spec
    price: float | None = None
    stored: StoredPolicy | None = None


def silent(rows: int) -> Advance:
    return lambda done: None


def single_actions(log: Log) -> list[Contender]:
    require(
        2 <= len(log.actions) <= MOST_ACTIONS,
        f"{log.name}: frontier sets every action beside the routers, and takes from 2 to "
        f"{MOST_ACTIONS}. The log has {len(log.actions):,}.",
    )
    names = {action: f"{ALWAYS}{action}" for action in log.actions.ids.to_list()}
    return [Contender(n, SINGLE, parse_spec(always_playing(a), n)) for a, n in names.items()]


def at_price(
    rows: Log,
    price: float,
    learners: list[str],
    online: Sequence[Spec],
    options: Options,
    folder: Path,
) -> Iterator[Contender]:
    """Routers that are trained on the reward less the price times the cost.

    Args:
        learners: those among which `learn` would choose; none to leave its router out.
        online: policies that learn, which are then frozen.
    """
    log = Log(rows.stored, replace(rows.options, price=price, metrics=None), splits=rows.splits)
    if learners:
        usable = usable_learners(log, learners)
        stored = train(log, usable, 2, options, Path(mkdtemp(dir=folder)), silent).stored
        yield _router(LEARNED, pick_saved(log.name, [stored], None), price, stored)
    if online:
        rule = {"learn_from": "all", "estimators": "replay"} if log.layout.has_logger else {}
        teaching = Options.of(seed=options.learning.seed, **rule)
        evaluation = Evaluation(log, (), teaching, online, compare=False)
        evaluation.run(silent)
        for runner in evaluation.engine.first_repeats.values():
            yield _router(runner.label, runner.spec, price, stored_policy(runner, log, None))


def _router(name: str, spec: Spec, price: float, stored: StoredPolicy) -> Contender:
    """The split keeps its rows apart from those that judge it, so no pass has to check that."""
    frozen = replace(spec, label=f"{name} at price {price!r}", saved=replace(stored, trained_on={}))
    return Contender(name, ROUTER, frozen, price, stored)
