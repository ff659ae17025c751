"""Small logs, and ways to look inside a run."""

import json
from contextlib import contextmanager, suppress
from itertools import count
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import nbreplay
from nbreplay.cli import main
from nbreplay.data.features.embedding import DEFAULT_MODEL
from nbreplay.data.log import Log
from nbreplay.data.schema.roles import LogOptions
from nbreplay.estimators.observations import ACTION
from nbreplay.estimators.registry import ESTIMATORS
from nbreplay.policies.protocol import Rounds
from nbreplay.policies.sampling.sampler import Decisions
from nbreplay.policies.specs import parse_specs
from nbreplay.replay.engine.feedback import Acceptance, AcceptedRows, AllRows
from nbreplay.replay.engine.runner import PolicyRunner
from nbreplay.replay.execution.checkpoint import Checkpoint
from tests.environment import SHARED

OF_SINGLE_ACTIONS = [
    name
    for name, kind in ESTIMATORS.items()
    if kind.weighting == ACTION and not (kind.by_slot or kind.by_logger or name == "auto")
]
EVERY_LEARNER = [
    policy["name"]
    + ",steps=2,minibatch=32" * any(each["name"] == "steps" for each in policy["parameters"])
    + ",neighbours=2,width=16" * (policy["name"] in ("mcnb", "gnb"))
    for policy in nbreplay.list_policies()
    if policy["learns"] and "dueling" not in policy["name"]
]
"""Those that learn from single actions' rewards."""
DUELING = ["dueling-ts", "neural-dueling-ts,networks=3,steps=2,minibatch=32,width=16"]


def shared(path):
    """A file of the public data or golden values that lie beside the checkout."""
    file = SHARED / path
    if not file.exists():
        pytest.skip(f"{path} is not in ../shared, which is kept outside the repository")
    return file


def needs_embedding_model():
    hub = pytest.importorskip("huggingface_hub", reason="the extra `embed` is not installed")
    try:
        hub.hf_hub_download(DEFAULT_MODEL, "config.json")
    except OSError:
        pytest.skip("the model hub cannot be reached")


def log_l(**columns):
    """For "always action 0", IPS is 1/2 and SNIPS is 8/13."""
    base = {"action": [0, 1, 0, 1], "propensity": [0.5, 0.25, 0.8, 0.5], "reward": [1, 0, 0, 1]}
    return pl.DataFrame(base | columns)


def random_log(rows=400, actions=3, dim=4, arm_dim=0, users=0, seed=0):
    """A uniform log with a linear signal."""
    rng = np.random.default_rng(seed)
    context, action = rng.normal(size=(rows, dim)), rng.integers(actions, size=rows)
    reward = context[np.arange(rows), action % dim] + rng.normal(size=rows)
    columns = {"context": context, "action": action, "propensity": np.full(rows, 1 / actions)}
    if arm_dim:
        columns["arm_features"] = arms = rng.normal(size=(rows, actions, arm_dim))
        reward += arms[np.arange(rows), action, 0]
    if users:
        columns["user"] = rng.integers(users, size=rows)
    return pl.DataFrame(columns | {"reward": reward})


def random_table(rows=1500, seed=0):
    """Every outcome. `small` is as good as `large` on easy prompts, at a tenth of the cost."""
    rng = np.random.default_rng(seed)
    hard, luck = rng.random(rows) < 0.4, rng.random(rows)
    rewards = np.column_stack([luck < 0.8, luck < np.where(hard, 0.3, 0.8)]).astype(float)
    tokens = rng.integers(50, 150, (rows, 1)) * [10.0, 1.0]
    table = pl.DataFrame({"hard": hard, "rewards": rewards, "tokens": tokens})
    return table.with_columns(candidates=["large", "small"])


TABLE = {"map": {"all_rewards": "rewards"}, "features": ["hard"]}
WITH_TOKENS = TABLE | {"map": {"all_rewards": "rewards", "costs": "tokens"}}
PAIRS = {"map": {"rival": "rival"}}
STRENGTHS = np.array([0.0, 0.5, 1.0, 2.0])


def random_pairs(rows=2000, seed=0, odds=(1, 1, 1, 1, 1, 1)):
    """Four actions of fixed strengths. `odds` are those of the six pairs, in sorted order."""
    rng, odds = np.random.default_rng(seed), np.divide(odds, sum(odds))
    drawn = rng.choice(6, rows, p=odds)
    action, rival = rng.permuted(np.transpose(np.triu_indices(4, 1))[drawn], axis=1).T
    won = rng.logistic(size=rows) < STRENGTHS[action] - STRENGTHS[rival]
    columns = {"action": action, "rival": rival, "reward": won, "propensity": odds[drawn]}
    return pl.DataFrame(columns)


