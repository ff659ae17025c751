import sys
from typing import Any

import click

import nbreplay
from nbreplay.cli import output
from nbreplay.cli.options import format_option, parse_grid
from nbreplay.cli.worlds import world_options


@click.command(short_help="Let policies play online in a known world, and compare them.")
@click.argument("kind")
@click.argument("source", required=False)
@click.option(
    "-p",
    "--policy",
    "policies",
    metavar="SPEC",
    multiple=True,
    help="A built-in policy, or your own as file.py:Class. Repeat it for several.",
)
@click.option(
    "--rounds",
    type=int,
    help="Of each seed. Default: 10,000, or all that the SOURCE allows; 100 for a search.",
)
@click.option(
    "--seeds", "--repeats", "seeds", type=int, help="How many worlds are drawn. Default: 5."
)
@click.option("--seed", type=int, help="That of the first world. Default: 0.")
@click.option("--against", metavar="SPEC", help="The policy to compare with. Default: the first.")
@click.option(
    "--tune",
    type=int,
    metavar="SETTINGS",
    help="Let each policy try this many settings on other seeds, and play with its best.",
)
@click.option(
    "--grid",
    metavar="KEY=V1,V2",
    multiple=True,
    callback=parse_grid,
    help="The values that --tune draws from, for each policy with that parameter.",
)
@click.option("--tuning-seeds", type=int, help="How many seeds choose a setting. Default: 2.")
@click.option("--delay", type=int, help="How many rounds later a reward arrives. Default: 0.")
@click.option("--device", help="Where networks run: cpu (the default) or cuda.")
@click.option("--jobs", type=int, help="Worker processes. Default: 1.")
@click.option("--plot", metavar="FILE", help="Draw the regret curves, as .svg, .png or .pdf.")
@world_options
@format_option
def bench(kind: str, policies: tuple[str, ...], form: str, **options: Any) -> None:
    """Let each policy play every round of the same worlds, and learn from its own choices.

    \b
    KIND is one of:
      classification     SOURCE, a table of labelled examples, with an action per class
      ratings            SOURCE, a table of users, items and ratings, or the folder of
                         Jester, MovieLens or HetRec's Last.fm set
      search             SOURCE, a log whose actions have features: find the best action
                         in few evaluations
      linear, nonlinear, clusters, graph-search, preferences     as in `simulate`
    """
    given = {name: value for name, value in options.items() if value is not None}
    found = nbreplay.bench(kind, policies, progress=sys.stderr.isatty(), **given)
    output.print_result(found, form, output.frame_csv)
