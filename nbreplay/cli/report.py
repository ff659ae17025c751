from typing import Any

import click

import nbreplay
from nbreplay.cli import output
from nbreplay.cli.options import database_options, format_option
from nbreplay.errors import require

_SHOWN = 15


@click.command(short_help="Advise which policy of a run to ship, and show for whom each is worse.")
@click.argument("run")
@click.option(
    "--by",
    default=["cluster"],
    multiple=True,
    metavar="GROUPS",
    help="cluster (the default), own-cluster, user, action, time, cold-start, or a column of the "
    "log or of --users. Several columns, with commas or repeated, give their crossing.",
)
@click.option(
    "--against",
    metavar="POLICY",
    help="Show which groups a switch from this policy would hurt: logged, or one of the run.",
)
@click.option(
    "--comparator",
    metavar="POLICY",
    help="Measure regret against this policy, not the best action.",
)
@click.option(
    "--top",
    type=int,
    metavar="N",
    help=f"Keep each policy's N worst groups. Default: {_SHOWN} in a table, all in JSON and CSV.",
)
@click.option("--bins", type=int, metavar="N", help="Cut time, or the column, into N ranges.")
@click.option("--html", metavar="FILE", help="Write one self-contained page about the whole run.")
@database_options
@format_option
def report(run: str, html: str | None, top: int | None, form: str, **options: Any) -> None:
    """The advice, and the regret in each group of RUN, a folder that `evaluate --out` wrote."""
    from nbreplay.reports.query_output import frame_csv

    if html is not None:
        require(top is None and form == "table", "--top and --format do not apply to --html.")
        nbreplay.report_html(run, html, **options)
        output.echo(f"Wrote {html}.")
        return
    shown = _SHOWN if top is None and form in ("table", "markdown") else top
    found = nbreplay.report(run, top=shown, **options)
    if form == "json":
        output.print_json(found.to_dict())
    elif form == "csv":
        output.echo(frame_csv(found.groups), newline=False, exact=True)
        output.print_warnings(found.notes)
    else:
        output.print_sections(found._sections(), form)
