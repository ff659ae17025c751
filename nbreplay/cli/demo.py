import sys
from pathlib import Path

import click

import nbreplay
from nbreplay.cli import output


@click.command(short_help="Simulate a log, compare policies on it, and write the report.")
@click.option("--out", metavar="DIR", default="nbreplay-demo", help="Default: nbreplay-demo.")
def demo(out: str) -> None:
    """Simulate five kinds of viewer, compare policies on their log, and write the page.

    It needs no input and no network.
    """
    from nbreplay.replay.results.result import result_sections
    from nbreplay.reports.demo import PAGE, RUN
    from nbreplay.reports.result import report_sections

    result = nbreplay.demo(out, progress=sys.stderr.isatty())
    found = nbreplay.report(Path(out, RUN), against="logged", top=2)
    harm, advice = report_sections(found), found.advice.reasons if found.advice else []
    ending = f"The whole report is {Path(out, PAGE)}. Try `nbreplay report {Path(out, RUN)}` too."
    output.print_sections(
        [" ".join(advice), *result_sections(result)[:2], harm[0], harm[2], ending], "table"
    )
