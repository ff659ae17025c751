"""What embedded titles and genres are worth on films that a policy has never seen.

    python -m benchmarks.new_items FOLDER

FOLDER holds MovieLens's ratings.csv.gz and movies.csv.gz. Each round offers a user one film that
they rated 4 or more among nine that they did not. A policy learns from rounds on four fifths of the
films, and is judged, frozen and greedy, on rounds that offer only the other fifth.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import nbreplay
from benchmarks.studies import mean_and_margin
from nbreplay.tables import Table

OFFERED, FOLDS, ROUNDS, DIMS = 10, 5, (200_000, 100_000), 128
MODELS = {"one for all users": "shared", "one for each user": "per-user"}


def rounds(likes: pl.DataFrame, rows: int, rng: np.random.Generator) -> pl.DataFrame:
    films, (user, liked) = likes["movieId"].unique().sort().to_numpy(), likes.to_numpy().T
    known, at = user * 10**7 + liked, rng.integers(len(likes), size=rows)
    offers, again = np.zeros((rows, OFFERED), np.int64), np.ones((rows, OFFERED), np.bool_)
    while again.any():
        offers[again] = rng.choice(films, again.sum())
        offers.sort(axis=1)
        again = np.isin(user[at, None] * 10**7 + offers, known)
        again[:, 1:] |= offers[:, 1:] == offers[:, :-1]
    offers = rng.permuted(offers, axis=1)
    offers[np.arange(rows), rng.integers(OFFERED, size=rows)] = liked[at]
    action = offers[np.arange(rows), rng.integers(OFFERED, size=rows)]
    columns = {"user": user[at], "candidates": offers, "action": action}
    return pl.DataFrame(columns | {"reward": action == liked[at], "propensity": 1 / OFFERED})


def item_tables(films: pl.DataFrame) -> dict[str, pl.DataFrame | None]:
    ids, genres = films["movieId"], films["genres"].str.split("|")
    names = genres.explode(empty_as_null=False).unique().sort()
    listed = films["title"] + ": " + genres.list.join(", ")
    flags = {name: genres.list.contains(name) for name in names}
    return {
        "ids alone": None,
        "genres as indicators": pl.DataFrame({"action": ids} | flags),
        "embedded title and genres": pl.DataFrame(
            {"action": ids, "text": nbreplay.embed(listed, dims=DIMS)}
        ),
    }


def earned(logs: list[pl.DataFrame], items: pl.DataFrame | None, model: str, file: Path) -> float:
    options = {"items": items, "estimators": "snips"} | ({"features": []} if items is None else {})
    spec = "linucb" if items is None else f"linucb,model={model},intercept=true,ridge=100"
    nbreplay.evaluate(
        logs[0], spec, learn_from="all", save_policy=file, **options | {"estimators": "replay"}
    )
    frozen = {"load_policy": file, "frozen": True, "greedy": True}
    return nbreplay.evaluate(logs[1], **frozen, **options).results[0].headline.value


def main(data: Path, file: Path) -> Table:
    likes = pl.read_csv(data / "ratings.csv.gz").filter(pl.col("rating") >= 4)["userId", "movieId"]
    films = pl.read_csv(data / "movies.csv.gz").join(likes, on="movieId", how="semi")
    films, rng = films.sort("movieId"), np.random.default_rng(0)
    tables, fold = item_tables(films), rng.permutation(len(films)) % FOLDS
    cases = [(next(iter(tables)), "")] + [(t, model) for model in MODELS for t in list(tables)[1:]]
    values = np.zeros((len(cases), FOLDS))
    for held in range(FOLDS):
        unseen = pl.col("movieId").is_in(films["movieId"].filter(fold == held).implode())
        parts = likes.filter(~unseen), likes.filter(unseen)
        logs = [rounds(part, rows, rng) for part, rows in zip(parts, ROUNDS, strict=True)]
        values[:, held] = [earned(logs, tables[t], MODELS.get(m, ""), file) for t, m in cases]
    rows = [
        (
            table,
            model,
            mean_and_margin(values[at], ".3f"),
            mean_and_margin(values[at] - values[0], ".3f") if at else "",
            mean_and_margin(values[at] - values[at - 1], ".3f") if "embedded" in table else "",
        )
        for at, (table, model) in enumerate(cases)
    ]
    return Table(("items' features", "model", "reward", "over ids", "over genres"), rows, (2, 3, 4))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(main(Path(sys.argv[1]), Path(scratch) / "policy").markdown())
