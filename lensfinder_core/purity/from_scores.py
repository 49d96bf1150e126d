"""The number of lenses among unlabelled objects, from their scores and those of sample lenses.

If a share C of lenses passes a threshold that n objects pass, there are no more than n / C lenses.
The bound is tight where few impostors pass. This is the best-bin estimate of Garg et al. (2021).
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaincinv

from lensfinder_core.cutting import Floats
from lensfinder_core.metrics import Estimate
from lensfinder_core.thresholds import CONFIDENCE, clopper_pearson

LEAST_COMPLETENESS = 1 / 2
"""Higher thresholds would rest on the most striking lenses, whose share simulations overstate."""
_TAIL = (1 - CONFIDENCE) / 2


def total_lenses(
    passing: NDArray[np.int64], recovered: NDArray[np.int64], sample: int, seen: int
) -> Estimate:
    """From the objects that pass each of several thresholds, and how many of `sample` lenses do.

    `seen` of the sample look like lenses to the committee. The rest, which these bands do not show,
    say nothing about what is striking. The interval is that of the counts. It cannot tell impostors
    from lenses.
    """
    usable = recovered >= min(LEAST_COMPLETENESS * seen, int(recovered.max()))
    count, recovered = passing[usable], recovered[usable].clip(min=1)
    # The least of the ratios themselves would be the one that chance has made too low.
    best = np.argmin((count + 1 + np.sqrt(count + 0.75)) / recovered)
    count, share = count[best], recovered[best] / sample
    least, most = clopper_pearson(recovered[best], sample)
    high = gammaincinv(count + 1, 1 - _TAIL)
    return Estimate(float(count / share), float(_least(count) / most), float(high / least))


def lenses_passing(total: Estimate, completeness: Floats, passing: NDArray[np.int64]) -> Floats:
    """(3, threshold): the estimate and its interval, where `passing` objects pass."""
    lenses = np.minimum(np.outer(total, completeness), passing)
    # A count that fills the list is no surer than any other.
    lenses[1] = np.minimum(lenses[1], _least(lenses[0]))
    return np.asarray(lenses)


def _least(count: Floats) -> Floats:
    return np.asarray(np.nan_to_num(gammaincinv(count, _TAIL)))
