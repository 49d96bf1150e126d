"""Each candidate's stamp as a FITS file and a PNG picture, both with its WCS."""

import io
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from astropy.io import fits
from numpy.typing import NDArray

from lensfinder.io.files import safe_name
from lensfinder.io.outputs import Outputs
from lensfinder.reports.pictures import to_png
from lensfinder.reports.views import view_of
from lensfinder.storage.catalogs import CATALOG_COLUMNS, printable
from lensfinder.storage.fetching import fetch_stamps
from lensfinder.storage.run_folder import RunFolder

STAMPS_AT_ONCE = 256
CARDS = {
    "OBJECT": "name",
    "OBJID": "id",
    "TILE": "tile",
    "RANK": "rank",
    "SCORE": "score",
    "FPR": "fpr",
    "NULL": "null",
    "THETAE": "theta_e_arcsec",
}


def write_cutouts(run: RunFolder, rows: pa.Table, catalog: pa.Table, outputs: Outputs) -> None:
    """Write ID.fits and ID.png for each of `rows`, whose public columns are in `catalog`."""
    manifest = run.record.model.manifest
    tiles = {tile.name: tile for tile in run.tile_records()}
    # Neighbours on disk are read together, since a stamp that was not kept costs a whole block.
    order = pa.compute.sort_indices(rows, [("unit", "ascending"), ("row", "ascending")])
    for start in range(0, len(order), STAMPS_AT_ONCE):
        batch = order[start : start + STAMPS_AT_ONCE]
        stamps = fetch_stamps(run, rows.take(batch))
        for index, row in enumerate(catalog.take(batch).to_pylist()):
            pixels, name = stamps.pixels[index], _file_name(str(row["id"]))
            wcs = _wcs_header(stamps.wcs[index], manifest.pixel_scale_arcsec)
            outputs.write(f"{name}.fits", _fits(pixels, manifest.bands, wcs, row))
            text = {"FITS-WCS": wcs.tostring(sep="\n", padding=False)}
            view = view_of(run, tiles.get(row["tile"]), stamps[index])
            outputs.write(f"{name}.png", to_png(view.picture(), text))


def cutout_names(tables: Iterable[pa.Table]) -> Iterator[str]:
    """The files that `write_cutouts` makes for the rows of `tables`."""
    for table in tables:
        for identifier in table["id"].to_pylist():
            yield from (f"{_file_name(str(identifier))}.{kind}" for kind in ("fits", "png"))


def _file_name(identifier: str) -> str:
    plain = re.fullmatch(r"-?[A-Za-z0-9][A-Za-z0-9_.+-]{0,99}", identifier)
    return identifier if plain else safe_name(identifier)


def _wcs_header(wcs: NDArray[np.float64], pixel_scale_arcsec: float) -> fits.Header:
    header = fits.Header({"PIXSCALE": pixel_scale_arcsec})
    if np.isfinite(wcs).all():
        header.update(CTYPE1="RA---TAN", CTYPE2="DEC--TAN", CUNIT1="deg", CUNIT2="deg")
        keys = ("CRVAL1", "CRVAL2", "CRPIX1", "CRPIX2", "CD1_1", "CD1_2", "CD2_1", "CD2_2")
        header.update(dict(zip(keys, wcs.tolist(), strict=True)), RADESYS="ICRS")
    return header


def _fits(
    pixels: NDArray[np.float32], bands: tuple[str, ...], wcs: fits.Header, row: dict[str, Any]
) -> bytes:
    """An image for each band that has data, the first in the primary HDU."""
    header = wcs.copy()
    own = {f"HIERARCH CAT {name[:40]}": name for name in row if name not in CATALOG_COLUMNS}
    for key, column in (CARDS | own).items():
        value = row[column]
        if value is not None and not (isinstance(value, float) and not np.isfinite(value)):
            header[key] = printable(value) if isinstance(value, str) else value
    hdus = fits.HDUList()
    for band, image in zip(bands, pixels, strict=True):
        if np.isfinite(image).any():
            hdu = (fits.ImageHDU if hdus else fits.PrimaryHDU)(image, header)
            hdu.header.update(EXTNAME=printable(band), FILTER=printable(band))
            hdus.append(hdu)
    sink = io.BytesIO()
    (hdus or fits.PrimaryHDU(pixels[0], header)).writeto(sink)
    return sink.getvalue()
