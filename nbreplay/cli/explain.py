import click

import nbreplay
from nbreplay.cli import output
from nbreplay.cli.options import format_option
from nbreplay.tables import Table


@click.command(short_help="Show why each policy of a run chose as it did in one row.")
@click.argument("run")
@click.option("--row", type=int, required=True, help="The row of the run, counting from 0.")
@click.option("-p", "--policy", metavar="POLICY", help="Only this policy. Default: all.")
@format_option
def explain(run: str, row: int, policy: str | None, form: str) -> None:
    """Each action's estimate, bonus and probability in one row of RUN."""
    found = nbreplay.explain(run, row, policy=policy)
    if form == "json":
        output.print_json(found.to_dict())
    elif form == "csv":
        rows = [(d.policy, *scores.values()) for d in found.decisions for scores in d.actions]
        click.echo(Table(("policy", "action", "estimate", "bonus", "probability"), rows).csv())
    else:
        output.print_sections(found._sections(), form)
