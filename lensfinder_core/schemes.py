"""The ways from stamps to a committee's input, by the names that bundles use."""

import torch

from lensfinder_core import STAMP_PX, polar, preprocessing
from lensfinder_core.preprocessing import Scheme

# Stored weights depend on these, so a scheme never changes.
SCHEMES: dict[str, Scheme] = {
    polar.VERSION: polar.polar,
    preprocessing.VERSION: preprocessing.preprocess,
    preprocessing.FULL_FIELD: preprocessing.full_field,
    preprocessing.LINEAR: preprocessing.linear,
}


def scheme_name(architecture: str) -> str:
    """The scheme that one of our own compact architectures reads."""
    return polar.VERSION if architecture == "polar" else preprocessing.VERSION


def channels_of(name: str, bands: int) -> int:
    return SCHEMES[name](torch.zeros(1, bands, STAMP_PX, STAMP_PX)).shape[1]
