"""Writes a made-up CSV file in which three models have answered every prompt.

python answers.py answers.csv
"""

import sys

import numpy as np
import polars as pl

TASKS = {
    "Translate into French: the {} is on the table, beside {} cups.": 0,
    "Write a friendly note about my {} for {} guests.": 0,
    "Summarise this report on the {} in {} words.": 1,
    "Fix the Python function that sorts each {} into {} lists.": 2,
    "Prove that the number of ways to arrange a {} with {} others is even.": 2,
}
"""Each kind of prompt, and how hard it is."""
THINGS = ["book", "garden", "invoice", "bicycle", "recipe", "ticket", "painting", "engine"]
SUCCESS = {"small": (0.93, 0.6, 0.25), "medium": (0.93, 0.9, 0.5), "large": (0.93, 0.9, 0.85)}
"""How often each model is right, by how hard the prompt is."""


def answers(requests: int, seed: int = 0) -> pl.DataFrame:
    rng, rows = np.random.default_rng(seed), []
    for request in range(requests):
        task = str(rng.choice(list(TASKS)))
        prompt, luck = task.format(rng.choice(THINGS), rng.integers(2, 12)), rng.random()
        for model, success in SUCCESS.items():
            tokens = int(rng.gamma(4, 50 + 50 * TASKS[task]))
            rows.append((request, prompt, model, int(luck < success[TASKS[task]]), tokens))
    return pl.DataFrame(rows, ["request", "prompt", "model", "score", "tokens"], orient="row")


if __name__ == "__main__":
    answers(6000).write_csv(sys.argv[1])
