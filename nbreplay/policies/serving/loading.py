"""`load_policy`: from a file to a policy that can be served."""

from numbers import Real
from typing import Any

from nbreplay.errors import require
from nbreplay.policies.naming import pick_saved
from nbreplay.policies.saved import read_policy_file
from nbreplay.policies.serving.mixture import Mixture
from nbreplay.policies.serving.policy import SavedPolicy
from nbreplay.storage.arguments import plain_arguments
from nbreplay.storage.paths import PathLike


@plain_arguments
def load_policy(
    file: PathLike,
    policy: Any = None,
    *,
    greedy: bool = False,
    floor: float = 0.0,
    seed: int | None = None,
    items: Any = None,
) -> SavedPolicy:
    """Open a policy for serving, from a file of `learn`, `plan`, `frontier` or `save_policy`.

    Opening the file never runs code.

    Args:
        policy: which one, by its label or SPEC, if the file holds several learners. For a class
            or a network of your own, the SPEC, class or object that was trained.
        greedy: play the best estimate, without the policy's own exploration.
        floor: the share of uniform exploration to mix in, so that its log can judge other policies.
        seed: makes the sequence of draws repeatable, as tests need. By default every draw is
            independent of all others, in any thread or process.
        items: an item table, or its file, with actions that are new to it.

    Examples:
        >>> log = nbreplay.simulate("linear", "log.parquet", rows=2000, actions=3, dim=4).path
        >>> learned = nbreplay.learn(log, "next.policy", learners="greedy-linear")
        >>> policy = nbreplay.load_policy("next.policy", floor=0.1)
        >>> decision = policy.act([1.0, 0.5, 0.5, 0.5], candidates=[0, 2])
        >>> decision.action in (0, 2) and decision.propensity >= 0.05
        True
    """
    is_share = isinstance(floor, Real) and 0 <= floor <= 1
    require(is_share, "floor must be a share from 0 to 1, such as 0.05.")
    stored, mixture = read_policy_file(file)
    if mixture and policy is None:
        require(
            not greedy, f"{file} holds a mixture, which explores as it was planned. Drop greedy."
        )
        specs = [pick_saved(file, [each], None) for each in stored]
        return Mixture(specs, mixture, seed, items, floor)
    learners = [each for each in stored if each.codebook is not None]
    require(bool(learners), f"{file} holds no policy that learns. Save one that does.")
    return SavedPolicy(pick_saved(file, learners, policy), greedy, seed, items, floor)
