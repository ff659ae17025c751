"""The names in a run's folder and in a checkpoint's, by which their files are known."""

from pathlib import Path

MANIFEST = "manifest.json"
RUN_ENTRIES = (MANIFEST, "log.parquet", "actions.parquet", "trace", "scores")

LOCK, PARTS = "nbreplay.lock", "parts"
CHECKPOINTS = tuple(f"{name}.safetensors" for name in ("pass", "completed", "choosing", "judging"))
CHECKPOINT_ENTRIES = (LOCK, PARTS, *CHECKPOINTS)


def is_run(folder: Path) -> bool:
    return (folder / MANIFEST).is_file() and (folder / "trace").is_dir()


def run_that_owns(path: Path) -> Path | None:
    """The run, finished or not, that a path is a part of. Other files in its folder are free."""
    for entry in (path, *path.parents):
        if entry.name in RUN_ENTRIES and is_run(entry.parent):
            return entry.parent
        if entry.name in CHECKPOINT_ENTRIES and (entry.parent / LOCK).is_file():
            return entry.parent
    return None
