"""From a finished pass to its result."""

from collections.abc import Sequence
from statistics import fmean

from nbreplay.estimators import warnings
from nbreplay.estimators.intervals import combine
from nbreplay.policies.specs import settings
from nbreplay.replay.engine import Engine, Run
from nbreplay.replay.result import LogSummary, PolicyResult, Result

_LARGEST_USER_SHARE = 0.05


def summarise(engine: Engine) -> Result:
    notes, options = [], engine.settings
    if options.repeats == 1 and any(repeats[0].player.fixed is None for repeats in engine.runs):
        notes.append(
            "With one repeat, an interval covers this run's path and leaves out the learner's "
            "luck; --repeats 5 takes that in."
        )
    results = [_policy(engine, repeats) for repeats in engine.runs]
    return Result(_log(engine), results, options.seed, options.repeats, notes)


def _log(engine: Engine) -> LogSummary:
    log, survey = engine.log, engine.log.survey
    found = log.warnings() + (engine.warm.warnings() if engine.warm else [])
    if log.users and (share := engine.user_events.max() / survey.events) > _LARGEST_USER_SHARE:
        found.append(
            f"The user {log.users.ids[int(engine.user_events.argmax())]!r} has {share:.0%} of the "
            "rows, so the intervals may be too narrow. Use a log with more users, or leave out "
            "bots and shared ids with --where."
        )
    logger = combine([engine.logger.result("snips")], engine.rewards)
    return LogSummary(
        name=log.name,
        rows=survey.rows,
        actions=len(log.catalog.actions),
        users=len(log.users) if log.users else None,
        mean_reward=survey.mean_reward,
        low=logger.low,
        high=logger.high,
        reward_range=list(engine.rewards),
        skipped=dict(survey.skipped),
        warnings=found,
    )


def _policy(engine: Engine, runs: Sequence[Run]) -> PolicyResult:
    options, rewards, survey = engine.settings, engine.rewards, engine.log.survey
    player, tallies = runs[0].player, [run.tally for run in runs]
    supported = all(tally.supported for tally in tallies)
    estimates = {
        name: combine([tally.result(name) for tally in tallies if supported], rewards)
        for name in options.estimators
    }
    headline = next((name for name, e in estimates.items() if e.value is not None), None)
    value = estimates[headline].value if headline else None
    accepted = round(fmean(tally.accepted for tally in tallies))
    found = [
        *player.remarks,
        *warnings.about_support(tallies, rewards),
    ]
    if supported and not all(tally.never_matched for tally in tallies):
        starved = player.fixed is None and options.learn_from == "accepted"
        if starved or "replay" in estimates:
            found += warnings.about_acceptance(tallies, survey.rows, starved)
        if engine.acceptance.constant > survey.smallest_propensity:
            found += warnings.about_missing_mass(tallies, rewards)
        found += [*warnings.about_weights(tallies), *warnings.about_estimates(estimates, rewards)]
    base = survey.mean_reward
    return PolicyResult(
        policy=player.label,
        parameters=settings(player.policy),
        question=_question(engine, player.fixed is None, accepted),
        estimator=headline,
        lift=(value - base) / abs(base) if value is not None and base else None,
        accepted=accepted,
        effective_sample_size=(
            fmean(tally.weights.effective_size for tally in tallies) if tallies[0].weighs else None
        ),
        unsupported=fmean(tally.unsupported_share for tally in tallies),
        estimates=estimates,
        warnings=found,
    )


def _question(engine: Engine, learns: bool, accepted: int) -> str:
    if not learns:
        return "the mean reward on this log's traffic"
    warm = (
        f", after it learned from the {engine.warm.survey.rows:,} rows of {engine.warm.name}"
        if engine.warm
        else ""
    )
    if engine.settings.learn_from == "all":
        return (
            "the mean reward of a model that is retrained on the logger's traffic as it "
            f"arrives{warm}; its own exploration earns it nothing"
        )
    if not accepted:
        return f"the mean reward at the start{warm}, since replay accepted no row to learn from"
    return f"the mean reward over the first rounds online, as many as were accepted{warm}"
