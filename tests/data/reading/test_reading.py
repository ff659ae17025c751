import datetime as dt

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nbreplay
from nbreplay.data.ids import Vocabulary
from nbreplay.data.log import Log
from nbreplay.data.reading import fit_sample as sample
from nbreplay.data.schema.roles import LogOptions
from tests.helpers import Bench, log_l, one, random_log, values, warned


def results(log, **options):
    return nbreplay.evaluate(log, ["linucb", "lints", "uniform"], **options).results


@pytest.mark.slow
@pytest.mark.parametrize("sample_rows", [200_000, 300])
def test_no_digit_depends_on_how_the_log_is_stored(save, tmp_path, monkeypatch, sizes, sample_rows):
    monkeypatch.setattr(sample, "MOST_ROWS", sample_rows)
    sizes(batch=256)
    frame = random_log(1500, users=30)
    for number, piece in enumerate(frame.iter_slices(130)):
        save(piece, f"parts/part-{number}.parquet")
    (tmp_path / "parts/_SUCCESS").touch()
    forms = [
        save(frame, row_group_size=7),
        tmp_path / "parts",
        str(tmp_path / "parts/*.parquet"),
        [tmp_path / f"parts/part-{number}.parquet" for number in range(12)],
        frame.lazy(),
        frame.to_arrow(),
        frame.to_pandas(),
    ]
    expected = results(frame, features=["context"])
    for form in forms:
        assert results(form, features=["context"]) == expected


def test_hive_partitions_are_columns(save, tmp_path):
    save(log_l(), "log/day=2/a.parquet")
    save(log_l(reward=[0, 0, 0, 0]), "log/day=10/a.parquet")
    assert nbreplay.evaluate(tmp_path / "log", "uniform", where="day < 5").log.mean_reward == 0.5
    assert Bench(tmp_path / "log", "uniform").rows.reward.tolist() == [1, 0, 0, 1, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("zero", "other", "dtype"),
    [
        (1, 2, pl.Int8),
        (10, 2, pl.Int64),
        ("b", "a", pl.String),
        ("007", "7", pl.Categorical),
        (2**64 - 1, 2**64 - 2, pl.UInt64),
        (-3, 4, pl.Float64),
    ],
)
def test_actions_keep_their_identity(zero, other, dtype):
    ids = pl.Series([zero, other, zero, other], dtype=dtype, strict=False)
    found = values(one(log_l(action=ids), f"constant,action={zero}"))
    assert (found["ips"], found["snips"]) == pytest.approx((0.5, 8 / 13))


@given(st.lists(st.text(), min_size=1, unique=True), st.lists(st.none() | st.text()))
def test_a_vocabulary_finds_exactly_its_ids(ids, others):
    asked = [*others, *ids]
    found = Vocabulary(pl.Series(ids)).index(pl.Series(asked, dtype=pl.String))
    assert found.tolist() == [ids.index(each) if each in ids else -1 for each in asked]


def test_roles_match_in_any_case_and_can_be_mapped():
    frame = log_l().rename({"action": "Item", "reward": "REWARD"})
    assert values(one(frame, "constant,action=0", map={"Action": "item"}))["ips"] == 0.5


def test_weight_is_a_role_only_when_mapped():
    frame = log_l(weight=[3, 1, 1, 1])
    assert nbreplay.evaluate(frame, "logged").log.mean_reward == 0.5
    assert nbreplay.evaluate(frame, "logged", map={"weight": "weight"}).log.mean_reward == 4 / 6


def test_a_filter_changes_neither_the_actions_nor_the_slots():
    frame = log_l(position=[1, 2, 2, 1], keep=[False, True, False, False], odds=[[0.1, 0.9]] * 4)
    bench = Bench(frame, "column,name=odds", where="KEEP")
    assert (bench.rows.slot.tolist(), bench.rows.row.tolist()) == ([1], [0])
    assert bench.play().probability.tolist() == [0.9]


def test_filtering_on_an_outcome_is_warned_about():
    assert warned(nbreplay.evaluate(log_l(), "uniform", where="reward > 0").log, "after the choice")


def test_time_that_runs_backwards_is_found_across_batches(sizes):
    sizes(batch=2)
    days = [dt.datetime(2024, 1, day, tzinfo=dt.UTC) for day in (1, 5, 3, 6)]
    assert warned(nbreplay.evaluate(log_l(timestamp=days), "uniform").log, "row 2,")
    assert not nbreplay.evaluate(log_l(timestamp=sorted(days)), "uniform").log.warnings


