"""Which policy a label, a SPEC, a path or an object stands for: exactly one, or it is an error."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from nbreplay.errors import InputError, listing, require
from nbreplay.policies.registry import TRAINED, built_in_name, make_trained
from nbreplay.policies.saved import PolicyRecord, StoredPolicy, read_policies
from nbreplay.policies.specs import (
    Spec,
    label_of,
    make_policy,
    numbered,
    parse_spec,
    parse_specs,
    settings,
)
from nbreplay.storage.paths import PathLike

_LEFT_OPEN = (None, "auto")
"""A parameter with such a value is settled when the policy starts, and is saved as settled."""


def with_reference(specs: Sequence[Spec], against: Any) -> tuple[list[Spec], int]:
    """The policies and the place of the one that `--against` names, which is added if it is new."""
    places = _given_as(specs, against) or _labelled(specs, against)
    if not places:
        is_file = isinstance(against, os.PathLike) or _is_file(against)
        try:
            added = parse_specs(against)
        except InputError as error:
            cause = f"{against} is none of this run's files." if is_file else str(error)
            present = listing(spec.label for spec in specs)
            raise InputError(f"--against: {cause} The run has {present}.") from error
        require(len(added) == 1, f"--against takes one policy, and was given {len(added)}.")
        places = [at for at, spec in enumerate(specs) if spec.recipe == added[0].recipe]
        if not places:
            return numbered([*specs, *added]), len(specs)
    if not _all_alike([specs[at] for at in places]):
        labels = [specs[at].label for at in places]
        labels = [f"{label} #1" if label == str(against) else label for label in labels]
        raise InputError(
            f"--against {_shown(against)!r} could be any of {listing(labels)}. Name one of those."
        )
    return list(specs), places[0]


def _shown(given: Any) -> str:
    return os.fspath(given) if isinstance(given, os.PathLike) else label_of(given)


def _given_as(specs: Sequence[Spec], given: Any) -> list[int]:
    """The policies that are this very object, or that came from this file."""
    if isinstance(given, str | os.PathLike):
        return [at for at, spec in enumerate(specs) if _same_file(spec.file, given)]
    return [at for at, spec in enumerate(specs) if spec.given is given]


def _labelled(specs: Sequence[Spec], text: Any) -> list[int]:
    """The policies with this label, before or after numbering. `#1` is the first of several."""
    if not isinstance(text, str | os.PathLike):
        return []
    label = os.fspath(text)
    places = [at for at, spec in enumerate(specs) if label in (spec.label, spec.unnumbered)]
    if _is_file(label):
        # Where it is the path of another file, it is not the label of one with the same name.
        places = [at for at in places if specs[at].saved or specs[at].file is None]
    return places or [at for at, spec in enumerate(specs) if label == f"{spec.label} #1"]


def _is_file(given: Any) -> bool:
    return isinstance(given, str) and os.path.isfile(given)


def _same_file(one: PathLike | None, other: PathLike) -> bool:
    if one is None:
        return False
    with suppress(OSError, ValueError):
        return os.path.samefile(one, other)
    return os.fspath(one) == os.fspath(other)


def _all_alike(specs: Sequence[Spec]) -> bool:
    """Whether they are one policy that was given several times."""
    return all(each.recipe == specs[0].recipe and each.saved is specs[0].saved for each in specs)


def with_loaded(specs: Sequence[Spec], files: Sequence[PathLike]) -> list[Spec]:
    """A saved policy takes the place of the given one that stands for it, or else comes last."""
    stored = [(file, saved) for file in files for saved in read_policies(file)]
    found, saved_labels = list(specs), {saved.record.label for _, saved in stored}
    for file, saved in stored:
        record = saved.record
        free = {at: spec for at, spec in enumerate(found) if spec.saved is None}
        if record.name is None:
            place = _place_of_code(record, free, saved_labels, file)
            spec = found[place]
        else:
            spec = _built_in_spec(record)
            places = _places_of_built_in(record, spec, free, saved_labels, file)
            place = places[0] if places else len(found)
            spec = replace(spec, given=found[place].given) if places else spec
        found[place : place + 1] = [replace(spec, saved=saved, file=file)]
    return found


def _built_in_spec(record: PolicyRecord) -> Spec:
    """The untrained policy of a record. Where its label is a SPEC, it has that SPEC's recipe."""
    assert record.name is not None
    stated = {key: value for key, value in record.parameters.items() if value is not None}
    if record.name in TRAINED:
        return parse_spec(make_trained(record.name, stated), record.label)
    stated = {**make_policy(record.name, **stated).earlier_defaults, **stated}
    spec = parse_spec(make_policy(record.name, **stated), record.label)
    # Only a built-in name is parsed, since a file is never trusted to name code.
    if record.label.partition(",")[0].strip().lower() == record.name:
        with suppress(InputError):
            spec = replace(spec, recipe=parse_spec(record.label, record.label).recipe)
    return spec


