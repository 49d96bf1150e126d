"""Cutouts with a table of labels: find the labels, and gather both into a labelled set."""

import logging
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lensfinder.errors import InputError, redact
from lensfinder.io.files import Folder, Location, absolute, fingerprint
from lensfinder.io.globbing import Locations, as_list, files_fingerprint, list_files
from lensfinder.storage.labelled import LabelledSet, TruthColumns, pixel_scale_range, write_labelled
from lensfinder.surveys.cutouts.files import CutoutFile, find_cutouts
from lensfinder.surveys.cutouts.labels import Labels, names_of, read_labels
from lensfinder.surveys.cutouts.reading import read_cutouts
from lensfinder.surveys.images.bands import family
from lensfinder.surveys.measuring import measure_noise

LABEL_FILES = ("labels.csv", "classifications.csv")

log = logging.getLogger(__name__)


def label_file(folder: Location) -> str | None:
    return next((f"{folder}/{name}" for name in LABEL_FILES if Folder(folder).exists(name)), None)


@dataclass(frozen=True)
class LabelledCutouts:
    """`labels` has a row for each object of `files`, in their order."""

    inputs: list[str]
    files: list[CutoutFile]
    labels: Labels

    @classmethod
    def find(cls, inputs: Locations, labels: Location | None, **reading: Any) -> LabelledCutouts:
        """Reads headers and labels, but no pixels. `reading` is as for `find_cutouts`."""
        places = as_list(inputs)
        files = find_cutouts(places, **reading)
        known = _read_labels(places[0], files, labels)
        return cls(places, files, known.of([name for file in files for name in names_of(file)]))

    def fingerprint(self) -> str:
        """Changes with the labels, and with the files and how they are read."""
        tiles = [file.tile.model_dump_json() for file in self.files]
        urls = {image.plane.url for file in self.files for image in file.tile.images}
        stores = tuple(f"{url}/" for url in urls if url.lower().endswith(".zarr"))
        read = [f for f in list_files(self.inputs) if f.url in urls or f.url.startswith(stores)]
        return fingerprint(tiles, files_fingerprint(read), self.labels.is_lens.tolist())

    def write(self, url: Location) -> None:
        """Those that have a label and pixels, in all their bands, at their median pixel scale."""
        bands, scales = self._bands_and_scales()
        scale, known = round(statistics.median(scales), 4), ~np.isnan(self.labels.is_lens)
        if not known.any():
            raise InputError(f"{self.labels.source} says of no cutout whether it is a lens.")
        log.info("Reading %s cutouts in the bands %s.", f"{len(known):,}", ", ".join(bands))
        truth = write_labelled(
            url, self._batches(bands, scale), count=int(known.sum()), bands=bands,
            pixel_scale_arcsec=scale,
        )  # fmt: skip
        if left_out := len(known) - len(truth["is_lens"]):
            log.warning("%d of %d cutouts have no label or no valid pixels.", left_out, len(known))

    def _bands_and_scales(self) -> tuple[list[str], list[float]]:
        """Bands are in the order of their files' names: R, I, G, U in the challenge's folders."""
        bands: dict[str, None] = {}
        scales = []
        for file in self.files:
            wanted = {band.lower() for band in file.tile.use_bands or file.tile.bands}
            for image in sorted(file.tile.images, key=lambda image: image.plane.url):
                if wanted & {image.band.lower(), family(image.band).lower()}:
                    bands[family(image.band).lower()] = None
                    scales.append(image.grid.pixel_scale_arcsec)
        if not bands:
            raise InputError(
                f"--use-bands names no band of the cutouts, which have "
                f"{', '.join(self.files[0].tile.bands)}."
            )
        return list(bands), scales

    def _batches(
        self, bands: list[str], scale: float
    ) -> Iterator[tuple[NDArray[np.float32], TruthColumns]]:
        done = 0
        for batch in read_cutouts(
            self.files,
            model_bands=bands,
            pixel_scale_arcsec=scale,
            pixel_scale_range_arcsec=pixel_scale_range(scale),
        ):
            is_lens = self.labels.is_lens[done : done + len(batch.pixels)]
            kept = ~np.isnan(is_lens) & measure_noise(batch.pixels)[1]
            yield batch.pixels[kept], {"is_lens": is_lens[kept] == 1}
            done += len(batch.pixels)


def _read_labels(first: str, cutouts: list[CutoutFile], labels: Location | None) -> Labels:
    stack = cutouts[0] if len(cutouts) == 1 and cutouts[0].options else None
    if labels := labels or label_file(first):
        known = read_labels(absolute(labels))
    elif stack and (url := stack.tile.images[0].plane.url).lower().endswith(".zarr"):
        truth = LabelledSet(url).truth
        radii = truth.get("theta_e_arcsec", np.full(stack.count, np.nan))
        known = Labels(redact(url), truth["is_lens"].astype(float), radii.astype(float))
    else:
        raise InputError(
            f"{redact(first)} has no {' or '.join(LABEL_FILES)}. Give --labels a table with "
            "`file` or `id`, and `is_lens`, `theta_e_arcsec` or both."
        )
    if known.keys is None and not (stack and stack.count == len(known.is_lens)):
        raise InputError(
            f"{known.source} has no `file` or `id` column. Without one, its {len(known.is_lens):,} "
            "rows can label only a single array of as many cutouts."
        )
    return known
