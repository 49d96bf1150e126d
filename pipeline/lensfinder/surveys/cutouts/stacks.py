"""Stacks of cutouts in npy, HDF5 and Zarr files, which have no headers to speak of."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from lensfinder.errors import InputError, redact
from lensfinder.io.arrays import open_arrays, read_rows
from lensfinder.io.columns import ID_NAMES
from lensfinder.surveys.options import SurveyOptions
from lensfinder_core.cutting import Pixels

MAX_CUTOUT_PX = 4096
_MAX_BANDS = 12
_PIXEL_NAMES = ("pixels", "images", "image", "stamps", "cutouts", "data", "x")


@dataclass(frozen=True)
class Stack:
    """An array of cutouts, read as (object, band, y, x) however it is stored."""

    url: str
    pixels: Any
    members: dict[str, Any]
    attributes: dict[str, Any]
    # Which of "nbyx" (object, band, y, x) each axis is.
    axes: str

    def length(self, axis: str) -> int:
        return int(self.pixels.shape[self.axes.index(axis)]) if axis in self.axes else 1

    def read(self, rows: slice) -> Pixels:
        values: Pixels = self._ordered(self.pixels, rows).astype(np.float32, copy=False)
        valid = self.members.get("valid")
        if "format_version" in self.attributes and "row" in self.members and np.isnan(values).any():
            # A run never stores NaN, and Zarr reads a lost file as NaN.
            raise InputError(f"{redact(self.url)}: some of its stamps are missing. Search again.")
        values[np.isinf(values)] = np.nan
        if valid is not None and valid.shape == self.pixels.shape:
            values[self._ordered(valid, rows) == 0] = np.nan
        return values

    def column(self, names: tuple[str, ...], rows: slice) -> Any:
        """The first of `names` that has one entry for each object, or None."""
        for name in names:
            if name in self.members and self.members[name].shape[:1] == (self.length("n"),):
                return np.asarray(self.members[name][rows])
        return None

    def _ordered(self, array: Any, rows: slice) -> Any:
        values = read_rows(array, rows if "n" in self.axes else slice(None))
        axes = self.axes + "".join(axis for axis in "nb" if axis not in self.axes)
        values = values.reshape(values.shape + (1,) * (4 - values.ndim))
        return values.transpose([axes.index(axis) for axis in "nbyx"])

    def ids(self, rows: slice) -> Any:
        return self.column((*ID_NAMES, "ids"), rows)


@contextmanager
def open_stack(url: str, options: SurveyOptions) -> Iterator[Stack]:
    """`options.hdu` names the array where a file holds several."""
    with open_arrays(url) as (members, attributes):
        name = _pixel_array(url, members, options)
        pixels = members[name]
        attributes |= dict(getattr(pixels, "attrs", {}))
        bands = options.bands or band_labels(attributes)
        lower = {key.lower(): member for key, member in members.items()}
        stack = Stack(url, pixels, lower, attributes, _axes(url, pixels.shape, len(bands)))
        if max(stack.length("y"), stack.length("x")) > MAX_CUTOUT_PX:
            raise InputError(
                f"{redact(url)}: cutouts may be at most {MAX_CUTOUT_PX} pixels wide. Save a whole "
                "image as FITS and use `lensfinder search`."
            )
        yield stack


def band_labels(attributes: dict[str, Any]) -> tuple[str, ...]:
    labels = attributes.get("bands", ())
    labels = labels.split(",") if isinstance(labels, str) else labels
    return tuple(label.decode() if isinstance(label, bytes) else str(label) for label in labels)


def _pixel_array(url: str, members: dict[str, Any], options: SurveyOptions) -> str:
    images = [
        name
        for name, array in members.items()
        if 2 <= len(array.shape) <= 4 and array.dtype.kind in "iuf"
        if sorted(array.shape)[-2] > _MAX_BANDS
    ]
    if str(options.hdu) in images:
        return str(options.hdu)
    usual = [name for name in images if name.lower() in _PIXEL_NAMES]
    if options.hdu is None and len(usual or images) == 1:
        return (usual or images)[0]
    if not images:
        raise InputError(
            f"{redact(url)}: it holds no array of numbers shaped (y, x), (object, y, x), "
            f"(object, band, y, x) or (object, y, x, band) with sides over {_MAX_BANDS} pixels."
        )
    raise InputError(f"{redact(url)}: choose the array of cutouts with --hdu: {', '.join(images)}.")


def _axes(url: str, shape: tuple[int, ...], band_count: int) -> str:
    if len(shape) == 2:
        return "yx"
    bands_last = shape[-1] <= _MAX_BANDS
    if len(shape) == 4:
        return "nyxb" if bands_last else "nbyx"
    if bands_last:
        return "yxb"
    if band_count == 0 and 1 < shape[0] <= 5:
        raise InputError(
            f"{redact(url)}: an array shaped {shape} could be {shape[0]} objects or {shape[0]} "
            "bands of one. Name its one band, or all its bands in order, with --bands."
        )
    return "byx" if band_count > 1 else "nyx"