def judged_log(rows=6000, seed=0, share=0.1):
    """The actions earn 0.6 and 0.4. The judge adds 0.3 to the second, and so prefers it."""
    rng = np.random.default_rng(seed)
    action = rng.integers(2, size=rows)
    truth = (rng.random(rows) < 0.6 - 0.2 * action).astype(float)
    score = truth + 0.3 * action + rng.normal(0, 0.1, rows)
    label = pl.Series(np.where(rng.random(rows) < share, truth, np.nan), nan_to_null=True)
    columns = {"action": action, "truth": truth, "score": score, "reward": label}
    return pl.DataFrame(columns).with_columns(propensity=0.5)


JUDGED = {"map": {"judge": "score"}}


def needs_clicks(spec):
    return str(spec).startswith(("logistic-", "bernoulli-"))


def as_clicks(log):
    return log.with_columns((pl.col("reward") > 0).cast(float))


def random_ratings(users=100, items=60):
    """From 1 to 5 stars, by an item's quality and two tastes. Each user rates nine in ten."""
    rng = np.random.default_rng(0)
    user, item = np.nonzero(rng.random((users, items)) < 0.9)
    liking = rng.normal(size=(2, items))[user % 2, item] + rng.normal(size=items)[item]
    rating = np.clip(np.round(3 + 0.7 * liking + rng.normal(size=len(user)) / 2), 1, 5)
    return pl.DataFrame({"user": user, "item": item, "rating": rating})


def rich_log(rows, seed=0, spec=None):
    """A log with all that any policy needs, and the tables that go with it."""
    rng, log = np.random.default_rng(seed), random_log(rows, users=4, seed=seed)
    side = [[None, float(reward), None] for reward in rng.normal(size=rows)]
    if needs_clicks(spec):
        log = as_clicks(log)
    nodes = [[[1.0, node * action - 1.0] for node in range(3)] for action in range(3)]
    tables = {
        "items": pl.DataFrame({"action": range(3), "nodes": nodes, "edges": [[[0, 1]]] * 3}),
        "user_graph": pl.DataFrame({"user": [0, 2], "friend": [1, 3]}),
    }
    return log.with_columns(side_rewards=pl.Series(side)), tables


def one(log, policy, **options):
    return nbreplay.evaluate(log, policy, **options).results[0]


def values(result):
    return {name: estimate.value for name, estimate in result.estimates.items()}


def warned(result, words):
    return any(words in text for text in result.warnings)


def text_of(result):
    """As it is printed, but with its paragraphs unwrapped."""
    return " ".join(repr(result).split())


def cli(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def refusal(*arguments):
    """The message of a command that must fail as bad input does."""
    outcome = cli(*arguments)
    assert (outcome.exit_code, outcome.stdout) == (2, ""), outcome.output
    assert outcome.stderr.startswith("error: ")
    assert outcome.stderr.count("\n") == 1
    return outcome.stderr


class Stopped(Exception):
    pass


@contextmanager
def stopping_at_checkpoints():
    """As if the process were killed just after each checkpoint that it writes, or would write."""
    own = Checkpoint.save

    def save(self, progress, rows):
        before = self.rows
        own(self, progress, rows)
        if rows != before:
            raise Stopped

    with patch.object(Checkpoint, "save", save):
        yield


def resumed_to_the_end(*arguments, **options):
    """The result of an evaluation that is stopped after every batch, and how often that was."""
    for stops in count():
        with stopping_at_checkpoints(), suppress(Stopped):
            return nbreplay.evaluate(*arguments, checkpoint_every=0, resume=True, **options), stops


def tables_of(run, sort=True):
    """A run's result and a digest of each of its tables."""
    found = {"result": json.loads((run / "manifest.json").read_text())["result"]}
    for file in run.rglob("*.parquet"):
        rows = pl.read_parquet(file).hash_rows()
        found[file.relative_to(run)] = (rows.sort() if sort else rows).implode().hash().item()
    return found


class Bench:
    """One policy on one log that fits in a batch."""

    def __init__(self, log, policy, seed=0, learning=None, **options):
        self.log, self.seed = Log(log, LogOptions(**options)), seed
        self.runner = PolicyRunner(parse_specs(policy)[0], self.log, seed, learning=learning)
        self.policy = self.runner.policy
        columns = [*self.runner.reads, *self.log.layout.named(["expected_rewards"])]
        self.rows = next(self.log.batches(features=True, columns=columns, size=10**6))

    def play(self, start=0, end=None, learn_from_all=False, frozen=False):
        self.runner.learns = self.runner.spec.learns and not frozen
        rows = self.rows.filter((self.rows.row >= start) & (self.rows.row < (end or np.inf)))
        survey = self.log.statistics
        acceptance = Acceptance(survey.smallest_propensity, survey.largest_weight)
        rule = AllRows(acceptance) if learn_from_all else AcceptedRows(acceptance)
        return Decisions(*self.runner.play(rows, rule.plan(rows, self.seed)))

    def teach(self, end):
        self.runner.teach(self.rows, np.arange(end))

    def choose(self, start=0, end=None):
        return self.policy.choose(Rounds._of(self.rows)._take(slice(start, end)))
