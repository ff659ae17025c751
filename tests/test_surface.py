"""The public interface is that of surface.txt. Add lines to it, and never take one out.

`python -m tests.test_surface` prints the present one.
"""

import inspect
import json
import tempfile
from dataclasses import fields, is_dataclass
from pathlib import Path

import click

import nbreplay
from benchmarks.slate_world import SlateWorld
from nbreplay.cli import main
from nbreplay.estimators.registry import ESTIMATORS
from nbreplay.gate.outcome import GuardrailOutcome
from nbreplay.monitoring.result import HealthAlert
from tests.environment import ROOT
from tests.helpers import JUDGED, WITH_TOKENS, cli, judged_log, random_table


def flags(command=main, path="nbreplay"):
    """Each command with the spellings of each of its options."""
    for option in command.params:
        if isinstance(option, click.Option):
            yield path, *option.opts
    for name, inner in getattr(command, "commands", {}).items():
        yield from flags(inner, f"{path} {name}")


def _arguments(name, function):
    """With their places, where a caller may go by those."""
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        if not each.name.startswith("_") and each.name != "self":
            default = "" if each.default is each.empty else f"={each.default!r}"
            where = "" if each.kind is each.KEYWORD_ONLY else f"{place}: "
            yield f"{name}({where}{each.name}{default})"


def _python():
    for module in (nbreplay, nbreplay.estimators, nbreplay.testing):
        for short in module.__all__:
            name, thing = f"{module.__name__}.{short}", getattr(module, short)
            yield name
            if inspect.isfunction(thing):
                yield from _arguments(name, thing)
                continue
            members = [
                *vars(thing),
                *(f.name for f in (fields(thing) if is_dataclass(thing) else ())),
            ]
            for member in (each for each in members if not each.startswith("_")):
                yield f"{name}.{member}"
                if inspect.isfunction(method := getattr(thing, member, None)):
                    yield from _arguments(f"{name}.{member}", method)


_BY_USERS_NAMES = (
    *("parameters", "grid", "choosing", "judging", "losses", "hurt", "evaluation"),
    *("shares", "rows_by_policy", "values", "differences", "tried"),
)
"""What is under these keys is named by the user, or is pinned under another command."""


def _keys(name, value):
    if isinstance(value, list):
        for each in value:
            yield from _keys(f"{name}[]", each)
    for key, each in value.items() if isinstance(value, dict) else ():
        yield f"{name}.{key}"
        if key not in _BY_USERS_NAMES:
            yield from _keys(f"{name}.{key}", each)


def _outputs(folder):
    log, run, config = folder / "log.parquet", folder / "run", folder / "nbreplay.toml"
    nbreplay.simulate("linear", log, rows=3000, actions=3, dim=3, users=30)
    config.write_text('[[check]]\nname="a"\nlog="log.parquet"\npolicy="uniform"\nbaseline="a"\n')
    nbreplay.check(config, update=True)
    commands = {
        "evaluate": ["evaluate", log, "-p", "linucb", "-p", "uniform", "--out", run],
        "dry-run": ["evaluate", log, "-p", "uniform", "--dry-run"],
        "sweep": ["sweep", log, "-p", "linucb", "--grid", "alpha=1"],
        "bench": ["bench", "linear", "-p", "linucb", "-p", "uniform", "--rounds", 99],
        "learn": ["learn", log, "-o", folder / "policy", "--learner", "tree"],
        "plan": ["plan", log, "-p", "constant,action=1"],
        "monitor": ["monitor", log, "-p", "constant,action=1", "--state", folder / "state"],
        "inspect": ["inspect", log],
        "policies": ["policies"],
        "explain": ["explain", run, "--row", 5],
        "check": ["check", "--config", config],
        **{
            f"report-{by}": ["report", run, "--by", by]
            for by in ("cluster", "user", "action", "time")
        },
        "report-against": ["report", run, "--against", "logged"],
    }
    completed = ["--learn-from", "completed", "--horizon", 900]
    found = json.loads(cli("evaluate", log, "-p", "linucb", *completed, "--format", "json").stdout)
    yield from _keys("json evaluate.results[].completed", found["results"][0]["completed"])
    SlateWorld(items=4, slots=2).log(300, 0).write_parquet(slates := folder / "slates.parquet")
    guarded = nbreplay.evaluate(slates, "uniform", estimators="pbm", guardrails="revenue=0.1")
    yield from _keys("json evaluate.log", guarded.to_dict()["log"])
    yield from _keys("json evaluate.results[].metrics", guarded.to_dict()["results"][0]["metrics"])
    yield from _keys("json inspect", nbreplay.inspect(slates).to_dict())
    yield from _of_language_models(folder)
    yield from (f"json check.checks[].guardrails[].{f.name}" for f in fields(GuardrailOutcome))
    yield from (f"json monitor.health[].{f.name}" for f in fields(HealthAlert))
    for name, command in commands.items():
        yield from _keys(f"json {name}", json.loads(cli(*command, "--format", "json").stdout))
    manual = (ROOT / "docs/sql.md").read_text()
    columns = "SELECT table_name, column_name FROM information_schema.columns"
    for view, column in nbreplay.query(run, columns).rows():
        if f"`{view}`" in manual:
            yield f"sql {view}.{column}"


def _of_language_models(folder):
    (judged,) = nbreplay.evaluate(judged_log(400), "uniform", **JUDGED).to_dict()["results"]
    yield from _keys("json evaluate.results[].judge", judged["judge"])
    table, items = folder / "table.parquet", {"action": ["large", "small"], "size": [70, 7]}
    nbreplay.import_table(random_table(), table, items=items, **WITH_TOKENS)
    found = nbreplay.frontier(table, learners="tree", prices=[1e-4])
    yield from _keys("json frontier", found.to_dict())
    search = nbreplay.bench("search", ["uniform", "linucb"], source=table, seeds=2).to_dict()
    yield from _keys("json bench.results[].best_found", search["results"][1]["best_found"])


def surface(folder):
    lines = [*_python(), *_outputs(folder), *(f"estimator {name}" for name in ESTIMATORS)]
    lines += [f"{path} {flag}" for path, *spellings in flags() for flag in spellings]
    for policy in nbreplay.list_policies():
        lines.append(name := f"policy {policy['name']}")
        lines += [f"{name},{each['name']}" for each in policy["parameters"]]
    return set(lines)


def test_nothing_public_has_gone_and_nothing_is_public_by_accident(tmp_path):
    pinned, now = set((ROOT / "tests/surface.txt").read_text().splitlines()), surface(tmp_path)
    assert not pinned - now, "programs may rely on these"
    assert not now - pinned, "document these and add them to surface.txt, or make them private"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print("\n".join(sorted(surface(Path(scratch)))))
