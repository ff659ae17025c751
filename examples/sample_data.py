"""Write the made-up logs that the manual's guides use into the current folder.

    python examples/sample_data.py

No real person or shop is behind them. `events.csv` is also kept beside this file.
"""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

ITEMS = np.array(["shoes", "hat", "scarf", "bag"])
SHARES = np.array([0.4, 0.2, 0.2, 0.2])


def banner(rng: np.random.Generator, rows: int, start: datetime, days: int) -> pl.DataFrame:
    """A banner shows one of four items. Outside Germany, age decides between shoes and bags."""
    user = rng.integers(6000, size=rows)
    age, country = 18 + user % 47, np.array(["FR", "FR", "ES", "ES", "DE"])[user % 5]
    rates = np.full((rows, len(ITEMS)), 0.1)
    rates[age < 40, 0] = 0.3
    rates[age >= 40, 3] = 0.35
    rates[country == "DE"] = [0.25, 0.25, 0.25, 0.02]
    shown = rng.choice(len(ITEMS), rows, p=SHARES)
    seconds = np.sort(rng.integers(days * 86_400, size=rows))
    return pl.DataFrame(
        {
            "time": [str(start + timedelta(seconds=int(each))) for each in seconds],
            "user": [f"u{each}" for each in user],
            "age": age,
            "country": country,
            "item_id": ITEMS[shown],
            "prob": SHARES[shown],
            "click": (rng.random(rows) < rates[np.arange(rows), shown]).astype(int),
        }
    )


def carousel(rng: np.random.Generator, impressions: int = 4000) -> pl.DataFrame:
    """Three of eight items are shown in a random order. The lower slots are seen less."""
    appeal, seen = np.linspace(0.05, 0.4, 8), np.array([1, 0.6, 0.4])
    shown = rng.random((impressions, 8)).argsort(axis=1)[:, :3]
    scores = appeal + rng.normal(0, 0.1, (impressions, 8))
    return pl.DataFrame(
        {
            "impression": np.repeat(np.arange(impressions), 3),
            "position": np.tile([1, 2, 3], impressions),
            "item_id": shown.ravel(),
            "click": (rng.random(shown.shape) < appeal[shown] * seen).astype(int).ravel(),
            "new_ranking": [str(each) for each in (-scores).argsort()[:, :3].repeat(3, 0).tolist()],
        }
    )


def shop(rng: np.random.Generator, rows: int = 20_000) -> tuple[pl.DataFrame, pl.DataFrame]:
    """One of 2,000 items is shown at random. The items of a department sell alike."""
    department, rates = np.arange(2000) % 20, np.linspace(0.02, 0.3, 20)
    shown = rng.integers(2000, size=rows)
    log = {
        "item_id": shown,
        "click": (rng.random(rows) < rates[department[shown]]).astype(int),
        "new_choice": 20 * rng.integers(100, size=rows) + rng.integers(17, 20, size=rows),
    }
    items = {"item_id": np.arange(2000), "department": [f"d{each}" for each in department]}
    return pl.DataFrame(log), pl.DataFrame(items)


def prices(rng: np.random.Generator, rows: int = 20_000) -> pl.DataFrame:
    """A price is drawn evenly from 5 to 25. The higher it is, the fewer buy."""
    price = rng.uniform(5, 25, rows).round(2)
    bought = rng.random(rows) < 1 / (1 + np.exp((price - 15) / 2.5))
    return pl.DataFrame({"price": price, "revenue": price * bought})


def answers(rng: np.random.Generator, prompts: int = 6000) -> pl.DataFrame:
    """Two models answer every prompt. The small one falls behind only on proofs."""
    topic = rng.choice(["letters", "summaries", "proofs"], prompts)
    difficulty, tokens = rng.random(prompts), rng.integers(200, 600, prompts)
    skill = {"small": np.where(topic == "proofs", 0.3, 0.85), "large": 0.85}
    known = pl.DataFrame({"request": np.arange(prompts), "topic": topic, "tokens": tokens})
    return pl.concat(
        known.with_columns(model=pl.lit(name), score=(difficulty < level).astype(int))
        for name, level in skill.items()
    ).sort("request", maintain_order=True)


def main() -> None:
    rng = np.random.default_rng(0)
    tables = {"events.csv": banner(rng, 10_000, datetime(2026, 3, 1), days=14)}
    tables["shop.csv"], tables["catalogue.csv"] = shop(rng)
    tables |= {"carousel.csv": carousel(rng), "prices.csv": prices(rng)}
    tables |= {"answers.csv": answers(rng)}
    for day in (1, 2):
        tables[f"day-{day}.csv"] = banner(rng, 300 * day**4, datetime(2026, 4, day), days=1)
    for name, table in tables.items():
        if Path(name).exists():
            print(f"{name} is already there, and stays as it is.")
        else:
            table.write_csv(name)


if __name__ == "__main__":
    main()
