import json

import numpy as np
import polars as pl
import pytest

import nbreplay
from benchmarks import continuous as worlds
from benchmarks.continuous import curved_log, parabola
from nbreplay.errors import InputError
from nbreplay.estimators.continuous.kernel import kernel
from nbreplay.estimators.intervals import Range
from tests.helpers import cli, one, refusal, shared, values, warned

RANGE, MIDDLE = {"continuous": (0, 1)}, "constant,action=0.5"


@pytest.mark.parametrize("bandwidth", [0.05, 0.2])
def test_golden_values(bandwidth):
    expected = json.loads(shared("golden/beyond/expected.json").read_text())["continuous.parquet"]
    found = one(
        shared("golden/beyond/continuous.parquet"),
        "column,name=target_action,predicted=predicted_at_target",
        reward_model="column:predicted_at_action",
        bandwidth=bandwidth,
        **RANGE,
    )
    golden = expected["specification"]
    wanted = {name: golden[f"{name},epanechnikov,{bandwidth}"] for name in ("dr", "snips", "ips")}
    assert values(found) == pytest.approx(wanted, abs=1e-9)


@pytest.mark.parametrize(("chosen", "bandwidth"), [(2, 1), (2.3, 1), (4, 1), (6, 0.5), (3, 4)])
def test_the_kernel_has_the_mass_1_and_its_mean_at_the_chosen_action(chosen, bandwidth):
    grid = 2 + 4 * (np.arange(40_000) + 0.5) / 40_000
    density = kernel(grid, grid * 0 + chosen, bandwidth, Range(2, 6))
    assert [4 * density.mean(), 4 * (density * grid).mean()] == pytest.approx([1, chosen], abs=1e-6)


def test_the_actions_unit_changes_only_the_bandwidth():
    log = curved_log(3000, 0)
    cents = log.with_columns(action=100 * pl.col("action") + 50, propensity=0.01)
    found, scaled = (
        one(log, MIDDLE, **RANGE),
        one(cents, "constant,action=100", continuous=(50, 150)),
    )
    assert vars(scaled.headline) == pytest.approx(vars(found.headline))
    assert scaled.bandwidth == pytest.approx(100 * found.bandwidth)
    uniform = one(
        cents.drop("propensity"), "constant,action=100", continuous=(50, 150), logging="uniform"
    )
    assert values(uniform) == pytest.approx(values(found))


def test_a_narrow_peak_gets_a_narrower_bandwidth():
    log = curved_log(20_000, 0)
    peaked = log.with_columns(
        reward=(-(((pl.col("action") - 0.5) / 0.03) ** 2)).exp() + pl.col("reward")
    )
    found = one(peaked, MIDDLE, **RANGE)
    assert found.bandwidth <= one(log, MIDDLE, **RANGE).bandwidth / 4
    assert found.headline.low < 1 + parabola(0.5) < found.headline.high


class Doubling:
    columns = ["half"]

    def act(self, frame):
        return 2 * frame["half"]


def test_a_column_a_file_and_a_class_give_one_result():
    half = np.random.default_rng(1).random(2000) / 2
    log = curved_log(2000, 0).with_columns(half=half, mine=2 * half).with_row_index("event_id")
    file = log.select("event_id", price="mine").reverse()
    result = nbreplay.evaluate(log, ["column,name=mine", Doubling], decisions=file, **RANGE)
    assert [each.verdict for each in result.comparisons] == ["same", "same"]
    assert len({each.headline for each in result.results}) == 1


def test_actions_outside_the_range_have_no_support():
    log = curved_log(2000, 0).with_columns(mine=pl.Series([0.5, 1.5] * 1000))
    found = one(log, "column,name=mine", **RANGE)
    assert (found.unsupported, found.headline.value) == (0.5, None)
    assert found.bounds[0] < parabola(0.5) / 2 < found.bounds[1] - 0.5


def test_the_curve_follows_the_true_reward_and_is_on_the_page(tmp_path):
    result = nbreplay.evaluate(curved_log(20_000, 0), MIDDLE, out=tmp_path / "run", **RANGE)
    curve = result.action_curve
    assert [each.action for each in curve] == pytest.approx(np.linspace(0, 1, 21))
    assert sum(each.low <= parabola(each.action) <= each.high for each in curve) >= 18
    assert curve[10].value == pytest.approx(result.results[0].headline.value)
    assert not cli("report", tmp_path / "run", "--html", tmp_path / "page.html").exit_code
    assert "Always one action" in (tmp_path / "page.html").read_text()
    assert "no candidates to explain" in refusal("explain", tmp_path / "run", "--row", 0)


