"""Score stamps that training never saw: the simulated null, and the figures of a model card."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lensfinder_core.committee import Committee
from lensfinder_core.metrics import Estimate, auc, bootstrap, recall_at_rate
from lensfinder_core.training.pool import Batch, Columns

Bands = tuple[str, ...]
CLEAR_SNR = 20.0
# Fewer non-lenses than this over a threshold do not fix it.
_FEWEST_OVER = 3
_USUAL = (*map(tuple, ("ugri", "griz", "gri", "g", "r", "i")), ("vis",))


def usual_band_sets(bands: Bands) -> list[Bands]:
    """All the bands, and those subsets of them that surveys often have."""
    subsets = [s for s in _USUAL if set(s) < set(bands)]
    return [bands, *(tuple(band for band in bands if band in subset) for subset in subsets)]


def score_batches(
    committee: Committee,
    batches: Iterable[Batch],
    bands: Bands,
    band_sets: Sequence[Bands],
) -> tuple[dict[Bands, NDArray[np.float32]], dict[str, NDArray[Any]]]:
    """The scores in each set of bands alone, and the truth, from batches of (pixels, truth)."""
    scores: dict[Bands, list[NDArray[np.float32]]] = {subset: [] for subset in band_sets}
    truths = []
    for pixels, truth in batches:
        truths.append(truth)
        for subset, parts in scores.items():
            present = [band in subset for band in bands]
            parts.append(committee.score(pixels[:, present], present).score)
    columns = {name: np.concatenate([truth[name] for truth in truths]) for name in truths[0]}
    return {subset: np.concatenate(parts) for subset, parts in scores.items()}, columns


def is_clear(truth: Columns) -> NDArray[np.bool_]:
    """Lenses with arc S/N over 20 and a radius over the PSF's width, where the truth says."""
    clear: NDArray[np.bool_] = truth["is_lens"].astype(bool)
    if {"arc_snr", "theta_e_arcsec", "psf_fwhm_arcsec"} <= set(truth):
        clear &= (truth["arc_snr"] > CLEAR_SNR) & (
            truth["theta_e_arcsec"] > truth["psf_fwhm_arcsec"]
        )
    return clear


def held_out_metrics(
    lenses: NDArray[np.float32], non_lenses: NDArray[np.float32], *, draws: int = 200
) -> dict[str, Estimate]:
    """AUC, and recall at each power of ten that this many non-lenses support."""
    found = {"AUC": bootstrap(auc, lenses, non_lenses, draws=draws)}
    for power in range(2, 5):
        if len(non_lenses) >= _FEWEST_OVER * 10**power:
            metric = partial(recall_at_rate, rate=10.0**-power)
            found[f"recall at 1e-{power}"] = bootstrap(metric, lenses, non_lenses, draws=draws)
    return found
