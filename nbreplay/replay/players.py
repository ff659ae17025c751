"""A started policy, and the path by which it goes through a batch."""

import numpy as np

from nbreplay.data.arrays import Ints, frozen
from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.policies.choices import sample, to_clusters, to_scores
from nbreplay.policies.compiled import CompiledPolicy
from nbreplay.policies.fixed import FixedPolicy
from nbreplay.policies.protocol import Feedback, Learner, Rounds, Setup
from nbreplay.policies.sampler import Decisions, Plan
from nbreplay.policies.specs import Spec, blaming

_TILE = 32


def make_setup(log: Log, seed: int, warm: Log | None = None) -> Setup:
    """A warm-start log knows all of the evaluated log's actions and users, and perhaps more."""
    widest = warm or log
    return Setup(
        actions=widest.actions.ids.to_list(),
        users=len(widest.users or ()),
        context_width=log.context_width,
        arm_width=log.arm_width,
        _seed=seed,
        _rows=log.survey.rows + (warm.survey.rows if warm else 0),
        _most_candidates=log.catalog.most_candidates,
        _item_width=log.items.shape[1],
        _has_context=log.layout.has_context and log.layout.features != (),
        _has_constant=log.catalog.has_constant,
        _scalings=lambda: log.scalings,
    )


class Player:
    def __init__(self, spec: Spec, log: Log, seed: int, warm: Log | None = None) -> None:
        self.label, self.seed = spec.label, seed
        setup = None
        if spec.learns:
            log.require_features(spec.label)
            setup = make_setup(log, seed, warm)
        with blaming(self.label):
            self.policy = spec.make()
            self.policy.start(setup or log)  # type: ignore[arg-type]
        self.fixed = self.policy if isinstance(self.policy, FixedPolicy) else None

    @property
    def knows_all_actions(self) -> bool:
        return self.fixed is None or self.fixed.knows_all_actions

    @property
    def remarks(self) -> tuple[str, ...]:
        """What the user should be told about how the policy reads this log."""
        return self.fixed.remarks if self.fixed else getattr(self.policy, "_remarks", ())

    @property
    def has_clusters(self) -> bool:
        return callable(getattr(self.policy, "cluster", None))

    def play(self, batch: Batch, plan: Plan, explained: bool = False) -> Decisions:
        explained &= self.fixed is None or self.fixed.has_scores
        out = Decisions.empty(len(batch), batch.candidates.shape[1] * plan.weigh, explained)
        with blaming(self.label, batch):
            if isinstance(self.policy, FixedPolicy):
                self.policy.decide(batch, plan, out)
            elif isinstance(self.policy, CompiledPolicy):
                self.policy.replay(Rounds._of(batch), batch.reward, plan, out)
            else:
                _play_blocks(self.policy, batch, plan, out)
        return out

    def teach(self, batch: Batch, rows: Ints) -> None:
        """Learn from rows without being scored on them."""
        if not isinstance(self.policy, FixedPolicy):
            with blaming(self.label, batch):
                _teach(self.policy, batch, rows)


def _teach(policy: Learner, batch: Batch, rows: Ints) -> None:
    # A policy that does not say how long it can wait is taught one impression at a time.
    lessons = [rows]
    if len(rows) > 1 and not (isinstance(policy, CompiledPolicy) or hasattr(policy, "_patience")):
        lessons = np.split(rows, np.flatnonzero(np.diff(batch.first_row[rows])) + 1)
    for some in filter(len, lessons):
        outcomes = frozen(batch.logged[some]), frozen(batch.reward[some])
        policy.learn(Feedback(Rounds._of(batch, some), *outcomes))


def _play_blocks(policy: Learner, batch: Batch, plan: Plan, out: Decisions) -> None:
    """Score a tile of rows at once, and keep the scores up to the row that brings an update.

    Matrix products round differently at different shapes, so a tile always has the same shape
    and starts at a multiple of its length; where the batch ends first, its last row is repeated.
    """
    n, width = batch.candidates.shape
    tile, patience = getattr(policy, "_tile", _TILE), getattr(policy, "_patience", lambda: 1)
    next_scored = np.append(np.flatnonzero(plan.scored | plan.taught), n)
    row, waiting, awaited = 0, 0, patience()
    while row < n:
        if awaited:
            row = int(next_scored[next_scored.searchsorted(row)])
            if row == n:
                break
        first = row - int(batch.row[row]) % tile
        whole = first >= 0 and first + tile <= n
        rows = (
            slice(first, first + tile) if whole else np.arange(first, first + tile).clip(0, n - 1)
        )
        rounds, end = Rounds._of(batch, rows), min(first + tile, n)
        scores = to_scores(policy.choose(rounds), tile, width)
        if out.estimates.shape[1] and callable(cluster := getattr(policy, "cluster", None)):
            out.cluster[row:end] = to_clusters(cluster(rounds), tile)[row - first : end - first]
        row, awaited = sample(scores, -first, plan, out, row, end, awaited)
        if not awaited and plan.due[row - 1] < row:
            _teach(policy, batch, _taught(plan, out, waiting, row))
            waiting, awaited = row, patience()
    _teach(policy, batch, _taught(plan, out, waiting, n))


def _taught(plan: Plan, out: Decisions, start: int, end: int) -> Ints:
    return start + np.flatnonzero(out.accepted[start:end] | plan.taught[start:end])
