"""`compile`: put the policies' kernels on disk, by using each as a first run would."""

import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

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


@plain_arguments
def precompile(policies: Any = (), *, progress: bool = False) -> list[str]:
    """Compile what evaluating and serving these policies takes, and give their labels.

    Args:
        policies: as for `evaluate`. By default all the built-in ones that learn.

    Raises:
        InputError: for a named policy that runs on none of the simulated logs.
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
