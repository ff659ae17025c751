"""A learner of your own: nbreplay evaluate logs.parquet --policy examples/ucb1.py:UCB1,scale=0.5"""

import numpy as np

import nbreplay


class UCB1:
    """Plays the greatest mean + scale·√(2 ln t / n). Auer, Cesa-Bianchi and Fischer (2002)."""

    def __init__(self, scale: float = 1.0) -> None:
        self.scale = scale

    def start(self, setup: nbreplay.Setup) -> None:
        self.state = {"plays": np.zeros(len(setup.actions)), "total": np.zeros(len(setup.actions))}

    def choose(self, rounds: nbreplay.Rounds) -> nbreplay.Greedy:
        plays, seen = self.state["plays"], np.maximum(self.state["plays"], 1)
        mean = self.state["total"] / seen
        width = self.scale * np.sqrt(2 * np.log(max(plays.sum(), 1)) / seen)
        bonus = np.where(plays > 0, width, np.inf)
        return nbreplay.Greedy(mean[rounds.candidates], bonus[rounds.candidates])

    def learn(self, feedback: nbreplay.Feedback) -> None:
        np.add.at(self.state["plays"], feedback.action, 1)
        np.add.at(self.state["total"], feedback.action, feedback.reward)
