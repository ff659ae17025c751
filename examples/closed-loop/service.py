"""A small web service that chooses an offer for each visitor, and logs what it did.

POST /offer takes {"user": ..., "context": {...}} and answers {"id": ..., "offer": ...}.
POST /click takes {"id": ...}.
"""

import json
import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import nbreplay

OFFERS = ["books", "games", "garden", "travel"]
FLOOR = 0.2
"""The share of visitors who get a random offer, so that the log can judge the next policy."""


class Shop:
    """It serves a saved policy. Until it has one, it chooses at random."""

    def __init__(self, policy: Path | None, log: nbreplay.LogWriter, seed: int | None) -> None:
        self.policy = nbreplay.load_policy(policy, floor=FLOOR, seed=seed) if policy else None
        self.log, self.random = log, random.Random(seed)

    def offer(self, user: int, context: dict[str, Any]) -> dict[str, Any]:
        if self.policy:
            decision = self.policy.act(context)
        else:
            even = 1 / len(OFFERS)
            chosen = self.random.choice(OFFERS)
            decision = nbreplay.Decision(chosen, even, dict.fromkeys(OFFERS, even))
        return {"id": self.log.write(decision, context, user=user), "offer": decision.action}

    def click(self, id: str) -> dict[str, Any]:
        self.log.write_reward(id, 1)
        return {}


@contextmanager
def running(policy: Path | None, folder: Path, seed: int | None = None) -> Iterator[int]:
    """Serve on a free port of this machine, and give that port. A seed is for tests alone."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            route = {"/offer": shop.offer, "/click": shop.click}[self.path]
            body = json.dumps(route(**request)).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_request(self, *status: object) -> None:
            """It prints no line for each request."""

    with (
        nbreplay.LogWriter(folder, late_rewards=True) as log,
        ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server,
    ):
        shop = Shop(policy, log, seed)
        threading.Thread(target=server.serve_forever).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
