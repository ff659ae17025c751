"""The names that other systems give to our roles. They are suggested, and never assumed."""

import re
import shlex
from collections.abc import Collection, Iterable

_SPELLINGS = {
    "action": "item_id action_id arm arm_id chosen_action item treatment variant article_id "
    "product_id ad_id decision choice segment",
    "reward": "click clicked is_click clicks conversion converted outcome label revenue purchase "
    "rewards",
    "propensity": "pscore propensity_score prob probability action_prob logging_prob "
    "action_probability logging_probability p",
    "user": "user_id uid customer_id visitor_id member_id",
    "timestamp": "ts time event_time created_at datetime date",
    "event_id": "request_id decision_id impression_id event id",
}
COMMON_NAMES = {role: names.split() for role, names in _SPELLINGS.items()}


def suggestion(roles: Iterable[str], columns: Collection[str]) -> str:
    """A sentence with the --map that the free columns' names make likely, or nothing."""
    by_key = {_key(name): name for name in columns}
    pairs = []
    for role in roles:
        keys = map(_key, (role, *COMMON_NAMES[role]))
        found = [by_key[key] for key in keys if key in by_key]
        if role == "reward":
            found += [f"-{by_key[key]}" for key in ("cost", "loss") if key in by_key]
        pairs += [f"{role}={name}" for name in found[:1]]
    return f" Did you mean --map {shlex.quote(','.join(pairs))}?" if pairs else ""


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
