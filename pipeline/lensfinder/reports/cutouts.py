"""Each candidate as a PNG picture, and as its stamp in FITS or a cutout for modelling."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from astropy.io import fits

from lensfinder.errors import redact
from lensfinder.io.globbing import Locations, list_files
from lensfinder.io.outputs import Outputs
from lensfinder.reports.cutout_headers import (
    FROM_TILE,
    flux_header,
    lacks,
    object_header,
    wcs_header,
)
from lensfinder.reports.cutout_layouts import LAYOUTS, Layout, Row, fits_bytes, plain_name
from lensfinder.reports.model_files import model_names, write_model
from lensfinder.reports.pictures import to_png
from lensfinder.reports.views import view_of
from lensfinder.storage.catalogs import printable
from lensfinder.storage.fetching import fetch_stamps
from lensfinder.storage.mass_models import MassModels
from lensfinder.storage.modelling_cutouts import ModellingCutouts, stamp_bands, tile_of
from lensfinder.storage.run_folder import RunFolder
from lensfinder.surveys.images.band_cutouts import BandCutout
from lensfinder.surveys.images.psfs import PsfFiles
from lensfinder.surveys.measuring import SurveyStamps
from lensfinder_core import STAMP_PX

log = logging.getLogger(__name__)
STAMPS_AT_ONCE = 256
_NOTES = {
    "kept": "were kept from an earlier export, which had the tiles; --overwrite replaces them",
    "stamp": "come from the run's stamps: they have only the scored bands, on the model's pixels",
    "zero point": "have no zero point; `search --zero-point` gives one",
    "RMS": "have no RMS map, since their noise cannot be measured",
    "sky": "have the sky's scatter as their RMS, without the object's photon noise",
    "scaled": "have weights that were only relative, and are scaled to the sky's scatter",
    "PSF": "have no PSF, for want of a file and of stars; give --psf or --psf-fwhm",
}


class CutoutWriter:
    """With a layout or a size it writes cutouts for modelling, and otherwise the stamps."""

    def __init__(
        self,
        run: RunFolder,
        layout: str | None,
        size_arcsec: float | None,
        psf: Locations | None,
        psf_fwhm_arcsec: float | None,
    ) -> None:
        self._run, self._manifest = run, run.record.model.manifest
        self._tiles = {tile.name: tile for tile in run.tile_records()}
        self._layout = LAYOUTS[layout or "native"] if layout or size_arcsec else None
        self.psf_files = [file.url for file in list_files(psf or ())]
        size_arcsec = size_arcsec or STAMP_PX * self._manifest.pixel_scale_arcsec
        self._source = ModellingCutouts(run, size_arcsec, PsfFiles(self.psf_files), psf_fwhm_arcsec)
        images = (
            i for t in self._tiles.values() for i in t.layout.get("tile", {}).get("images", ())
        )
        self._bands = sorted({image["band"] for image in images} or self._manifest.bands)
        self._models = MassModels(run)
        self._counts: Counter[str] = Counter()
        self._noted: dict[str, dict[str, None]] = defaultdict(dict)

    def names(self, tables: Iterable[pa.Table]) -> Iterator[str]:
        """The files that `write` may make for the rows of `tables`."""
        for table in tables:
            for name in (plain_name(str(key)) for key in table["id"].to_pylist()):
                yield from (f"{name}.png", *model_names(name))
                yield from (self._layout or LAYOUTS["native"]).names(name, self._bands)

    def write(self, rows: pa.Table, catalog: pa.Table, outputs: Outputs) -> None:
        """The files of each of `rows`, whose public columns are in `catalog`."""
        # Neighbours on disk are read together, since a stamp that was not kept costs a whole block.
        order = pa.compute.sort_indices(rows, [("unit", "ascending"), ("row", "ascending")])
        for start in range(0, len(order), STAMPS_AT_ONCE):
            batch = order[start : start + STAMPS_AT_ONCE]
            stamps = fetch_stamps(self._run, some := rows.take(batch))
            public = catalog.take(batch).to_pylist()
            models = self._models.records(some), self._models.pictures(some)
            unread: Iterator[tuple[int, list[BandCutout]]] = ((n, []) for n in range(len(some)))
            for index, bands in self._source.read(some, stamps) if self._layout else unread:
                row, name = public[index], plain_name(str(public[index]["id"]))
                self._write_stamp(stamps[index], row, outputs)
                if not self._layout or self._write_bands(self._layout, bands, row, outputs):
                    write_model(outputs, name, models[0][index], models[1][index], bands, row)

    def warn(self) -> None:
        """Say once what the cutouts lack."""
        for what, why in self._source.unread.items():
            log.warning("Could not read %s: %s", what, why)
        for url in sorted(self._source.psf_files.unused):
            log.warning("--psf: no cutout used %s. Its name must give its band.", redact(url))
        for key, text in _NOTES.items():
            if count := self._counts[key]:
                bands = ", ".join(self._noted[key])
                log.warning("%d of %d cutouts (%s) %s.", count, self._counts[""], bands, text)

    def _write_stamp(self, stamp: SurveyStamps, row: Row, outputs: Outputs) -> None:
        name, tile = plain_name(str(row["id"])), self._tiles.get(row["tile"])
        wcs = wcs_header(stamp.wcs, self._manifest.pixel_scale_arcsec)
        if not self._layout:
            outputs.write(f"{name}.fits", self._stamp_fits(stamp, wcs + object_header(row), row))
        text = {"FITS-WCS": wcs.tostring(sep="\n", padding=False)}
        outputs.write(f"{name}.png", to_png(view_of(self._run, tile, stamp).picture(), text))

    def _stamp_fits(self, stamp: SurveyStamps, header: fits.Header, row: Row) -> bytes:
        """An image for each band that has data, named as the model names it."""
        tile, bands = self._tiles[row["tile"]], self._manifest.bands
        names = [tile.bands.get(band, band) for band in bands]
        found = stamp_bands(stamp, names, tile_of(tile), self._manifest.pixel_scale_arcsec)
        labels = (
            printable(b) for b, p in zip(bands, stamp.pixels, strict=True) if np.isfinite(p).any()
        )
        images = [
            (
                band.pixels,
                header + flux_header(band) + fits.Header({"EXTNAME": label, "FILTER": label}),
            )
            for band, label in zip(found, labels, strict=True)
        ]
        return fits_bytes(images or [(stamp.pixels[0], header)])

    def _write_bands(
        self, layout: Layout, bands: list[BandCutout], row: Row, outputs: Outputs
    ) -> bool:
        """Returns whether it did."""
        name = plain_name(str(row["id"]))
        names, possible = (
            layout.names(name, (b.band for b in bands)),
            layout.names(name, self._bands),
        )
        self._counts[""] += 1
        if not (outputs.overwrite or all(band.from_tile for band in bands)):
            # Without the tiles, these could never be made again.
            earlier = (outputs.folder.read_if_present(file) or b"" for file in possible)
            if any(FROM_TILE.encode() in data for data in earlier):
                self._note({"kept": bands})
                return False
        files = dict(zip(names, layout.contents(bands, row), strict=True))
        for file in possible:
            if data := files.get(file):
                outputs.write(file, data)
            elif outputs.has_record(file):
                outputs.remove(file)
        self._note({key: [b for b in bands if key in _remarks(b)] for key in _NOTES})
        return True

    def _note(self, found: dict[str, list[BandCutout]]) -> None:
        for key, bands in found.items():
            self._counts[key] += bool(bands)
            self._noted[key] |= dict.fromkeys(band.band for band in bands)


def _remarks(band: BandCutout) -> list[str]:
    noise = [] if band.rms is None else [band.rms_source]
    return [*lacks(band), *noise, *([] if band.from_tile else ["stamp"])]
