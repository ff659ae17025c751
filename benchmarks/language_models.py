"""Routers, estimators, a judge and a search, on two tables in which every model answered.

    python -m benchmarks.language_models FOLDER [routers] [coverage] [judge] [search] [--logs 400]

FOLDER holds mmlu.parquet (Hendrycks et al., with the outcomes of lm-sys/RouteLLM) and
alpaca-eval.parquet (tatsu-lab/alpaca_eval, whose `win` is model-labelled). Embedding MMLU's prompts
takes some minutes. With `--keep FOLDER` the imported logs stay there for the next run.
"""

import argparse
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import nbreplay
from benchmarks.trials import FIRST_SEED, coverage, on_all_cores
from nbreplay.estimators.intervals import Estimate
from nbreplay.tables import Table

SMALL, LARGE = "mixtral_8x7b", "gpt_4"
BEST, SHORT = "FuseChat-Gemma-2-9B-Instruct", "claude-2.1_concise"
MMLU = {"full_information": [SMALL, LARGE], "features": ["subject"]}
ALPACA = {
    "full_information": ["instruction"],
    "map": {"action": "model", "reward": "win"},
    "features": ["source"],
}
SEARCHES = ["uniform", "neuralucb", "neuralts", "linucb", "lints"]
JUDGED_ROWS, LABELLED = 20_000, 0.05


def imported(source: Any, file: Path, **options: Any) -> Path:
    if not file.exists():
        nbreplay.import_table(source, file, **options)
    return file


def interval(found: Any) -> str:
    return f"{found.low:.4f} to {found.high:.4f}"


def routers(data: Path, kept: Path, logs: int) -> Table:
    """Each is learned on 70% of the prompts, and judged on the others."""
    table = imported(data / "mmlu.parquet", kept / "mmlu-embedded.parquet", **MMLU, embed="prompt")
    constants = [f"constant,action={model}" for model in (SMALL, LARGE)]
    print([f"{each.headline.value:.6f}" for each in nbreplay.evaluate(table, constants).results])
    costs, rows = {"action_cost": {LARGE: 0.125}}, []
    for features in (["subject"], ["prompt_embedding"], ["subject", "prompt_embedding"]):
        file = kept / f"{' and '.join(features)}.policy"
        nbreplay.learn(table, file, features=features, seed=FIRST_SEED, **costs)
        others = [*constants, *[kept / "subject.policy"] * (features != ["subject"])]
        for other in others:
            files = [file, other] if isinstance(other, Path) else [file]
            found = nbreplay.evaluate(table, load_policy=files, against=other, holdout=0.3, **costs)
            (versus,) = found.comparisons
            name = "the router by subject" if isinstance(other, Path) else other
            value, difference = found.results[0].headline.value, f"{versus.difference:+.4f}"
            rows.append(
                (file.stem, f"{value:.4f}", name, difference, interval(versus), versus.verdict)
            )
    return Table(("features", "value", "against", "difference", "95% interval", "verdict"), rows)


def with_routers(table: pl.DataFrame, name: str) -> pl.DataFrame:
    """Three fixed routers and a skewed logger, each as a column of actions."""
    if name == "mmlu":
        is_long = pl.col("prompt").str.len_chars() > 400
        is_hard = pl.col("subject").str.contains("math|law|physics|moral|logic")
        cheap, middle, best = SMALL, SMALL, LARGE
    else:
        is_long = pl.col("instruction").str.len_chars() > 100
        is_hard = pl.col("source").is_in(["koala", "oasst"])
        cheap, middle, best = SHORT, "FuseChat-Llama-3.2-3B-Instruct", BEST

    def either(is_demanding: pl.Expr, otherwise: str) -> pl.Expr:
        return pl.when(is_demanding).then(pl.lit(best)).otherwise(pl.lit(otherwise))

    return table.with_columns(
        constant=pl.lit(middle),
        by_kind=either(is_hard, cheap),
        by_length=either(is_long, middle),
        logger=either(is_long | is_hard, cheap),
    )


ROUTERS = {name: f"column,name={name}" for name in ("constant", "by_kind", "by_length")}
FLOORS = {"mmlu": 0.1, "alpaca-eval": 0.5}
ESTIMATORS = ["dr", "snips"]


def _tables(data: Path, kept: Path) -> Iterator[tuple[str, Path, dict[str, float]]]:
    """Each table with its routers, and their exact values."""
    for name, options in (("mmlu", MMLU), ("alpaca-eval", ALPACA)):
        source = with_routers(pl.read_parquet(data / f"{name}.parquet"), name)
        file = imported(source, kept / f"{name}-routed.parquet", **options)
        exact = nbreplay.evaluate(file, ROUTERS).results
        yield name, file, {each.policy: each.headline.value for each in exact}


