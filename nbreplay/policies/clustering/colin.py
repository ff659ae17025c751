"""CoLin."""

from dataclasses import dataclass

import numpy as np

from nbreplay.arrays import Floats
from nbreplay.policies.clustering.graph_prior import GraphPrior


@dataclass(kw_only=True)
class CoLin(GraphPrior):
    """LinUCB over all users at once, in which a reward is a mix of friends' opinions.

    It is LinUCB on W[:, i] ⊗ x. W has the weights of --user-graph and a loop of weight 1 at each
    user, with its columns scaled to sum to 1. Wu, Wang, Gu and Wang (2016), SIGIR. Memory:
    8·(users·d)² bytes.

    Departures: those of `goblin`.
    """

    def _prior(self, links: Floats) -> Floats:
        mix = (links + np.eye(len(links))) / (1 + links.sum(axis=0))
        return np.asarray(mix.T @ mix)
