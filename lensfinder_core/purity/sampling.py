"""Which ranks to grade: all of the best, and fewer with each doubling of the rank."""

import numpy as np
from numpy.typing import NDArray

THINNING = 0.85
"""Each stratum spans twice the ranks of the one before, and gets this share of its draws."""
LEAST_GRADED_SHARE = 0.9


def stratified_sample(ranks: NDArray[np.float64], count: int, seed: int) -> NDArray[np.intp]:
    """The indices of `count` of `ranks`, at random within each stratum.

    The best third is complete, and a larger sample with the same seed holds nearly all of this one.
    """
    stratum = np.log2(ranks).astype(int)
    order = np.lexsort((np.random.default_rng(seed).random(len(ranks)), stratum))
    turn = np.empty(len(ranks))
    turn[order] = np.arange(len(ranks)) - np.searchsorted(stratum[order], stratum[order])
    priority = np.where(ranks <= count // 3, -1, turn / THINNING**stratum)
    return np.sort(np.argsort(priority, kind="stable")[:count])


def covered(graded: NDArray[np.int64]) -> int:
    """How far down a list grades go with no more than a tenth skipped. Places rise from 1."""
    dense = np.arange(1, len(graded) + 1) >= LEAST_GRADED_SHARE * graded
    return int(graded[dense].max(initial=0))
