"""From inputs as users name them to the files and folders that they stand for on this machine."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import unquote

from nbreplay.storage.paths import is_url, paths_of


def local_inputs(inputs: Iterable[object], base: Path = Path()) -> list[Path]:
    """Those that exist. Tables in memory, remote URLs and None stand for nothing.

    Args:
        inputs: paths, globs, file:// URLs and `TABLE@VERSION`, or lists of them.
        base: the folder that relative names start from.
    """
    names = (name for each in inputs for path in paths_of(each) for name in _readings(path))
    return list(dict.fromkeys(path for name in names for path in _matches(name, base)))


def _readings(name: str) -> list[str]:
    """All that a name may mean to the libraries that read it."""
    if name.startswith("file://"):
        path = re.sub(r"^file://(localhost(?=/))?", "", name)
        return [path, unquote(path)]
    return [] if is_url(name) or not name else [name, os.path.expanduser(name)]


def _matches(name: str, base: Path) -> list[Path]:
    if os.path.exists(base / name):
        return [base / name]
    table = name.rpartition("@")[0]
    if table and os.path.isdir(base / table):
        return [base / table]
    return [base / match for match in sorted(glob.glob(name, root_dir=base, recursive=True))]


def with_contents(inputs: Iterable[Path]) -> Iterator[Path]:
    """Each input, and all that lies in it if it is a folder. Links are followed."""
    walked = set()
    for path in inputs:
        yield path
        for folder, folders, files in os.walk(path, followlinks=True):
            if (real := os.path.realpath(folder)) in walked:
                folders.clear()
                continue
            walked.add(real)
            yield from (Path(folder, name) for name in (*folders, *files))


def files_in_specs(specs: Iterable[object], base: Path = Path()) -> list[Path]:
    """The files that SPECs with a user's class name, as in `ranker.py:Ranker,model=weights.bin`."""
    names = []
    for spec in specs:
        if isinstance(spec, str) and ":" in spec:
            for value in re.split(r",\s*[\w-]+\s*=", spec):
                place = value.strip().rpartition(":")[0]
                names += [value.strip(), place, f"{place.replace('.', '/')}.py"]
    return [base / name for name in names if os.path.isfile(base / name)]
