import json
import os
import shutil
import signal
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import nbreplay
from benchmarks.slate_world import SlateWorld
from nbreplay import Decision, InputError, LogWriter
from nbreplay.data.sources.local_file import LocalFile
from nbreplay.estimators.design.sequences import boundary
from nbreplay.monitoring.scoring import Scorer
from nbreplay.monitoring.state import locked, read_state
from tests.environment import ROOT
from tests.helpers import cli, refusal, text_of

pytestmark = pytest.mark.slow
GOOD, BAD = "column,name=good", "constant,action=2"
ODDS = np.array([0.5, 0.3, 0.2])


def day(number, rows=3000, rate=1.0):
    """`good` earns 0.6, the logger 0.36, and action 2 earns 0.2."""
    rng = np.random.default_rng(number)
    x, action = rng.normal(size=rows), rng.choice(3, rows, p=ODDS)
    good = 1 * (x > 0)
    reward = 1 * (rng.random(rows) < rate * np.where(action == good, 0.6, 0.2))
    columns = {"x": x, "action": action, "propensity": ODDS[action], "reward": reward, "good": good}
    columns |= {"revenue": reward * np.where(action == 1, 2.0, 10.0)}
    start = datetime(2025, 1, 1) + timedelta(days=number)
    times = [start + timedelta(days=at / rows) for at in range(rows)]
    return pl.DataFrame(columns | {"timestamp": times, "event_id": np.arange(rows) + number * rows})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("log").mkdir()


def deliver(number, frame=None, name=None):
    (day(number) if frame is None else frame).write_parquet(f"log/{name or number}.parquet")


def look(policies=GOOD, **options):
    usual = {"state": "state", "max_weight": 5, "features": ["x"]}
    return nbreplay.monitor(options.pop("log", "log"), policies, **usual | options)


def stored():
    return Path("state/state.safetensors").read_bytes()


def test_the_first_look_is_the_formula():
    deliver(0, log := day(0))
    scores = ((log["action"] == log["good"]) * log["reward"] / log["propensity"]).to_numpy()
    found = look()
    value, lead = found.results[0].estimates["dr"], found.comparisons[0]
    reach = 6 * boundary(np.sum(scores**2) / 36, 1, 0.025) / 3000
    assert (value.value, value.high) == pytest.approx((scores.mean(), scores.mean() + reach))
    scores = scores - log["reward"].to_numpy()
    assert lead.low == pytest.approx(
        scores.mean() - 7 * boundary(np.sum(scores**2) / 49, 1, 0.025) / 3000
    )


@pytest.mark.parametrize("max_weight", [5, None])
def test_days_one_by_one_or_at_once_hold_the_truth(max_weight):
    for number in range(6):
        deliver(number)
        daily = look([GOOD, BAD], max_weight=max_weight)
    at_once = look([GOOD, BAD], max_weight=max_weight, state="other")
    assert (daily.rows, daily.new_rows, at_once.new_rows) == (18_000, 3000, 18_000)
    assert (len(daily.history), len(at_once.history)) == (6, 3)
    for found in (daily, at_once):
        assert [each.verdict for each in found.verdicts] == ["pass", "fail"]
        assert (found.days, found.health) == (pytest.approx(6, abs=0.01), [])
        for past in found.history:
            for policy, truth in ((GOOD, 0.6), (BAD, 0.2)):
                assert past.values[policy].low < truth < past.values[policy].high
                assert past.differences[policy].low < truth - 0.36 < past.differences[policy].high


def test_its_results_are_shaped_as_those_of_evaluate():
    deliver(0)
    ours = json.loads(json.dumps(look(metrics=["revenue=0:10"]).to_dict()))
    theirs = nbreplay.evaluate("log", GOOD, against="logged", metrics=["revenue"]).to_dict()
    for part in (
        lambda e: e["results"][0],
        lambda e: e["comparisons"][0],
        lambda e: e["results"][0]["metrics"]["revenue"],
    ):
        assert part(ours).keys() == part(theirs).keys()


def test_the_model_narrows_the_sequence_and_never_sees_the_day_that_it_predicts():
    def sure(number, flipped=False):
        return day(number).with_columns(reward=((pl.col("x") > 0) ^ flipped).cast(int))

    for number in range(4):
        deliver(number, sure(number))
        with_model = look("uniform")
        without = look("uniform", features=None, state="plain")
    widths = [e.comparisons[0].high - e.comparisons[0].low for e in (with_model, without)]
    assert widths[0] < 0.9 * widths[1]
    # With a fixed model the scores are linear in the rewards, and with one that peeks they are not.
    totals = []
    for at, rewards in enumerate((0.0, 1.0, pl.col("x") > 1, pl.col("x") <= 1)):
        new = day(9).with_columns(reward=rewards)
        found = look("uniform", log=new, state=shutil.copytree("state", f"copy {at}"))
        totals.append(found.results[0].headline.value)
    assert totals[0] + totals[1] == pytest.approx(totals[2] + totals[3], abs=1e-12)


