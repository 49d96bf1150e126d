"""A quick classifier of the best objects, from their features, their ranks and a few grades."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from lensfinder_core.cutting import Floats
from lensfinder_core.metrics import auc

FOLDS, REPEATS = 5, 3
PENALTY_PER_FEATURE = 0.6
# The rank is hardly penalised, so that with little to learn the order stays the committee's.
_RANK_WEIGHT, _RANK_SOFTENING, _OFFSET_WEIGHT = 10.0, 20, 100.0


class Learned(NamedTuple):
    """A logit for every object, and the AUC on held-out grades of the old order and the new."""

    logits: Floats
    auc_before: float
    auc_after: float


def learn(features: NDArray[np.float32], is_lens: Floats) -> Learned:
    """Objects come best first. `is_lens` is 1 or 0, `FOLDS` times each at least, or else NaN."""
    rank = -np.log(np.arange(len(features)) + _RANK_SOFTENING)
    offset = np.full(len(rank), _OFFSET_WEIGHT)
    inputs = np.column_stack([standardised(features), _RANK_WEIGHT * rank, offset])
    graded, random, aucs = np.flatnonzero(~np.isnan(is_lens)), np.random.default_rng(0), []
    for _ in range(REPEATS):
        dealt = graded[np.lexsort((random.random(len(graded)), is_lens[graded]))]
        for held in (dealt[fold::FOLDS] for fold in range(FOLDS)):
            rest, lens = np.setdiff1d(graded, held), is_lens[held] == 1
            orders = rank[held], inputs[held] @ _fit(inputs[rest], is_lens[rest])
            aucs.append([auc(order[lens], order[~lens]) for order in orders])
    return Learned(inputs @ _fit(inputs[graded], is_lens[graded]), *np.mean(aucs, axis=0).tolist())


def most_like(features: NDArray[np.float32], index: int) -> NDArray[np.intp]:
    """All the objects, by the angle between their features and those of one."""
    vectors = standardised(features)
    return np.argsort(-(vectors @ vectors[index]) / (np.linalg.norm(vectors, axis=1) + 1e-9))


def standardised(features: NDArray[np.float32]) -> Floats:
    spread = features.std(axis=0, dtype=np.float64)
    return np.asarray((features - features.mean(axis=0)) / (spread + 0.01 * spread.mean() + 1e-9))


def _fit(inputs: Floats, is_lens: Floats) -> Floats:
    """Logistic regression with a ridge penalty."""
    penalty, centre = PENALTY_PER_FEATURE * inputs.shape[1], inputs.mean(axis=0)
    centre[-1] = 0
    centred = inputs - centre

    def loss(weights: Floats) -> tuple[float, Floats]:
        logits = centred @ weights
        value = (np.logaddexp(0, logits) - is_lens * logits).sum() + penalty * weights @ weights / 2
        return value, centred.T @ (expit(logits) - is_lens) + penalty * weights

    return np.asarray(minimize(loss, np.zeros(inputs.shape[1]), jac=True, method="L-BFGS-B").x)