def test_wrong_densities_are_noticed():
    log = curved_log(5000, 0).with_columns(propensity=0.5)
    assert warned(one(log, MIDDLE, **RANGE), "The mean weight is")
    assert "The densities disagree" in repr(nbreplay.inspect(log, **RANGE))
    assert not nbreplay.inspect(curved_log(5000, 0), **RANGE).findings


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("-p linucb --continuous 0 1", "nothing can be replayed or learned"),
        ("-p uniform --continuous 0 1", "Give a fixed policy"),
        ("-p constant,action=high --continuous 0 1", "actions are numbers"),
        ("", "column 'action' holds many fractional actions"),
        ("--continuous 0 0.9", "is outside the range of 0 to 0.9"),
        ("--continuous 1 0", "the lowest action, then the highest"),
        ("--continuous 0 1 --estimator replay", "can run on this log are ips, snips, dm, dr, sndr"),
        ("--continuous 0 1 --bandwidth 0", "must be over 0"),
        ("--continuous 0 1 --bandwidth nan", "must be over 0"),
        ("--continuous 0 1 --learn-from all", "take no --learn-from"),
        ("--continuous 0 1 --reward-model trees", "cannot take --reward-model trees"),
        ("--continuous 0 1 --reward-model column:guess", "predicted=COLUMN"),
    ],
)
def test_refusals(tmp_path, flags, words):
    curved_log(300, 0).with_columns(guess=0.5).write_parquet(file := tmp_path / "log.parquet")
    policy = () if "-p" in flags.split() else ("-p", MIDDLE)
    assert words in refusal("evaluate", file, *policy, *flags.split())


def test_an_import_and_a_sample_remember_the_range(tmp_path):
    log, file = curved_log(500, 0).with_columns(propensity=1.0), tmp_path / "log.parquet"
    log.write_csv(tmp_path / "log.csv", separator=";", decimal_comma=True)
    options = {"decimal_comma": True, **RANGE}
    nbreplay.import_table(tmp_path / "log.csv", file, **options)
    assert values(one(file, MIDDLE)) == pytest.approx(values(one(log, MIDDLE, **RANGE)))
    nbreplay.sample(file, tmp_path / "part.parquet", rows=200)
    assert nbreplay.evaluate(tmp_path / "part.parquet", MIDDLE).log.continuous == [0, 1]


def test_a_simulated_log_has_its_stated_rewards():
    found = worlds.simulated(worlds.PEAKS, {"dim": 3}, seed=0)
    for each, truth in zip(found.values(), worlds.truths_of_peaks(), strict=True):
        assert each["dr"].low < truth < each["dr"].high


def test_a_dose_by_weight_and_genotype_is_valued_within_its_interval():
    file = shared("data/warfarin/warfarin.csv.gz")
    found = worlds.simulated(worlds.DOSES, {"source": file, "label": worlds.DOSE}, seed=0)
    for each, truth in zip(found.values(), worlds.truths_of_doses(file), strict=True):
        assert each["dr"].low < truth < each["dr"].high
        assert each["dr"].value == pytest.approx(truth, rel=0.1)


def test_a_class_that_gives_no_number_is_refused_with_the_row():
    log = curved_log(50, 0).with_columns(half=pl.Series([0.1] * 9 + [None] * 41))
    with pytest.raises(InputError, match=r"row (9|10).*not a finite number"):
        one(log, Doubling, **RANGE)


def test_the_interval_reaches_the_value_at_half_the_bandwidth():
    action = (np.arange(100_000) + 0.5) / 100_000
    log = {"action": action, "reward": 1 - 4 * (action - 0.5) ** 2, "propensity": action * 0 + 1}
    found = one(log, MIDDLE, bandwidth=0.4, estimators="snips", **RANGE).headline
    # The kernel's variance is b²/5, so this parabola is blurred down by 4b²/5.
    assert found.value == pytest.approx(1 - 0.8 * 0.4**2, abs=1e-4)
    assert found.low <= found.value < 1 - 0.8 * 0.2**2 <= found.high
