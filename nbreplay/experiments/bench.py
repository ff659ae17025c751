"""`bench`: what do these policies earn online, in a world whose rewards are known?"""

import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from nbreplay.charts import check_picture
from nbreplay.data.simulators.simulate import input_files, requested
from nbreplay.errors import require, require_choice
from nbreplay.experiments.online import random_starts
from nbreplay.experiments.result import Experiment
from nbreplay.experiments.schedule import Schedule, curve_rounds
from nbreplay.experiments.summary import summarise
from nbreplay.experiments.tuning import settings_to_try
from nbreplay.experiments.worlds import PLAYABLE, WrittenWorld
from nbreplay.policies.naming import with_reference
from nbreplay.policies.specs import parse_specs
from nbreplay.replay.execution.processes import ProcessWorkers
from nbreplay.replay.options import MAX_REPEATS, Options
from nbreplay.replay.progress import progress_bar
from nbreplay.replay.trace.origins import inputs_of
from nbreplay.storage.arguments import plain_arguments
from nbreplay.storage.guard import guard_outputs
from nbreplay.storage.paths import PathLike

_MOST_ROUNDS = 10_000_000
WORLD_OPTIONS = (
    *("actions", "dim", "users", "rewards", "mean_reward", "label", "text", "clusters", "opposite"),
    *("world", "activity", "jitter", "graphs", "like", "visits", "item_groups", "map"),
    "sharpness",
)


@plain_arguments
def bench(
    kind: str,
    policies: Any,
    *,
    source: Any = None,
    rounds: int | None = None,
    seeds: int = 5,
    seed: int = 0,
    against: Any = None,
    tune: int | None = None,
    grid: Mapping[str, Sequence[Any]] | None = None,
    tuning_seeds: int = 2,
    delay: int = 0,
    device: str = "cpu",
    jobs: int = 1,
    plot: PathLike | None = None,
    progress: bool = False,
    **world: Any,
) -> Experiment:
    """Let policies play online, each in the same worlds, and compare what they earn.

    Args:
        kind, source, world: as for `simulate`. Ratings are always the fair ones.
        policies: as for `evaluate`.
        rounds: of each seed. By default 10,000, or every example once if there are fewer, or all
            the visits that the ratings allow. A search has 100.
        seeds, seed: how many worlds are drawn, and the seed of the first.
        against: the policy that the others are compared with. By default it is the first.
        tune: how many settings each policy may try on `tuning_seeds` further seeds, its own
            included. The others are drawn from `grid`, or else from usual values.
        delay: how many rounds later a reward arrives.
        jobs: worker processes. Only the times depend on them.
        plot: a figure to write, .svg, .png or .pdf.

    Examples:
        >>> found = nbreplay.bench("linear", ["uniform", "linucb"], rounds=2000, dim=4)
        >>> found.results[1].verdict
        'better'
    """
    require_choice("world", kind, PLAYABLE)
    for name in world:
        require_choice("keyword", name, WORLD_OPTIONS)
    options = Options.of(seed=seed, delay=delay, device=device, jobs=jobs)
    _check_counts(rounds=rounds, seeds=seeds, tune=tune, tuning_seeds=tuning_seeds)
    require(tune is not None or not grid, "--grid needs --tune SETTINGS.")
    require(
        not delay or kind not in ("preferences", "search"),
        f"--delay is not for `bench {kind}`. Let a policy wait with its own update_every.",
    )
    given = {"source": source, "rows": rounds, "fair": kind == "ratings", "seed": seed}
    request = requested(kind, given | world, online=True)
    specs, reference = parse_specs(policies), 0
    require(bool(specs), "name at least one --policy. `nbreplay policies` lists them.")
    if against is not None:
        specs, reference = with_reference(specs, against)
    if plot is not None:
        check_picture(plot)
        code = inputs_of(None, [spec.given for spec in specs], options)
        guard_outputs([plot], [*input_files(request), *code])
    settings = settings_to_try(specs, grid, tune, seed) if tune else [[spec] for spec in specs]
    judging = range(seed, seed + seeds)
    tuning = range(judging.stop, judging.stop + (tuning_seeds if tune else 0))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        workers = stack.enter_context(closing(ProcessWorkers(jobs))) if jobs > 1 else None
        tries = sum(len(each) for each in settings if len(each) > 1)
        begin = stack.enter_context(progress_bar(progress, "Playing"))
        advance = begin((len(specs) + 1) * seeds + (tries + 1) * len(tuning))
        schedule = Schedule(request, folder, workers, advance, delay, device)
        tried = (
            schedule.tune(settings, schedule.worlds(tuning, specs)) if tuning else [{}] * len(specs)
        )
        chosen = [
            max(each, key=lambda spec: rewards.get(spec.label, 0))
            for each, rewards in zip(settings, tried, strict=True)
        ]
        worlds = schedule.worlds(judging, specs)
        trials = schedule.trials(chosen, worlds)
    results = [
        summarise((spec.label, own.label), rewards, each, trials[reference], curve_rounds(worlds))
        for spec, own, rewards, each in zip(specs, chosen, tried, trials, strict=True)
    ]
    found = Experiment(
        world=f"{kind} ({Path(source).name})" if isinstance(source, str | os.PathLike) else kind,
        seeds=list(judging),
        tuning_seeds=list(tuning),
        rounds=[each.rounds for each in worlds],
        reference=specs[reference].label,
        results=results,
        notes=_notes(worlds),
    )
    if plot is not None:
        found.plot().save(plot)
    return found


def _check_counts(**counts: int | None) -> None:
    for name, count in counts.items():
        most = _MOST_ROUNDS if name == "rounds" else MAX_REPEATS
        require(
            count is None or (isinstance(count, int) and 1 <= count <= most),
            f"--{name.replace('_', '-')} must be a whole number from 1 to {most:,}.",
        )


def _notes(worlds: Sequence[WrittenWorld]) -> list[str]:
    first = worlds[0]
    differ = any(each.notes != first.notes for each in worlds)
    notes = [f"Seed {first.seed}: " * differ + note for note in first.notes]
    if first.kind == "preferences":
        notes.append(
            "A round is one pair. The reward is how often the policy's best guess would beat "
            "another candidate, and its pairs count only by what it learns from them."
        )
    if first.kind == "search":
        notes.append(
            f"Under each seed, all policies start from the same {random_starts(first)} random "
            "evaluations. The seeds differ in those, and not in the actions."
        )
    if first.offers and first.users:
        notes.append(
            "No policy is offered what it has played for that user, so a better one is left with "
            "worse candidates. Compare mean rewards, and not regrets."
        )
    return notes
