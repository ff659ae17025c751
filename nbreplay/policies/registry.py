"""The built-in policies by name, and users' own classes by where they are."""

import importlib
import inspect
import sys
import types
import typing
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Annotated, Any

from nbreplay.errors import InputError, nearest, require, require_choice
from nbreplay.storage.access import require_permission

BUILT_IN = {
    "uniform": "fixed.basic:Uniform",
    "logged": "fixed.basic:Logged",
    "constant": "fixed.basic:Constant",
    "column": "fixed.column:Column",
    "popular": "linear.popular:Popular",
    "epsilon-greedy": "linear.epsilon_greedy:EpsilonGreedy",
    "linucb": "linear.linucb:LinUCB",
    "lints": "linear.lints:LinTS",
    "softmax": "linear.by_gap:Softmax",
    "squarecb": "linear.by_gap:SquareCB",
    "sparse-epsilon-greedy": "sparse.policies:SparseEpsilonGreedy",
    "sparse-squarecb": "sparse.policies:SparseSquareCB",
    "sparse-ts": "sparse.policies:SparseTS",
    "logistic-ucb": "clicks.logistic:LogisticUCB",
    "logistic-ts": "clicks.logistic:LogisticTS",
    "bernoulli-ts": "clicks.bernoulli:BernoulliTS",
    "ucb1": "linear.ucb_n:UCB1",
    "private-linucb": "linear.private:PrivateLinUCB",
    "federated-linucb": "linear.federated:FederatedLinUCB",
    "fairx-lints": "linear.fairx:FairXLinTS",
    "ucb-n": "linear.ucb_n:UCBN",
    "neural-epsilon-greedy": "neural.epsilon_greedy:NeuralEpsilonGreedy",
    "neuralucb": "neural.neuralucb:NeuralUCB",
    "neuralts": "neural.neuralts:NeuralTS",
    "eenet": "neural.eenet:EENet",
    "neural-linucb": "neural.neural_linucb:NeuralLinUCB",
    "npr": "neural.npr:NPR",
    "neusquarecb": "neural.neusquarecb:NeuSquareCB",
    "neufastcb": "neural.neufastcb:NeuFastCB",
    "mufasa": "neural.mufasa:MuFasa",
    "gnn-ucb": "neural.gnn_ucb:GNNUCB",
    "dueling-ts": "dueling.linear:DuelingTS",
    "neural-dueling-ts": "dueling.neural:NeuralDuelingTS",
    "club": "clustering.club:CLUB",
    "sclub": "clustering.sclub:SCLUB",
    "dynucb": "clustering.dynucb:DynUCB",
    "cab": "clustering.cab:CAB",
    "cofiba": "clustering.cofiba:COFIBA",
    "goblin": "clustering.goblin:GOBLin",
    "colin": "clustering.colin:CoLin",
    "locb": "clustering.locb:LOCB",
    "hierarchical-ucb": "hierarchical.one_population:HierarchicalUCB",
    "hierarchical-ts": "hierarchical.one_population:HierarchicalTS",
    "mixture-ucb": "hierarchical.mixture:MixtureUCB",
    "mcnb": "neural.mcnb:MCNB",
    "gnb": "neural.gnb:GNB",
    "agg-ucb": "neural.agg_ucb:AGGUCB",
}
TRAINED = {
    "learned-scores": "learned.policies:LearnedScores",
    "learned-sparse": "learned.policies:LearnedSparse",
    "learned-tree": "learned.policies:LearnedTree",
}
"""What `learn` writes. These come only from a file, so no SPEC names them."""
_THOMPSON = (
    "Thompson sampling is logistic-ts for clicks with features, bernoulli-ts for clicks without "
    "them, lints for other rewards, and neuralts with a network."
)
_UCB = (
    "UCB is logistic-ucb for clicks with features, ucb1 without features, linucb for other "
    "rewards, and neuralucb with a network."
)
_FAMILIES = {
    **dict.fromkeys(("thompson", "thompsonsampling", "ts"), _THOMPSON),
    **dict.fromkeys(("ucb", "upperconfidencebound"), _UCB),
}
RECEIVED: dict[str, type] = {}
"""On a worker, the user's classes that came with a job, by the names that they had at home."""


@dataclass(frozen=True)
class Parameter:
    """A keyword that a policy's class takes. `default` is `inspect.Parameter.empty` if required."""

    name: str
    type: Any
    default: Any
    help: str


def find_class(name: str) -> type:
    """The class for a built-in name, `module:Class` or `file.py:Class`."""
    if name in RECEIVED:
        return RECEIVED[name]
    if ":" not in name:
        require(not name.endswith(".py"), f"name the class too, as in {name}:MyPolicy.")
        require_built_in(name.lower())
        name = f"nbreplay.policies.{BUILT_IN[name.lower()]}"
    place, _, attribute = name.rpartition(":")
    require_permission(place)
    module = _run_file(Path(place)) if place.endswith(".py") else _import(place)
    found = getattr(module, attribute, None)
    if not isinstance(found, type):
        classes = [key for key, value in vars(module).items() if isinstance(value, type)]
        raise InputError(f"{place} has no class {attribute!r}. {nearest(attribute, classes)}")
    return found


def require_built_in(name: str) -> None:
    if pointer := _FAMILIES.get("".join(filter(str.isalnum, name.lower()))):
        raise InputError(f"{name!r} is a family of policies. {pointer} Name one of those.")
    require_choice("policy", name, BUILT_IN)


def make_trained(name: str, parameters: dict[str, Any]) -> Any:
    module, _, attribute = TRAINED[name].partition(":")
    return getattr(importlib.import_module(f"nbreplay.policies.{module}"), attribute)(**parameters)


def built_in_name(policy: object) -> str | None:
    place = f"{type(policy).__module__}:{type(policy).__name__}".removeprefix("nbreplay.policies.")
    return next((name for name, home in (BUILT_IN | TRAINED).items() if home == place), None)


def parameters(policy: type) -> dict[str, Parameter]:
    found = {}
    for name, taken in inspect.signature(policy).parameters.items():
        if taken.kind in (taken.POSITIONAL_OR_KEYWORD, taken.KEYWORD_ONLY):
            notes = (
                taken.annotation.__metadata__
                if typing.get_origin(taken.annotation) is Annotated
                else ()
            )
            text = " ".join(note for note in notes if isinstance(note, str))
            found[name] = Parameter(name, taken.annotation, taken.default, text)
    return found


@contextmanager
def _importable(folder: Path) -> Iterator[None]:
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))


def _import(name: str) -> types.ModuleType:
    with _importable(Path.cwd()):
        return importlib.import_module(name)


def _run_file(path: Path) -> types.ModuleType:
    """Run a file as a module, which may import its neighbours as a script could."""
    require(path.is_file(), f"{path}: no such file. Give the path from the current folder.")
    name = f"nbreplay_user_{zlib.crc32(bytes(path.resolve())):08x}"
    spec = spec_from_file_location(name, path)
    assert spec is not None
    module = sys.modules[name] = module_from_spec(spec)
    with _importable(path.resolve().parent):
        # Python's cached bytecode misses an edit that keeps the file's size and its second.
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module
