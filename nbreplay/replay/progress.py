"""The bar that a pass over the log shows on stderr."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[float], None]
Begin = Callable[[int], Advance]
"""Takes the number of rows, and gives the function that counts them off."""


@contextmanager
def progress_bar(shown: bool, doing: str | None = None) -> Iterator[Begin]:
    """`doing` describes the work, where that is not a replay."""
    if not shown:
        yield lambda total: lambda rows: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Reading the log", total=None)

        def begin(total: int) -> Advance:
            bar.reset(task, description=doing or f"Replaying {total:,} rows", total=total)
            return lambda rows: bar.advance(task, rows)

        yield begin
