"""How well scores separate lenses from non-lenses."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_expit, logsumexp

Metric = Callable[[NDArray[np.float64], NDArray[np.float64]], float]


class Estimate(NamedTuple):
    """A figure and its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"


def auc(lenses: ArrayLike, non_lenses: ArrayLike) -> float:
    """The chance that a lens outscores a non-lens; a tie counts half."""
    null, scores = np.sort(_scores(non_lenses)), _scores(lenses)
    beaten = np.searchsorted(null, scores, "left") + np.searchsorted(null, scores, "right")
    return float(beaten.mean() / (2 * len(null)))


def recall_at_rate(lenses: ArrayLike, non_lenses: ArrayLike, rate: float) -> float:
    """The share of lenses above the lowest score that at most `rate` of non-lenses exceed."""
    null = _scores(non_lenses)
    place = max(len(null) - 1 - int(rate * len(null) + 1e-9), 0)
    return float(np.mean(_scores(lenses) > np.partition(null, place)[place]))


def roc_curve(
    lenses: ArrayLike, non_lenses: ArrayLike
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """False-positive rate and recall, from (0, 0) and then at each distinct score, falling."""
    classes = np.sort(_scores(non_lenses)), np.sort(_scores(lenses))
    cuts = np.unique(np.concatenate(classes))[::-1]
    rate, recall = (np.append(0, 1 - np.searchsorted(c, cuts) / len(c)) for c in classes)
    return rate, recall


def mean_probability_logit(members: ArrayLike) -> NDArray[np.float64]:
    """The logit of the mean probability of (object, member) logits, which never rounds to a tie."""
    logits = np.asarray(members, np.float64)
    return np.asarray(logsumexp(log_expit(logits), 1) - logsumexp(log_expit(-logits), 1))


def bootstrap(
    metric: Metric, lenses: ArrayLike, non_lenses: ArrayLike, *, draws: int = 1000, seed: int = 0
) -> Estimate:
    """`metric`, with a percentile interval from resampling both classes."""
    rng = np.random.default_rng(seed)
    first, second = _scores(lenses), _scores(non_lenses)
    values = [
        metric(rng.choice(first, len(first)), rng.choice(second, len(second))) for _ in range(draws)
    ]
    low, high = np.percentile(values, [2.5, 97.5])
    return Estimate(metric(first, second), float(low), float(high))


def _scores(values: ArrayLike) -> NDArray[np.float64]:
    scores = np.asarray(values, np.float64).ravel()
    if not len(scores) or np.isnan(scores).any():
        raise ValueError("each class needs at least one score, and no score may be NaN")
    return scores
