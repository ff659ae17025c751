"""The base of the linear policies that have one regression in all, or one per arm."""

from dataclasses import dataclass
from typing import Annotated, Literal

from nbreplay.policies.linear.base import LinearPolicy
from nbreplay.policies.protocol import Setup


@dataclass(kw_only=True)
class PlainLinear(LinearPolicy):
    model: Annotated[
        Literal["auto", "shared", "per-arm"],
        "Who has a regression of their own. auto is per-arm without arm features, else shared.",
    ] = "auto"

    def _resolve(self, setup: Setup) -> None:
        if self.model == "auto" and setup.arm_width and self.encoding != "block":
            self.model = "shared"
        super()._resolve(setup)
