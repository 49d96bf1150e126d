"""The report's plots, as PNG bytes."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator, PercentFormatter

BLUE, ORANGE, GREEN, RED, GREY = "#2563b0", "#d9822b", "#1f8a70", "#c8372d", "#7b8594"
QUANTITIES = {
    "theta_e_arcsec": "Einstein radius (arcsec)",
    "arc_snr": "Arc signal-to-noise",
    "lens_mag": "Lens magnitude",
    "lens_flux": "Lens flux (survey units)",
    "source_mag": "Source magnitude in r, unlensed",
    "source_r_eff_arcsec": "Source half-light radius (arcsec)",
    "psf_fwhm_arcsec": "Seeing (arcsec)",
    "depth_mag": "Depth (1 sigma in a pixel, mag)",
}
ReportRows = Sequence[dict[str, Any]]


def panels(
    count: int = 1, *, size: tuple[float, float] = (5.6, 3.6), left: float | None = None
) -> tuple[Figure, list[Axes]]:
    """`left` is the share of the width for labels. Fitting the margins costs more than drawing."""
    figure = Figure(figsize=size, layout=None if left else "constrained")
    if left:
        figure.subplots_adjust(left=left, right=0.98, bottom=0.48 / size[1], top=0.97)
    return figure, [_styled(figure.add_subplot(1, count, index + 1)) for index in range(count)]


def _styled(axes: Axes) -> Axes:
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(which="both", color=GREY, labelsize=9)
    axes.grid(color="#e8ebf0", linewidth=0.8)
    axes.set_axisbelow(True)
    return axes


def png(figure: Figure) -> bytes:
    sink = io.BytesIO()
    figure.savefig(sink, format="png", dpi=150, metadata={"Software": None})
    return sink.getvalue()


def _plain_log(axis: Any) -> None:
    # The default labels are typeset as mathematics, which costs more than the rest of the plot.
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_locator(NullLocator())


def _columns(rows: ReportRows, *names: str) -> Any:
    return np.array([[row[name] for row in rows] for name in names], dtype=float)


def _completeness_axis(axes: Axes) -> None:
    axes.set_ylim(0, 1.02)
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def roc_plot(roc: ReportRows, thresholds: ReportRows) -> bytes:
    figure, (axes,) = panels(left=0.13)
    rate, value, low, high = _columns(
        roc, "rate", "completeness", "completeness_low", "completeness_high"
    )
    axes.fill_between(rate, low, high, color=BLUE, alpha=0.15, linewidth=0)
    axes.plot(rate, value, color=BLUE)
    axes.plot(*_columns(thresholds, "rate", "completeness"), "o", color=ORANGE, label="thresholds")
    least = min(row["rate"] for row in [*roc, *thresholds])
    axes.set(xscale="log", xlabel="False-positive rate", ylabel="Completeness")
    axes.set_xlim(min(least / 1.5, 0.08), 1)
    axes.legend(frameon=False, loc="lower right", fontsize=9)
    _plain_log(axes.xaxis)
    _completeness_axis(axes)
    return png(figure)


def scores_plot(
    spread: dict[str, list[float]], null: dict[str, Any], thresholds: ReportRows
) -> bytes:
    figure, (axes,) = panels(left=0.14)
    curves = [
        ("survey", "this survey", BLUE, "-"),
        ("simulated", "simulated non-lenses", GREY, "-"),
    ]
    if null["kind"] != "simulated":
        curves.append(("null", f"the null ({null['kind']})", ORANGE, "--"))
    for key, label, colour, style in curves:
        counts = np.array(spread[key], dtype=float)
        if counts[0]:
            share = np.where(counts > 0, counts / counts[0], np.nan)
            axes.plot(spread["levels"], share, style, color=colour, label=label)
    for point in thresholds:
        axes.axvline(point["threshold"], color=GREY, linewidth=0.9, linestyle=":")
    axes.set(yscale="log", xlabel="Score", ylabel="Share at or above the score")
    axes.legend(frameon=False, loc="lower left", fontsize=9)
    _plain_log(axes.yaxis)
    return png(figure)


def completeness_plot(rows: ReportRows) -> bytes:
    """All the quantities, three to a line."""
    figure = Figure(layout="constrained")
    quantities = _quantities(rows)
    lines = max(-(-len(quantities) // 3), 1)
    figure.set_size_inches(11.2, 3.3 * lines)
    for index, quantity in enumerate(quantities):
        _completeness_curves(_styled(figure.add_subplot(lines, 3, index + 1)), rows, quantity)
    return png(figure)


def completeness_panels(rows: ReportRows) -> dict[str, bytes]:
    """A picture for each quantity, by its label, so that a page can wrap them."""
    pictures, legend_lines = {}, (len({row["rate"] for row in rows}) + 1) // 2
    for quantity in _quantities(rows):
        figure, (axes,) = panels(size=(4.2, 3.4), left=0.18)
        figure.subplots_adjust(right=0.94, top=0.97 - 0.06 * legend_lines)
        _completeness_curves(axes, rows, quantity)
        pictures[QUANTITIES[quantity]] = png(figure)
    return pictures


def _quantities(rows: ReportRows) -> list[str]:
    return [name for name in QUANTITIES if any(row["quantity"] == name for row in rows)]


def _completeness_curves(axes: Axes, rows: ReportRows, quantity: str) -> None:
    for rate, threshold in dict.fromkeys((row["rate"], row["threshold"]) for row in rows):
        bins = [r for r in rows if (r["quantity"], r["threshold"]) == (quantity, threshold)]
        median, value, low, high = _columns(
            bins, "bin_median", "completeness", "completeness_low", "completeness_high"
        )
        errors = [value - low, high - value]
        axes.errorbar(median, value, errors, fmt="o-", ms=4, lw=1.2, label=f"rate {rate:.2g}")
    if 0 < 10 * median[0] < median[-1]:
        axes.set_xscale("log")
        few_decades = median[-1] < 1000 * median[0]
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if few_decades else (1,)))
        _plain_log(axes.xaxis)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.set(xlabel=QUANTITIES[quantity], ylabel="Completeness")
    # Above the axes, since the curves can be anywhere in them.
    axes.legend(frameon=False, fontsize=9, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 0.98))
    _completeness_axis(axes)
