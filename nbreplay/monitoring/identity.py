"""What must stay the same from call to call: the options that give rows their meaning, and the
policies."""

import json
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from nbreplay.arrays import Array
from nbreplay.data.ids import as_ids
from nbreplay.errors import InputError, require
from nbreplay.kernels.hashing import hash_text, scrambled
from nbreplay.policies.fixed.decision_file import FromFile
from nbreplay.policies.fixed.ranker import ListRankerPolicy, RankerPolicy
from nbreplay.policies.specs import Spec, policy_errors, settings
from nbreplay.replay.engine.loop import Engine
from nbreplay.replay.engine.runner import PolicyRunner
from nbreplay.replay.execution.identity import made_of
from nbreplay.replay.options import Options
from nbreplay.replay.setup.command import flag_of, plain_options
from nbreplay.storage.array_file import Arrays, bytes_table, table_bytes

_FIXED = (
    *("temperature", "action_cost", "greedy", "floor", "map", "features", "logging"),
    *("logging_temperature", "where", "on_invalid", "user_key", "all_items", "unit_cost", "price"),
)
_LATER = {"--unit-cost": "null", "--price": "1.0"}
"""What a state that lacks one of these began with."""
_REMEDY = "Change it back, or start a new --state."
_TRIED_ROWS, _KEPT_DECISIONS = 128, 4096


def identity_of(specs: Sequence[Spec], options: Options, **more: object) -> dict[str, str]:
    """The state stores the keys, so their wording never changes."""
    given = plain_options(options)
    found = {flag_of(name): None if given[name] == {} else given[name] for name in _FIXED}
    found["--price"] = float(options.log.price)
    found |= {flag_of(name): value for name, value in more.items()}
    policies = [spec.make() for spec in specs]
    # Each day's file of decisions may have a name of its own.
    names = [
        "--decisions" if isinstance(policy, FromFile) else spec.label
        for spec, policy in zip(specs, policies, strict=True)
    ]
    found["the list of policies"] = names
    for name, spec, policy in zip(names, specs, policies, strict=True):
        # A built-in default may change, and a saved policy keeps the value that it was given.
        parameters = spec.saved.record.parameters if spec.saved else settings(policy)
        for part, value in ({"parameters": parameters} | made_of(policy, spec.saved)).items():
            found[f"the {part} of {name!r}"] = value
    return {name: json.dumps(value, default=str, sort_keys=True) for name, value in found.items()}


def require_same(before: Mapping[str, str], now: Mapping[str, str]) -> None:
    for name, was in (_LATER | dict(before)).items():
        if now.get(name) != was:
            is_readable = not name.startswith(("the code", "the saved"))
            values = f" from {was} to {now.get(name)}" * is_readable
            raise InputError(f"{name} has changed{values} since the monitor began. {_REMEDY}")


def try_policies(engine: Engine, trials: Arrays) -> None:
    """A ranker's model may come from any file, so it is known by what it answers. A file of
    decisions may grow, and is known by a sample of its ids."""
    for index, runner in engine.first_repeats.items():
        with policy_errors(runner.label):
            if isinstance(runner.policy, RankerPolicy | ListRankerPolicy):
                _try_ranker(runner.policy, runner, engine, trials, str(index))
            elif isinstance(runner.policy, FromFile):
                _try_decisions(runner.policy, trials, str(index))


def _try_ranker(
    ranker: RankerPolicy | ListRankerPolicy,
    runner: PolicyRunner,
    engine: Engine,
    trials: Arrays,
    name: str,
) -> None:
    if f"{name}/frame" in trials:
        answer = ranker.answer_as_numbers(bytes_table(trials[f"{name}/frame"]))
        require(
            _are_alike(answer, trials[f"{name}/answer"]),
            f"it has changed since the monitor began, as its answers show. {_REMEDY}",
        )
        return
    rows = min(_TRIED_ROWS, max(10_000 // engine.log.shape.most_candidates, 1))
    frame = ranker.frame_of(
        next(engine.log.batches(features=False, columns=runner.reads, size=rows))
    )
    # One that answers at random cannot be known in this way.
    if _are_alike(answer := ranker.answer_as_numbers(frame), ranker.answer_as_numbers(frame)):
        trials |= {f"{name}/frame": table_bytes(frame), f"{name}/answer": answer}


def _are_alike(one: Array, other: Array) -> bool:
    """Another machine may round otherwise."""
    size = np.abs(other[np.isfinite(other)]).max(initial=0.0)
    return one.shape == other.shape and np.allclose(one, other, 0, 1e-5 * size, equal_nan=True)


def _try_decisions(policy: FromFile, trials: Arrays, name: str) -> None:
    ids, rows = policy.contents()
    hashes = scrambled(hash_text(as_ids(ids).cast(pl.String)))
    kept = np.unique(hashes)[:_KEPT_DECISIONS]
    is_kept = np.isin(hashes, kept)
    texts = rows.filter(is_kept).select(pl.struct(sorted(rows.columns)).struct.json_encode())
    digests = np.zeros(len(kept), np.uint64)
    np.add.at(digests, kept.searchsorted(hashes[is_kept]), scrambled(hash_text(texts.to_series())))
    earlier, earlier_digests = trials.get(f"{name}/decisions", np.zeros((2, 0), np.uint64))
    _, now, then = np.intersect1d(kept, earlier, return_indices=True)
    if len(changed := kept[now[digests[now] != earlier_digests[then]]]):
        raise InputError(
            f"its decision for the id {ids[int(np.argmax(hashes == changed[0]))]!r} has changed "
            f"since an earlier call. {_REMEDY}"
        )
    both = np.hstack([[earlier, earlier_digests], [kept, digests]])
    trials[f"{name}/decisions"] = np.unique(both, axis=1)[:, :_KEPT_DECISIONS]
