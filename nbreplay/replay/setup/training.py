"""Training on some rows and judging on others: a holdout, a warm start, and saved policies."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from nbreplay.data.features.encoding import Categories
from nbreplay.data.log import Log, NoRowsLeftError
from nbreplay.data.overlap import joined, share_rows, sketch
from nbreplay.data.reading.layout import laid_out
from nbreplay.data.schema.footer import stored_layout
from nbreplay.data.schema.roles import PROPENSITY_ROLES, ROLES, LogOptions, find_column
from nbreplay.data.schema.splits import Split
from nbreplay.data.source import ROW, Source
from nbreplay.data.sources.opening import open_source
from nbreplay.errors import InputError, listing, require, require_choice
from nbreplay.policies.fixed.basic import FixedPolicy
from nbreplay.policies.registry import built_in_name
from nbreplay.policies.saved import PolicyRecord, StoredPolicy, write_policies
from nbreplay.policies.specs import Spec, can_be_saved, policy_errors, settings
from nbreplay.policies.state import state_of
from nbreplay.replay.engine.runner import PolicyRunner
from nbreplay.replay.engine.seen import seen_in_training
from nbreplay.storage.array_file import Arrays
from nbreplay.storage.paths import PathLike

_NEEDED = ("action", "reward", "context", "user", "arm_features")
_INSTEAD_OF_REWARD = ("all_rewards", "winner")
_LONGER_LOG = "Use a longer log, or another share."
_OWN_ROWS = (
    "--warm-start holds rows of the evaluated log, so a policy would be judged on rewards that "
    "it has already seen. Warm-start from earlier rows, kept in another file."
)


def split(log: Log, share: float, by: str | None) -> tuple[Log, Log]:
    """The rows that are held out, and those to train on."""
    part, asked, remedy = holdout_split(log, share, by)
    held_out = open_side(log, part, asked, remedy)
    return held_out, open_side(log, replace(part, held_out=False), asked, remedy, like=held_out)


def holdout_split(log: Log, share: float, by: str | None) -> tuple[Split, str, str]:
    """The held-out side, with the reason and the remedy that `open_side` takes."""
    require(0 < share < 1, "--holdout must be between 0 and 1. To hold out 30%, say 0.3.")
    by = by or ("user" if log.users else "row")
    require_choice("--holdout-by", by, ("user", "row", "time"))
    require(
        by != "user" or log.users is not None,
        f"{log.name}: --holdout-by user needs users. Name their column with --map user=COLUMN.",
    )
    if by == "time":
        part = Split(True, None, share, _first_late_row(log, share))
    else:
        part = Split(True, log.layout.get("user" if by == "user" else "impression") or ROW, share)
    remedy = "Split by row, with --holdout-by row." if by == "user" else _LONGER_LOG
    return part, f"--holdout {share:g}", remedy


def open_side(
    log: Log, side: Split, asked: str, remedy: str = _LONGER_LOG, like: Log | None = None
) -> Log:
    """One side of a split of the log. If it is empty, the error names `asked`, its reason."""
    try:
        return Log(log.stored, log.options, splits=(*log.splits, side), like=like)
    except NoRowsLeftError as error:
        count, units = _units(log, side)
        raise InputError(
            f"{log.name}: {asked} leaves one side without rows, because there are too few {units} "
            f"to split ({count:,}). {remedy}"
        ) from error


def _units(log: Log, side: Split) -> tuple[int, str]:
    """How many things the split could have put on either side, and what they are."""
    if log.statistics.users is not None and side.column == log.layout.get("user"):
        return len(log.statistics.users), "users"
    if log.layout.get("impression") is None:
        return log.statistics.rows, "rows"
    starts = (
        batch.row == batch.first_row for batch in log.batches(features=False, logged_only=True)
    )
    return sum(int(each.sum()) for each in starts), "impressions"


def _first_late_row(log: Log, share: float) -> int:
    require(
        log.statistics.backwards is None,
        f"time runs backwards, first at {log.statistics.backwards}, so the log cannot be split by "
        "time. Order it with `nbreplay import table --sort`.",
    )
    for batch in log.batches(features=False, logged_only=True):
        if (late := batch.first_row >= (1 - share) * log.statistics.rows).any():
            return int(batch.frame[ROW][int(late.argmax())])
    return log.source.rows


def with_saved_features(source: Source, options: LogOptions, specs: Sequence[Spec]) -> LogOptions:
    """A log that names no features gets a loaded policy's, for the reward model's sake."""
    saved = [spec.saved.record.features for spec in specs if spec.saved]
    first = next(filter(None, saved), None)
    # Text that a saved policy knows as categories stays text, whatever it looks like.
    for part in (part for each in filter(None, saved) for part in each.context.parts):
        if isinstance(part, Categories) and not part.is_list:
            source.categories |= {find_column(part.name, source.schema) or part.name}
    if not first or not first.encoded or laid_out(source, options)[1].has_context:
        return options
    return replace(options, features=[part.name for part in first.context.parts])


def refuse_own_rows(runner: PolicyRunner, log: Log) -> None:
    if (saved := runner.spec.saved) and saved.trained_on:
        with policy_errors(runner.label):
            require(
                not share_rows(saved.trained_on, _sketch(runner, log)),
                f"{log.name} holds rows that it was trained on, so it would be judged on rewards "
                "that it has seen. Use other rows, or let --holdout split the log.",
            )


def require_something_to_save(specs: Sequence[Spec], path: PathLike) -> None:
    """Beside a learner, a policy that cannot be saved is only left out, with a warning."""
    left_out = [spec.label for spec in specs if not can_be_saved(spec)]
    require(
        not left_out or any(spec.learns for spec in specs),
        f"--save-policy {path}: {listing(left_out)} cannot be saved, since the file holds only "
        "policies that learn or are built in. Drop --save-policy, or add a policy that learns.",
    )


def require_state(runner: PolicyRunner) -> None:
    """A learner of the user's can be saved only if it keeps its `state` as arrays."""
    if runner.learner and runner.learner.owner is not runner.learner:
        with policy_errors(runner.label):
            state_of(runner.learner.owner)