def test_uniform_logging_follows_the_number_of_candidates():
    frame = log_l(candidates=[[0], [0, 1], [2, 1, 0], [1, 2]]).drop("propensity")
    assert Bench(frame, "uniform", logging="uniform").rows.propensity.tolist() == [
        1,
        0.5,
        1 / 3,
        0.5,
    ]


def test_batches_never_split_an_impression():
    frame = random_log(30).with_columns(impression=pl.int_range(30) // 3)
    batches = list(Log(frame, LogOptions()).batches(features=False, size=4))
    assert [len(batch) for batch in batches] == [6] * 5
    assert batches[1].first_row.tolist() == [6, 6, 6, 9, 9, 9]


def test_batches_shrink_as_actions_grow():
    def cells(actions):
        batch = next(Log(random_log(40_000, actions), LogOptions()).batches(features=True))
        return batch.candidates.size

    assert max(cells(100), cells(1000)) <= 1 << 20


def test_the_sample_is_bounded_and_spans_the_log(monkeypatch):
    monkeypatch.setattr(sample, "MOST_ROWS", 500)
    rows = np.concatenate([batch.row for batch in Log(random_log(10_000), LogOptions()).sample()])
    assert np.histogram(rows, 10, (0, 10_000))[0].tolist() == [50] * 10


@pytest.mark.slow
@pytest.mark.parametrize("where", [None, "reward > 0", "number % 5000 < 900"])
@pytest.mark.parametrize(("slate", "room"), [(1, 500), (7, 500), (7, 6000), (700, 500)])
def test_the_sample_jumps_to_the_rows_that_a_whole_pass_would_keep(
    save, monkeypatch, where, slate, room
):
    monkeypatch.setattr(sample, "MOST_ROWS", room)
    monkeypatch.setattr("nbreplay.data.reading.shards._NEAREST_OFFSETS", 32)
    frame = random_log(40_000).with_row_index("number")
    frame = frame.with_columns(shown=pl.col("number") // slate)
    options = LogOptions(where=where, map={"impression": "shown"} if slate > 1 else {})
    log = Log(save(frame, row_group_size=100), options)
    stride = -(-log.statistics.rows // 50)
    kept = [
        batch.filter(batch.first_row % stride < room // 50) for batch in log.batches(features=True)
    ]
    decoded, read = [], log.source.read
    monkeypatch.setattr(
        log.source, "read", lambda *asked: (decoded.append(len(f)) or f for f in read(*asked))
    )
    for name in ("row", "first_row", "last_row", "unit", "context"):
        found, wanted = ([getattr(each, name) for each in some] for some in (log.sample(), kept))
        np.testing.assert_array_equal(np.concatenate(found), np.concatenate(wanted))
    assert 0 < sum(decoded) <= (20_000 if room == 500 and slate < 700 else 40_000)


def carousel(first):
    return pl.DataFrame(
        {"action": [0, 1, 2] * 40, "position": [first, first + 1, first + 2] * 40, "reward": 1.0}
    )


def test_a_stray_or_skipped_row_never_renumbers_the_slots():
    clean = Bench(carousel(1), "uniform", logging="uniform").rows.slot.tolist()
    stray = carousel(0).head(1)
    bench = Bench(pl.concat([stray, carousel(1)]), "uniform", logging="uniform")
    assert bench.rows.slot.tolist() == [0, *clean]
    assert "position 0 in only 1 rows, and 1 in 40" in bench.log.warnings()[0]
    invalid = pl.concat([stray] * 40).with_columns(reward=pl.lit(None, pl.Float64))
    for first in (0, 1):
        log = pl.concat([invalid, carousel(first)])
        assert (
            Bench(log, "uniform", logging="uniform", on_invalid="skip").rows.slot.tolist() == clean
        )


@pytest.mark.parametrize("kind", [pl.Date, pl.Datetime, pl.Datetime("us", "UTC"), pl.String])
@pytest.mark.parametrize("time", ["'2024-02-01'", "DATE '2024-02-01'", "TIMESTAMP '2024-02-01'"])
def test_where_compares_times_as_sql_does(kind, time):
    days = pl.Series(["2024-01-31", "2024-02-01", "2024-02-02", "2024-03-01"]).str.to_date()
    log = log_l(day=days.cast(kind))
    assert Bench(log, "uniform", where=f"day >= {time}").rows.action.tolist() == [1, 0, 1]
