"""The files that an evaluation reads, and those that a stored run was made from."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nbreplay.replay.options import Options
from nbreplay.replay.trace.manifest import Manifest, read_manifest
from nbreplay.storage.inputs import files_in_specs, local_inputs
from nbreplay.storage.paths import PathLike

_FILE_OPTIONS = ("items", "warm_start", "user_graph", "decisions", "load_policy")


def inputs_of(log: Any, policies: Any, options: Options) -> list[str]:
    """The files and folders that an evaluation reads, as absolute paths."""
    if isinstance(policies, Mapping):
        policies = list(policies.values())
    specs = policies if isinstance(policies, list | tuple) else [policies]
    code = files_in_specs([*specs, options.estimation.against, options.estimation.reward_model])
    return [os.path.realpath(path) for path in (*local_inputs(options.inputs(log)), *code)]


def made_from(run: PathLike) -> list[Path]:
    """Where a run's inputs were, and where they are if they were moved or copied along with it."""
    manifest, folder = read_manifest(run), Path(run).resolve()
    if manifest.folder is None:
        found = _guessed(manifest, folder)
    else:
        moved = [folder / os.path.relpath(path, manifest.folder) for path in manifest.inputs]
        found = [*map(Path, manifest.inputs), *(Path(os.path.normpath(path)) for path in moved)]
    # No run is written inside its input, so a folder that holds it is a wrong guess.
    return [p for p in found if os.path.exists(p) and not folder.is_relative_to(p.resolve())]


def _guessed(manifest: Manifest, folder: Path) -> list[Path]:
    """Earlier releases kept only the names as they were given, and not where they start from.

    That is taken to be the current folder, or the nearest above the run, if the log is found there.
    """
    names = [manifest.log.paths, *map(manifest.options.get, _FILE_OPTIONS)]
    specs = [*manifest.policies, manifest.options.get("reward_model")]

    def has_log(base: Path) -> bool:
        return not manifest.log.paths or bool(local_inputs(manifest.log.paths, base))

    bases = [*filter(has_log, [Path.cwd()]), next(filter(has_log, folder.parents), folder.parent)]
    return [
        path
        for base in bases
        for path in (*local_inputs(names, base), *files_in_specs(specs, base))
    ]
