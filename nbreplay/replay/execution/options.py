"""The options that say how a pass is worked through. No result depends on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from nbreplay.errors import require
from nbreplay.replay.execution.checkpoint import partial_folder
from nbreplay.replay.setup.memory import MemoryBudget
from nbreplay.storage.atomic import refuse_overwrite
from nbreplay.storage.paths import PathLike

MAX_JOBS = 256


@dataclass(frozen=True)
class ExecutionOptions:
    """`nbreplay.evaluate` explains each field."""

    jobs: int | None = None
    scheduler: str | None = None
    checkpoint: PathLike | None = None
    checkpoint_every: float = 30.0
    resume: bool = False
    memory_limit: str | None = None

    def __post_init__(self) -> None:
        fits = self.jobs is None or 1 <= self.jobs <= MAX_JOBS
        require(fits, f"--jobs must be from 1 to {MAX_JOBS}.")
        require(
            self.jobs is None or self.scheduler is None, "give --jobs or --scheduler, not both."
        )
        require(self.checkpoint_every >= 0, "--checkpoint-every must be a number of seconds.")

    @property
    def parallel(self) -> bool:
        return self.scheduler is not None or (self.jobs or 1) > 1

    def folder(self, out: PathLike | None, inputs: Sequence[str]) -> Path | None:
        """Where the checkpoints go, if anywhere."""
        if out is not None:
            require(self.checkpoint is None, "--out keeps its own checkpoints. Drop --checkpoint.")
            return partial_folder(out)
        if self.checkpoint is None:
            require(not self.resume, "--resume needs the --out or --checkpoint of the first try.")
            return None
        refuse_overwrite(self.checkpoint, inputs)
        return Path(self.checkpoint)

    def budget(self) -> MemoryBudget:
        """With workers, this process holds each policy as it started and as it was sent back."""
        workers = (self.jobs or 0) * self.parallel
        return MemoryBudget(self.memory_limit, 1 + workers, 1 + self.parallel + bool(workers))
