"""Whether the true labels of a judged log look like a random sample of its rows."""

from collections.abc import Iterator
from statistics import NormalDist

import numpy as np

from nbreplay.arrays import Floats
from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.data.rewards.judge import Scored
from nbreplay.errors import InputError

_FALSE_ALARM = 1e-4
_PARTS, _ACTIONS, _FEATURES, _BUCKETS = 5, 20, 512, 1024


def require_random_labels(log: Log) -> None:
    if fault := about_labels(log):
        raise InputError(f"{log.name}: {fault}")


def about_labels(log: Log) -> str | None:
    """A sentence on the way in which the labelled rows differ most, if chance cannot explain it.

    With right weights w, which are 0 without a label, Σ (w − 1)·x has the mean 0 for whatever x
    a row has. It takes a pass. Labels that were picked by the true reward alone cannot be seen.
    """
    correction = log.correction
    if correction is None or correction.labels == correction.rows:
        return None
    names = list(_names(log))
    sample = np.vstack([_figures(log, each) for each in log.sample(logged_only=True)])
    centre, spread = sample.mean(axis=0), sample.std(axis=0)
    centre[1], spread[1] = centre[0], spread[0]
    surplus, squares = np.zeros((_BUCKETS, len(names))), np.zeros(len(names))
    for batch in log.batches(features=log.layout.has_context, logged_only=True):
        values = ((_figures(log, batch) - centre) / np.where(spread > 0, spread, 1)).clip(-30, 30)
        values[:, 1] = values[:, 1] ** 2 - 1
        weight = correction.scale * Scored.of(batch.frame, log.layout).weight
        np.add.at(surplus, batch.unit % _BUCKETS, (weight - 1)[:, None] * values)
        squares += np.square(values).sum(axis=0)
    # The first variance holds where a user's rows are labelled together, and the second where a
    # small group has no label by chance.
    between = np.square(surplus - surplus.sum(axis=0) / _BUCKETS).sum(axis=0)
    variance = np.maximum(between, (correction.largest_weight - 1) * squares)
    scores = np.abs(surplus.sum(axis=0)) / np.sqrt(np.maximum(variance, 1e-12))
    if scores.max() < NormalDist().inv_cdf(1 - _FALSE_ALARM / 2 / len(names)):
        return None
    weights = log.layout.get("label_weight")
    remedy = f"Check the weights in {weights!r}"
    if not weights:
        remedy = "Label rows at random, or give 1 over each label's probability with --map "
        remedy += "label_weight=COLUMN"
    return (
        f"the labels in {log.layout.get('reward')!r} are not a random sample of the rows. They "
        f"differ in {names[int(scores.argmax())]}, by {scores.max():.0f} standard errors, so they "
        f"cannot correct the judge. {remedy}."
    )


def _names(log: Log) -> Iterator[str]:
    yield from ("the judge's score", "how extreme the judge's score is", "the propensity")
    yield from ["their place in the log"] * _PARTS
    for action in log.statistics.most_played(_ACTIONS).tolist():
        yield f"how often the action is {log.actions.ids[action]!r}"
    if log.layout.has_context:
        yield from (f"the feature {name!r}" for name in log.context_names[:_FEATURES])


def _figures(log: Log, batch: Batch) -> Floats:
    """[n, names]. The second is squared once it has been standardised."""
    score = Scored.of(batch.frame, log.layout).score
    part = batch.row[:, None] * _PARTS // log.statistics.rows == np.arange(_PARTS)
    played = batch.action[:, None] == log.statistics.most_played(_ACTIONS)
    context = batch.context[:, : _FEATURES if log.layout.has_context else 0]
    return np.column_stack([score, score, np.nan_to_num(batch.propensity), part, played, context])
