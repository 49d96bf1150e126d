"""The number of lenses down to each rank, from graders' verdicts on a sample of the ranks.

Each stratum of rank has its own share of lenses, which never rises with rank. Its graded objects
stand for the ungraded, so the sample may depend on the rank in any way, but on nothing else. A
verdict may be wrong: planted lenses show how often graders miss one, and the lowest strata how
often they see one that is not there. A Gibbs sampler draws all of this from its posterior.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from lensfinder_core.cutting import Floats

STRATA_PER_DOUBLING = 2
# Beta priors, as (times that it happens, times that it does not).
MISS_PRIOR = (0.5, 7.0)
FALSE_ALARM_PRIOR = (0.4, 25.0)
CHAINS, WARM_UP, KEPT = 40, 15, 25

# Log odds, but coarser above even odds, where a run of sure lenses can end abruptly.
_LEVELS = np.arange(-16, 2.51, 0.2)
_SHARES = expit(np.maximum(_LEVELS, 3 * _LEVELS - 1))
# The prior smooths abrupt falls, so the middle 95% of the draws would hold the truth too rarely.
_QUANTILES = (0.5, 0.01, 0.99)


@dataclass(frozen=True)
class Posterior:
    """`lenses`, `missed` and `rate` are (3, cut): the median, and the ends of its interval."""

    lenses: Floats
    missed: Floats
    rate: Floats
    """The share of all non-lenses that lie above the cut."""
    middles: Floats
    shares: Floats
    """The mean share of lenses in the stratum around each of the ranks `middles`."""
    miss: float
    false_alarm: float

    def p_lens(self, ranks: Floats, says_lens: Floats) -> Floats:
        """For objects with a verdict of 1, 0, or NaN for none."""
        share = np.exp(np.interp(np.log(ranks), np.log(self.middles), np.log(self.shares)))
        judged = _given_verdict(share, says_lens == 1, self.miss, self.false_alarm)
        return np.where(np.isnan(says_lens), share, judged)


def posterior(
    ranks: NDArray[np.int64],
    says_lens: NDArray[np.bool_],
    cuts: NDArray[np.int64],
    *,
    planted: int = 0,
    planted_found: int = 0,
) -> Posterior:
    """`ranks` are distinct and count from 1. `cuts` rise, and the last is the number of objects."""
    random = np.random.default_rng(0)
    steps = np.arange(STRATA_PER_DOUBLING * np.log2(cuts[-1]))
    edges = np.union1d((2 ** (steps / STRATA_PER_DOUBLING)).astype(int), [0, cuts[-1]])
    # Objects between the same two edges or cuts, and with the same verdict, are alike.
    ends = np.union1d(edges, cuts)
    stratum = (np.searchsorted(edges, ends) - 1).clip(min=0)
    member = np.eye(len(edges) - 1)[stratum]
    segment = np.searchsorted(ends, ranks)
    yes, no = (np.bincount(segment[v], minlength=len(ends)) for v in (says_lens, ~says_lens))
    ungraded = np.diff(ends, prepend=0) - yes - no
    right, overlooked = np.tile(yes, (CHAINS, 1)), np.zeros((CHAINS, len(ends)), int)
    kept = []
    for _ in range(WARM_UP + KEPT):
        hits, misses = right.sum(1, keepdims=True), overlooked.sum(1, keepdims=True)
        miss = random.beta(
            MISS_PRIOR[0] + misses + planted - planted_found, MISS_PRIOR[1] + hits + planted_found
        )
        alarm = random.beta(
            FALSE_ALARM_PRIOR[0] + yes.sum() - hits, FALSE_ALARM_PRIOR[1] + no.sum() - misses
        )
        shares = _draw_shares(random, yes @ member, no @ member, miss, alarm)
        share = shares[:, stratum]
        right = random.binomial(yes, _given_verdict(share, True, miss, alarm))
        overlooked = random.binomial(no, _given_verdict(share, False, miss, alarm))
        lenses = (right + overlooked + random.binomial(ungraded, share)).cumsum(1)
        kept.append((lenses[:, np.searchsorted(ends, cuts)], shares, miss, alarm))
    lenses, shares, miss, alarm = map(np.concatenate, zip(*kept[WARM_UP:], strict=True))
    total = lenses[:, -1:]
    rate = (cuts - lenses) / (cuts[-1] - total).clip(min=1)
    found, missed, rate = (
        np.quantile(x, _QUANTILES, axis=0) for x in (lenses, total - lenses, rate)
    )
    middles = np.sqrt((edges[:-1] + 1.0) * edges[1:])
    return Posterior(found, missed, rate, middles, shares.mean(0), miss.mean(), alarm.mean())


def _given_verdict(
    share: Floats, says_lens: NDArray[np.bool_] | bool, miss: Floats | float, alarm: Floats | float
) -> Floats:
    lens = share * np.where(says_lens, 1 - miss, miss)
    return np.asarray(lens / (lens + (1 - share) * np.where(says_lens, alarm, 1 - alarm)))


def _step_prior() -> Floats:
    """From one stratum's level to the next's: often no fall, mostly a small one, or a cliff."""
    fall = _LEVELS[:, None] - _LEVELS
    weights = 0.25 * (fall == 0) + 0.22 * np.exp(-fall / 0.4) + 0.02 * np.exp(-fall / 1.8)
    weights *= fall >= 0
    return np.asarray(weights / weights.sum(1, keepdims=True))


_STEP = _step_prior()
_FIRST = np.exp(-0.5 * ((_LEVELS - 2) / 2.5) ** 2)


def _draw_shares(
    random: np.random.Generator, yes: Floats, no: Floats, miss: Floats, alarm: Floats
) -> Floats:
    """(chain, stratum), exactly, by filtering up the ranking and drawing down it."""
    says_lens = _SHARES * (1 - miss) + (1 - _SHARES) * alarm
    log = yes[:, None, None] * np.log(says_lens) + no[:, None, None] * np.log1p(-says_lens)
    support = np.exp(log - log.max(2, keepdims=True)) + 1e-100
    for index in reversed(range(len(yes) - 1)):
        support[index] *= support[index + 1] @ _STEP.T
        support[index] /= support[index].max(1, keepdims=True)
    drawn, prior = [], _FIRST
    for below in support:
        weights = (prior * below).cumsum(1)
        drawn.append((weights < random.random((CHAINS, 1)) * weights[:, -1:]).sum(1))
        prior = _STEP[drawn[-1]]
    return np.asarray(_SHARES[np.transpose(drawn)])
