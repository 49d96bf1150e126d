"""What `lensfinder train` does by default, which is how the shipped committees were made."""

from typing import Any

DESCRIPTIONS = {
    "space": "One sharp band, like Euclid VIS. HST and JWST images are resampled to it.",
    "ground": "Any of u, g, r and i from the ground: KiDS, DES, HSC, Legacy, CFHTLS, Rubin.",
}
PIXEL_SCALE_RANGES_ARCSEC = {"space": (0.01, 0.16), "ground": (0.1, 0.45)}
PSF_FWHM_RANGES_ARCSEC = {"space": (0.05, 0.3), "ground": (0.45, 1.5)}
# Where a shipped committee differs from the defaults of `lensfinder_core.ensemble.Recipe`.
RECIPES: dict[str, dict[str, Any]] = {"space": {}, "ground": {"faint_sigma": 3500.0}}
