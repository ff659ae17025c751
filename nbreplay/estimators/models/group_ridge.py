"""Ridge regressions, one per group, with the one penalty that the data make most likely."""

import numpy as np

from nbreplay.arrays import Array, Floats, Ints

_PENALTIES = np.logspace(-2, 9, 23)


def fit_offsets(y: Floats, weight: Floats, group: Ints, groups: int) -> Floats:
    """[groups] means, shrunk toward 0."""
    weight = weight / weight.mean()
    sizes, sums = np.bincount(group, weight, groups), np.bincount(group, weight * y, groups)
    return np.asarray(sums / (sizes + _penalty(sizes, sums, float(weight @ y**2), len(y))))


def fit_groups(x: Floats, y: Floats, weight: Floats, group: Ints, groups: int) -> Floats:
    """[groups, D] coefficients, for rows that are sorted by group."""
    coefficients, root = np.zeros((groups, x.shape[1])), np.sqrt(weight / weight.mean())
    ends, fits = np.searchsorted(group, np.arange(groups + 1)), {}
    x, y = (x, y) if (root == 1).all() else (x * root[:, None], y * root)
    for member in np.flatnonzero(np.diff(ends)):
        rows = slice(ends[member], ends[member + 1])
        fits[member] = _spectrum(x[rows], y[rows])
    values, projections = (np.concatenate([fit[part] for fit in fits.values()]) for part in (0, 1))
    penalty = _penalty(values, projections, float(np.square(y).sum()), len(y))
    for member, (value, projection, basis) in fits.items():
        coefficients[member] = basis @ (projection / (value + penalty))
    return coefficients


def _penalty(values: Array, projections: Array, squares: float, rows: int) -> float:
    """The one that maximises the marginal likelihood of a Gaussian prior. Where there is no
    signal, as with a few clicks spread over many actions, it is large."""

    def misfit(penalty: float) -> float:
        left = max(squares - np.sum(projections**2 / (values + penalty)), 1e-12 * squares, 1e-300)
        return float(rows * np.log(left) + np.log1p(values / penalty).sum())

    return float(min(_PENALTIES[::-1], key=misfit))


def _spectrum(x: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
    """The eigenvalues of XᵀX, Xᵀy in its eigenvectors, and those vectors."""
    if len(x) < x.shape[1]:
        _, singular, rows = np.linalg.svd(x, full_matrices=False)
        values, basis = singular**2, rows.T
    else:
        values, basis = np.linalg.eigh(x.T @ x)
    return np.maximum(values, 0), basis.T @ (x.T @ y), basis
