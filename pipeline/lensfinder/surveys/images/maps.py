"""Pair each image with its noise map and its mask, and read a noise map of any kind as RMS."""

import numpy as np

from lensfinder.io.fits_pixels import Plane, sections
from lensfinder.surveys.images.hdu_roles import LabelledArray
from lensfinder.surveys.images.stated_roles import is_associated
from lensfinder.surveys.images.tiles import Box, Noise, NoiseKind
from lensfinder_core.cutting import Pixels

NOISE_KINDS: tuple[NoiseKind, ...] = ("rms", "variance", "weight")
# Euclid marks missing pixels with an RMS of 1e16; no real RMS map spans this ratio.
_HUGE_RMS_RATIO = 1e5
_SAMPLE_ROWS = 16


def noise_of(image: LabelledArray, arrays: list[LabelledArray]) -> Noise | None:
    for kind in NOISE_KINDS:
        if array := map_of(image, kind, arrays):
            return Noise(plane=array.plane, kind=kind)
    return None


def map_of(image: LabelledArray, role: str, arrays: list[LabelledArray]) -> LabelledArray | None:
    """The array of this role that is nearest to the image: in its file, or named like it."""
    candidates = [array for array in arrays if array.role == role and _could_serve(array, image)]
    # Where files of several names make one tile, a map stays with the image of its name.
    taken = {array.name_tile for array in arrays if array.role == "image"} - {image.name_tile}
    candidates = [array for array in candidates if array.name_tile not in taken]
    own_file = [array for array in candidates if array.plane.url == image.plane.url]
    if own_file:
        candidates = own_file
    elif "PRODCATG" in image.header and len(candidates) > 1:
        # Failing an association, the archive numbers a map next after its image.
        listed = [array for array in candidates if is_associated(image.header, array.header)]
        later = [array for array in candidates if array.plane.url > image.plane.url]
        url = (listed or later or candidates)[0].plane.url
        candidates = [array for array in candidates if array.plane.url == url]
    elif named := [array for array in candidates if array.name_label == image.name_label]:
        candidates = named
    if not candidates:
        return None
    peers = [
        array
        for array in arrays
        if array.role == "image" and array.plane.url == image.plane.url
        if _could_serve(candidates[0], array)
    ]
    if len(candidates) == len(peers):
        return candidates[peers.index(image)]
    later = [array for array in own_file if array.plane.hdu > image.plane.hdu]
    return (later or candidates)[0]


def _could_serve(array: LabelledArray, image: LabelledArray) -> bool:
    if (array.plane.width, array.plane.height) != (image.plane.width, image.plane.height):
        return False
    if array.plane.url != image.plane.url and (array.name_band or array.header.get("NAXIS3")):
        if array.name_band and image.name_band:
            return array.name_band == image.name_band
        return (array.name_band or array.header_band) in (image.header_band, None)
    if array.band_source == image.band_source == "EXTNAME":
        return array.label.lower() == image.label.lower()
    return array.header_band is None or image.header_band in (array.header_band, None)


def holds_noise_itself(plane: Plane) -> bool:
    """Whether it scatters to both sides of zero, as a realisation of noise or an image does.

    A map's own negative values mark missing pixels: they are all alike, or lie close to zero.
    """
    for share in 0.5, 0.25, 0.75:
        start = max(int(share * plane.height) - _SAMPLE_ROWS, 0)
        parts = sections(plane, start, min(start + _SAMPLE_ROWS, plane.height))
        values = np.concatenate([p.values[np.abs(p.values) > p.rounding] for p in parts])
        below, above = -values[values < 0].astype(float), values[values > 0]
        if len(above):
            if len(below) < 0.2 * len(values):
                return False
            low, high = np.quantile(below, [0.25, 0.75])
            return bool(high > 2 * low and high > 0.1 * np.quantile(above, 0.9))
    return False


def read_rms(noise: Noise, box: Box) -> Pixels:
    """The noise of each pixel, NaN where the map says that it has no data."""
    rms = np.empty(box.shape, np.float32)
    for rows, values, rounding in sections(noise.plane, box.y0, box.y1):
        values = values[:, box.x0 : box.x1]
        with np.errstate(all="ignore"):
            root = values if noise.kind == "rms" else np.sqrt(values)
            rms[rows] = 1 / root if noise.kind == "weight" else root
        # Lossy compression of a map's zeros is told from its noise by being of either sign.
        floor = np.where((values < 0).any(axis=1, keepdims=True), rounding, 0)
        rms[rows][~(values > floor) | np.isinf(rms[rows])] = np.nan
    sample = rms.ravel()[::13]
    if (sample := sample[sample > 0]).size:
        rms[rms / np.float32(_HUGE_RMS_RATIO) > np.quantile(sample, 0.001)] = np.nan
    return rms
