"""The user's own population of lenses to inject, from a table."""

import logging
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lensfinder.errors import InputError, redact
from lensfinder.io.columns import as_floats
from lensfinder.io.files import Location
from lensfinder.io.positions import column_in
from lensfinder.io.tables import read_column, read_table
from lensfinder_core import STAMP_PX
from lensfinder_core.cutting import Floats

RANGES = {
    "lens_total_mag": (12.0, 30.0),
    "lens_redshift": (0.0, 4.0),
    "source_mag": (12.0, 35.0),
    "source_r_eff_arcsec": (0.005, 3.0),
    "source_redshift": (0.0, 15.0),
}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LensTable:
    """The table's quantities, NaN where a cell is empty, and an order to take its rows in."""

    columns: dict[str, Floats]
    order: NDArray[np.int64]

    def rows(self, numbers: NDArray[np.int64]) -> NDArray[np.int64]:
        return self.order[numbers % len(self.order)]


def read_lens_table(url: Location, pixel_scale_arcsec: float, seed: int) -> LensTable:
    ranges = {"theta_e_arcsec": (0.05, round(0.45 * STAMP_PX * pixel_scale_arcsec, 1))} | RANGES
    table, columns = read_table(url, expect=ranges), {}
    for name, (low, high) in ranges.items():
        if (values := read_column(table, (name,), url, as_floats)) is not None:
            if len(wrong := values[(values < low) | (values > high)]):
                raise InputError(
                    f"{column_in(url, name)} holds {wrong[0]:g}; expected {low:g} to {high:g}."
                )
            columns[name] = values
    if not columns or not len(table):
        raise InputError(
            f"{redact(url)} describes no lenses. Expected rows with some of {', '.join(ranges)}."
        )
    if drawn := [name for name in ranges if name not in columns]:
        log.warning("Not in %s, and so drawn at random: %s.", redact(url), ", ".join(drawn))
    return LensTable(columns, np.random.default_rng(seed).permutation(len(table)))
