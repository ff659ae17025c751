"""A log of tokens in Vowpal Wabbit's two formats, whose true click rates are known.

A user has 15 tokens and an item has 5, out of 100,000. Common tokens are far more common than rare
ones, as words are. Each token belongs to a topic, and a click is the likelier, the more the topics
of the two sides agree and the better the item's tokens are. The logger chooses uniformly.
"""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

CANDIDATES = 10
_USER_TOKENS, _ITEM_TOKENS, _ITEMS, _TOPICS = 99_000, 1_000, 2_000, 8
_OF_USER, _OF_ITEM = 15, 5


@dataclass(frozen=True)
class TokenLog:
    """Each event's tokens, the click rate of each of its candidates, and what was logged."""

    users: np.ndarray
    candidates: np.ndarray
    rates: np.ndarray
    chosen: np.ndarray
    clicks: np.ndarray

    @classmethod
    def drawn(cls, events: int, seed: int) -> "TokenLog":
        rng = np.random.default_rng(seed)
        items = _tokens(rng, _ITEM_TOKENS, _ITEMS, _OF_ITEM)
        users = _tokens(rng, _USER_TOKENS, events, _OF_USER)
        offered = rng.integers(_ITEMS, size=(events, CANDIDATES))
        quality = rng.normal(0, 0.2, _ITEM_TOKENS)[items].sum(axis=1)
        of_users, of_items = (np.eye(_TOPICS)[e % _TOPICS].mean(axis=1) for e in (users, items))
        agreement = np.einsum("nt,nkt->nk", of_users, of_items[offered])
        rates = 1 / (1 + np.exp(2.5 - quality[offered] - 6 * agreement))
        chosen = rng.integers(CANDIDATES, size=events)
        clicks = rng.random(events) < rates[np.arange(events), chosen]
        return cls(users, items[offered], rates, chosen, clicks.astype(int))

    def _events(self) -> zip:
        parts = self.users, self.candidates, self.chosen, self.clicks
        return zip(*(part.tolist() for part in parts), strict=True)

    def write_text(self, path: Path) -> None:
        with path.open("w") as file:
            for user, candidates, chosen, click in self._events():
                lines = [f"|item {' '.join(f'i{t}' for t in tokens)}" for tokens in candidates]
                lines[chosen] = f"0:{-click}:{1 / CANDIDATES} {lines[chosen]}"
                shared = f"shared |user {' '.join(f'u{t}' for t in user)}"
                file.write("\n".join([shared, *lines]) + "\n\n")

    def write_dsjson(self, path: Path) -> None:
        with path.open("w") as file:
            for number, (user, candidates, chosen, click) in enumerate(self._events()):
                offers = [{"item": {f"i{t}": 1 for t in tokens}} for tokens in candidates]
                event = {
                    "_label_cost": -click,
                    "_label_probability": 1 / CANDIDATES,
                    "_label_Action": chosen + 1,
                    "_labelIndex": chosen,
                    "Timestamp": "2026-01-01T00:00:00.0000000Z",
                    "EventId": f"{number:032x}",
                    "a": [(chosen + at) % CANDIDATES + 1 for at in range(CANDIDATES)],
                    "c": {"user": {f"u{t}": 1 for t in user}, "_multi": offers},
                    "p": [1 / CANDIDATES] * CANDIDATES,
                }
                file.write(json.dumps(event, separators=(",", ":")) + "\n")


def _tokens(rng: np.random.Generator, distinct: int, owners: int, each: int) -> np.ndarray:
    """Four in five of an owner's tokens are of one topic, which is a token's remainder."""
    odds = 1 / np.arange(1, distinct // _TOPICS + 1)
    ranks = rng.choice(len(odds), (owners, each), p=odds / odds.sum())
    own, other = rng.integers(_TOPICS, size=(owners, 1)), rng.integers(_TOPICS, size=ranks.shape)
    return ranks * _TOPICS + np.where(rng.random(ranks.shape) < 0.8, own, other)
