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
def shown_channels(scheme: Scheme, present: tuple[bool, ...]) -> tuple[bool, ...] | None:
    """Which of its channels `scheme` makes of just the `present` bands; None if it makes them all.

    The others would be 0 if the absent bands were given as NaN. Where a scheme's channels depend on
    the bands, the last are one for each, and a band that is alone may have none.
    """
    if all(present):
        return None
    channels, made = (input_shape(scheme, bands)[0] for bands in (len(present), sum(present)))
    if made == channels:
        return None
    shown = np.array([True] * (channels - len(present)) + list(present))
    return tuple((shown & (shown.cumsum() <= made)).tolist())
