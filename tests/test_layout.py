"""The rules for the tree and for the tests. import-linter holds those about imports."""

import ast
import re
import subprocess
import sys
from collections import Counter

import pytest

from tests.environment import ROOT, SHARED

MODULES = sorted((ROOT / "nbreplay").rglob("*.py"))


def test_no_folder_but_the_command_line_has_over_twenty_modules():
    sizes = Counter(file.parent for file in MODULES)
    assert len(sizes) > 20
    assert [folder.name for folder, size in sizes.items() if size > 20] in ([], ["cli"])


def private_lookups(source):
    return [
        call.args[1].value
        for call in ast.walk(ast.parse(source))
        if isinstance(call, ast.Call)
        and ast.unparse(call.func) in ("getattr", "hasattr")
        and isinstance(call.args[1], ast.Constant)
        and re.match(r"_(?!_\w+__$)", call.args[1].value)
    ]


def test_no_private_attribute_is_looked_up_by_name():
    assert private_lookups('getattr(a, "_tile", 1), hasattr(a, "__len__")') == ["_tile"]
    found = {file.name: names for file in MODULES if (names := private_lookups(file.read_text()))}
    assert found == {}


@pytest.mark.slow
def test_a_golden_comparison_may_skip_only_without_the_shared_folder(tmp_path):
    skipping = "import pytest\n@pytest.mark.golden\ndef test_it():\n    pytest.skip('no reason')\n"
    (tmp_path / "test_it.py").write_text(skipping)
    command = [sys.executable, "-m", "pytest", "-p", "tests.conftest", tmp_path / "test_it.py"]
    printed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert ("1 failed" if SHARED.exists() else "1 skipped") in printed
