"""Which model suits a tile, and which of the tile's bands that model reads."""

import math
from collections.abc import Sequence
from typing import Literal

from lensfinder.errors import InputError, redact
from lensfinder.records import Record
from lensfinder.surveys.images.bands import family, wavelength_nm
from lensfinder.surveys.images.tiles import Image, Tile

# No ground-based survey has pixels this fine, unless it was resampled to match one in space.
_SPACE_PIXELS_ARCSEC = 0.14
# Euclid's infrared camera has pixels of 0.3".
_COARSEST_ARCSEC = 0.35
_OPTICAL_AND_NEAR_INFRARED_NM = (300, 5000)
_DETECTION_ORDER = ("r", "i", "g", "u")
_TYPICAL_NM = 650


class BandChoice(Record):
    """`used` maps each model band that the tile can fill to a band of the tile."""

    used: dict[str, str]
    # The band of the tile in which sources are detected, and whose grid the stamps follow.
    reference: str
    unused: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def choose_model(tile: Tile) -> Literal["space", "ground"]:
    return "space" if any(_is_sharp(image, tile) for image in offered(tile)) else "ground"


def choose_bands(
    tile: Tile, *, model_bands: Sequence[str], pixel_scale_range_arcsec: tuple[float, float]
) -> BandChoice:
    low, high = pixel_scale_range_arcsec
    images = _in_range(tile, low, high)
    # A model that begins with VIS reads shapes from it, and takes coarser bands only beside it.
    needed = model_bands[:1] if model_bands[0].lower() == "vis" else model_bands
    used, notes = _namesakes(images, needed), list(tile.notes)
    if used:
        coarse = _in_range(tile, low, max(high, _COARSEST_ARCSEC))
        used |= _namesakes(coarse, model_bands[len(needed) :])
    else:
        band, image = _stand_in(tile, images, needed)
        used[band] = image
        notes.append(
            f"none of the model's bands ({', '.join(needed)}) is present, so band "
            f"{image.band} is scored alone as {band}"
        )
    for image in used.values():
        _refuse_rivals(image)
    order = [tile.detection_band, *_DETECTION_ORDER, *used]
    return BandChoice(
        used={band: image.band for band, image in used.items()},
        reference=next(used[band].band for band in order if band in used),
        unused=tuple(image.band for image in tile.images if image not in used.values()),
        notes=tuple(notes),
    )


def _namesakes(images: list[Image], bands: Sequence[str]) -> dict[str, Image]:
    """Images are in order of name within a band, so i comes before i2."""
    first = {family(image.band).lower(): image for image in reversed(images)}
    return {band: first[band.lower()] for band in bands if band.lower() in first}


def _is_sharp(image: Image, tile: Tile) -> bool:
    fine = image.grid.pixel_scale_arcsec < _SPACE_PIXELS_ARCSEC
    return fine and (tile.sharp_bands is None or image.band in tile.sharp_bands)


def offered(tile: Tile) -> list[Image]:
    """Those that `--use-bands` leaves."""
    wanted = {band.lower() for band in tile.use_bands or tile.bands}
    exact = wanted & {band.lower() for band in tile.bands}
    images = [
        image
        for image in tile.images
        if image.band.lower() in exact or family(image.band).lower() in wanted - exact
    ]
    if not images:
        raise InputError(
            f"{_file(tile.images[0])}: --use-bands asks for {', '.join(tile.use_bands or ())}, but "
            f"the tile has {', '.join(tile.bands)}."
        )
    return images


def _in_range(tile: Tile, low_arcsec: float, high_arcsec: float) -> list[Image]:
    usable = offered(tile)
    images = [
        image
        for image in usable
        if low_arcsec <= round(image.grid.pixel_scale_arcsec, 4) <= high_arcsec
    ]
    if not images:
        raise InputError(
            f'{_file(usable[0])}: its pixels are {usable[0].grid.pixel_scale_arcsec:.3g}" wide, '
            f'and the model takes {low_arcsec:g}" to {high_arcsec:g}". Search it in a run of its '
            "own, with a --model for this resolution; `lensfinder train` makes one."
        )
    return images


def _stand_in(tile: Tile, images: list[Image], model_bands: Sequence[str]) -> tuple[str, Image]:
    """The band, of the sharpest, that is nearest in wavelength to one of the model's."""
    low, high = _OPTICAL_AND_NEAR_INFRARED_NM
    pairs = []
    for image in images:
        known = wavelength_nm(image.band, tile.survey)
        if known is None or low <= known <= high:
            for band in model_bands:
                gap = abs(math.log((known or _TYPICAL_NM) / (wavelength_nm(band) or _TYPICAL_NM)))
                pairs.append(((not _is_sharp(image, tile), known is None, gap), band, image))
    if not pairs:
        raise InputError(
            f"{_file(images[0])}: no band that a model can use. It has {', '.join(tile.bands)}, "
            f"and an optical or near-infrared band ({low} to {high} nm) is needed."
        )
    return min(pairs, key=lambda pair: pair[0])[1:]


def _refuse_rivals(image: Image) -> None:
    if not image.rivals:
        return
    planes = [image.plane, *image.rivals]
    if len({plane.url for plane in planes}) > 1:
        files = " and ".join(redact(plane.url) for plane in planes)
        raise InputError(
            f"{files} both hold band {image.band} of the same field. Leave one out with --exclude."
        )
    raise InputError(
        f"{_file(image)}: HDUs {', '.join(str(plane.hdu) for plane in planes)} could each be the "
        "image. Choose one with --hdu, or name their bands in order with --bands."
    )


def _file(image: Image) -> str:
    return redact(image.plane.url)
