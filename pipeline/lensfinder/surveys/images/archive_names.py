"""Pair the files of ESO's archive, whose names (ADP.*) say nothing, by their headers."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from lensfinder.errors import InputError
from lensfinder.io.fits_headers import read_hdus
from lensfinder.io.globbing import base_name
from lensfinder.surveys.images.file_names import FileName
from lensfinder.surveys.images.footprints import THREADS, coincide
from lensfinder.surveys.images.grids import Grid
from lensfinder.surveys.images.hdu_roles import LabelledArray, label_arrays
from lensfinder.surveys.images.stated_roles import is_associated
from lensfinder.surveys.options import SurveyOptions


@dataclass(frozen=True)
class _File:
    array: LabelledArray
    grid: Grid | None


def with_archive_maps(names: dict[str, FileName], options: SurveyOptions) -> dict[str, FileName]:
    """`names`, by URL, with each of the archive's maps named as its image is."""
    urls = [url for url in names if base_name(url).startswith("ADP.")]
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(THREADS) as pool:
        files = list(filter(None, pool.map(partial(_read, options=options), urls)))
    images, names = [file for file in files if file.array.role == "image"], dict(names)
    for file in files:
        if file.array.role != "image":
            url, owner = file.array.plane.url, _owner(file, images)
            name = names[owner.array.plane.url if owner else url]
            names[url] = replace(name, role=file.array.role)
    return names


def _read(url: str, options: SurveyOptions) -> _File | None:
    """Nothing for a file that cannot be read: that is reported when its tile is."""
    with suppress(InputError):
        if arrays := label_arrays(url, read_hdus(url), options)[0]:
            return _File(arrays[0], arrays[0].grid())
    return None


def _owner(map_: _File, images: list[_File]) -> _File | None:
    """The image that names the map; else the last before it that has its footprint and band."""
    own = map_.array
    if named := [image for image in images if is_associated(image.array.header, own.header)]:
        return named[0]
    alike = [
        image
        for image in images
        if (image.array.plane.width, image.array.plane.height)
        == (own.plane.width, own.plane.height)
        and own.header_band in (None, image.array.header_band)
        and (not map_.grid or (image.grid and coincide(map_.grid, image.grid)))
    ]
    earlier = [image for image in alike if image.array.plane.url < own.plane.url]
    return earlier[-1] if earlier else next(iter(alike), None)