def test_known_files_are_not_opened_and_nothing_new_changes_nothing(monkeypatch):
    deliver(0)
    first, before, opened, own = look(), stored(), [], LocalFile.__init__
    monkeypatch.setattr(LocalFile, "__init__", lambda f, p: opened.append(p.name) or own(f, p))
    assert look(max_weight=None).to_dict() == first.to_dict() | {"new_rows": 0}
    assert (stored(), opened) == (before, [])
    deliver(1)
    assert (look().rows, set(opened)) == (6000, {"1.parquet"})


def test_files_may_be_written_again_moved_and_deleted():
    for number in range(3):
        deliver(number)
    look()
    day(0).write_parquet("log/0.parquet", compression="gzip")
    assert look().new_rows == 0
    Path("log/1.parquet").unlink()
    Path("log").rename("moved")
    day(3).write_parquet("moved/3.parquet")
    assert look(log="moved").rows == look(log="moved").rows == 12_000


def test_tables_in_memory_count_as_files():
    assert [look(log=day(number)).rows for number in (0, 0, 1)] == [3000, 3000, 6000]
    with pytest.raises(InputError, match="added before"):
        look(log=pl.concat([day(1), day(2)]))


def spoiled(**columns):
    first = pl.int_range(pl.len()) == 7
    frame = day(2).with_columns(good=pl.col("action"))
    return frame.with_columns(
        pl.when(first).then(v).otherwise(n).alias(n) for n, v in columns.items()
    )


@pytest.mark.parametrize(
    ("name", "frame", "options", "words"),
    [
        (0, day(0).with_columns(reward=0), {}, "0.parquet has changed since it was added"),
        (2, day(0), {}, "the same rows as"),
        (2, pl.concat([day(2), day(0).sample(1500, seed=0)]), {}, "added before"),
        (2, spoiled(propensity=0.01), {}, r"2.parquet, row 7.* is 100, which is over"),
        (2, spoiled(reward=3), {}, r"2.parquet, row 7.*'reward' is 3.*`reward_range="),
        (2, spoiled(reward=None), {}, r"2.parquet.*row 7"),
        (2, day(2), {"policies": BAD}, "the list of policies has changed"),
        (2, day(2), {"policies": [GOOD, "logged"], "against": GOOD}, "`against` has changed"),
        (2, day(2), {"max_weight": 9}, "`max_weight` has changed"),
        (2, day(2), {"reward_range": (0, 2)}, "`reward_range` has changed"),
        (2, day(2), {"where": "x > 0"}, "`where` has changed"),
        (2, day(2), {"metrics": ["revenue=0:10"]}, "`metrics` has changed"),
    ],
)
def test_a_fault_stops_it_and_leaves_the_state_as_it_was(name, frame, options, words):
    deliver(0)
    look()
    before = stored()
    deliver(1, day(1, 6000))
    deliver(name, frame)
    with pytest.raises(InputError, match=words):
        look(**options)
    assert stored() == before


def test_rows_that_are_alike_by_chance_are_not_taken_for_copies():
    for number in range(12):
        rng = np.random.default_rng(number)
        action = 1 * (rng.random(4000) < 0.1 + number / 40)
        columns = {"action": action, "reward": rng.random(4000) < 0.005}
        odds = np.where(action, 0.1 + number / 40, 0.9 - number / 40) if number % 2 else 0.5
        found = look(
            "uniform",
            log=pl.DataFrame(columns).with_columns(propensity=odds),
            features=None,
            max_weight=10,
        )
    assert found.rows == 48_000


RANKER = """
from pathlib import Path
class Ranker:
    columns = ("x",)
    def score(self, frame):
        return frame["x"] * (frame["candidate"] == 1) * float(Path("model.txt").read_text())
class Lists:
    columns = ("x",)
    def rank(self, frame):
        return [[int(x * float(Path("model.txt").read_text()) > 0)] for x in frame["x"]]
"""


