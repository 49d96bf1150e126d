"""Pair each image with its noise map and its mask."""

from lensfinder.errors import InputError
from lensfinder.surveys.images.bands import family
from lensfinder.surveys.images.hdu_roles import LabelledArray
from lensfinder.surveys.images.tiles import Mask, Noise, NoiseKind
from lensfinder.surveys.options import SurveyOptions

_NOISE_KINDS: tuple[NoiseKind, ...] = ("rms", "variance", "weight")
# Where a mask names its bits, as the Rubin pipelines' masks do, these are the bad ones.
_BAD_PLANES = ("BAD", "SAT", "NO_DATA", "UNMASKEDNAN")


def noise_of(image: LabelledArray, arrays: list[LabelledArray]) -> Noise | None:
    for kind in _NOISE_KINDS:
        if array := _map_of(image, kind, arrays):
            return Noise(plane=array.plane, kind=kind)
    return None


def mask_of(
    image: LabelledArray, band: str, arrays: list[LabelledArray], options: SurveyOptions
) -> Mask | None:
    array = _map_of(image, "mask", arrays)
    if array is None:
        return None
    named = {key[3:]: bit for key, bit in array.header.items() if key.startswith("MP_")}
    wanted = options.mask_bits
    if isinstance(wanted, dict):
        wanted = wanted.get(family(band), ())
    if wanted is None and not named:
        return Mask(plane=array.plane, bits=None)
    bits = 0
    for bit in _BAD_PLANES if wanted is None else wanted:
        number = int(bit) if str(bit).isdigit() else named.get(str(bit).upper())
        if number is None and not (named and bit in _BAD_PLANES):
            raise InputError(
                f"{array.where}: the mask has no bit named {bit}. Set mask_bits in survey.toml to "
                f"bit numbers{' or to some of ' + ', '.join(named) if named else ''}."
            )
        bits |= 0 if number is None else 1 << int(number)
    return Mask(plane=array.plane, bits=bits)


def _map_of(image: LabelledArray, role: str, arrays: list[LabelledArray]) -> LabelledArray | None:
    """The array of this role that is nearest to the image: in its file, or named like it."""
    candidates = [array for array in arrays if array.role == role and _could_serve(array, image)]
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
