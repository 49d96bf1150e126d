"""Noise maps and masks whose headers say what they are, as ESO's and astropy's do."""

from collections.abc import Mapping
from typing import Any

from lensfinder.surveys.options import Role

Header = Mapping[str, Any]

# The first keyword with a listed value decides.
_STATED: dict[str, dict[str, Role]] = {
    "UTYPE": {
        "STDDEVUNCERTAINTY": "rms",
        "VARIANCEUNCERTAINTY": "variance",
        "INVERSEVARIANCE": "weight",
    },
    "HDUCLAS3": {"RMSE": "rms", "MSE": "variance", "INVMSE": "weight", "INVRMSE": "ignore"},
    "HDUCLAS2": {"QUALITY": "mask"},
    "PRODCATG": {
        "ANCILLARY.WEIGHTMAP": "weight",
        "ANCILLARY.GAINMAP": "weight",
        "ANCILLARY.VARMAP": "variance",
        "ANCILLARY.RMSMAP": "rms",
        "ANCILLARY.MASK": "mask",
    },
}


def stated_role(header: Header) -> Role | None:
    for keyword, roles in _STATED.items():
        if role := roles.get(str(header.get(keyword)).upper()):
            return role
    category = str(header.get("PRODCATG")).upper()
    by_product = category.startswith("ANCILLARY.") and not category.endswith("IMAGE")
    return "ignore" if by_product else None


def is_associated(image: Header, other: Header) -> bool:
    """Whether an image from ESO's archive names the other file as its own."""
    named = {value for key, value in image.items() if key.startswith("ASSON")}
    return not named.isdisjoint([other.get("ORIGFILE"), other.get("ARCFILE")])
