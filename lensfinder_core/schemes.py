"""The ways from stamps to a committee's input, by the names that bundles use."""

from lensfinder_core import polar, preprocessing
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
    return preprocessing.input_shape(SCHEMES[name], bands)[0]
