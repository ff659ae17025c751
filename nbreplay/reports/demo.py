"""`demo`: simulate, evaluate and report, with no input."""

import sys
from pathlib import Path
from subprocess import DEVNULL, Popen

from nbreplay.data.simulators.demo_world import write_demo_log
from nbreplay.errors import require
from nbreplay.replay.evaluate import evaluate
from nbreplay.replay.results.result import Result
from nbreplay.replay.run_folder import run_output
from nbreplay.reports.page.build import report_html
from nbreplay.storage.access import require_local
from nbreplay.storage.arguments import plain_arguments
from nbreplay.storage.guard import guard_outputs
from nbreplay.storage.paths import PathLike

POLICIES = ("linucb", "neuralts", "dynucb,clusters=5")
LOG, RUN, PAGE = "log.parquet", "run", "report.html"
_MARK = ".nbreplay-demo"


@plain_arguments
def demo(out: PathLike = "nbreplay-demo", *, progress: bool = False) -> Result:
    """Write a simulated log, a run and its page into a folder. An earlier demo is replaced.

    Examples:
        >>> shown = nbreplay.demo("demo")  # Then open demo/report.html.
    """
    require_local(out)
    folder = Path(out)
    taken = [name for name in (LOG, RUN, PAGE) if (folder / name).exists()]
    require(
        not taken or (folder / _MARK).exists(),
        f"{out} holds {' and '.join(taken)}, which the demo would replace. Name a new folder.",
    )
    guard_outputs([folder / LOG, run_output(folder / RUN), folder / PAGE], inputs=[])
    write_demo_log(folder / LOG, rows=80_000, users=2000, seed=0)
    (folder / _MARK).touch()
    # A first run spends most of its time compiling, so another process does the last policy's.
    code = (
        f"import nbreplay, sys; nbreplay.evaluate(sys.argv[1], {POLICIES[-1]!r}, estimators='ips')"
    )
    with Popen([sys.executable, "-c", code, folder / LOG], stderr=DEVNULL):
        result = evaluate(
            folder / LOG,
            POLICIES,
            estimators=["dr"],
            out=folder / RUN,
            force=True,
            progress=progress,
        )
    report_html(folder / RUN, folder / PAGE)
    return result
