"""Turn injected lenses into completeness at each threshold, overall and in bins."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from astropy.table import Table
from numpy.typing import NDArray

from lensfinder.errors import InputError
from lensfinder.io.outputs import Outputs
from lensfinder.reports.plots import completeness_plot
from lensfinder.storage.catalogs import to_astropy, to_csv
from lensfinder.storage.injections import read_injections
from lensfinder.storage.rankings import Threshold, read_selection
from lensfinder.storage.run_folder import RunFolder
from lensfinder.storage.run_outputs import (
    COMPLETENESS_BY_TILE,
    COMPLETENESS_PLOT,
    COMPLETENESS_TABLE,
)
from lensfinder_core.thresholds import clopper_pearson

MOST_BINS = 6
LEAST_PER_BIN = 25
CONDITIONS = ("psf_fwhm_arcsec", "depth_mag")
IF_VARIED = ("source_mag", "source_r_eff_arcsec", *CONDITIONS)


def recovery(scores: NDArray[np.float32], threshold: float) -> dict[str, Any]:
    """The share of lenses that pass, with its 95% interval. A NaN score is a lens that was lost."""
    recovered = int((scores >= np.float32(threshold)).sum())
    low, high = clopper_pearson(recovered, len(scores))
    return {
        "injected": len(scores),
        "recovered": recovered,
        "completeness": recovered / len(scores),
        "completeness_low": float(low),
        "completeness_high": float(high),
    }


def binned_completeness(
    injections: pa.Table, thresholds: Sequence[Threshold]
) -> list[dict[str, Any]]:
    """A row for each threshold and bin. The quantity "all" has one bin with every lens."""
    scores = injections["score"].to_numpy()
    has_magnitudes = np.isfinite(injections["lens_mag"].to_numpy()).any()
    bins: list[tuple[dict[str, Any], NDArray[np.float32]]] = [
        ({"quantity": "all", "bin_low": None, "bin_high": None, "bin_median": None}, scores)
    ]
    always = ("theta_e_arcsec", "arc_snr", "lens_mag" if has_magnitudes else "lens_flux")
    for quantity in (*always, *(name for name in IF_VARIED if name in injections.column_names)):
        found = _bins(values := injections[quantity].to_numpy())
        for low, high, inside in found if quantity in always or len(found) > 1 else ():
            edges = {"quantity": quantity, "bin_low": low, "bin_high": high}
            bins.append((edges | {"bin_median": float(np.median(values[inside]))}, scores[inside]))
    return [
        {"rate": point.rate, "threshold": point.threshold, **which}
        | recovery(sample, point.threshold)
        for point in thresholds
        for which, sample in bins
    ]


def completeness_by_tile(injections: pa.Table, thresholds: Sequence[Threshold]) -> pa.Table:
    """A row for each tile and threshold, with the tile's mean seeing and depth."""
    means = [(name, "mean") for name in CONDITIONS if name in injections.column_names]
    tiles = injections.group_by("tile").aggregate([*means, ("score", "list")]).sort_by("tile")
    rows = [
        {"tile": tile["tile"], "rate": point.rate, "threshold": point.threshold}
        | {name: tile.get(f"{name}_mean") for name in CONDITIONS}
        | recovery(np.array(tile["score_list"], np.float32), point.threshold)
        for tile in tiles.to_pylist()
        for point in thresholds
    ]
    return pa.Table.from_pylist(rows)


def _bins(values: NDArray[np.float64]) -> list[tuple[float, float, NDArray[np.bool_]]]:
    """Bins of equal population, so that each has an interval of about the same width."""
    finite = np.isfinite(values)
    if not finite.any():
        return []
    count = int(np.clip(finite.sum() // LEAST_PER_BIN, 1, MOST_BINS))
    edges = np.quantile(values[finite], np.linspace(0, 1, count + 1))
    index = np.where(finite, np.searchsorted(edges[1:-1], values, side="right"), -1)
    return [(float(edges[i]), float(edges[i + 1]), index == i) for i in np.unique(index[finite])]


def write_completeness(run: RunFolder, outputs: Outputs) -> Table:
    """Write the table and the plot for the run's present thresholds, and return the table."""

    if (injections := read_injections(run)) is None:
        raise InputError(f"{run.folder} has no injected lenses. Run `lensfinder completeness`.")
    thresholds = read_selection(run).ranking.thresholds
    rows = binned_completeness(injections, thresholds)
    table = pa.Table.from_pylist(rows)
    outputs.write(COMPLETENESS_TABLE, to_csv(table))
    outputs.write(COMPLETENESS_PLOT, completeness_plot(rows))
    if "tile" in injections.column_names:
        outputs.write(COMPLETENESS_BY_TILE, to_csv(completeness_by_tile(injections, thresholds)))
    return to_astropy(table)
