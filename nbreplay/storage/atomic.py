"""Files and folders that appear whole or not at all."""

import shutil
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from nbreplay.storage.access import require_file, writing
from nbreplay.storage.paths import PathLike


@contextmanager
def whole_or_absent(path: PathLike) -> Iterator[Path]:
    """A hidden name beside `path` to write to. It becomes `path` if the block succeeds."""
    require_file(path)
    target = Path(path).resolve()
    with writing(path):
        draft = hidden_beside(target)
        try:
            yield draft
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def whole_folder(
    path: PathLike, own: Collection[str], within: Path | None = None
) -> Iterator[Path]:
    """`whole_or_absent` for a folder. Of an earlier one only the `own` entries are replaced.

    The draft may lie `within` a folder on the same disk, that is cleared even after a kill.
    """
    target = Path(path).resolve()
    with writing(path):
        draft = hidden_beside(within / target.name if within else target)
        old = hidden_beside(target)
        draft.mkdir()
        try:
            yield draft
            if target.exists():
                target.rename(old)
            draft.rename(target)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
            if old.exists() and not target.exists():
                old.rename(target)
        if old.exists():
            for entry in old.iterdir():
                if entry.name not in own:
                    entry.rename(target / entry.name)
            shutil.rmtree(old)


def hidden_beside(target: Path) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    # Short enough for any file system, and in the UTF-8 that Arrow and DuckDB ask for.
    name = target.name.encode(errors="ignore")[:100].decode(errors="ignore")
    return target.with_name(f".{name}.{uuid.uuid4().hex[:8]}.part")
