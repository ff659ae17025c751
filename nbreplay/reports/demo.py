"""`demo`: simulate, evaluate and report, with no input."""

from pathlib import Path

from nbreplay.data.simulators.audience import write_audience
from nbreplay.data.source import PathLike
from nbreplay.errors import require
from nbreplay.replay.evaluate import evaluate
from nbreplay.replay.result import Result
from nbreplay.reports.page.build import report_html

POLICIES = ("linucb", "neuralts", "dynucb")
LOG, RUN, PAGE = "log.parquet", "run", "report.html"
_MARK = ".nbreplay-demo"


def demo(out: PathLike = "nbreplay-demo", *, progress: bool = False) -> Result:
    """Write a simulated log, a run and its page into a folder. An earlier demo is replaced."""
    folder = Path(out)
    taken = [name for name in (LOG, RUN, PAGE) if (folder / name).exists()]
    require(
        not taken or (folder / _MARK).exists(),
        f"{out} holds {' and '.join(taken)}, which the demo would replace. Name a new folder.",
    )
    write_audience(folder / LOG, rows=80_000, users=2000, seed=0)
    (folder / _MARK).touch()
    result = evaluate(
        folder / LOG, POLICIES, estimators=["dr"], out=folder / RUN, force=True, progress=progress
    )
    report_html(folder / RUN, folder / PAGE)
    return result
