"""Draw nulls from known distributions, and count the intervals that hold the true rate."""

import numpy as np
from scipy import stats

from lensfinder_core.thresholds import points_at_rates

DISTRIBUTIONS = {
    "normal": stats.norm(-5, 2),
    "heavy tail": stats.t(2),
    "ties, 40 values": stats.binom(40, 0.3),
    "ties, 5 values": stats.rv_discrete(values=(range(5), [0.9, 0.085, 0.0075, 0.006, 0.0015])),
    "saturated at the top": stats.rv_discrete(values=(range(3), [0.6, 0.388, 0.012])),
}


def coverage(name, *, size, rates, trials):
    """For each rate, the number of trials whose interval held the truth."""
    distribution, covered = DISTRIBUTIONS[name], np.zeros(len(rates), int)
    for seed in range(trials):
        scores = distribution.rvs(size=size, random_state=np.random.default_rng(seed))
        cuts = points_at_rates([scores.astype(np.float32)], size, rates)
        truths = distribution.sf([cut.threshold for cut in cuts])
        covered += [c.rate_low <= t <= c.rate_high for c, t in zip(cuts, truths, strict=True)]
    return covered
