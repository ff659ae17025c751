"""`check`: judge each policy against its baseline, or record the baselines."""

from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from nbreplay.data.reading.user_key import with_unsorted_key
from nbreplay.data.schema.roles import EarlierLogOptions
from nbreplay.data.sources.fingerprint import column_digests
from nbreplay.errors import InputError, require, require_choice
from nbreplay.estimators.catalogue.weighting import CATEGORY
from nbreplay.estimators.slates.position_bias import POSITION
from nbreplay.estimators.warnings import weights_are_off
from nbreplay.gate import baseline as stored
from nbreplay.gate import compatibility
from nbreplay.gate.config import GateConfig, read_config
from nbreplay.gate.judged import judged_spec
from nbreplay.gate.outcome import Outcome
from nbreplay.gate.pairing import Pairing
from nbreplay.gate.result import GateResult, as_junit, as_markdown
from nbreplay.gate.segments import Segments
from nbreplay.gate.verdict import judge
from nbreplay.replay.engine.loop import Engine
from nbreplay.replay.engine.outcomes import REWARD
from nbreplay.replay.evaluation import Evaluation
from nbreplay.replay.options import Options
from nbreplay.replay.progress import progress_bar
from nbreplay.replay.results.records import PolicyResult
from nbreplay.replay.results.values import PolicyValues
from nbreplay.storage.arguments import plain_arguments
from nbreplay.storage.atomic import whole_or_absent
from nbreplay.storage.guard import guard_outputs
from nbreplay.storage.inputs import files_in_specs, local_inputs
from nbreplay.storage.paths import PathLike

_LEARNER_REPEATS = 5


@plain_arguments
def check(
    config: PathLike | None = None,
    *,
    names: Sequence[str] = (),
    update: bool = False,
    exact: bool = False,
    decisions: PathLike | None = None,
    junit: PathLike | None = None,
    markdown: PathLike | None = None,
    progress: bool = False,
) -> GateResult:
    """Run the gate, which says whether a policy has become worse than its recorded baseline.

    While the checks run, the configuration file's folder is the current one.

    Args:
        config: by default the nearest nbreplay.toml, or pyproject.toml with [tool.nbreplay].
        names: only these checks.
        update: record the baselines. None is written unless all can be.
        exact: fail on any changed decision, whatever the checks say.
        decisions: a model's output, to judge in place of the one check's policy.
        junit, markdown: files to write the outcome to as well.

    Raises:
        InputError: for a changed log, other settings or a missing baseline, among others.

    Examples:
        >>> log = nbreplay.simulate("linear", "log.parquet", rows=2000, actions=3, dim=4).path
        >>> keys = 'name="a", log="log.parquet", policy="uniform", baseline="baseline"'
        >>> from pathlib import Path
        >>> _ = Path("nbreplay.toml").write_text(f"check = [{{{keys}}}]")
        >>> recorded = nbreplay.check(update=True)
        >>> nbreplay.check().verdict
        'pass'
    """
    path, configured = read_config(config)
    for name in (names := [names] if isinstance(names, str) else names):
        require_choice("check", name, [each.name for each in configured])
    checks = [each for each in configured if each.name in names or not names]
    if exact:
        checks = [msgspec.structs.replace(each, exact=True) for each in checks]
    if decisions is not None:
        require(len(checks) == 1, "--decisions is for one check. Name it: nbreplay check NAME.")
        given = str(Path(decisions).resolve())
        checks = [msgspec.structs.replace(checks[0], policy=None, decisions=given)]
    outputs = [(file, form) for file, form in ((junit, as_junit), (markdown, as_markdown)) if file]
    if outputs or update:
        files = [file for file, _ in outputs]
        _guard(path, [*configured, *checks], checks if update else [], files)
    with chdir(path.parent):
        found = run_checks(checks, update, progress)
    for file, form in outputs:
        with whole_or_absent(file) as draft:
            draft.write_text(form(found), "utf-8")
    return found


def _guard(
    config: Path, every: Sequence[GateConfig], updated: Sequence[GateConfig], files: list[PathLike]
) -> None:
    """The inputs and baselines of all checks are spared, also of those that are not run."""
    home = config.parent
    replaced = {(home / each.baseline).resolve(): home / each.baseline for each in updated}
    inputs = [config]
    for each in every:
        inputs += _inputs(each, home)
        if (baseline := home / each.baseline).resolve() not in replaced:
            inputs += [baseline / entry for entry in stored.ENTRIES]
    guard_outputs([*files, *map(stored.baseline_output, replaced.values())], inputs)


def run_checks(checks: Sequence[GateConfig], update: bool, progress: bool = False) -> GateResult:
    places = [Path(each.baseline).resolve() for each in checks]
    require(
        not update or len(set(places)) == len(places),
        "two checks share a baseline. Name the one to record: `nbreplay check NAME --update`.",
    )
    before: list[stored.Baseline | None] = []
    for each in checks:
        with _naming(each):
            if update:
                guard_outputs([stored.baseline_output(each.baseline)], _inputs(each, Path()))
            before.append(None if update else stored.read_baseline(each.baseline))
    done = []
    for each, baseline in zip(checks, before, strict=True):
        with _naming(each):
            done.append(_run(each, baseline, progress))
    if not update:
        return GateResult([outcome for outcome, _ in done])
    verdicts = [
        stored.write_baseline(c.baseline, new) for c, (_, new) in zip(checks, done, strict=True)
    ]
    return GateResult([replace(o, verdict=v) for (o, _), v in zip(done, verdicts, strict=True)])


