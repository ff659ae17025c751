"""GOB.Lin."""

from dataclasses import dataclass

import numpy as np

from nbreplay.arrays import Floats
from nbreplay.policies.clustering.graph_prior import GraphPrior


@dataclass(kw_only=True)
class GOBLin(GraphPrior):
    """LinUCB over all users at once, which expects friends to have weights that are alike.

    It is LinUCB on ((I + L)^(−1/2)·eᵢ) ⊗ x, where L is the Laplacian of --user-graph.
    Cesa-Bianchi, Gentile and Zappella (2013), arXiv:1306.0811. Memory: 8·(users·d)² bytes.

    Departures: α is a constant, as in `linucb`. `user_groups` clusters the graph by its spectrum,
    where the paper uses Graclus.
    """

    def _prior(self, links: Floats) -> Floats:
        return np.asarray(np.linalg.inv(np.diag(1 + links.sum(axis=0)) - links))
