"""Serve a policy, log it, learn the next one from the logs, and let the gate check it.

    python examples/closed-loop/loop.py FOLDER [SEED]

FOLDER gets the logs, the policies and the gate's files. It must be new.
"""

import sys
from pathlib import Path

import numpy as np
from audience import visit
from service import FLOOR, running

import nbreplay

VISITORS = (4_000, 16_000, 32_000, 16_000)
"""In each round. The last round only shows what the last policy earns."""
CHECK = """
[[check]]
name = "offers"
log = "{log}"
baseline = "baseline"
margin = 0.05
holdout = 0.3
"""


def gate_verdict(folder: Path, log: Path, candidate: Path) -> str:
    """Compare with the policy that wrote the log, on users from whom neither has learned."""
    config, check = folder / "nbreplay.toml", CHECK.format(log=log.name)
    config.write_text(f'{check}policy = "logged"\n')
    nbreplay.check(config, update=True)
    config.write_text(f'{check}load_policy = "{candidate.name}"\nfloor = {FLOOR}\n')
    return nbreplay.check(config).verdict


def main(folder: Path, seed: int) -> None:
    folder.mkdir()
    rng, policy, logs = np.random.default_rng(seed), None, []
    for number, visitors in enumerate(VISITORS):
        logs.append(folder / f"log-{number}")
        first_user = sum(VISITORS[:number])
        with running(policy, logs[-1], seed) as port:
            earned = visit(port, range(first_user, first_user + visitors), rng)
        name = policy.name if policy else "random offers"
        print(f"Round {number} served {name}. The true click rate was {earned:.4f}.")
        if number == len(VISITORS) - 1:
            break

        candidate = folder / f"policy-{number + 1}"
        learned = nbreplay.learn(logs, candidate, floor=FLOOR)
        estimate = learned.evaluation.results[0].headline
        verdict = gate_verdict(folder, logs[-1], candidate)
        print(
            f"  {candidate.name} ({learned.learner}) should earn {estimate.low:.4f} to "
            f"{estimate.high:.4f}. The gate says: {verdict}."
        )
        if verdict == "pass":
            policy = candidate


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0)
