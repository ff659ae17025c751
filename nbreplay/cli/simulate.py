from typing import Any

import click

import nbreplay
from nbreplay.cli.options import output_option, split_commas, text_option
from nbreplay.cli.output import print_written

_WORLDS = ("linear", "nonlinear", "classification", "clusters", "ratings")
_SETTINGS = ("facets", "feedback-graph", "graph-search", "continuous")


def _numbers(ctx: click.Context, option: click.Parameter, given: tuple[str, ...]) -> Any:
    return [
        click.FLOAT(text, option, ctx) for text in split_commas(ctx, option, given) or ()
    ] or None


@click.command()
@click.argument("kind", type=click.Choice(_WORLDS + _SETTINGS), metavar="KIND")
@click.argument("source", required=False)
@output_option
@click.option("--rows", type=int, help="Default: 100,000; for clusters and ratings 300,000.")
@click.option("--actions", type=int, help="On offer in a row, or in each facet. Default: 10.")
@click.option("--dim", type=int, help="The length of a vector of features. Default: 20.")
@click.option("--users", type=int, help="Each has a taste. Default: none; for clusters 200.")
@click.option("--logging", type=click.Choice(["uniform", "softmax"]), help="Default: uniform.")
@click.option(
    "--rewards",
    type=click.Choice(["clicks", "money", "normal"]),
    help="0 or 1 (the default), skewed amounts, or the mean plus noise (the default for clusters).",
)
@click.option("--mean-reward", type=float, help="About what a uniform policy earns. Default: 0.5.")
@click.option(
    "--label", metavar="COLUMN", help="The class or the right amount in SOURCE. Default: label."
)
@text_option
@click.option(
    "--clusters", type=int, help="How many to plant (5). For ratings: groups in place of users."
)
@click.option(
    "--world",
    type=click.Choice(["linear", "nonlinear", "square"]),
    help="The rewards of clusters or a feedback graph. Default: linear.",
)
@click.option("--activity", type=click.Choice(["even", "long-tailed"]), help="Of clusters' users.")
@click.option("--jitter", type=float, help="How far a user's taste is from its cluster's.")
@click.option(
    "--facet-weights",
    metavar="W1,W2...",
    multiple=True,
    callback=_numbers,
    help="Each facet's weight in the final reward. Default: 1,1.",
)
@click.option("--seen-facets", type=int, help="How many facets' rewards are logged. Default: all.")
@click.option("--density", type=float, help="The share of a feedback graph's edges. Default: 0.3.")
@click.option("--graphs", type=int, help="How many there are to search. Default: 200.")
@click.option("--seed", type=int, help="Default: 0.")
def simulate(**options: Any) -> None:
    """Write a log whose true rewards are known.

    \b
    KIND is one of:
      linear, nonlinear  rewards that follow a context
      classification     SOURCE, a table of labelled examples, with an action per class
      clusters           users in planted clusters, with their graph
      ratings            SOURCE, the folder of MovieLens or of HetRec's Last.fm set
      facets             an arm in each of several facets, for mufasa
      feedback-graph     playing an action shows its neighbours' rewards too
      graph-search       actions that are graphs, for gnn-ucb
      continuous         actions that are numbers; SOURCE may be a table of the right ones
    """
    print_written(nbreplay.simulate(**{k: v for k, v in options.items() if v is not None}))