@pytest.mark.parametrize("policy", ["ranker.py:Ranker", "ranker.py:Lists"])
@pytest.mark.parametrize(("file", "text"), [("model.txt", "-1"), ("ranker.py", f"{RANKER}#")])
def test_a_ranker_whose_code_or_model_has_changed_is_refused(policy, file, text):
    Path("ranker.py").write_text(RANKER)
    Path("model.txt").write_text("1")
    for number in range(2):
        deliver(number)
        look(policy)
    Path(file).write_text(text)
    deliver(2)
    with pytest.raises(InputError, match="has changed"):
        look(policy)


def test_a_saved_policy_is_frozen_and_may_not_be_replaced():
    nbreplay.learn(day(50), "policy", features=["x"], learners="greedy-linear")
    for number in range(2):
        deliver(number)
        found = look((), load_policy="policy", floor=0.3, features=None)
    assert found.results[0].headline.low < 0.7 * 0.6 + 0.3 / 3 < found.results[0].headline.high
    nbreplay.learn(day(51), "policy", features=["x"], learners="greedy-linear")
    with pytest.raises(InputError, match="the saved state of 'greedy-linear' has changed"):
        look((), load_policy="policy", floor=0.3, features=None)


def test_each_day_may_bring_its_decisions_and_earlier_ones_may_not_change():
    for number in range(2):
        deliver(number)
        day(number).select("event_id", action="good").write_csv(f"{number}.csv")
        found = look((), decisions=f"{number}.csv")
        assert found.results[0].headline == look(state="other").results[0].headline
    deliver(2)
    everything = pl.concat(map(day, range(3)))
    everything.select("event_id", action=1 - pl.col("good")).write_csv("all.csv")
    with pytest.raises(InputError, match="its decision for the id"):
        look((), decisions="all.csv")
    everything.select("event_id", action="good").write_parquet("all.parquet")
    assert look((), decisions="all.parquet").rows == 9000


def test_exit_codes_are_the_gates_and_an_undecided_one_says_how_long():
    def run(policy, *flags):
        return cli("monitor", "log", "-p", policy, "--state", policy, "--max-weight", 5, *flags)

    deliver(0, day(3, 2000))
    assert [run(policy).exit_code for policy in (GOOD, BAD, "uniform")] == [0, 1, 3]
    assert run("uniform", "--margin", 0.3).exit_code == 0
    (asked,) = json.loads(run("uniform", "--format", "json").stdout)["verdicts"]
    assert f"about {asked['more_days']} more day" in run("uniform").stdout
    assert asked["more_days"] == pytest.approx(asked["more_rows"] / 2000, abs=1)
    assert "uniform,difference," in run("uniform", "--format", "csv").stdout


def test_the_forecast_is_when_the_verdict_comes_if_the_days_stay_alike():
    def alike(number):
        action, reward = np.repeat([0, 1, 2], [50, 30, 20]), np.arange(100) % 5
        columns = {"action": action, "reward": reward < np.array([2, 2, 1])[action]}
        return pl.DataFrame(
            columns | {"propensity": ODDS[action], "event_id": np.arange(100) + 100 * number}
        )

    options = {"policies": "uniform", "features": None}
    for number in range(2):
        asked = look(log=alike(number), **options).verdicts[0].more_days
    days = next(n for n in range(1, 99) if look(log=alike(n + 1), **options).verdict != "undecided")
    assert 3 < days == pytest.approx(asked, rel=0.3)


def test_metrics_and_ratios_are_watched_and_guardrails_decide():
    for number in range(8):
        deliver(number)
    options = {"policies": "constant,action=1", "metrics": ["revenue=0:10", "revenue/reward"]}
    found = look(**options)
    metrics = found.results[0].metrics
    assert metrics["revenue"].headline.low < 0.8 < metrics["revenue"].headline.high
    assert metrics["revenue/reward"].headline.low < 2 < metrics["revenue/reward"].headline.high
    (ratio,) = metrics["revenue/reward"].comparisons
    assert ratio.low < 2 - 2.64 / 0.36 < ratio.high < 0
    assert found.verdict == "pass"
    for guardrail, verdict in (
        ("revenue=0.1", "fail"),
        ("-revenue=0.1", "pass"),
        ("revenue/reward=0.1", "fail"),
    ):
        assert look(**options, guardrails=[guardrail]).verdict == verdict
    assert "breaks the guardrail on revenue" in text_of(look(**options, guardrails=["revenue=0.1"]))
    with pytest.raises(InputError, match=r"metrics=.revenue=LOW:HIGH"):
        look(metrics=["revenue"], state="other")


def test_costs_and_a_stated_range_are_in_the_rewards_units():
    deliver(0, day(0, 20_000).with_columns(reward=100 + 50 * pl.col("reward")))
    value = look(reward_range=(100, 150), action_cost={1: 10}).results[0].headline
    assert 120 < value.low < 130 - 5 < value.high < 130


