"""Pair each image with its noise map and its mask."""

from lensfinder.surveys.images.hdu_roles import LabelledArray
from lensfinder.surveys.images.tiles import Noise, NoiseKind

NOISE_KINDS: tuple[NoiseKind, ...] = ("rms", "variance", "weight")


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
