"""The one policy that a check judges."""

from dataclasses import replace

from nbreplay.errors import require
from nbreplay.gate.config import GateConfig
from nbreplay.policies.naming import pick_saved
from nbreplay.policies.saved import read_policies
from nbreplay.policies.specs import Spec, decisions_spec, label_of, parse_spec
from nbreplay.storage.paths import paths_of


def judged_spec(check: GateConfig) -> Spec:
    """With `load_policy`, it is the saved policy that `policy` names, and never an untrained one.

    The evaluation gives it its saved state, as it does for `--load-policy`.
    """
    files = paths_of(check.options.get("load_policy"))
    if check.decisions is not None:
        require(not files, "it has both decisions and a load_policy. Keep one.")
        return decisions_spec(check.decisions)
    if not files:
        return parse_spec(check.policy, label_of(check.policy))
    stored = [saved for file in files for saved in read_policies(file)]
    spec = pick_saved(" with ".join(files), stored, check.policy)
    assert spec.saved is not None
    return replace(spec, label=spec.saved.record.label, saved=None)