@pytest.mark.parametrize(
    ("kind", "frame"),
    [
        ("weights", day(2).with_columns(propensity=pl.col("propensity") * 1.6)),
        ("weights", day(2).filter(pl.col("action") != 1).with_columns(propensity=0.5)),
        ("actions", day(2).with_columns(pl.col("action").replace(2, 7))),
        ("missing", day(2).with_columns(x=pl.when(pl.col("x") < 1).then("x"))),
        ("reward", day(2, rate=0.5)),
    ],
)
def test_a_change_in_the_logger_is_found_and_kept(kind, frame):
    for number, each in enumerate([day(0), day(1), frame]):
        deliver(number, each)
        found = look()
    assert [each.kind for each in found.health] == [kind]
    assert found.health[0].text in text_of(look())
    assert (found.verdict == "undecided") == (kind == "weights")


def test_choices_without_support_widen_the_intervals():
    for number in range(3):
        deliver(
            number, day(number).with_columns(candidates=[0, 1, 2, 3], mine=3 * (pl.col("x") > 0))
        )
        found = look("column,name=mine")
    own = found.results[0]
    assert own.unsupported == pytest.approx(0.5, abs=0.02)
    assert own.headline.low <= 0.3 < 0.8 <= own.headline.high
    assert (found.verdict, found.health) == ("undecided", [])


def test_an_action_that_a_short_day_lacks_is_still_on_offer():
    deliver(0)
    look("uniform")
    deliver(1, day(1, 6).filter(pl.col("action") != 2))
    assert look(BAD, state="other", log="log/0.parquet").rows == 3000
    assert look(BAD, state="other").results[0].unsupported == 0


def test_days_of_a_single_row_keep_every_actions_model():
    for number in range(3):
        found = look(
            log=day(number).filter(action=number).head(1).with_columns(candidates=[0, 1, 2])
        )
    assert (found.rows, found.verdict) == (3, "undecided")
    (model,) = read_state("state").models
    assert len(model.state["ridges.theta"]) >= 3


def test_it_says_what_it_covers_where_users_return_and_on_slates():
    deliver(
        0,
        SlateWorld(items=4, slots=2, skew=0)
        .log(3000, 0)
        .with_columns(user=pl.col("impression") % 50),
    )
    found = look("uniform", features=None)
    assert "Where users return" in text_of(found)
    assert "Each impression counts once" in text_of(found)
    expected = nbreplay.evaluate("log", "uniform", estimators="ips").results[0].headline
    assert found.results[0].headline.value == pytest.approx(expected.value)


def test_a_file_waits_until_its_reward_window_has_closed(monkeypatch):
    deliver(0)
    deliver(1, day(1).with_columns(reward=0))
    noon = datetime(2025, 1, 3, 12, tzinfo=UTC).timestamp()
    monkeypatch.setattr("nbreplay.monitoring.arrivals.time.time", lambda: noon)
    assert (look(window="9d", state="other").verdict, look(window="1d").waiting_rows) == (
        "undecided",
        3000,
    )
    deliver(1)
    noon += 86_400
    assert (look(window="24h").rows, look(window="1d").health) == (6000, [])


def test_a_log_writers_late_rewards_count_within_the_window(monkeypatch):
    class Clock(datetime):
        hours = 0

        @classmethod
        def now(cls, zone):
            return datetime(2025, 1, 1, tzinfo=zone) + timedelta(hours=cls.hours)

    monkeypatch.setattr("nbreplay.policies.serving.log_writer.datetime", Clock)
    with LogWriter("log", late_rewards=True) as writer:
        ids = [writer.write(Decision(at % 2, 0.5, {0: 0.5, 1: 0.5}), [at]) for at in range(40)]
        for Clock.hours, rewarded in ((1, ids[:10]), (3, ids[10:30])):
            for each in rewarded:
                writer.write_reward(each, 1)
    with pytest.raises(InputError, match='window="2h"'):
        look("uniform", features=None)
    assert look("uniform", features=None, window="2h").results[1].headline.value == 0.25
    options = {"features": None, "window": "2h", "warm_start": "log", "state": "other"}
    assert look("uniform", log=day(0), **options).rows == 3000


def test_an_earlier_log_tunes_the_sequence_and_is_not_counted():
    for number in range(10):
        deliver(number)
    plain, planned = look(), look(state="other", warm_start=day(99), horizon=30_000)
    assert planned.rows == 30_000
    widths = [e.comparisons[0].high - e.comparisons[0].low for e in (planned, plain)]
    assert widths[0] < 0.95 * widths[1]
    with pytest.raises(InputError, match="added before"):
        look(state="third", warm_start=day(0))


