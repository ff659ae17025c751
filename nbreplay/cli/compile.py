import sys

import click

import nbreplay
from nbreplay.cli import evaluating, output
from nbreplay.tables import printable


@click.command("compile", short_help="Compile policies ahead of time, for an image or for CI.")
@evaluating.policy_option
def precompile(policies: tuple[str, ...]) -> None:
    """Run each --policy on small logs, so that its machine code is on disk for later runs.

    By default it takes every built-in policy that learns, which takes some minutes.
    """
    done = nbreplay.precompile(policies, progress=sys.stderr.isatty())
    output.echo(printable(f"Compiled {', '.join(done)}."))
