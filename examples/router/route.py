"""From a CSV file of prompts, models, scores and tokens to a router that answers live requests.

    python answers.py answers.csv
    python route.py answers.csv FOLDER

It needs nbreplay's extra `embed`. Your own file needs the same five columns as that of answers.py.
"""

import sys
from pathlib import Path

import nbreplay

DOLLARS_A_TOKEN = {"small": 2e-7, "medium": 2e-6, "large": 1e-5}
DIMS = 32
REQUESTS = [
    "Translate into French: the kettle is on the shelf, beside 3 plates.",
    "Prove that the number of ways to arrange a chair with 7 others is even.",
]


def main(answers: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    table, file = folder / "table.parquet", folder / "router.policy"
    nbreplay.import_table(
        answers,
        table,
        full_information=["request"],
        map={"action": "model", "reward": "score", "costs": "tokens"},
        embed=["prompt"],
        embed_dims=DIMS,
    )

    page = folder / "frontier.html"
    found = nbreplay.frontier(table, unit_cost=DOLLARS_A_TOKEN, output=file, html=page)
    print(found)
    if found.verdict != "holds" or found.file is None:
        return

    # The floor keeps trying every model, so that the router's own log can judge the next one.
    router = nbreplay.load_policy(file, floor=0.01, seed=0)
    for prompt, vector in zip(REQUESTS, nbreplay.embed(REQUESTS, dims=DIMS), strict=True):
        print(f"{router.act({'prompt_embedding': vector}).action}: {prompt}")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
