"""Write a mock survey: overlapping FITS tiles on one tangent plane, and its truth table."""

import io
import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from astropy.io import fits
from astropy.wcs import WCS
from numpy.typing import NDArray

from lensfinder.io.outputs import Outputs
from lensfinder.simulation.settings import SimulationSettings
from lensfinder.storage.catalogs import to_csv
from lensfinder_core.sim.canvas import ZERO_POINT
from lensfinder_core.sim.mock import LENS_COLUMNS

TRUTH = "truth.csv"
LENSES = "lenses.csv"
CENTRE_DEG = (150.0, -30.0)


def survey_files(settings: SimulationSettings) -> list[str]:
    bands = settings.observatory().bands
    return [TRUTH, LENSES, *(_file(name, band) for name, *_ in _tiles(settings) for band in bands)]


def write_survey(outputs: Outputs, settings: SimulationSettings) -> pa.Table:
    """One tile at a time. Returns the truth table, in which each object stands once."""
    sky, wcs, parts = settings.sky(), _plane(settings), []
    for name, x0, y0 in _tiles(settings):
        pixels, truth = sky.observe(x0=x0, y0=y0, size_px=settings.tile_px)
        header = wcs[y0:, x0:].to_header()
        for band, image, psf in zip(sky.instrument.bands, pixels, sky.psfs, strict=True):
            header.update(FILTER=band, MAGZERO=ZERO_POINT, SIM_FWHM=round(psf.fwhm_arcsec, 4))
            outputs.write(_file(name, band), _fits(image, header))
        ra, dec = wcs.pixel_to_world_values(truth["x"], truth["y"])
        columns = {"id": truth["id"], "ra": ra, "dec": dec}
        columns |= {key: truth[key] for key in ("kind", "is_lens", *LENS_COLUMNS)}
        parts.append(pa.table(columns).cast(_SCHEMA))
    table = pa.concat_tables(parts)
    table = table.take(np.unique(table["id"].to_numpy(), return_index=True)[1])
    outputs.write(TRUTH, to_csv(table))
    outputs.write(LENSES, to_csv(table.filter(table["is_lens"])))
    return table


_SCHEMA = pa.schema(
    {"id": pa.int64(), "ra": pa.float64(), "dec": pa.float64()}
    | {"kind": pa.string(), "is_lens": pa.bool_()}
    | dict.fromkeys(LENS_COLUMNS, pa.float32())
)


def _columns(settings: SimulationSettings) -> int:
    return math.isqrt(settings.tiles - 1) + 1


def _tiles(settings: SimulationSettings) -> Iterator[tuple[str, int, int]]:
    """The name and first pixel of each, row by row in a square."""
    step = settings.tile_px - settings.overlap_px
    for number in range(settings.tiles):
        row, column = divmod(number, _columns(settings))
        yield f"mock{row:03}x{column:03}", column * step, row * step


def _file(tile: str, band: str) -> str:
    return f"tiles/{tile}_{band}.fits"


def _plane(settings: SimulationSettings) -> WCS:
    side_px = _columns(settings) * (settings.tile_px - settings.overlap_px) + settings.overlap_px
    step_deg = settings.observatory().pixel_scale_arcsec / 3600
    wcs = WCS(naxis=2)
    wcs.wcs.ctype, wcs.wcs.crval = ["RA---TAN", "DEC--TAN"], CENTRE_DEG
    wcs.wcs.crpix, wcs.wcs.cdelt = [(side_px + 1) / 2] * 2, [-step_deg, step_deg]
    return wcs


def _fits(image: NDArray[np.float32], header: fits.Header) -> bytes:
    sink = io.BytesIO()
    fits.PrimaryHDU(image, header).writeto(sink)
    return sink.getvalue()
