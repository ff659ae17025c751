"""What a result says about how few of the log's rounds exact replay speaks for."""

from nbreplay.data.reading.fit_sample import MOST_ROWS
from nbreplay.estimators.models.examples import WORLD_FOLDS
from nbreplay.replay.engine.loop import Engine
from nbreplay.replay.engine.runner import PolicyRunner

_SECONDS_TO_START, _SECONDS_A_FITTED_ROW, _SECONDS_A_CANDIDATE = 5.0, 1.5e-4, 2e-7


def about_rounds(engine: Engine) -> str | None:
    """The note for learners that were taught only the accepted rows."""
    study, rows = engine.study, engine.log.statistics.rows
    learners = [runner for runner in engine.first_repeats.values() if runner.learns]
    if not learners or study.rule.teaches_rejected_rows:
        return None
    note = (
        f"A learner's value here speaks for about its first {study.expected_accepted:,.0f} rounds, "
        f"of the log's {rows:,}."
    )
    if not study.estimation.weighting.of_actions:
        return note
    return (
        f"{note} --learn-from completed values all of them, and would take roughly "
        f"{_duration(_seconds(engine, learners))} on one core."
    )


def _seconds(engine: Engine, learners: list[PolicyRunner]) -> float:
    """From usual speeds and not from a clock, so that a result is the same every time."""
    rows, repeats = engine.log.statistics.rows, engine.settings.learning.repeats
    a_row = engine.log.shape.most_candidates * _SECONDS_A_CANDIDATE
    a_row += sum(runner.learner.seconds_a_round for runner in learners if runner.learner)
    fits = _SECONDS_TO_START + min(rows, MOST_ROWS) * _SECONDS_A_FITTED_ROW
    return fits + rows * a_row * (WORLD_FOLDS * repeats + 1)


def _duration(seconds: float) -> str:
    units = ((86400, "days"), (3600, "hours"), (60, "minutes"), (1, "seconds"))
    size, name = next((unit for unit in units if seconds >= 2 * unit[0]), units[-1])
    return f"{float(f'{seconds / size:.1g}'):,.0f} {name}"
