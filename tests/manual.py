"""Running a page of the manual, block by block, as a reader would."""

import contextlib
import glob
import io
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.helpers import cli

_NUMBER = re.compile(r"(\d+\.\d+)")


def blocks(text):
    return re.findall(r"```(\w*)\n(.*?)```", text.replace("\\\n", ""), re.DOTALL)


def run_page(text) -> Iterator[tuple[str, str]]:
    """Gives each block of text, with what the block before it printed."""
    variables, printed = {}, ""
    for language, block in blocks(text):
        if language == "text":
            yield block, printed
        elif language == "sh":
            for line in block.splitlines():
                printed = _run_line(line)
        elif language == "python":
            with contextlib.redirect_stdout(io.StringIO()) as out:
                exec(block, variables)
            printed = out.getvalue()
        elif language == "csv":
            assert Path("examples/events.csv").read_text().startswith(block)
        else:
            assert language in ("sql", "toml") or block.startswith("python3 -m venv"), block
        if language == "toml" or "\nclass Ranker" in block:
            Path("nbreplay.toml" if language == "toml" else "ranker.py").write_text(block)


def _run_line(line):
    program, *words = shlex.split(line, comments=True)
    if program == "nbreplay":
        done = cli(*(each for word in words for each in glob.glob(word) or [word]))
        code = re.search(r"# exits with (\d)$", line)
        assert done.exit_code == (int(code[1]) if code else 0), (line, done.output)
        return f"{done.stdout}\n{done.stderr}"
    if program != "dask":  # The fixture `scheduler` runs those very lines.
        command = [{"python": sys.executable, "mkdir": "mkdir"}[program], *words]
        subprocess.run(command, check=True)
    return ""


def is_printed(paragraph, printed):
    """Lines may be broken elsewhere, and another processor may round a last digit otherwise."""
    shown, words = (" ".join(re.sub("─+", " ", text).split()) for text in (paragraph, printed))
    parts = _NUMBER.split(shown)
    pattern = _NUMBER.pattern.join(map(re.escape, parts[::2]))
    expected = [
        pytest.approx(float(each), abs=1.5 / 10 ** len(each.partition(".")[2]))
        for each in parts[1::2]
    ]
    return any(
        list(map(float, found.groups())) == expected for found in re.finditer(pattern, words)
    )
