"""`monitor`: add a log's new files to the stored sums, and judge all rows so far."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from nbreplay.data.schema.roles import find_column
from nbreplay.errors import InputError, listing, require
from nbreplay.estimators.intervals import Range
from nbreplay.estimators.intervals import reward_range as checked_range
from nbreplay.monitoring.arrivals import Arrivals, Window
from nbreplay.monitoring.identity import identity_of, require_same
from nbreplay.monitoring.page import page_of
from nbreplay.monitoring.result import Monitored
from nbreplay.monitoring.sequences import bound_of
from nbreplay.monitoring.state import State, locked, read_state, state_output, write_state
from nbreplay.monitoring.step import Stepper
from nbreplay.monitoring.summary import summarise
from nbreplay.monitoring.verdicts import Judge
from nbreplay.policies.specs import parse_specs
from nbreplay.replay.guardrails import EXIT_CODES, UNDECIDED, Guardrail, metric_of
from nbreplay.replay.options import MAX_HORIZON, Options
from nbreplay.replay.progress import Begin, progress_bar
from nbreplay.replay.results.standings import LOGGED
from nbreplay.replay.setup.start import resolve_frozen
from nbreplay.replay.trace.origins import inputs_of
from nbreplay.storage.arguments import plain_arguments
from nbreplay.storage.atomic import whole_or_absent
from nbreplay.storage.formats import require_storable
from nbreplay.storage.guard import guard_outputs
from nbreplay.storage.paths import PathLike

_OWN = (
    *("log", "policies", "state", "max_weight", "reward_range", "margin", "window"),
    *("warm_start", "horizon", "html", "progress"),
)
"""The arguments that are no options of an evaluation."""


@plain_arguments
def monitor(
    log: Any,
    policies: Any = (),
    *,
    against: Any = LOGGED,
    state: PathLike,
    max_weight: float | None = None,
    reward_range: tuple[float, float] | None = None,
    margin: float = 0.0,
    window: str | float | None = None,
    warm_start: Any = None,
    horizon: int | None = None,
    html: PathLike | None = None,
    decisions: Any = None,
    load_policy: Any = None,
    greedy: bool = False,
    floor: float = 0.0,
    temperature: float | None = None,
    metrics: Sequence[str] | None = None,
    guardrails: Mapping[str, float] | Sequence[str] | None = None,
    action_cost: Mapping[Any, float] | None = None,
    map: Mapping[str, str] | None = None,
    features: Sequence[str] | None = None,
    items: Any = None,
    logging: str | None = None,
    logging_temperature: float | None = None,
    where: str | None = None,
    on_invalid: str = "stop",
    user_key: Sequence[str] | None = None,
    continuous: tuple[float, float] | None = None,
    all_items: bool = False,
    unit_cost: Mapping[Any, float] | None = None,
    price: float = 1.0,
    progress: bool = False,
) -> Monitored:
    """Add the log's new files to the state, and give intervals that hold at all looks at once.

    The arguments that are not explained here are those of `evaluate`. Loaded policies are frozen.

    Args:
        log: all files so far, or only the new ones. A table in memory counts as one file.
        state: a folder for the sums. It changes only if the whole call succeeds.
        max_weight: a bound on the importance weights, such as 1 over the logger's smallest possible
            propensity. Without it the intervals are far wider.
        reward_range: the possible rewards; by default 0 to 1. Later calls may leave both out.
        margin: the share of the reference's value that a policy may lose, and still pass.
        window: how long a reward may take, such as "2h". A file waits until that has passed.
        warm_start: an earlier log, which trains the reward model and is not counted.
        horizon: the rows near which the intervals are to be narrowest, as `warm_start` suggests.
        html: a file for a page with the sequences over time.

    Raises:
        InputError: with the cause and a remedy. The state then stays as it was.

    Examples:
        >>> log = nbreplay.simulate("linear", "log.parquet", rows=2000, actions=3, dim=4).path
        >>> found = nbreplay.monitor(log, "constant,action=0", state="watching", max_weight=3)
        >>> found.new_rows
        2000
        >>> nbreplay.monitor(log, "constant,action=0", state="watching").new_rows
        0
    """
    keywords = {name: value for name, value in locals().items() if name not in _OWN}
    keywords["against"] = LOGGED if against is None else against
    options = Options.of(**keywords, estimators=("ips",))
    rewards = _checked(max_weight, reward_range, margin, warm_start, horizon)
    waiting = None if window is None else Window.parse(window)
    specs, reference = resolve_frozen(parse_specs(policies), options, "monitor")
    identity = identity_of(
        specs,
        options,
        against=f"policy {reference + 1}",
        metrics=_distinct(options.log.metrics or ()),
        window=waiting and waiting.length,
    )
    stepper = Stepper(policies, replace(options, learning=replace(options.learning, frozen=True)))
    guard_outputs([state_output(state), html], [inputs_of(log, policies, options), warm_start])
    with locked(state), progress_bar(progress, "Adding the new rows") as begin:
        if stored := read_state(state):
            _require_same_bounds(stored, max_weight, rewards)
            require_same(stored.record.identity, identity)
        kept = stored or State.new(identity, max_weight, rewards or Range(0.0, 1.0), reference)
        if stored is None and warm_start is not None:
            _warm_up(kept, warm_start, stepper, waiting, horizon, begin)
        rows_before, files_before = kept.record.rows, kept.files["place"]
        arrivals = _add(kept, log, stepper, waiting, begin)
        blank = Monitored(
            verdict=UNDECIDED,
            exit_code=EXIT_CODES[UNDECIDED],
            rows=kept.record.rows,
            new_rows=kept.record.rows - rows_before,
            waiting_rows=arrivals.waiting_rows,
            reference=specs[reference].label,
            margin=float(margin),
            max_weight=kept.record.max_weight,
            reward_range=list(kept.record.reward_range),
            warnings=arrivals.remarks,
        )
        found = summarise(blank, Judge(kept, margin, _guardrails(kept, options)))
        if html is not None:
            with whole_or_absent(html) as draft:
                draft.write_text(page_of(found), "utf-8")
        if kept.actions is not None and not kept.files["place"].equals(files_before):
            require_storable("a name", kept.record)
            write_state(state, kept)
    return found


def _checked(
    max_weight: Any, limits: Any, margin: Any, warm_start: Any, horizon: Any
) -> Range | None:
    """Gives the stated range."""
    require(
        max_weight is None or (isinstance(max_weight, int | float) and 1 <= max_weight < math.inf),
        "--max-weight must be a number from 1, such as 1 over the smallest possible propensity.",
    )
    require(
        isinstance(margin, int | float) and 0 <= margin < 1,
        "--margin must be a share, such as 0.02.",
    )
    if horizon is not None:
        is_count = isinstance(horizon, int | float) and 1 <= horizon <= MAX_HORIZON
        require(is_count, f"--horizon must be a number of rows, from 1 to {MAX_HORIZON:,}.")
        require(warm_start is not None, "--horizon needs an earlier log. Give it as --warm-start.")
    if (stated := Options.of(reward_range=limits).estimation.reward_range) is None:
        return None
    require(all(isinstance(e, int | float) for e in stated), "reward_range must be two numbers.")
    return checked_range(stated[0], stated[0], False, stated)


def _distinct(metrics: Sequence[str]) -> list[str]:
    """A guardrail names its metric once more, without its limits."""
    return sorted(set(metrics) - {text.rpartition("=")[0] for text in metrics})


def _require_same_bounds(state: State, max_weight: float | None, rewards: Range | None) -> None:
    record = state.record
    stated = {"--max-weight": (record.max_weight, max_weight)}
    for flag, (was, now) in (stated | {"--reward-range": (record.reward_range, rewards)}).items():
        if now not in (None, was):
            raise InputError(
                f"{flag} has changed since the monitor began, when it was {_shown(was)}. A bound "
                "must be fixed before the rows are seen. Leave it out, or start a new --state."
            )


def _shown(bound: Any) -> str:
    if isinstance(bound, Range):
        return f"{bound.low:g} to {bound.high:g}"
    return "not given" if bound is None else f"{bound:g}"


def _add(state: State, log: Any, stepper: Stepper, window: Window | None, begin: Begin) -> Arrivals:
    arrivals, record = Arrivals(log, state, stepper.options.log, window), state.record
    advance = begin(sum(each.source.rows for each in arrivals.ready))
    for source, times in arrivals.steps():
        stepper.add(state, source, advance)
        record.times = record.times.joined(times) if record.times and times else times
    return arrivals


def _warm_up(
    state: State,
    log: Any,
    stepper: Stepper,
    window: Window | None,
    horizon: int | None,
    begin: Begin,
) -> None:
    """What stays of the earlier log is its model, its centres, its actions and its sketch."""
    earlier = replace(state, record=copy.deepcopy(state.record))
    # A window in plain numbers would keep its last file waiting for ever.
    _add(earlier, log, stepper, window if window and window.in_seconds else None, begin)
    old, record = earlier.record, state.record
    require(
        earlier.actions is not None, "--warm-start: --where or --window leaves none of its rows."
    )
    assert earlier.actions is not None
    growth = (horizon or 0) / old.rows
    record.means = {name: m.planned(bound_of(old, name), growth) for name, m in old.means.items()}
    record.features, record.rates = old.features, old.rates
    state.models, state.sketch = earlier.models, earlier.sketch
    state.actions = earlier.actions.with_columns(pl.exclude("id", "played") * 0)


def _guardrails(state: State, options: Options) -> dict[str, Guardrail]:
    found = {}
    for text, margin in (options.estimation.guardrails or {}).items() if state.record.rows else ():
        name = find_column(metric_of(text), state.record.metrics)
        require(
            name is not None, f"--guardrail {text}: name one of {listing(state.record.metrics)}."
        )
        found[str(name)] = Guardrail.of(text, margin)
    return found
