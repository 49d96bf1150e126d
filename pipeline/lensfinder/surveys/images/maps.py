"""Pair each image with its noise map and its mask."""

from lensfinder.errors import InputError
from lensfinder.surveys.images.bands import family
from lensfinder.surveys.images.hdu_roles import LabelledPlane
from lensfinder.surveys.images.tiles import Mask, Noise, NoiseKind
from lensfinder.surveys.options import SurveyOptions

_NOISE_KINDS: tuple[NoiseKind, ...] = ("rms", "variance", "weight")
# Where a mask names its bits, as the Rubin pipelines' masks do, these are the bad ones.
_BAD_PLANES = ("BAD", "SAT", "NO_DATA", "UNMASKEDNAN")


def noise_of(image: LabelledPlane, layers: list[LabelledPlane]) -> Noise | None:
    for kind in _NOISE_KINDS:
        if layer := _companion(image, kind, layers):
            return Noise(plane=layer.plane, kind=kind)
    return None


def mask_of(
    image: LabelledPlane, band: str, layers: list[LabelledPlane], options: SurveyOptions
) -> Mask | None:
    layer = _companion(image, "mask", layers)
    if layer is None:
        return None
    named = {key[3:]: bit for key, bit in layer.header.items() if key.startswith("MP_")}
    wanted = options.mask_bits
    if isinstance(wanted, dict):
        wanted = wanted.get(family(band), ())
    if wanted is None and not named:
        return Mask(plane=layer.plane, bits=None)
    bits = 0
    for bit in _BAD_PLANES if wanted is None else wanted:
        number = int(bit) if str(bit).isdigit() else named.get(str(bit).upper())
        if number is None and not (named and bit in _BAD_PLANES):
            raise InputError(
                f"{layer.where}: the mask has no bit named {bit}. Set mask_bits in survey.toml to "
                f"bit numbers{' or to some of ' + ', '.join(named) if named else ''}."
            )
        bits |= 0 if number is None else 1 << int(number)
    return Mask(plane=layer.plane, bits=bits)


def _companion(
    image: LabelledPlane, role: str, layers: list[LabelledPlane]
) -> LabelledPlane | None:
    """The layer of this role that is nearest to the image: in its file, or named like it."""
    candidates = [layer for layer in layers if layer.role == role and _could_serve(layer, image)]
    own_file = [layer for layer in candidates if layer.plane.url == image.plane.url]
    if own_file:
        candidates = own_file
    elif named := [layer for layer in candidates if layer.name_label == image.name_label]:
        candidates = named
    if not candidates:
        return None
    peers = [
        layer
        for layer in layers
        if layer.role == "image" and layer.plane.url == image.plane.url
        if _could_serve(candidates[0], layer)
    ]
    if len(candidates) == len(peers):
        return candidates[peers.index(image)]
    later = [layer for layer in own_file if layer.plane.hdu > image.plane.hdu]
    return (later or candidates)[0]


def _could_serve(layer: LabelledPlane, image: LabelledPlane) -> bool:
    if (layer.plane.width, layer.plane.height) != (image.plane.width, image.plane.height):
        return False
    if layer.plane.url != image.plane.url and (layer.name_band or layer.header.get("NAXIS3")):
        if layer.name_band and image.name_band:
            return layer.name_band == image.name_band
        return (layer.name_band or layer.header_band) in (image.header_band, None)
    if layer.band_source == image.band_source == "EXTNAME":
        return layer.label.lower() == image.label.lower()
    return layer.header_band is None or image.header_band in (layer.header_band, None)
