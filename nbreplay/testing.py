"""For your own tests: the checks that every built-in policy passes, and the regression gate."""

import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.data.schema.roles import LogOptions
from nbreplay.errors import require
from nbreplay.policies.protocol import State
from nbreplay.policies.sampling.sampler import Decisions
from nbreplay.policies.specs import Spec, parse_specs
from nbreplay.replay.engine.feedback import Acceptance, AcceptedRows
from nbreplay.replay.engine.runner import PolicyRunner
from nbreplay.storage.arguments import plain_arguments
from nbreplay.storage.keywords import naming_keywords
from nbreplay.storage.paths import PathLike

__all__ = ["assert_no_regression", "check_policy"]

_ROWS = 600
_SEED = 0
_EXAMPLE_TABLES: dict[str, Any] = {
    "user_graph": pl.DataFrame({"user": [0, 1, 3], "friend": [1, 2, 4]}),
    "items": pl.DataFrame(
        {
            "action": range(4),
            "nodes": [[[1.0, node - action] for node in range(3)] for action in range(4)],
            "edges": [[[0, 1]]] * 4,
        }
    ),
}


@naming_keywords
def assert_no_regression(
    log: Any = None,
    policy: Any = None,
    baseline: PathLike | None = None,
    *,
    config: PathLike | None = None,
    update: bool = False,
    **keys: Any,
) -> None:
    """Raise AssertionError, with the gate's report, unless it would exit with 0.

    Either describe one check, with a `baseline` and any other keys of docs/gate.md; the log may
    be a table, and the policy a class or object. Or give nothing but perhaps a `config` and a
    check's `name`, to run what `nbreplay check` would.

    Args:
        update: record the baseline. A missing one is an InputError, never a pass.

    Examples:
        >>> log = nbreplay.simulate("linear", "log.parquet", rows=2000, actions=3, dim=4).path
        >>> from nbreplay.testing import assert_no_regression
        >>> _ = assert_no_regression(log, "uniform", "baseline", update=True)
        >>> _ = assert_no_regression(log, "uniform", "baseline")
    """
    __tracebackhide__ = True
    from nbreplay.gate.check import check, run_checks
    from nbreplay.gate.config import make_check

    if baseline is None:
        alone = log is None and policy is None and keys.keys() <= {"name"}
        require(alone, "give a baseline too: the folder that holds it.")
        found = check(config, names=keys.get("name", ()), update=update)
    else:
        require(config is None and log is not None, "give a log and a baseline, or else a config.")
        given = {"name": Path(baseline).name, "log": log, "baseline": baseline} | keys
        given |= {} if policy is None else {"policy": policy}
        found = run_checks([make_check(given, typed=False)], update)
    if found.exit_code:
        raise AssertionError(f"the regression gate did not pass\n\n{found!r}")


@plain_arguments
def check_policy(policy: Any, log: Any = None, **options: Any) -> None:
    """Raise AssertionError, with the rule that was broken, unless the policy is fit for replay.

    Args:
        policy: a SPEC, class or object, as for `nbreplay.evaluate`.
        log: whose first 600 rows to check on. The default has a context, users, their graph,
            side rewards, and varying candidates among the actions 0 to 3, which are graphs. A
            policy that reads other columns needs its own.
        options: `map`, `features`, `items` and the like, as for `nbreplay.evaluate`.

    Examples:
        >>> nbreplay.testing.check_policy("linucb")
    """
    (spec,) = parse_specs(policy)
    if log is None:
        log, options = _example_log(), _EXAMPLE_TABLES | options
    opened = Log(log, LogOptions(**options))
    bench = _Bench(spec, opened)
    first = bench.run(bench.rows)
    _same(first, bench.run(bench.rows), "the same seed must give the same run")
    chunks = bench.cut(1, 8, 45, 173, 400)
    _same(first, bench.run(*chunks), "the run must not depend on the batch size")
    _check_draws(bench, first)
    _check_no_peeking(bench, first)
    if spec.learns:
        _check_state(bench, first)


