"""The figures of `evaluate`, as rows of one table."""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray
from scipy.stats import binom

from lensfinder.bundles.bundle import Bundle
from lensfinder.evaluation.plots import MOST_POINTS, RadiusSample
from lensfinder.searching.cutout_scores import cutout_batches
from lensfinder.surveys.cutouts.files import CutoutFile
from lensfinder.training.regressors import (
    lenses_in_the_bands_of,
    load_estimator,
    simulated_instrument,
)
from lensfinder_core.cutting import Floats
from lensfinder_core.metrics import auc, bootstrap, mean_probability_logit, recall_at_rate
from lensfinder_core.radii.metrics import radius_metrics
from lensfinder_core.radii.prediction import predict, stamp_features
from lensfinder_core.radii.recipe import EVALUATION_STREAM
from lensfinder_core.thresholds import supported_rates

MEAN_PROBABILITY = "mean probability"
_CELLS = ("true_positives", "false_negatives", "false_positives", "true_negatives")
_DRAWS = 400


class MetricRow(NamedTuple):
    """`low` and `high` bound a 95% bootstrap interval."""

    domain: str
    metric: str
    value: float
    low: float
    high: float
    lenses: int
    non_lenses: int


def committee_rows(lenses: Floats, non_lenses: Floats) -> list[MetricRow]:
    """From (object, member) logits: the committee's figures, and then those to compare with it."""
    scores = lenses.mean(1), non_lenses.mean(1)
    rows = _ranking_rows("given", *scores) + _confusion_rows(*scores)
    if (members := lenses.shape[1]) > 1:
        averaged = map(mean_probability_logit, (lenses, non_lenses))
        rows += _ranking_rows(MEAN_PROBABILITY, *averaged)
        for i in range(members):
            rows += _ranking_rows(f"member {i + 1}", lenses[:, i], non_lenses[:, i])
    return rows


def _ranking_rows(domain: str, lenses: Floats, non_lenses: Floats) -> list[MetricRow]:
    """AUC, and recall at those numbers of false positives and rates that the sample can show."""
    count = len(non_lenses)
    rates = {f"recall_at_{k}_false": k / count for k in (0, 1, 10) if k < count}
    rates |= {f"recall_at_fpr_{rate}": rate for rate in supported_rates((0.01, 0.001), count)}
    metrics = {"auc": auc} | {name: partial(recall_at_rate, rate=r) for name, r in rates.items()}
    return [
        MetricRow(
            domain, name, *bootstrap(metric, lenses, non_lenses, draws=_DRAWS), len(lenses), count
        )
        for name, metric in metrics.items()
    ]


def _confusion_rows(lenses: Floats, non_lenses: Floats) -> list[MetricRow]:
    """The counts on either side of a score of 0. Resampling makes each count binomial."""
    cells = lenses > 0, lenses <= 0, non_lenses > 0, non_lenses <= 0
    rows = []
    for name, cell in zip(_CELLS, cells, strict=True):
        low, high = binom.interval(0.95, len(cell), cell.mean())
        rows.append(
            MetricRow("given", name, float(cell.sum()), low, high, len(lenses), len(non_lenses))
        )
    return rows


def summary(table: Table) -> str:
    """For a terminal: the figures, the confusion matrix, and the members beside the committee."""
    is_count = np.isin(table["metric"], _CELLS)
    is_compared = ~np.isin(table["domain"], ("given", "simulated"))
    parts = [_printed(table[~is_count & ~is_compared]) + "\nlow and high bound 95% intervals."]
    if is_count.any():
        counts = np.reshape(table["value"][is_count], (2, 2)).astype(int)
        names = "truth", "score over 0", "not over 0"
        parts.append(_printed(Table([["lens", "non-lens"], *counts.T], names=names)))
    if is_compared.any():
        metrics = list(dict.fromkeys(table["metric"][is_compared]))
        rows = table[np.isin(table["metric"], metrics)]
        scorers = ["committee", *dict.fromkeys(table["domain"][is_compared])]
        values = np.reshape(rows["value"], (len(scorers), -1))
        parts.append(_printed(Table([scorers, *values.T], names=["scorer", *metrics])))
    return "\n\n".join(parts)


def _printed(table: Table) -> str:
    for column in table.itercols():
        column.format = ".4f" if column.dtype.kind == "f" else None
    return "\n".join(table.pformat(max_lines=-1, max_width=-1))


def radius_rows(domain: str, truth: Floats, estimate: Floats, sigma: Floats) -> list[MetricRow]:
    def metrics(rows: NDArray[np.int64]) -> dict[str, float]:
        return radius_metrics(truth=truth[rows], estimate=estimate[rows], sigma=sigma[rows])

    count, rng = len(truth), np.random.default_rng(0)
    draws = [list(metrics(rng.integers(count, size=count)).values()) for _ in range(_DRAWS)]
    bounds = np.percentile(draws, [2.5, 97.5], axis=0).T
    return [
        MetricRow(domain, name, value, float(low), float(high), count, 0)
        for (name, value), (low, high) in zip(
            metrics(np.arange(count)).items(), bounds, strict=True
        )
    ]


def embed_both_domains(
    bundle: Bundle, cutouts: Sequence[CutoutFile], chosen: NDArray[np.bool_]
) -> tuple[RadiusSample, Floats]:
    """Fresh simulations in the bands of the `chosen` cutouts, and those cutouts' embeddings."""
    estimator, batches = load_estimator(bundle), cutout_batches(cutouts, bundle.manifest)
    every = itertools.chain.from_iterable(batch.pixels for batch in batches)
    first = itertools.islice(itertools.compress(every, chosen), MOST_POINTS)
    # A copy, or each stamp would keep its whole batch in memory.
    stamps = np.stack([stamp.copy() for stamp in first])
    network, instrument = estimator.networks[0], simulated_instrument(bundle)
    lenses = lenses_in_the_bands_of(stamps, instrument, MOST_POINTS, EVALUATION_STREAM)
    pixels, theta_e = (np.concatenate(parts) for parts in zip(*lenses, strict=True))
    simulated, given = (
        predict([network], stamp_features(network, each)).embeddings[:, 0]
        for each in (pixels, stamps)
    )
    radii = estimator.estimate(pixels)
    columns = [theta_e, radii.theta_e_arcsec, radii.theta_e_err_arcsec]
    truth, estimate, sigma = np.array(columns, np.float64)
    return RadiusSample(truth, estimate, sigma, simulated), given
