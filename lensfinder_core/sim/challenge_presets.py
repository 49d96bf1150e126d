"""What sets the challenge's two data sets apart. `benchmarks/challenge.py` checks the fit."""

from dataclasses import dataclass

RADIUS_QUANTILES = (0.0, 0.1, 0.25, 0.5, 0.75, 0.9, 1.0)


@dataclass(frozen=True)
class Preset:
    bands: tuple[str, ...]
    pixel_scale_arcsec: float
    psf_fwhm_arcsec: tuple[float, ...]
    # Of one pixel, in the challenge's flux unit.
    noise: tuple[float, ...]
    lens_fraction: float
    # At each of RADIUS_QUANTILES.
    theta_e_arcsec: tuple[float, ...]
    # Pairs of an Einstein radius and the median size of the sources behind such lenses.
    source_r_eff_arcsec: tuple[tuple[float, float], ...]
    source_scatter: float
    # The median and the log-normal scatter of a lensed image's brightest pixel.
    peak_sigma: tuple[float, float]
    # Lenses with no lensed light in the stamp.
    unseen_share: float = 0.0
    # Stamps like those cut from a real survey: a bright galaxy in stronger, correlated noise.
    survey_share: float = 0.0
    masks: bool = False


PRESETS = {
    "challenge-space": Preset(
        bands=("vis",),
        pixel_scale_arcsec=0.1,
        psf_fwhm_arcsec=(0.18,),
        noise=(8e-13,),
        lens_fraction=0.7,
        theta_e_arcsec=(0.154, 0.193, 0.303, 0.844, 2.45, 3.91, 5.05),
        source_r_eff_arcsec=((0.2, 0.235), (1.0, 0.175), (4.0, 0.38)),
        source_scatter=0.5,
        peak_sigma=(8.3, 0.72),
        unseen_share=0.025,
    ),
    "challenge-ground": Preset(
        bands=("r", "i", "g", "u"),
        pixel_scale_arcsec=0.2,
        psf_fwhm_arcsec=(0.7, 0.8, 0.85, 1.0),
        noise=(1.6e-12, 3.3e-12, 1.3e-12, 2.1e-12),
        lens_fraction=0.4,
        theta_e_arcsec=(0.3, 0.426, 0.647, 1.28, 3.1, 4.68, 6.1),
        source_r_eff_arcsec=((0.4, 0.38), (1.5, 0.44), (4.0, 0.16)),
        source_scatter=0.5,
        peak_sigma=(3.4, 0.82),
        survey_share=0.15,
        masks=True,
    ),
}
