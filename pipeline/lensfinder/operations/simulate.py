"""The `simulate` verb: labelled stamps, or a mock survey with its truth table."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Literal

import pyarrow as pa
from pydantic import ValidationError

from lensfinder.faults import storage_faults
from lensfinder.io.files import Location
from lensfinder.io.outputs import Outputs
from lensfinder.simulation.mock_survey import survey_files, write_survey
from lensfinder.simulation.settings import SimulationSettings
from lensfinder.storage import labelled
from lensfinder.storage.catalogs import to_astropy

if TYPE_CHECKING:
    from astropy.table import Table

SIMULATION_RECORD = "simulation.json"
STAMP_FOLDER = f"{labelled.NAME}/"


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
    overwrite: bool = False,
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
        outputs = Outputs.into(out, "simulate", overwrite=overwrite)
        _clear(outputs, settings)
        write = _write_stamps if kind == "stamps" else write_survey
        return to_astropy(write(outputs, settings))


def _clear(outputs: Outputs, settings: SimulationSettings) -> None:
    """Remove the last simulation's files and record this one, or refuse before touching any."""
    names = _names(settings)
    with suppress(OSError, ValidationError):
        earlier = SimulationSettings.model_validate_json(outputs.folder.read(SIMULATION_RECORD))
        # Every setting has a default, so another program's file could pass for a record.
        names += _names(earlier) * ({"kind", "tile_px"} <= earlier.model_fields_set)
    outputs.check([SIMULATION_RECORD, *names])
    for name in names:
        outputs.remove(name)
    outputs.write(SIMULATION_RECORD, settings.model_dump_json(indent=1) + "\n")


def _names(settings: SimulationSettings) -> list[str]:
    return [STAMP_FOLDER] if settings.kind == "stamps" else survey_files(settings)


def _write_stamps(outputs: Outputs, settings: SimulationSettings) -> pa.Table:
    with outputs.open_folder(STAMP_FOLDER) as folder:
        return pa.table(labelled.write_simulated(folder.url, settings.simulator(), settings.count))
