"""Importing logs that are given as text."""

import polars as pl
import pytest

import nbreplay
from tests.helpers import refusal

WIDTH = 64


@pytest.fixture
def files(tmp_path):
    def write(*texts):
        for at, text in enumerate(texts):
            (tmp_path / f"part{at}").write_text(text, encoding="utf-8")
        return [tmp_path / f"part{at}" for at in range(len(texts))]

    return write


@pytest.fixture
def read(files, tmp_path):
    """What was written, and its rows."""

    def imported(*texts, **options):
        importer = nbreplay.import_dsjson if "{" in texts[0] else nbreplay.import_vw
        written = importer(files(*texts), tmp_path / "log", hash_width=WIDTH, **options)
        return written, pl.read_parquet(written.path)

    return imported


@pytest.fixture
def refused(files, tmp_path):
    def message(command, *texts, flags=()):
        return refusal("import", command, *files(*texts), "-o", tmp_path / "log", *flags)

    return message
