"""The command line. Each command parses, calls the Python API, and prints."""

import atexit
import gc
import logging
import os
import signal
import sys
import threading
from typing import Any

import click

from nbreplay.cli.bench import bench
from nbreplay.cli.check import check
from nbreplay.cli.compile import precompile
from nbreplay.cli.demo import demo
from nbreplay.cli.draw import draw
from nbreplay.cli.evaluate import evaluate
from nbreplay.cli.exits import exit_codes
from nbreplay.cli.explain import explain
from nbreplay.cli.export import export
from nbreplay.cli.frontier import frontier
from nbreplay.cli.importing import importing
from nbreplay.cli.inspect import inspect
from nbreplay.cli.learn import learn
from nbreplay.cli.monitor import monitor
from nbreplay.cli.output import Notices
from nbreplay.cli.plan import plan
from nbreplay.cli.policies import policies
from nbreplay.cli.query import query
from nbreplay.cli.report import report
from nbreplay.cli.sample import sample
from nbreplay.cli.simulate import simulate
from nbreplay.cli.sweep import sweep
from nbreplay.storage.keywords import keeping_flags

_EVALUATING = bench, check, demo, evaluate, frontier, learn, monitor, plan, policies, sweep
_LOGS = draw, importing, inspect, sample, simulate
_RUNS = explain, export, query, report


class _Commands(click.Group):
    """The group of commands, which gives every ending its exit code."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # Python leaves a stream None if the shell has closed it.
        sys.stdout = sys.stdout or open(os.devnull, "w")  # noqa: SIM115
        sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: SIM115
        with exit_codes():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        if threading.current_thread() is threading.main_thread():
            # As on Ctrl-C, so that a job that is stopped takes its drafts with it.
            signal.signal(signal.SIGTERM, signal.default_int_handler)
        # Full collections go over every imported object: a quarter of a short command's time.
        gc.set_threshold(*gc.get_threshold()[:2], 100)
        atexit.register(gc.freeze)
        if sys.stderr.isatty():
            logging.getLogger("nbreplay").addHandler(Notices())
            logging.getLogger("nbreplay").setLevel(logging.INFO)
        with exit_codes(), keeping_flags():
            return super().invoke(ctx)


@click.group(
    cls=_Commands,
    commands=[*_EVALUATING, *_LOGS, *_RUNS, precompile],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="nbreplay")
def main() -> None:
    """What would this bandit policy have earned on my logs, how sure is that, and for whom is it
    worse?

    \b
    Try it:
      nbreplay demo
      nbreplay simulate nonlinear -o logs.parquet
      nbreplay evaluate --policy neuralts --policy linucb logs.parquet
    """
