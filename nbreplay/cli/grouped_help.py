"""`--help` with the options under headings, and the everyday ones first."""

import click

EVERYDAY = "Everyday options"
_GROUPS = {
    EVERYDAY: "policy against decisions out force format help",
    "Reading the log": "map features items all-items where on-invalid logging logging-temperature "
    "continuous user-key user-graph",
    "Metrics and costs": "metric guardrail action-cost unit-cost price",
    "Estimating": "estimator reward-model reward-range temperature position-bias category "
    "model-error bandwidth seed repeats",
    "Learners": "learn-from horizon warm-start holdout holdout-by frozen greedy floor delay "
    "accept-quantile save-policy load-policy",
    "What the run keeps": "clusters explain-actions",
    "Long runs": "dry-run jobs scheduler device memory-limit resume checkpoint checkpoint-every",
}
_HEADING_OF = {f"--{flag}": title for title, flags in _GROUPS.items() for flag in flags.split()}


class GroupedCommand(click.Command):
    """A command with the options of `evaluate`. Those that are its own count as everyday ones."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups: dict[str, list[tuple[str, str]]] = {title: [] for title in _GROUPS}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx)):
                titles = (_HEADING_OF[flag] for flag in option.opts if flag in _HEADING_OF)
                groups[next(titles, EVERYDAY)].append(record)
        for title, records in groups.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)
