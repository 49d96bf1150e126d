"""The preprocessing schemes, by the names that bundles use."""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import Tensor

from lensfinder_core import STAMP_PX
from lensfinder_core.polar import polar, polar_led
from lensfinder_core.preprocessing.screen_input import screen_input
from lensfinder_core.preprocessing.square import foveated, full_field, linear

Scheme = Callable[[Tensor], Tensor]

POLAR, FOVEATED, SCREEN = "polar-asinh-1", "foveated-asinh-1", "glance-1"
POLAR_LED = "polar-led-1"
FULL_FIELD, LINEAR = "full-field-asinh-1", "full-field-linear-1"
# Stored weights depend on these, so neither a scheme nor its name ever changes.
SCHEMES: dict[str, Scheme] = {
    POLAR: polar,
    POLAR_LED: polar_led,
    FOVEATED: foveated,
    SCREEN: screen_input,
    FULL_FIELD: full_field,
    LINEAR: linear,
}


def scheme_name(architecture: str) -> str:
    """The scheme that one of our own compact architectures reads."""
    return POLAR if architecture == "polar" else FOVEATED


def channels_of(name: str, bands: int) -> int:
    return input_shape(SCHEMES[name], bands)[0]


def input_shape(scheme: Scheme, bands: int) -> torch.Size:
    """Of what `scheme` makes of one stamp."""
    return scheme(torch.zeros(1, bands, STAMP_PX, STAMP_PX)).shape[1:]


@cache
def for_some_bands(scheme: Scheme, present: tuple[bool, ...]) -> Scheme:
    """`scheme` for stamps that hold just the `present` bands, as if the others were all NaN.

    Where a scheme's channels depend on the bands, the last are one for each: 0 if it is absent, and
    perhaps none if it is alone.
    """
    channels = input_shape(scheme, len(present))[0]
    if all(present) or channels == input_shape(scheme, 1)[0]:
        return scheme
    places = np.flatnonzero([True] * (channels - len(present)) + list(present)).tolist()

    def widened(pixels: Tensor) -> Tensor:
        images = scheme(pixels)
        wide = images.new_zeros(len(images), channels, *images.shape[2:])
        wide[:, places[: images.shape[1]]] = images
        return wide

    return widened
