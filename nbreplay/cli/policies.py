from typing import Any

import click

import nbreplay
from nbreplay.cli import output
from nbreplay.cli.options import format_option
from nbreplay.tables import Table


@click.command()
@click.argument("name", required=False)
@format_option
def policies(name: str | None, form: str) -> None:
    """List the policies, or explain one and its parameters."""
    found = nbreplay.list_policies(name)
    if form == "json":
        output.print_json(found)
        return
    if name:
        table = Table(
            ("parameter", "default", "meaning"), [_row(p) for p in found[0]["parameters"]]
        )
    else:
        rows = [(p["name"], "yes" if p["learns"] else "no", p["summary"]) for p in found]
        table = Table(("policy", "learns", "what it does"), rows)
    if name and form != "csv":
        output.echo(found[0]["description"] + "\n")
    if table.rows or form == "csv":
        output.echo(table.text(output.width()) if form == "table" else getattr(table, form)())


def _row(parameter: dict[str, Any]) -> tuple[object, ...]:
    default = "unset" if parameter["default"] is None else parameter["default"]
    choices = (
        f" One of: {', '.join(map(str, parameter['choices']))}." if parameter["choices"] else ""
    )
    return (
        parameter["name"],
        "required" if parameter["required"] else default,
        parameter["help"] + choices,
    )
