"""Small row groups and small files are decoded together."""

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nbreplay.data.source import ROW
from nbreplay.data.sources.parquet import ParquetSource
from nbreplay.errors import InputError


def part(number):
    """Its dictionary is its own, and those of three parts would not fit in one byte."""
    words = [f"{number}/{at}" for at in range(100)]
    coded = pa.DictionaryArray.from_arrays(pa.array(range(100), pa.int8()), words)
    return {"n": range(100 * number, 100 * number + 100), "list": [[number]] * 100, "word": coded}


def written(folder, parts, as_files):
    tables = list(map(pa.table, parts))
    if as_files:
        for number, table in enumerate(tables):
            pq.write_table(table, folder / f"{number}.parquet")
    else:
        with pq.ParquetWriter(folder / "log.parquet", tables[0].schema) as writer:
            for table in tables:
                writer.write_table(table)
    return ParquetSource([folder])


@pytest.mark.parametrize("as_files", [False, True])
def test_many_parts_make_few_frames_with_the_same_rows(tmp_path, as_files):
    source = written(tmp_path, map(part, range(400)), as_files)
    assert len(list(source.read(["n", "list"]))) == 2
    rows = pl.concat(source.read(["n", "list", "word"]))
    assert rows["n"].to_list() == rows[ROW].to_list() == list(range(40_000))
    assert rows["word"].to_list() == [f"{n // 100}/{n % 100}" for n in range(40_000)]
    assert rows["list"].to_list() == [[n // 100] for n in range(40_000)]
    (late,) = source.read(["n"], lambda start, end: end > 39_000)
    assert late["n"].to_list() == late[ROW].to_list() == list(range(39_000, 40_000))


@pytest.mark.parametrize("as_files", [False, True])
def test_lists_of_categories_are_read(tmp_path, as_files):
    parts = [{"tags": pa.ListArray.from_arrays([0, 50, 100], part(n)["word"])} for n in range(3)]
    rows = pl.concat(written(tmp_path, parts, as_files).read(["tags"]))
    assert [tags[0] for tags in rows["tags"]] == [f"{n}/{at}" for n in range(3) for at in (0, 50)]


def test_files_keep_their_own_partitions_and_types(tmp_path):
    for number, kind in enumerate([pa.int8(), pa.int8(), pa.int8(), pa.float64()]):
        (folder := tmp_path / f"day={min(number, 1)}").mkdir(exist_ok=True)
        pq.write_table(pa.table({"n": pa.array([number], kind)}), folder / f"{number}.parquet")
    source = ParquetSource([tmp_path])
    assert pl.concat(source.read(["day", "n"])).rows() == [(min(n, 1), n, n) for n in range(4)]
    assert pl.concat(source.read(["day"]))["day"].to_list() == [0, 1, 1, 1]


def test_a_small_file_that_changes_is_named(tmp_path):
    source = written(tmp_path, map(part, range(3)), as_files=True)
    pq.write_table(pa.table(part(1)).slice(1), tmp_path / "1.parquet")
    with pytest.raises(InputError, match=r"1\.parquet has changed"):
        list(source.read(["n"]))


@pytest.mark.parametrize("as_files", [False, True])
def test_parts_that_are_not_wanted_are_not_joined_to_those_that_are(tmp_path, as_files):
    frame = pl.DataFrame({"n": range(1000)})
    for number, part in enumerate(frame.iter_slices(100 if as_files else 1000)):
        pq.write_table(part.to_arrow(), tmp_path / f"{number}.parquet", row_group_size=100)
    frames = ParquetSource([tmp_path]).read(["n"], lambda start, end: start < 450 and end > 250)
    (found,) = frames
    assert found["n"].to_list() == found[ROW].to_list() == list(range(200, 500))
