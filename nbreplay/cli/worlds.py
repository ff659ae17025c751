"""The options that describe a simulated world, for `simulate` and `bench`."""

import click

from nbreplay.cli.options import parse_mapping, text_option, together

world_options = together(
    click.option("--actions", type=int, help="On offer in a row, or in each facet. Default: 10."),
    click.option("--dim", type=int, help="The length of a vector of features. Default: 20."),
    click.option(
        "--users",
        type=int,
        help="Each has a taste. Default: none; for clusters 200; for fair ratings at most 1,000.",
    ),
    click.option(
        "--rewards",
        type=click.Choice(["clicks", "money", "normal"]),
        help="0 or 1 (the default), skewed amounts, or the mean plus noise (the default for "
        "clusters).",
    ),
    click.option(
        "--mean-reward", type=float, help="About what a uniform policy earns. Default: 0.5."
    ),
    click.option(
        "--label", metavar="COLUMN", help="The class or the right amount in SOURCE. Default: label."
    ),
    text_option,
    click.option(
        "--clusters", type=int, help="How many to plant (5). For ratings: groups in place of users."
    ),
    click.option(
        "--opposite", is_flag=True, help="Plant the clusters in pairs whose tastes cancel out."
    ),
    click.option(
        "--world",
        type=click.Choice(["linear", "nonlinear", "square", "fixed"]),
        help="The rewards of clusters, a feedback graph or preferences. Default: linear.",
    ),
    click.option(
        "--activity", type=click.Choice(["even", "long-tailed"]), help="Of clusters' users."
    ),
    click.option("--jitter", type=float, help="How far a user's taste is from its cluster's."),
    click.option(
        "--sharpness",
        type=float,
        help="Preferences: the standard deviation of the strengths, in log-odds. Default: 3.",
    ),
    click.option("--graphs", type=int, help="How many there are to search. Default: 200."),
    click.option(
        "--like",
        type=float,
        metavar="RATING",
        help="Fair ratings: this rating or more is a like, and earns 1. Default: ratings are paid.",
    ),
    click.option("--visits", type=int, help="Fair ratings: the rounds of each user. Default: 25."),
    click.option(
        "--item-groups",
        type=int,
        help="Fair ratings: put the items in so many groups, for agg-ucb.",
    ),
    click.option(
        "--map",
        metavar="ROLE=COLUMN",
        multiple=True,
        callback=lambda *given: parse_mapping(*given) or None,
        help="Fair ratings or a search: SOURCE's columns, as in action=book,reward=points.",
    ),
)
