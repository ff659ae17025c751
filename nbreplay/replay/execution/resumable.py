"""Whether a learner of the user's can be stopped, and go on from its `state` alone."""

import hashlib
import io
from typing import Any

from nbreplay.policies.protocol import Setup
from nbreplay.policies.registry import built_in_name
from nbreplay.policies.state import state_of
from nbreplay.replay.engine.runner import PolicyRunner


class ResumabilityCheck:
    """The check that users' learners change only `state`. Any other is never stopped.

    Attributes:
        obstacle: the label of such a learner, once it is found.
    """

    def __init__(self, runners: list[PolicyRunner]) -> None:
        theirs = [each for each in runners if each.learner and not built_in_name(each.policy)]
        self._at_start = [(runner, _beside_state(runner.policy.owner)) for runner in theirs]
        self.obstacle: str | None = None

    def possible(self) -> bool:
        for runner, before in self._at_start:
            if self.obstacle is None and (
                before is None or _beside_state(runner.policy.owner) != before
            ):
                self.obstacle = runner.label
        return self.obstacle is None


def _beside_state(policy: Any) -> bytes | None:
    """A digest of its other attributes; None if there can be none. A property is trusted."""
    import cloudpickle

    class Describer(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, value: Any) -> str | None:
            return "setup" if isinstance(value, Setup) else None

    try:
        state_of(policy)
        others = {} if hasattr(type(policy), "state") else vars(policy) | {"state": None}
        Describer(buffer := io.BytesIO()).dump(others)
    except Exception:  # Whatever an attribute raises on being described.
        return None
    return hashlib.sha256(buffer.getbuffer()).digest()