def _run(
    check: GateConfig, before: stored.Baseline | None, progress: bool
) -> tuple[Outcome, stored.Baseline]:
    given = any(
        e is not None for e in (check.policy, check.decisions, check.options.get("load_policy"))
    )
    saves = "save_policy" in check.options
    require(not saves, "a check saves nothing. Use `evaluate --save-policy`.")
    require("horizon" not in check.options, "a check judges no simulated rounds. Drop `horizon`.")
    require(given, "it has no policy. Give it one, or a model's output with --decisions FILE.")
    spec = judged_spec(check)
    usual = _LEARNER_REPEATS if spec.learns_online else 1
    usual = before.about.repeats if before and before.about.learns else usual
    options = Options.of(**{"repeats": usual} | check.options)
    if before and not before.about.sorted_key:
        options = replace(options, log=with_unsorted_key(options.log))
    if before and compatibility.READING not in before.about.settings:
        options = replace(options, log=EarlierLogOptions(**vars(options.log)))
    evaluation = Evaluation(check.log, check.policy, options, [spec], detailed=True)
    with progress_bar(progress) as begin:
        columns = column_digests(evaluation.source)
        if before:
            compatibility.require_same_log(before.about, columns)
        engine = evaluation.engine
        require(
            engine.study.estimation.weighting.name != CATEGORY,
            f"{engine.settings.estimators[0].label} rests on an assumption that no log can prove, "
            "so it cannot decide a check. Put dr first in `estimators`.",
        )
        if before:
            compatibility.require_same_settings(before.about, engine)
        segments = Segments(engine.log, check.segments, check.users, options.output.clusters)
        pairing = Pairing(engine, before, segments)
        result = evaluation.run(begin, [pairing])
    own = result.results[0]
    now = _about(engine, own, pairing, columns)
    about_metrics = [
        f"{name}: {text}" for name in pairing.guarded for text in own.metrics[name].warnings
    ]
    outcome = Outcome(
        name=check.name,
        policy=spec.label,
        verdict="recorded",
        reasons=[],
        rows=now.rows,
        repeats=now.repeats,
        value=own.headline.value,
        warnings=[*result.log.warnings, *own.warnings, *about_metrics],
    )
    if before is None:
        require(
            now.value is not None or check.exact,
            "the log cannot speak for this policy, which has no support, so it cannot be a "
            "baseline. Use a log that explores its actions, or set exact = true.",
        )
    else:
        require(now.kept_rows == before.about.kept_rows, compatibility.OTHER_ROWS)
        outcome = judge(check, outcome, now, before.about, pairing, own, engine.study)
    return outcome, stored.Baseline(now, pairing.choices)


def _about(
    engine: Engine, result: PolicyResult, pairing: Pairing, columns: dict[str, str]
) -> stored.BaselineRecord:
    runs, value = engine.runs[0], result.headline.value
    return stored.BaselineRecord(
        format=stored.BASELINE_FORMAT,
        policy=result.policy,
        learns=runs[0].runner.learner is not None,
        draws=pairing.draws,
        value=None if value is None else float(f"{value:.6g}"),
        unsupported=float(f"{result.unsupported:.3g}") if result.bounds else 0.0,
        weights_off=weights_are_off([run.tally for run in runs]),
        rows=engine.log.statistics.rows,
        seed=engine.settings.learning.seed,
        repeats=engine.settings.learning.repeats,
        settings=compatibility.settings_of(engine),
        columns=columns,
        kept_rows=pairing.kept_rows,
        sorted_key=bool(engine.log.layout.user_key),
        decisions=pairing.choices.digest(),
        bias_gradients=_bias_gradients(engine, pairing),
    )


def _bias_gradients(engine: Engine, pairing: Pairing) -> dict[str, list[float]]:
    if (
        engine.study.estimation.weighting.name != POSITION
        or engine.settings.position_bias is not None
    ):
        return {}
    values = PolicyValues(engine, 0)
    return {
        name: [float(f"{slope:.4g}") for slope in values.bias_gradient(paired.outcomes)]
        for name, paired in ({REWARD: pairing.whole} | pairing.guarded).items()
    }


def _inputs(check: GateConfig, home: Path) -> list[Path]:
    files: list[Any] = [check.log, check.decisions, check.users]
    files += map(check.options.get, ("items", "warm_start", "load_policy", "user_graph"))
    specs = [check.policy, *map(check.options.get, ("against", "reward_model"))]
    return [*local_inputs(files, home), *files_in_specs(specs, home)]


@contextmanager
def _naming(check: GateConfig) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"check {check.name!r}: {error}") from error
