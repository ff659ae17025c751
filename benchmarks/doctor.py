"""How often `inspect` raises an alarm on clean simulated logs.

python benchmarks/doctor.py [LOGS]
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

import nbreplay


def alarms(seed: int) -> list[str]:
    """Every option of the simulator is drawn at random."""
    rng = np.random.default_rng(seed)
    rewards, mean = [("clicks", 0.4), ("clicks", 0.05), ("clicks", 0.004), ("money", 20)][seed % 4]
    with tempfile.TemporaryDirectory() as folder:
        written = nbreplay.simulate(
            str(rng.choice(["linear", "nonlinear"])),
            Path(folder) / "log.parquet",
            rows=int(rng.choice([1000, 5000, 20_000])),
            actions=int(rng.choice([2, 10, 40])),
            dim=int(rng.choice([4, 20])),
            users=int(rng.choice([0, 300])),
            logging=str(rng.choice(["uniform", "softmax"])),
            rewards=rewards,
            mean_reward=mean,
            seed=seed,
        )
        return [finding.check for finding in nbreplay.inspect(written.path).findings]


def main(logs: int) -> None:
    found = [alarms(seed) for seed in range(logs)]
    kinds = Counter(check for each in found for check in each)
    print(f"{found.count([])} of {logs} clean logs raised no alarm. Alarms: {dict(kinds)}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 300)
