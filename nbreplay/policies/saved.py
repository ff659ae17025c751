"""Policies in a file: each with its parameters, its codebook and all that it has learned."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from nbreplay.data.codebook import Codebook, FeatureSpec
from nbreplay.errors import InputError, require
from nbreplay.policies.base import LearningPolicy
from nbreplay.policies.protocol import Setup, State
from nbreplay.storage.array_file import (
    Arrays,
    FileHeader,
    prefixed,
    read_arrays,
    under,
    write_arrays,
)
from nbreplay.storage.paths import PathLike

POLICY_FORMAT = 1
MIXTURE_FORMAT = 2
"""Only a file with a mixture has it, so that no earlier release serves a part for the whole."""
_KIND = "saved policy"


class PolicyRecord(msgspec.Struct):
    """The part of a saved policy that is stored as JSON.

    Attributes:
        name: the built-in policy that `parameters` make again; None if it takes a user's code.
        rows: how many it has met.
        features: None for a policy that does not learn.
    """

    label: str
    name: str | None
    class_name: str
    parameters: dict[str, Any]
    seed: int
    rows: int
    features: FeatureSpec | None = msgspec.field(name="form")


class MixtureRecord(msgspec.Struct):
    """A policy that follows each of a file's policies for a share of the requests.

    Attributes:
        shares: one for each of them. The rest is uniform.
        actions: those on offer, unless a request says otherwise.
        greedy, floor: how the learners among them are served.
    """

    shares: list[float]
    actions: list[int | str]
    greedy: bool
    floor: float


class _File(FileHeader, omit_defaults=True):
    policies: list[PolicyRecord]
    mixture: MixtureRecord | None = None


@dataclass(frozen=True)
class StoredPolicy:
    """A policy in a file.

    Attributes:
        trained_on: a sketch of the rows that it may have learned from.
        seen: which of the codebook's "actions" and "users" those rows hold. Older files lack it.
    """

    record: PolicyRecord
    codebook: Codebook | None
    state: State
    trained_on: Arrays
    seen: Arrays = field(default_factory=dict)

    def start(
        self, policy: LearningPolicy, codebook: Codebook, rows: int, device: str = "cpu"
    ) -> None:
        """Start a policy under a codebook that extends the saved one, and give it the state."""
        assert self.codebook is not None
        new = codebook.actions.ids[len(self.codebook.actions) :]
        policy.start(Setup._of(codebook, self.record.seed, self.record.rows + rows, device))
        if len(new) and (reason := policy.traits.fixed_actions):
            raise InputError(
                f"the action {new[0]!r} is new to it, and {reason} cannot take new ones. Train it "
                "on a log that offers them all."
            )
        state = {name: values.copy() for name, values in self.state.items()}
        sizes = (
            (len(self.codebook.actions), len(codebook.actions)),
            (self.codebook.user_count, codebook.user_count),
        )
        policy.load_state(state, growth={(old, now) for old, now in sizes if old < now})


def write_policies(
    path: PathLike, policies: Sequence[StoredPolicy], mixture: MixtureRecord | None = None
) -> None:
    version, records = MIXTURE_FORMAT if mixture else POLICY_FORMAT, [e.record for e in policies]
    write_arrays(path, _File(_KIND, version, records, mixture), arrays_of(policies))


def arrays_of(policies: Sequence[StoredPolicy]) -> Arrays:
    arrays: Arrays = {}
    for index, each in enumerate(policies):
        arrays |= prefixed(f"{index}/state/", each.state)
        arrays |= prefixed(f"{index}/trained_on/", each.trained_on)
        arrays |= prefixed(f"{index}/seen/", each.seen)
        arrays |= prefixed(f"{index}/codebook/", each.codebook.arrays() if each.codebook else {})
    return arrays


def read_policies(path: PathLike) -> list[StoredPolicy]:
    return read_policy_file(path)[0]


def read_policy_file(path: PathLike) -> tuple[list[StoredPolicy], MixtureRecord | None]:
    about, arrays = read_arrays(path, _File, _KIND, MIXTURE_FORMAT)
    require(bool(about.policies), f"{path} holds no policy. Train one, and save it again.")
    return from_arrays(about.policies, arrays), about.mixture


def from_arrays(records: Sequence[PolicyRecord], arrays: Arrays) -> list[StoredPolicy]:
    return [
        StoredPolicy(
            record,
            Codebook.restored(record.features, under(f"{index}/codebook/", arrays))
            if record.features
            else None,
            under(f"{index}/state/", arrays),
            under(f"{index}/trained_on/", arrays),
            under(f"{index}/seen/", arrays),
        )
        for index, record in enumerate(records)
    ]