def test_two_calls_at_once_cannot_both_add_a_day():
    deliver(0)
    command = [sys.executable, "-m", "nbreplay", "monitor", "log", "-p", GOOD, "--state", "state"]
    with locked("state"):
        other = subprocess.run(command, capture_output=True, text=True)
    assert (other.returncode, "another monitor is at work" in other.stderr) == (2, True)


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_kill_while_the_state_is_replaced_loses_and_repeats_no_row(when):
    deliver(0)
    look()
    deliver(1)
    expected = look(state=shutil.copytree("state", "unbroken")).results
    program = (
        "import os, nbreplay, pathlib; own = pathlib.Path.replace\n"
        f"def replace(*paths): {when == 'after'} and own(*paths); os.kill(os.getpid(), 9)\n"
        "pathlib.Path.replace = replace\n"
        f"nbreplay.monitor('log', {GOOD!r}, state='state', features=['x'])"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == -signal.SIGKILL
    found = look()
    assert (found.rows, found.new_rows, found.results) == (
        6000,
        3000 * (when == "before"),
        expected,
    )
    assert set(os.listdir("state")) <= {"state.safetensors", "monitor.lock"}


def test_the_page_shows_the_sequences_and_keeps_names_as_text():
    for number in range(3):
        deliver(number)
        look({"<b>mine</b>": GOOD}, html="page.html")
    page = Path("page.html").read_text()
    assert page.count('class="marks"') == 2
    assert "<b>" not in page
    assert "Pass: &lt;b&gt;mine" in page


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["-p", "linucb", "--features", "x"], "--load-policy"),
        ([], "name at least one --policy"),
        (["-p", GOOD, "--logging", "estimate", "--features", "x"], "propensities are estimated"),
        (["-p", GOOD, "--map", "weight=event_id", "--where", "event_id > 0"], "rows have weights"),
        (["-p", GOOD, "--max-weight", 0.02], "a number from 1"),
        (["-p", GOOD, "--window", "soon"], "such as 30m"),
        (["-p", GOOD, "--window", "30"], "with its unit"),
        (["-p", GOOD, "--horizon", 9000], "--warm-start"),
        (["-p", GOOD, "--state", "log/state"], "inside the input"),
        (["-p", GOOD, "--state", "."], "is not a monitor's state"),
        (["-p", GOOD, "--html", "log/0.parquet"], "also an input"),
    ],
)
def test_what_cannot_be_monitored_is_refused(flags, words):
    deliver(0)
    assert words in refusal("monitor", "log", "--state", "state", *flags)


def test_a_state_of_format_1_goes_on():
    """It has days 0 and 1, and is never written again."""
    shutil.copytree(ROOT / "tests/data/stored/monitor-format-1", "state")
    for number in range(3):
        deliver(number)
        expected = look(state="new", metrics=["revenue=0:10"])
    found = look(metrics=["revenue=0:10"])
    assert (found.rows, found.new_rows) == (9000, 3000)
    assert vars(found.comparisons[0]) == pytest.approx(vars(expected.comparisons[0]))


@pytest.mark.parametrize(
    ("spelling", "days"), [("%Y-%m-%dT%H:%M:%SZ", 3), ("%Y-%m-%d", 3), ("%m/%d/%Y %H:%M", 2)]
)
def test_days_go_by_times_that_are_text_only_where_the_year_comes_first(spelling, days):
    for number in (0, 2):
        deliver(number, day(number).with_columns(pl.col("timestamp").dt.to_string(spelling)))
    assert look().days == pytest.approx(days, abs=0.01)


def test_a_random_policy_draws_anew_each_day(monkeypatch):
    drawn, own = [], Scorer.on_decisions

    def watch(scorer, annotated, repeat, outputs):
        drawn.append(outputs[0].decisions.chosen)
        own(scorer, annotated, repeat, outputs)

    monkeypatch.setattr(Scorer, "on_decisions", watch)
    for number in range(2):
        look("uniform", log=day(number))
    assert np.mean(drawn[0] == drawn[1]) == pytest.approx(1 / 3, abs=0.04)


def test_a_second_policy_widens_the_differences_but_not_the_values():
    deliver(0)
    alone, beside = look(GOOD), look([GOOD, BAD], state="other")
    one, other = (
        each.to_frame().filter(policy=GOOD).row(0, named=True) for each in (alone, beside)
    )
    assert (other["low"], other["difference"]) == pytest.approx((one["low"], one["difference"]))
    assert other["difference_low"] < one["difference_low"] - 1e-3
