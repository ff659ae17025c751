"""Which files a folder or a glob stands for."""

import os

import polars as pl
import pytest

from nbreplay import InputError
from nbreplay.data.sources.listing import FileFinder
from nbreplay.data.sources.opening import open_source


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes files of one row, which holds the file's path."""
    monkeypatch.chdir(tmp_path)

    def write(*paths):
        for path in paths:
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            pl.DataFrame({"origin": [{"path": path}]}).write_parquet(tmp_path / path)

    return write


def read(path):
    return pl.concat(open_source(path).read(["origin.path"]))["origin.path"].to_list()


def remarks(path):
    return " ".join(open_source(path).remarks)


@pytest.mark.parametrize(
    "path", ["log", "log/", "log/*", "log/**", "log/**/*", "log/**/*.parquet", "l*/*/*.parquet"]
)
def test_a_glob_passes_over_what_a_folder_passes_over_and_says_so(write, path):
    kept = ["log/_hour=3/a.parquet", "log/h=2/a.parquet", "log/h=10/a.parquet"]
    write(*kept, "log/_temporary/a.parquet", "log/.staging/a.parquet", "log/h=2/_old.parquet")
    assert read(path) == kept
    for name in ("log/_temporary", "log/.staging", "log/h=2/_old.parquet"):
        assert name in remarks(path)


def test_markers_get_no_remark_and_data_without_an_ending_does(write, tmp_path):
    write("log/a.parquet", "log/_metadata", "log/_common_metadata")
    for name in ("_SUCCESS", ".a.parquet.crc", "._a.parquet", "_committed_1"):
        (tmp_path / "log" / name).write_text("mark")
    assert remarks("log") == ""
    write("log/_0001")
    assert "log/_0001 was left out" in remarks("log")


def test_hidden_data_is_read_when_it_is_named(write):
    write("log/a.parquet", "log/_late/b.parquet", "only/_c.parquet")
    assert read("log/_late") == read("log/_*/*") == read("*/_late/*") == ["log/_late/b.parquet"]
    assert len(read(["log", "log/_late"])) == 2
    assert remarks(["log", "log/_late"]) == remarks("log/a*") == ""
    with pytest.raises(InputError, match=r"its only data is in only/_c\.parquet"):
        read("only")


def test_a_glob_that_the_shell_expanded_leaves_out_unfinished_files(write, tmp_path):
    write("log/a.parquet", "log/_temporary/0/a.parquet")
    (tmp_path / "log/_SUCCESS").touch()
    expanded = ["log/_SUCCESS", "log/_temporary", "log/a.parquet"]
    assert read(expanded) == ["log/a.parquet"]
    assert "Data in log/_temporary was left out" in remarks(expanded)
    assert read("log/_temporary") == ["log/_temporary/0/a.parquet"]


@pytest.mark.parametrize(
    ("path", "keys"),
    [
        ("user=ann/log", ["day", "_hour"]),
        ("user=ann/log/day=1", ["_hour"]),
        ("user=ann/log/day=*/_hour=2/a.parquet", ["day", "_hour"]),
        ("user=ann/log/day=1/_hour=2/*.parquet", []),
        ("user=ann/log/day=1/_hour=2/a.parquet", []),
        ("*/log", ["user", "day", "_hour"]),
    ],
)
def test_only_folders_below_the_path_are_partitions(write, tmp_path, path, keys):
    write("user=ann/log/day=1/_hour=2/a.parquet")
    for given in (path, tmp_path / path, f"file://{tmp_path}/{path}"):
        assert list(open_source(given).schema) == [*keys, "origin", "origin.path"]


def test_links_are_followed(write):
    write("log/day=1/a.parquet", "archive/b.parquet", "loose.parquet")
    os.symlink("../archive", "log/day=2")
    os.symlink("../../loose.parquet", "log/day=1/z.parquet")
    for path in ("log", "log/**/*.parquet"):
        assert read(path) == ["log/day=1/a.parquet", "loose.parquet", "archive/b.parquet"]
        assert pl.concat(open_source(path).read(["day"]))["day"].to_list() == [1, 1, 2]
        assert remarks(path) == ""


@pytest.mark.parametrize("target", ["day=1", "day=1/a.parquet", ".", ".."])
def test_a_file_is_read_once_and_under_its_own_name(write, target):
    write("log/day=1/a.parquet", "other/b.parquet")
    os.symlink(target, "log/alias")
    for path in ("log", "log/**/*"):
        assert open_source(path).parts == [("log/day=1/a.parquet", 1)]
        assert "no file is read twice: log/alias." in remarks(path)


def test_hidden_data_that_a_link_leads_to_is_not_called_left_out(write):
    write("log/.store/a.parquet")
    os.symlink(".store/a.parquet", "log/a.parquet")
    assert (read("log"), remarks("log")) == (["log/.store/a.parquet"], "")


@pytest.mark.parametrize("target", ["/unmounted/day", "gone"])
def test_a_link_that_leads_nowhere_is_named(write, target):
    write("log/a.parquet")
    os.symlink(target, "log/gone")
    for path in ("log", "log/gone"):
        with pytest.raises(InputError, match=f"log/gone: this link leads to {target}"):
            read(path)
    assert "lead nowhere, and were passed over: log/gone." in remarks("log/**/*.parquet")
    assert remarks("log/*.parquet") == ""


def test_a_folder_that_cannot_be_listed_is_refused(write, monkeypatch):
    write("log/a.parquet", "log/locked/b.parquet")
    scandir = os.scandir

    def as_another_user(folder):
        if folder == "log/locked":
            raise PermissionError(13, "Permission denied")
        return scandir(folder)

    monkeypatch.setattr(os, "scandir", as_another_user)
    with pytest.raises(InputError, match="log/locked: the folder cannot be listed"):
        read("log")
    assert read("log/*.parquet") == ["log/a.parquet"]


def test_a_name_with_the_characters_of_a_glob_is_itself(write):
    write("run[1]/a[2].parquet", "run1/a2.parquet")
    for path in ("run[1]", "run[1]/*.parquet", "run[1]/a[2].parquet"):
        assert read(path) == ["run[1]/a[2].parquet"]
    assert read("run[0-9]") == ["run1/a2.parquet"]


def test_files_of_other_formats_are_listed_by_the_same_rules(write):
    write("log/day=1/p10.csv", "log/day=1/p9.csv", "log/_old.csv.gz", "log/_other.parquet")
    finder = FileFinder(["log"], [".csv"])
    files, (remark,) = finder.files("log"), finder.remarks()
    assert files == [("log/day=1/p9.csv", {"day": "1"}), ("log/day=1/p10.csv", {"day": "1"})]
    assert remark.startswith("Data in log/_old.csv.gz was left out")


@pytest.mark.parametrize(
    ("sign", "kind"), [(".hoodie/hoodie.properties", "Hudi"), ("schema/schema-0", "Paimon")]
)
def test_tables_of_other_formats_are_refused(write, sign, kind):
    write("lake/table/day=1/a.parquet", f"lake/table/{sign}")
    for path in ("lake", "lake/table", "lake/table/day=1", "lake/**/*.parquet"):
        with pytest.raises(InputError, match=f"{kind} tables cannot be read"):
            read(path)