def _places_of_built_in(
    record: PolicyRecord, own: Spec, free: Mapping[int, Spec], saved_labels: set[str], file: object
) -> list[int]:
    """Those with its label, or else with another spelling of its SPEC."""
    labelled = [at for at, spec in free.items() if spec.label == record.label]
    for at in labelled:
        require(
            _fits(free[at], record),
            f"{file} holds {record.label!r}, and another policy was given under that label. Give "
            "that one another label, or leave it out.",
        )
    return labelled or [
        at
        for at, spec in free.items()
        if spec.recipe == own.recipe
        and spec.label == label_of(spec.given)
        and spec.label not in saved_labels
    ]


def _place_of_code(
    record: PolicyRecord, free: Mapping[int, Spec], saved_labels: set[str], file: object
) -> int:
    """A file names built-in policies only. The code of any other must be among those given."""
    fitting = [at for at, spec in free.items() if _fits(spec, record)]
    labelled = [at for at in fitting if free[at].label == record.label]
    places = labelled or [at for at in fitting if free[at].label not in saved_labels] or fitting
    require(bool(places), _needs_code(record, file))
    require(
        _all_alike([free[at] for at in places]),
        f"{file} holds {record.label!r}, which could be any of "
        f"{listing(free[at].label for at in places)}. Give it as it was given for training.",
    )
    return places[0]


def _needs_code(record: PolicyRecord, file: object) -> str:
    values = ", ".join(f"{name}={value}" for name, value in record.parameters.items())
    return (
        f"{file} holds {record.label!r}, which needs code of your own, and a file is never trusted "
        f"to name code. Give that policy too, as it was given for training: "
        f"{record.class_name}({values})."
    )


def pick_saved(file: PathLike, stored: Sequence[StoredPolicy], policy: Any) -> Spec:
    """The one among a file's policies that `policy` names. None names the only one.

    A built-in policy's SPEC may leave out parameters, as long as just one policy has the rest.
    """
    held = f"{file} holds {listing(each.record.label for each in stored)}"
    found = [each for each in stored if policy is None or _has_label(each.record, policy)]
    given = None
    if policy is not None and not (found and found[0].record.name):
        try:
            (given, *others) = parse_specs(policy)
        except InputError as error:
            cause = _needs_code(found[0].record, file) if found else f"{held}, and {error}"
            raise InputError(cause) from error
        require(not others, f"{held}. Name one of them, and not several.")
        found = _fitting(stored, given)
        require(bool(found), f"{held}, and no {given.label!r}. Name it as it was trained.")
    require(len(found) == 1, f"{held}. Name one of them as `policy`.")
    record = found[0].record
    spec = _built_in_spec(record) if record.name else given
    if spec is None:
        raise InputError(_needs_code(record, file))
    return replace(spec, saved=found[0], file=file)


def _has_label(record: PolicyRecord, policy: Any) -> bool:
    return isinstance(policy, str) and policy == record.label


def _fitting(stored: Sequence[StoredPolicy], given: Spec) -> list[StoredPolicy]:
    """The saved policies that the given one could be. Its label or its SPEC narrows them down."""
    fitting = [each for each in stored if _fits(given, each.record)]
    labelled = [each for each in fitting if each.record.label == given.label]
    built_in = [each for each in fitting if each.record.name]
    respelled = [each for each in built_in if _built_in_spec(each.record).recipe == given.recipe]
    return labelled or respelled or fitting


def _fits(spec: Spec, record: PolicyRecord) -> bool:
    """Whether it is of the saved policy's class, and none of its parameters says otherwise."""
    policy = spec.make()
    if type(policy.owner).__name__ != record.class_name:
        return False
    if record.name not in (None, built_in_name(policy)):
        return False
    if isinstance(spec.given, str) and spec.given == record.label:
        return True
    # A built-in policy is made from the file, so only what was stated can be in conflict.
    values = spec.stated if record.name else settings(policy)
    # A network's file may have moved, and a number that JSON cannot hold is saved as None.
    saved = {**policy.earlier_defaults, **record.parameters}
    compared = [name for name in values if name != "network" and saved.get(name) is not None]
    return all(values[name] in (saved[name], *_LEFT_OPEN) for name in compared)