def _drawn(name: str, file: Path, rows: int | None, seed: int, folder: str) -> Path:
    """A log of prompts that are drawn from the table with replacement, as new traffic would be."""
    table, log = pl.read_parquet(file), Path(folder) / "log.parquet"
    lists = ("candidates", "rewards") if name == "mmlu" else ("model", "win")
    nbreplay.draw(
        table.sample(rows or table.height, with_replacement=True, seed=seed),
        log,
        "column,name=logger",
        floor=FLOORS[name],
        seed=seed,
        map=dict(zip(("candidates", "all_rewards"), lists, strict=True), logger=""),
        features=["subject" if name == "mmlu" else "source"],
    )
    return log


def _estimates(name: str, file: Path, seed: int) -> dict[str, dict[str, Estimate]]:
    with tempfile.TemporaryDirectory() as folder:
        log = _drawn(name, file, None, seed, folder)
        found = nbreplay.evaluate(log, ROUTERS, estimators=ESTIMATORS)
    return {each.policy: each.estimates for each in found.results}


def intervals(data: Path, kept: Path, logs: int) -> Table:
    rows = []
    for name, file, exact in _tables(data, kept):
        trials = on_all_cores(partial(_estimates, name, file), logs)
        for router, truth in exact.items():
            covers = (coverage([each[router][e] for each in trials], truth) for e in ESTIMATORS)
            rows.append((name, router, f"{truth:.4f}", *(f"{each:.1%}" for each in covers)))
    return Table(("table", "router", "exact value", *ESTIMATORS), rows)


def _judged(file: Path, seed: int) -> dict[str, tuple[Estimate, Estimate, Estimate, Estimate]]:
    """The judge adds 0.1 for each thousand characters, and noise of 0.15."""
    rng = np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as folder:
        log = pl.read_parquet(_drawn("alpaca-eval", file, JUDGED_ROWS, seed, folder))
    place = log.select(pl.col("model"), "action").map_rows(lambda r: r[0].index(r[1])).to_series()
    length = log["characters"].list.get(place).to_numpy()
    log = log.drop("model", "logging_probs").with_columns(
        score=pl.col("reward") + length / 10_000 + rng.normal(0, 0.15, log.height),
        label=pl.when(pl.Series(rng.random(log.height) < LABELLED)).then("reward"),
    )
    run = partial(nbreplay.evaluate, policies=ROUTERS, features=["source"], estimators="dr")
    at_its_word = run(log, map={"reward": "score"})
    corrected = run(log, map={"reward": "label", "judge": "score"})
    alone = run(log.drop_nulls("label"), map={"reward": "label"})
    sides = zip(at_its_word.results, alone.results, corrected.results, strict=True)
    return {c.policy: (a.headline, b.headline, c.headline, c.judge.bias) for a, b, c in sides}


def judge(data: Path, kept: Path, logs: int) -> Table:
    *_, (_, file, exact) = _tables(data, kept)
    trials, rows = on_all_cores(partial(_judged, file), logs), []
    for router, truth in exact.items():
        *ways, biases = zip(*(each[router] for each in trials), strict=True)
        cells = [
            f"{coverage(way, truth):.1%} ({np.mean([e.high - e.low for e in way]):.3f})"
            for way in ways
        ]
        rows.append((router, f"{np.mean([each.value for each in biases]):+.3f}", *cells))
    return Table(("router", "judge's bias", "the judge", "labels alone", "corrected"), rows)


def search(data: Path, kept: Path, logs: int) -> str:
    roles = {"action": "instruction", "reward": "win"}
    file = kept / "instructions.parquet"
    imported(data / "alpaca-eval.parquet", file, map=roles, embed="instruction")
    found = nbreplay.bench("search", SEARCHES, source=file, seeds=20, seed=FIRST_SEED, jobs=2)
    return "\n\n".join(e.markdown() if isinstance(e, Table) else e for e in found._sections())


PARTS = {"routers": routers, "coverage": intervals, "judge": judge, "search": search}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    parser.add_argument("--logs", type=int, default=400)
    parser.add_argument("--keep", type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for part in given.parts or PARTS:
            found = PARTS[part](given.folder, given.keep or Path(scratch), given.logs)
            print(found if isinstance(found, str) else found.markdown(), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
