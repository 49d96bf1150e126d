"""The plots of `evaluate`: ROC curves, and whether radii and their errors can be believed."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from lensfinder.reports.plots import BLUE, GREY, panels, png
from lensfinder_core.cutting import Floats
from lensfinder_core.metrics import auc, roc_curve
from lensfinder_core.radii.metrics import interval_coverage, isomap

MOST_POINTS = 400


class RadiusSample(NamedTuple):
    """One domain's true and estimated radii and errors in arcsec, and embeddings of some."""

    truth: Floats
    estimate: Floats
    sigma: Floats
    embeddings: Floats


def plot_radii(domains: Mapping[str, RadiusSample]) -> bytes:
    """A PNG of predicted against true radii, calibration, and an Isomap of all the domains."""
    figure, (radii, calibration, embeddings) = panels(3, size=(13.0, 4.4))
    shown = {name: _thinned(sample) for name, sample in domains.items()}
    _against_truth(radii, shown)
    _calibration(calibration, domains)
    _embeddings(embeddings, shown)
    return png(figure)


def _thinned(sample: RadiusSample) -> RadiusSample:
    return RadiusSample(*(part[:: math.ceil(len(part) / MOST_POINTS)] for part in sample))


def _against_truth(axes: Axes, domains: Mapping[str, RadiusSample]) -> None:
    for name, (truth, estimate, sigma, _) in domains.items():
        axes.errorbar(truth, estimate, sigma, fmt=".", ms=4, elinewidth=0.5, alpha=0.6, label=name)
    low, high = axes.get_xlim()
    axes.plot([low, high], [low, high], color="black", linewidth=0.8)
    axes.set(xlabel='true Einstein radius (")', ylabel='predicted (")', title="Radii")
    axes.legend(loc="upper left")


def _calibration(axes: Axes, domains: Mapping[str, RadiusSample]) -> None:
    levels = np.linspace(0, 0.99, 34)
    for truth, estimate, sigma, _ in domains.values():
        inside = [
            interval_coverage(truth=truth, estimate=estimate, sigma=sigma, level=p) for p in levels
        ]
        axes.plot(levels, inside)
    axes.plot([0, 1], [0, 1], color="black", linewidth=0.8)
    axes.text(0.97, 0.08, "overconfident", ha="right", color="grey")
    axes.set(xlabel="probability of the interval", ylabel="fraction inside it", title="Calibration")


def _embeddings(axes: Axes, domains: Mapping[str, RadiusSample]) -> None:
    points = [sample.embeddings for sample in domains.values()]
    flat = isomap(np.concatenate(points))
    for part in np.split(flat, np.cumsum([len(each) for each in points])[:-1]):
        axes.scatter(part[:, 0], part[:, 1], s=8, alpha=0.6, linewidths=0)
    axes.set(xticks=[], yticks=[], title="Isomap of the embeddings")


def members_envelope(lenses: Floats, non_lenses: Floats) -> tuple[Floats, Floats, Floats]:
    """Every rate that the non-lenses can show, and there the lowest and highest member's recall."""
    rates = np.arange(len(non_lenses) + 1) / len(non_lenses)
    recalls = []
    for member in zip(lenses.T, non_lenses.T, strict=True):
        rate, recall = roc_curve(*member)
        recalls.append(recall[np.searchsorted(rate, rates + 0.5 / len(non_lenses)) - 1])
    return rates, np.min(recalls, 0), np.max(recalls, 0)


def plot_roc(lenses: Floats, non_lenses: Floats) -> bytes:
    """A PNG from (object, member) logits."""
    figure, (linear, logarithmic) = panels(2, size=(10.0, 4.2))
    scores, members = (lenses.mean(1), non_lenses.mean(1)), lenses.shape[1]
    # No false positive has no logarithm, so it is drawn at the left edge.
    least = 0.5 / len(non_lenses)
    rate, recall = roc_curve(*scores)
    rates, low, high = members_envelope(lenses, non_lenses)
    for axes, left in ((linear, 0.0), (logarithmic, least)):
        if members > 1:
            axes.fill_between(
                rates.clip(left), low, high, step="post", color=BLUE, alpha=0.25, linewidth=0,
                label=f"Range of the {members} members",
            )  # fmt: skip
        axes.plot(rate.clip(left), recall, color=BLUE, label=f"Committee, AUC {auc(*scores):.4f}")
        axes.plot(rates.clip(left), rates.clip(left), ":", color=GREY, label="Chance")
        axes.set(xlabel="False-positive rate", ylim=(0, 1.01))
    logarithmic.set(xscale="log", xlim=(least, 1))
    logarithmic.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    linear.set(ylabel="Recall", xlim=(-0.01, 1))
    linear.legend(frameon=False, loc="lower right")
    figure.suptitle(f"{len(lenses):,} lenses and {len(non_lenses):,} non-lenses", fontsize=11)
    return png(figure)
