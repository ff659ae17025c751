"""How much memory policies will take, and the refusal of a run that cannot fit."""

import math
import re
import warnings
from functools import cache
from typing import Any

import numpy as np

from nbreplay.errors import InputError, require
from nbreplay.estimators.models.examples import WORLD_FOLDS
from nbreplay.policies.protocol import Setup
from nbreplay.replay.engine.runner import PolicyRunner
from nbreplay.replay.engine.study import Study
from nbreplay.replay.options import ExecutionOptions

PROCESS_BYTES = 400e6
"""About what the libraries, the sample and the batches take in each process."""


def policy_bytes(study: Study, runner: PolicyRunner) -> float:
    """One repeat's arrays by the end of the log, as far as they can be told at its start."""
    training_rows, seen = study.expected_training_rows(runner), set()
    training_rows += runner.spec.saved.record.rows if runner.spec.saved else 0
    learner = runner.learner.owner if runner.learner else None

    def size(value: Any) -> float:
        if id(value) in seen or isinstance(value, Setup):
            return 0
        seen.add(id(value))
        if hasattr(type(value), "expected_bytes"):
            return float(value.expected_bytes(training_rows))
        if isinstance(value, np.ndarray):
            return value.nbytes
        if hasattr(type(value), "untyped_storage"):
            return float(value.nbytes if value._base is None else 0)
        if isinstance(value, dict | list | tuple):
            return sum(map(size, value.values() if isinstance(value, dict) else value))
        ours = type(value).__module__.startswith("nbreplay.policies.")
        return size(getattr(value, "__dict__", ())) if ours or value is learner else 0

    return size(runner.policy)


def runs_of(study: Study, runner: PolicyRunner) -> int:
    """A policy's copies: one for each repeat and fold, and those that check a world."""
    repeats = study.settings.learning.repeats
    if not runner.copies:
        return repeats
    return repeats * WORLD_FOLDS + 1 + (study.checked_rounds is not None)


class MemoryBudget:
    """The memory that a run may take. It refuses the policy with which the run would not fit.

    Attributes:
        limit: that of `--memory-limit`; without it, this machine's memory and swap count.
        needed: the bytes that the policies admitted so far are expected to take, with the rest.
    """

    def __init__(self, execution: ExecutionOptions) -> None:
        self.limit = None if execution.memory_limit is None else _parse_size(execution.memory_limit)
        workers = (execution.jobs or 0) if execution.parallel else 0
        self.needed = (1 + workers) * PROCESS_BYTES
        # With workers, this process holds each policy as it started and as it was sent back.
        self._copies = 1 + execution.parallel + bool(workers)
        self._sizes: dict[str, float] = {}

    @property
    def allowed(self) -> float:
        return _machine_bytes() if self.limit is None else self.limit

    @property
    def fits(self) -> bool:
        return self.needed <= self.allowed

    def admit(self, study: Study, runner: PolicyRunner) -> None:
        size = policy_bytes(study, runner) * runs_of(study, runner)
        self._sizes[runner.label] = size
        self.needed += size * self._copies
        if not self.fits:
            largest = max(self._sizes, key=self._sizes.__getitem__)
            whose = "this machine has" if self.limit is None else "--memory-limit allows"
            raise InputError(
                f"the run would take {format_bytes(self.needed)} of memory or more, and "
                f"{whose} {format_bytes(self.allowed)}. The largest policy, {largest!r}, takes "
                f"{format_bytes(self._sizes[largest])}. Use fewer policies, --repeats or --jobs "
                "at a time, fewer features, or a smaller model."
            )


@cache
def _machine_bytes() -> int:
    import psutil

    with warnings.catch_warnings(action="ignore"):
        return int(psutil.virtual_memory().total + psutil.swap_memory().total)


def format_bytes(size: float) -> str:
    if not size:
        return "0"
    power = min(max(int(np.log10(size)) // 3, 1), 4)
    value = size / 1000**power
    return f"{value:,.{1 if value < 10 else 0}f} {'kMGT'[power - 1]}B"


def _parse_size(text: str) -> float:
    found = re.fullmatch(r"(\d+\.?\d*)\s*([kmgt]?)(i?)b", str(text).strip().lower())
    require(bool(found), f"--memory-limit {text!r} is not a size. Write it as 8GB or 500MB.")
    assert found is not None
    return float(found[1]) * math.pow(1024 if found[3] else 1000, " kmgt".index(found[2] or " "))
