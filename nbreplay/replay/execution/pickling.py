"""A job on its way to workers, with the user's own code. Nothing here reads or writes a file."""

import os
import pickle
import site
import sys
import sysconfig
from functools import lru_cache
from importlib.metadata import version
from types import ModuleType

import cloudpickle

from nbreplay.errors import InputError, first_line, require
from nbreplay.policies import registry
from nbreplay.replay.engine.runner import PolicyRunner
from nbreplay.replay.execution.tasks import Job, PickledJob, Task, TaskResult, run_task
from nbreplay.storage.paths import PACKAGE_ROOT


def pickle_job(job: Job, runners: list[PolicyRunner]) -> PickledJob:
    named = {name for each in runners if isinstance(name := each.policy.network, str)}
    classes = {name: registry.find_class(name) for name in named if ":" in name}
    return version("nbreplay"), pickle_by_value((job, classes))


def pickle_by_value(value: object) -> bytes:
    """Modules that are not installed go by value, since a worker could not import them."""
    modules = _uninstalled_modules()
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(value))
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise InputError(
            f"a policy or reward model of yours cannot be sent to workers ({first_line(error)}). "
            "Have it open files and connections when it first needs them, or run without workers."
        ) from error
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _uninstalled_modules() -> list[ModuleType]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    installed = (*folders, f"{PACKAGE_ROOT}{os.sep}")
    return [
        module
        for name, module in list(sys.modules.items())
        if isinstance(module, ModuleType)
        and isinstance(file := vars(module).get("__file__"), str)
        and file.endswith(".py")
        and not file.startswith(installed)
        and name == module.__name__ not in cloudpickle.list_registry_pickle_by_value()
    ]


@lru_cache(1)
def _unpickle(pickled: PickledJob) -> Job:
    here = version("nbreplay")
    require(pickled[0] == here, f"a worker has nbreplay {here}. Install {pickled[0]} on every one.")
    try:
        job, classes = pickle.loads(pickled[1])
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"a worker lacks code that the run needs ({first_line(error)}). Install it there."
        ) from error
    registry.RECEIVED.update(classes)
    return job  # type: ignore[no-any-return]


def run_pickled(pickled: PickledJob, task: Task) -> TaskResult:
    return run_task(_unpickle(pickled), task)
