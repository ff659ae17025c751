from typing import Any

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
    output.print_result(nbreplay.explain(run, row, policy=policy), form, _as_csv)


def _as_csv(found: Any) -> str:
    rows = [(d.policy, *scores.values()) for d in found.decisions for scores in d.actions]
    return Table(("policy", "action", "estimate", "bonus", "probability"), rows).csv()
