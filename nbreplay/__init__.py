"""What would this bandit policy have earned on my logs, and how sure is that?

The names in `__all__`, here and in `nbreplay.estimators` and `nbreplay.testing`, are the public
interface. They load on first use, so that `nbreplay --help` imports no numerical library.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nbreplay.data.features.embedding import embed
    from nbreplay.data.importers.dsjson import import_dsjson
    from nbreplay.data.importers.obd import import_obd
    from nbreplay.data.importers.r6 import import_r6
    from nbreplay.data.importers.table import import_table
    from nbreplay.data.importers.vw import import_vw
    from nbreplay.data.simulators.simulate import simulate
    from nbreplay.errors import InputError
    from nbreplay.gate.check import check
    from nbreplay.gate.sample import sample
    from nbreplay.inspection.inspect import inspect
    from nbreplay.inspection.ntk import neural_tangent_kernel
    from nbreplay.policies.listing import list_policies
    from nbreplay.policies.protocol import Feedback, Gaussian, Greedy, Probabilities, Rounds, Setup
    from nbreplay.policies.serving import Decision, SavedPolicy, load_policy
    from nbreplay.policies.specs import make_policy
    from nbreplay.replay.evaluate import dry_run, evaluate
    from nbreplay.replay.forecast import Forecast
    from nbreplay.replay.results.result import Result
    from nbreplay.reports.database import connect, export, query
    from nbreplay.reports.demo import demo
    from nbreplay.reports.explanation import explain
    from nbreplay.reports.page.build import report_html
    from nbreplay.reports.regret import Report, report
    from nbreplay.sweeps.outcome import Sweep
    from nbreplay.sweeps.sweep import sweep

__all__ = [
    "Decision",
    "Feedback",
    "Forecast",
    "Gaussian",
    "Greedy",
    "InputError",
    "Probabilities",
    "Report",
    "Result",
    "Rounds",
    "SavedPolicy",
    "Setup",
    "Sweep",
    "check",
    "connect",
    "demo",
    "dry_run",
    "embed",
    "evaluate",
    "explain",
    "export",
    "import_dsjson",
    "import_obd",
    "import_r6",
    "import_table",
    "import_vw",
    "inspect",
    "list_policies",
    "load_policy",
    "make_policy",
    "neural_tangent_kernel",
    "query",
    "report",
    "report_html",
    "sample",
    "simulate",
    "sweep",
]

_MODULES = ("estimators", "testing")
_HOMES = {
    "embed": "data.features.embedding",
    "import_r6": "data.importers.r6",
    "import_dsjson": "data.importers.dsjson",
    "import_vw": "data.importers.vw",
    "neural_tangent_kernel": "inspection.ntk",
    "Decision": "policies.serving",
    "SavedPolicy": "policies.serving",
    "load_policy": "policies.serving",
    "make_policy": "policies.specs",
    "check": "gate.check",
    "sample": "gate.sample",
    "connect": "reports.database",
    "query": "reports.database",
    "export": "reports.database",
    "report": "reports.regret",
    "Report": "reports.regret",
    "report_html": "reports.page.build",
    "explain": "reports.explanation",
    "demo": "reports.demo",
    "inspect": "inspection.inspect",
    "InputError": "errors",
    "Result": "replay.results.result",
    "evaluate": "replay.evaluate",
    "dry_run": "replay.evaluate",
    "Forecast": "replay.forecast",
    "sweep": "sweeps.sweep",
    "Sweep": "sweeps.outcome",
    "import_obd": "data.importers.obd",
    "import_table": "data.importers.table",
    "list_policies": "policies.listing",
    "simulate": "data.simulators.simulate",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"nbreplay.{name}")
    if name not in __all__:
        raise AttributeError(f"module 'nbreplay' has no attribute {name!r}")
    return getattr(
        importlib.import_module(f"nbreplay.{_HOMES.get(name, 'policies.protocol')}"), name
    )


def __dir__() -> list[str]:
    return [*__all__, *_MODULES]
