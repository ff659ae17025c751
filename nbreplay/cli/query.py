from typing import Any

import click

from nbreplay.cli import output
from nbreplay.cli.options import database_options
from nbreplay.errors import require
from nbreplay.tables import FORMATS


@click.command(short_help="Run SQL on one run, or on several together.")
@click.argument("runs", metavar="RUN...", nargs=-1, required=True)
@click.argument("sql")
@click.option(
    "--format",
    "form",
    type=click.Choice([*FORMATS, "parquet"]),
    help="Default: a table, or what the ending of --output says.",
)
@click.option("-o", "--output", "file", metavar="FILE", help="Write the rows to this file.")
@database_options
def query(
    runs: tuple[str, ...], sql: str, form: str | None, file: str | None, **options: Any
) -> None:
    """Run DuckDB's SQL on the views of each RUN, such as trace, user_regret, cluster_regret and
    regret_curve. `SHOW TABLES` lists them, and `DESCRIBE trace` gives the columns of one."""
    from nbreplay.reports.query_output import query_file, query_text

    if file is not None:
        query_file(runs, sql, file, form, **options)
        return
    require(form != "parquet", "Parquet goes to a file. Add -o FILE.parquet.")
    for text in query_text(runs, sql, form or "table", output.width(), **options):
        output.echo(text, newline=False, exact=form in ("csv", "json"))