@dataclass
class _Bench:
    spec: Spec
    log: Log

    def __post_init__(self) -> None:
        columns = self.runner().reads
        self.rows = next(self.log.batches(features=self.spec.learns, columns=columns, size=_ROWS))

    def runner(self) -> PolicyRunner:
        return PolicyRunner(self.spec, self.log, _SEED)

    def cut(self, *at: int) -> list[Batch]:
        chunk = np.searchsorted(at, self.rows.first_row, side="right")
        return [self.rows.filter(chunk == number) for number in np.unique(chunk)]

    def run(
        self, *batches: Batch, runner: PolicyRunner | None = None, learn: bool = True
    ) -> Decisions:
        runner = runner or self.runner()
        constant = self.rows.propensity.min() if learn else 1e-300
        rule = AcceptedRows(Acceptance(constant, self.log.statistics.largest_weight))
        parts = [runner.play(batch, rule.plan(batch, _SEED)) for batch in batches]
        return _joined(*parts)


def _check_draws(bench: _Bench, run: Decisions) -> None:
    offered, drawn = bench.rows.offered, np.flatnonzero(run.chosen >= 0)
    only_offered = offered[drawn, run.chosen[drawn]].all() and not run.distribution[~offered].any()
    _hold(only_offered, "only offered actions may be chosen")
    _hold(np.allclose(run.distribution[drawn].sum(axis=1), 1), "probabilities must sum to 1")
    share = run.probability[drawn]
    gap = abs((run.chosen == bench.rows.logged)[drawn].sum() - share.sum())
    _hold(gap <= 5 * np.sqrt(np.sum(share * (1 - share))) + 3, "probabilities must match the draws")


def _check_no_peeking(bench: _Bench, run: Decisions) -> None:
    rows = bench.rows
    later = rows.first_row >= rows.first_row[len(rows) // 2]
    changed = np.where(later | ~run.accepted, rows.reward + 1 + rows.row % 3, rows.reward)
    hidden = (later | ~run.accepted)[:, None]
    side, facets = rows.side_rewards + hidden, rows.facet_rewards + hidden
    other = bench.run(replace(rows, reward=changed, side_rewards=side, facet_rewards=facets))
    rule = "the rewards of rejected or later rows must change no earlier choice"
    _same(run, other, rule, int(later.argmax()) + 1)


def _check_state(bench: _Bench, run: Decisions) -> None:
    before, after = bench.cut(len(bench.rows) // 2)
    runner, resumed = bench.runner(), bench.runner()
    head = bench.run(before, runner=runner)
    saved = _state(runner)
    bench.run(after, runner=runner, learn=False)
    now = _state(runner)
    unchanged = saved.keys() == now.keys() and all(
        np.array_equal(saved[name], now[name], equal_nan=True) for name in saved
    )
    _hold(unchanged, "choosing must not change the state")
    resumed.policy.state = saved  # type: ignore[union-attr]
    whole = _joined(head, bench.run(after, runner=resumed))
    _same(run, whole, "a policy that is given a saved `state` must go on as the original would")


def _state(runner: PolicyRunner) -> State:
    state = getattr(runner.policy.owner, "state", None)
    arrays = isinstance(state, dict) and all(isinstance(v, np.ndarray) for v in state.values())
    _hold(arrays, "a learner must keep what it learns in `state`, a dict of numpy arrays")
    return copy.deepcopy(dict(state or {}))


def _joined(*parts: Decisions) -> Decisions:
    return Decisions._make(map(np.concatenate, zip(*parts, strict=True)))


def _same(one: Decisions, other: Decisions, rule: str, rows: int | None = None) -> None:
    differ = ((one.chosen != other.chosen) | (one.probability != other.probability))[:rows]
    _hold(not differ.any(), f"{rule} (they part at row {differ.argmax()})")


def _hold(condition: bool | np.bool_, rule: str) -> None:
    if not condition:
        raise AssertionError(rule)


def _example_log() -> pl.DataFrame:
    rng = np.random.default_rng(_SEED)
    offers = [rng.permutation(4)[:count] for count in rng.choice([1, 2, 3, 4, 4, 4], _ROWS)]
    action, context = np.array([offer[0] for offer in offers]), rng.normal(size=(_ROWS, 4))
    reward = context[np.arange(_ROWS), action] + rng.normal(size=_ROWS) > 0
    return pl.DataFrame(
        {
            "user": rng.integers(5, size=_ROWS),
            "context": context,
            "candidates": [rng.permutation(offer).tolist() for offer in offers],
            "action": action,
            "reward": reward,
            "side_rewards": [[float(rng.random()), *[None] * (len(o) - 1)] for o in offers],
            "propensity": [1 / len(offer) for offer in offers],
        }
    )
