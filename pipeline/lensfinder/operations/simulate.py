"""The `simulate` verb: labelled stamps, or a mock survey with its truth table."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import pyarrow as pa

from lensfinder.faults import storage_faults
from lensfinder.simulation.mock_survey import write_survey
from lensfinder.simulation.outputs import claim
from lensfinder.simulation.settings import SimulationSettings
from lensfinder.storage import labelled
from lensfinder.storage.catalogs import to_astropy
from lensfinder.storage.files import Folder, Location

if TYPE_CHECKING:
    from astropy.table import Table


def simulate(
    out: Location,
    *,
    kind: Literal["stamps", "survey"] = "stamps",
    instrument: Literal["ground", "space", "challenge-ground", "challenge-space"] = "ground",
    bands: str | Sequence[str] | None = None,
    population: Literal["training", "unfamiliar"] = "training",
    lens_fraction: float | None = None,
    psf_fwhm: float | None = None,
    depth: float | None = None,
    seed: int = 0,
    count: int | None = None,
    tiles: int | None = None,
    tile_px: int | None = None,
    overlap_px: int | None = None,
    psf_axis_ratio: float | None = None,
    noise_correlation: float | None = None,
) -> Table:
    """Write simulated data into the folder `out`, and return its truth table.

    The options are those of `lensfinder simulate --help`. The same options give the same pixels.
    """
    settings = SimulationSettings.checked(
        kind=kind, instrument=instrument, bands=bands, population=population,
        lens_fraction=lens_fraction, psf_fwhm=psf_fwhm, depth=depth, seed=seed, count=count,
        tiles=tiles, tile_px=tile_px, overlap_px=overlap_px, psf_axis_ratio=psf_axis_ratio,
        noise_correlation=noise_correlation,
    )  # fmt: skip
    with storage_faults():
        folder = Folder(out)
        claim(folder, settings)
        write = _write_stamps if kind == "stamps" else write_survey
        return to_astropy(write(folder, settings))


def _write_stamps(folder: Folder, settings: SimulationSettings) -> pa.Table:
    url = (folder / labelled.NAME).url
    return pa.table(labelled.write_simulated(url, settings.simulator(), settings.count))
