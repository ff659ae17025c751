"""Room for an import's drafts, on the disk that its output goes to."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nbreplay.data.outputs import hidden_beside, require_file, writing
from nbreplay.data.source import PathLike
from nbreplay.errors import InputError


@contextmanager
def scratch_folder(output: PathLike) -> Iterator[Path]:
    require_file(output)
    with writing(output):
        folder = hidden_beside(Path(output).resolve())
        folder.mkdir()
        try:
            yield folder
        except InputError as error:
            if isinstance(error.__cause__, OSError) and str(error).startswith(str(folder)):
                raise error.__cause__ from None
            raise
        finally:
            shutil.rmtree(folder, ignore_errors=True)
