"""ROC curves of a committee and its members, on linear and logarithmic axes."""

import numpy as np
from matplotlib.ticker import FuncFormatter

from lensfinder.reports.plots import BLUE, GREY, panels, png
from lensfinder_core.cutting import Floats
from lensfinder_core.metrics import auc, roc_curve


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
