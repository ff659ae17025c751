"""Every public name says what it is, and every example in a docstring runs."""

import doctest
import inspect

import pytest

import nbreplay
from tests.helpers import needs_embedding_model

MODULES = nbreplay, nbreplay.estimators, nbreplay.testing
PUBLIC = {name: getattr(module, name) for module in MODULES for name in module.__all__}
WITH_EXAMPLES = [name for name, thing in PUBLIC.items() if ">>>" in (thing.__doc__ or "")]


def test_every_public_name_has_a_docstring_and_every_function_an_example():
    assert [name for name, thing in PUBLIC.items() if not thing.__doc__] == []
    own = [*nbreplay.__all__, *nbreplay.testing.__all__]
    assert {name for name in own if inspect.isfunction(PUBLIC[name])} <= set(WITH_EXAMPLES)


@pytest.mark.slow
@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_an_example_runs(name, tmp_path, monkeypatch):
    if name == "embed":
        needs_embedding_model()
    monkeypatch.chdir(tmp_path)
    text, printed = inspect.getdoc(PUBLIC[name]), []
    example = doctest.DocTestParser().get_doctest(text, {"nbreplay": nbreplay}, name, None, 0)
    outcome = doctest.DocTestRunner().run(example, out=printed.append)
    assert (outcome.failed, bool(outcome.attempted)) == (0, True), "".join(printed)
