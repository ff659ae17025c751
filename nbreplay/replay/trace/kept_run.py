"""The run behind a result's `report` and `query`."""

import shutil
import tempfile
import weakref
from pathlib import Path

from nbreplay.errors import require
from nbreplay.replay.results.result import Result
from nbreplay.storage.layouts import MANIFEST
from nbreplay.storage.paths import PathLike


class KeptRun:
    """A run's folder. Without `out` it is a temporary one, which lasts as long as this object."""

    def __init__(self, out: PathLike | None) -> None:
        self._manifest = b""
        if out is None:
            parent = tempfile.mkdtemp(prefix="nbreplay-")
            weakref.finalize(self, shutil.rmtree, parent, ignore_errors=True)
            out = Path(parent) / "run"
        self.path = Path(out).absolute()

    def attach_to(self, result: Result) -> None:
        """It is no field of the result, because those are the keys of the JSON."""
        self._manifest = (self.path / MANIFEST).read_bytes()
        object.__setattr__(result, "_run", self)

    def folder(self) -> Path:
        """Refuses a folder that has since come to hold another run."""
        file = self.path / MANIFEST
        require(
            file.is_file() and file.read_bytes() == self._manifest,
            f"{self.path}: this result's run has been moved, deleted or replaced. Evaluate again.",
        )
        return self.path
