"""How good a set of radii and errors is, and a flat picture of embeddings."""

import numpy as np
from scipy import linalg, sparse, spatial, special

from lensfinder_core.cutting import Floats


def interval_coverage(*, truth: Floats, estimate: Floats, sigma: Floats, level: float) -> float:
    """The share of true values inside the central Gaussian interval of probability `level`."""
    return float(np.mean(np.abs(estimate - truth) <= special.ndtri((1 + level) / 2) * sigma))


def radius_metrics(*, truth: Floats, estimate: Floats, sigma: Floats) -> dict[str, float]:
    """The columns of Table 4 of Agarwal et al. (2024), and coverage. All inputs are in arcsec.

    As there, the residual is the mean absolute error, and the NLL leaves out ln(2 pi)/2.
    """
    error = estimate - truth
    spread = np.var(truth)
    return {
        "residual_arcsec": float(np.abs(error).mean()),
        "median_relative_error": float(np.median(np.abs(error) / truth)),
        "sigma_arcsec": float(sigma.mean()),
        "r2": float(1 - np.mean(error**2) / spread) if spread > 0 else np.nan,
        "nll": float(np.mean(0.5 * (error / sigma) ** 2 + np.log(sigma))),
        "coverage_68": interval_coverage(truth=truth, estimate=estimate, sigma=sigma, level=0.68),
        "coverage_95": interval_coverage(truth=truth, estimate=estimate, sigma=sigma, level=0.95),
    }


def isomap(points: Floats, *, neighbours: int = 10) -> Floats:
    """(N, 2) coordinates that keep distances along the graph of nearest neighbours.

    The method is Tenenbaum, de Silva and Langford's (2000). Memory grows as N squared.
    """
    distances = spatial.distance.squareform(spatial.distance.pdist(points)) + 1e-12
    reach = np.sort(distances, axis=1)[:, min(neighbours, len(points) - 1), None]
    # Two domains that do not touch would be infinitely far apart without the spanning tree.
    tree = sparse.csgraph.minimum_spanning_tree(distances).toarray() > 0
    graph = sparse.csr_array(np.where((distances <= reach) | tree, distances, 0))
    squared = sparse.csgraph.shortest_path(graph, directed=False) ** 2
    gram = (squared.mean(0) + squared.mean(1)[:, None] - squared.mean() - squared) / 2
    values, vectors = linalg.eigh(gram, subset_by_index=(len(points) - 2, len(points) - 1))
    flat: Floats = (vectors * np.sqrt(values.clip(min=0)))[:, ::-1]
    return flat
