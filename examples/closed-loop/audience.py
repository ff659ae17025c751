"""Simulated visitors. The service sees their clicks, and never their true chances of clicking."""

import json
import math
from contextlib import closing
from http.client import HTTPConnection
from typing import Any

import numpy as np


def chance_of_click(offer: str, age: float, hour: float, device: str) -> float:
    log_odds = {
        "books": -1.0 + 1.2 * math.cos((hour - 22) * math.pi / 6),
        "games": -1.2 - (age - 40) / 15 + 0.8 * (device == "phone"),
        "garden": -0.2 - ((age - 60) / 14) ** 2 + 1.0 * (8 < hour < 14),
        "travel": -1.2 + 1.2 * math.sin(age / 6) + 0.8 * (device == "desktop"),
    }[offer]
    return 1 / (1 + math.exp(-log_odds))


def visit(port: int, users: range, rng: np.random.Generator) -> float:
    """Send each user to the service once, and give their mean true chance of clicking."""

    def post(path: str, **request: Any) -> Any:
        connection.request("POST", path, json.dumps(request).encode())
        return json.load(connection.getresponse())

    chances = []
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        for user in users:
            context: dict[str, Any] = {
                "age": rng.uniform(18, 78),
                "hour": rng.uniform(0, 24),
                "device": str(rng.choice(["phone", "tablet", "desktop"])),
            }
            answer = post("/offer", user=user, context=context)
            chances.append(chance_of_click(answer["offer"], **context))
            if rng.random() < chances[-1]:
                post("/click", id=answer["id"])
    return float(np.mean(chances))