def save_policies(
    path: PathLike, runners: Sequence[PolicyRunner], log: Log, warm: Log | None
) -> None:
    kept = [each for each in runners if can_be_saved(each.spec)]
    write_policies(path, [stored_policy(runner, log, warm) for runner in kept])


def stored_policy(runner: PolicyRunner, log: Log, warm: Log | None) -> StoredPolicy:
    policy, codebook, before = runner.policy, runner.codebook, runner.spec.saved
    name = None if policy.network else built_in_name(policy)
    seed, rows = (before.record.seed, before.record.rows) if before else (runner.seed, 0)
    warm = None if runner.traits.is_frozen else warm
    taught = [each for each in (warm, log if runner.learns else None) if each and codebook]
    record = PolicyRecord(
        label=runner.label,
        name=name,
        class_name=type(policy.owner).__name__,
        parameters=settings(policy),
        seed=seed,
        rows=rows + sum(each.statistics.rows for each in taught),
        features=codebook.features if codebook else None,
    )
    if isinstance(policy, FixedPolicy):
        return StoredPolicy(record, None, {}, {})
    runner.flush_delayed()
    trained_on = before.trained_on if before else {}
    for each in taught:
        new = _sketch(runner, each)
        trained_on = joined(trained_on, new) if trained_on else new
    assert codebook is not None
    seen = seen_in_training(codebook, before, taught)
    with policy_errors(runner.label):
        return StoredPolicy(record, codebook, state_of(policy), trained_on, seen)


def _sketch(runner: PolicyRunner, log: Log) -> Arrays:
    return sketch(log, runner.translate, runner.reads_in(log))


def open_warm_start(warm: Any, log: Log) -> Log:
    """It is read with the evaluated log's roles, features, items and encoding, and no filter."""
    source, layout = open_source(warm), log.own_layout
    shared = {file.resolve() for file in source.files} & {f.resolve() for f in log.source.files}
    require(not shared, f"{source.name}: {_OWN_ROWS}")
    roles = {role: layout.get(role) or "" for role in ROLES}
    roles = {
        r: c if r in _NEEDED or find_column(c, source.schema) else "" for r, c in roles.items()
    }
    roles |= dict.fromkeys((*PROPENSITY_ROLES, "logging_probs", "expected_rewards"), "")
    roles |= dict.fromkeys(("logger", "logger_propensities", "category_propensity"), "")
    if log.options.user_key:
        roles["user"] = ""
    if "reward" not in layout.stored_roles or stored_layout(source).named(_INSTEAD_OF_REWARD):
        roles = _with_own_outcomes(roles, log.options.roles, source)
    options = replace(
        log.options, map=roles, features=layout.features, items=None, where=None, user_graph=None
    )
    options = replace(options, logging_temperature=None, metrics=None, all_items=False)
    opened = Log(source, options, splits=log.splits, like=log, need_propensities=False)
    require(
        opened.shape.widths == log.shape.widths,
        f"{source.name}: its vectors have the lengths {opened.shape.widths}, and the evaluated "
        f"log's {log.shape.widths}. Warm-start from a log with the same features.",
    )
    sketches = (sketch(each, lambda batch: batch, ()) for each in (opened, log))
    require(not share_rows(*sketches), f"{source.name}: {_OWN_ROWS}")
    return opened


def _with_own_outcomes(
    roles: dict[str, str], mapped: Mapping[str, str], warm: Source
) -> dict[str, str]:
    """Where one of the two logs has no column of rewards, each says itself what its rows paid."""
    own = ("action", "reward", "candidates", "rival", *_INSTEAD_OF_REWARD)
    found = {role: column for role, column in roles.items() if role not in own}
    return found | {r: mapped[r] for r in own if find_column(mapped.get(r, ""), warm.schema)}
