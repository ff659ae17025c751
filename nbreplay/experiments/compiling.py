"""`compile`: put the policies' kernels on disk, by using each as a first run would."""

import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from nbreplay.data.importers.dsjson import import_dsjson
from nbreplay.data.importers.r6 import import_r6
from nbreplay.data.importers.scanning.scanner import PARSED_BYTES
from nbreplay.data.importers.vw import import_vw
from nbreplay.data.simulators.simulate import simulate
from nbreplay.errors import InputError
from nbreplay.policies.listing import list_policies
from nbreplay.policies.serving.loading import load_policy
from nbreplay.policies.specs import Spec, parse_specs
from nbreplay.replay.evaluate import evaluate
from nbreplay.replay.progress import progress_bar
from nbreplay.storage.arguments import plain_arguments

_ACTIONS, _DIM = 3, 4
_WORLDS: dict[str, dict[str, Any]] = {
    "feedback-graph": {"users": 8},
    "clusters": {"users": 8, "rewards": "clicks"},
    "graph-search": {"graphs": 8},
    "facets": {},
    "preferences": {},
}
"""Between them they have a context, arm features, users, graphs, facets and pairs."""
_EVENTS = (
    (import_vw, "1:0:0.5 | a\n"),
    (import_vw, "shared | a\n0:0:1 | b\n\n"),
    (import_dsjson, '{"_label_cost": 0, "_label_probability": 1, "_label_action": 1, "a": 1}\n'),
    (import_r6, "1 a 0 |user 1 |a\n"),
)


@plain_arguments
def precompile(policies: Any = (), *, progress: bool = False) -> list[str]:
    """Compile what evaluating and serving these policies takes, and give their labels.

    Args:
        policies: as for `evaluate`. By default all the built-in ones that learn, and the
            importers of text too.

    Raises:
        InputError: for a named policy that runs on none of the simulated logs.

    Examples:
        >>> nbreplay.precompile("linucb")
        ['linucb']
    """
    named = parse_specs(policies)
    specs = named or parse_specs([each["name"] for each in list_policies() if each["learns"]])
    done = []
    with tempfile.TemporaryDirectory() as scratch, progress_bar(progress, "Compiling") as begin:
        advance, folder = begin(len(specs)), Path(scratch)
        logs = [
            simulate(kind, folder / kind, rows=300, actions=_ACTIONS, dim=_DIM, **options).path
            for kind, options in _WORLDS.items()
        ]
        for spec in specs:
            refusals = [error for log in logs if (error := _use(spec, log, folder))]
            if len(refusals) < len(logs):
                done.append(spec.label)
            elif named:
                raise InputError(
                    f"{spec.label} runs on none of the simulated logs. To compile it, run "
                    "`nbreplay evaluate --dry-run` on a log of your own."
                ) from refusals[0]
            advance(1)
        for importer, event in () if named else _EVENTS:
            (folder / "events").write_text(event * (2 * PARSED_BYTES // len(event)))
            importer(folder / "events", folder / "imported")
    return done


def _use(spec: Spec, log: str, folder: Path) -> InputError | None:
    """Evaluate it and serve it. Gives the refusal, if it cannot run on this log."""
    options: dict[str, Any] = {} if log.endswith("preferences") else {"learn_from": "accepted"}
    file = folder / "policy" if spec.learns else None
    try:
        evaluate(log, spec.given, against="logged", save_policy=file, **options)
    except InputError as error:
        return error
    if file:
        policy = load_policy(file, spec.given)
        # A request has the context or the arm features, whichever the log had.
        with suppress(InputError):
            policy.act(np.ones(_DIM))
        with suppress(InputError):
            policy.act(arm_features=np.ones((_ACTIONS, _DIM)))
    return None
