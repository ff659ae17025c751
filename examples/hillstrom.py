"""Does choosing whom to mail beat mailing everyone, once each e-mail costs money?

    python examples/hillstrom.py hillstrom.csv.gz [COST]

The data are from Kevin Hillstrom's MineThatData E-Mail Analytics and Data Mining Challenge
(2008): 64,000 customers, each sent one of two e-mails or none, at random. The reward is what a
customer spent in the next two weeks, in dollars. Learners train on half of the customers, and
are frozen and judged on the other half.
"""

import sys
import tempfile
from pathlib import Path

import nbreplay

FEATURES = ["recency", "history", "mens", "womens", "zip_code", "newbie", "channel"]
EVERYONE = "constant,action=Mens E-Mail"
"""The better of the two e-mails."""


def study(table: str | Path, cost: float) -> nbreplay.Result:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "emails.parquet"
        roles = {"action": "segment", "reward": "spend"}
        nbreplay.import_table(table, log, map=roles, features=FEATURES, logging="uniform")
        return nbreplay.evaluate(
            log,
            [EVERYONE, "constant,action=No E-Mail", "linucb", "neuralucb"],
            estimators=["dr"],
            action_cost={"No E-Mail": 0, "*": cost},
            holdout=0.5,
            greedy=True,
        )


def answer(result: nbreplay.Result) -> str:
    words = {"better": "beats", "worse": "loses to"}
    return "\n".join(
        f"{c.policy} {words.get(c.verdict, 'cannot be told from')} mailing everyone: "
        f"{c.difference:+.2f} dollars a customer ({c.low:+.2f} to {c.high:+.2f})."
        for c in result.comparisons
    )


if __name__ == "__main__":
    found = study(sys.argv[1], float(sys.argv[2]) if len(sys.argv) > 2 else 0.5)
    print(found, answer(found), sep="\n\n")
