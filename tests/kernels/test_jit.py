"""Machine code on disk is used again, but never after an edit to what it was made from."""

import os
import subprocess
import sys

import pytest

FILES = {
    "__init__.py": "from .callee import twice as exported\n",
    "constants.py": "OFFSET = 100\n",
    "records.py": (
        "from typing import NamedTuple\n\nclass Pair(NamedTuple):\n    left: int\n    right: int\n"
    ),
    "inner.py": "from nbreplay.kernels import jit\n\n@jit.inlined\ndef factor():\n    return 2\n",
    "callee.py": (
        "from nbreplay.kernels.jit import kernel\nfrom . import inner\n\n"
        "@kernel\ndef twice(x):\n    return inner.factor() * x\n"
    ),
    "unrelated.py": "from nbreplay.kernels import jit\n@jit.kernel\ndef other():\n    return 1\n",
    "caller.py": (
        "from nbreplay.kernels.jit import cached_kernel\nfrom . import exported, unrelated\n"
        "from .constants import OFFSET\nfrom .records import Pair\n\n"
        "@cached_kernel\ndef total(pair: Pair):\n    return exported(pair.left) + OFFSET\n"
    ),
}
CALL = "from mine.caller import Pair, total; print(total(Pair(left=3, right=7)))"
# numba as a later release might have it: without the hooks, and with hooks that behave otherwise.
MISSING = """
import numba.core.compiler as compiler, numba.core.dispatcher as dispatcher
own = compiler.Compiler
del compiler.Compiler
import nbreplay.kernels.jit
compiler.Compiler = own
dispatcher.Dispatcher._cache = property(
    lambda self: self.renamed if "numba_hooks" not in sys._getframe(1).f_code.co_filename else 0,
    lambda self, cache: setattr(self, "renamed", cache),
)
"""
CHANGED = """
import numba.core.caching as caching
own = caching.Cache.load_overload
def load_overload(self, signature, context):
    assert "refresh" not in vars(context), "loading needs the compiler now"
    return own(self, signature, context)
caching.Cache.load_overload = load_overload
"""
# The superuser can write anywhere, so this fails numba's test of a folder instead.
READ_ONLY = """
import tempfile
def refuse(*arguments, dir=None, **keywords):
    raise PermissionError(dir)
tempfile.TemporaryFile = refuse
"""


@pytest.fixture
def package(tmp_path):
    (tmp_path / "mine").mkdir()
    for name, text in FILES.items():
        (tmp_path / "mine" / name).write_text(text)
    return tmp_path / "mine"


def call(package, before=""):
    """The kernel's answer in a new process, and whether its code came from the disk."""
    command = [sys.executable, "-B", "-c", f"import sys\n{before}\n{CALL}"]
    environment = os.environ | {"NUMBA_DEBUG_CACHE": "1"}
    printed = subprocess.check_output(command, cwd=package.parent, env=environment, text=True)
    return int(printed.split()[-1]), "data loaded from" in printed


def edit(file, old, new):
    file.write_text(file.read_text().replace(old, new))


@pytest.mark.slow
def test_an_edit_recompiles_the_callers_and_nothing_else(package):
    assert call(package) == (106, False)
    edit(package / "unrelated.py", "1", "5")
    assert call(package) == (106, True)
    edit(package / "callee.py", "* x", "* x * x")
    assert call(package) == (118, False)
    edit(package / "inner.py", "2", "4")
    assert call(package) == (136, False)
    edit(package / "constants.py", "100", "200")
    assert call(package) == (236, False)
    edit(package / "records.py", "left: int\n    right", "right: int\n    left")
    assert call(package) == (236, False)


@pytest.mark.slow
@pytest.mark.parametrize("numba", [MISSING, CHANGED], ids=["missing", "changed"])
def test_kernels_are_cached_without_numbas_private_hooks(package, numba):
    assert call(package, numba) == (106, False)
    assert call(package, numba) == (106, True)
    edit(package / "inner.py", "2", "4")
    assert call(package, numba) == (112, False)


@pytest.mark.slow
def test_a_filled_cache_is_used_where_nothing_can_be_written(package):
    assert call(package, READ_ONLY) == (106, False)
    assert call(package) == (106, False)
    assert call(package, READ_ONLY) == (106, True)
    edit(package / "inner.py", "2", "4")
    assert call(package, READ_ONLY) == (112, False)
