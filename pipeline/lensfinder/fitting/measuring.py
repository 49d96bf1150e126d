"""From the cutouts of one object to its model, its columns and its picture."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lensfinder.reports.model_files import exposure_of
from lensfinder.reports.model_pictures import model_picture
from lensfinder.reports.views import wavelength_and_gain
from lensfinder.storage.model_records import ModelRecord
from lensfinder.surveys.images.band_choice import offered
from lensfinder.surveys.images.band_cutouts import BandCutout
from lensfinder.surveys.images.tiles import Tile
from lensfinder_core.modelling.model import Fit, field_arcsec
from lensfinder_core.modelling.profiles import ellipse

NO_ARCS, UNCERTAIN = "no lensed light is seen", "the Einstein radius is uncertain"
NO_PIXELS, FAILED = "too few usable pixels", "the fit failed"
# The PSF needs room around what is fitted.
_COARSE_PIXEL_ARCSEC, _WIDEST_ARCSEC = 0.25, 30.0


def guess_of(row: dict[str, Any]) -> tuple[float, float]:
    """The network's radius and its error, or NaN."""
    return row.get("theta_e_arcsec") or math.nan, row.get("theta_e_err_arcsec") or math.nan


def size_arcsec(rows: Sequence[dict[str, Any]]) -> float:
    """Of cutouts that are wide enough for any of these objects."""
    widest = max(field_arcsec(*guess_of(row), _COARSE_PIXEL_ARCSEC) for row in rows)
    return min(2 * widest, _WIDEST_ARCSEC)


def measure(
    bands: Sequence[BandCutout], row: dict[str, Any], tile: Tile | None, reference: str
) -> tuple[ModelRecord, bytes | None]:
    """`row` has the network's radius. The magnitudes of the columns are in `reference`."""
    wanted = {each.band for each in (offered(tile) if tile else bands)}
    cutouts = {band.band: band for band in bands if band.band in wanted}
    try:
        fit = Fit.of({name: exposure_of(band) for name, band in cutouts.items()}, *guess_of(row))
    except np.linalg.LinAlgError, RuntimeError:
        return ModelRecord(columns={"fit_ok": False, "fit_note": FAILED}), None
    if fit is None:
        return ModelRecord(columns={"fit_ok": False, "fit_note": NO_PIXELS}), None
    about = {name: _about(fit, cutouts[name]) for name in fit.exposures}
    band = reference if reference in about else max(about, key=fit.depths.__getitem__)
    columns = _columns(fit, band) | {
        "fit_lens_mag": about[band]["lens_mag"],
        "fit_arc_mag": about[band]["arc_mag"],
        "fit_psf": about[band]["psf_source"],
    }
    picture = model_picture(fit, _shown(fit, cutouts, tile.survey if tile else ""))
    return ModelRecord.of(fit.model, about, columns), picture


def _shown(fit: Fit, cutouts: dict[str, BandCutout], survey: str) -> dict[str, float]:
    """The bands for a picture, with their gains. A blurred band would hide a sharp one's arcs."""
    widths = {name: each.fwhm_arcsec for name, each in fit.exposures.items()}
    sharp = [name for name in widths if widths[name] < 2 * min(widths.values())]
    clearest = sorted(sharp, key=fit.depths.__getitem__)[-3:]
    found = {name: wavelength_and_gain(name, cutouts[name].zero_point, survey) for name in clearest}
    return {name: found[name][1] for name in sorted(found, key=lambda name: found[name][0])}


def _about(fit: Fit, band: BandCutout) -> dict[str, Any]:
    lens, arcs = (
        band.zero_point - 2.5 * math.log10(flux)
        if flux > 0 and band.zero_point is not None
        else None
        for flux in fit.model.totals(band.band)[:2]
    )
    return {
        "psf_fwhm_arcsec": fit.exposures[band.band].fwhm_arcsec,
        "psf_source": band.psf.source if band.psf else "guessed",
        "lens_mag": lens,
        "arc_mag": arcs,
    }


def _columns(fit: Fit, band: str) -> dict[str, Any]:
    scene = fit.model.scene
    columns = {"fit_ok": fit.is_reliable, "fit_band": band, "fit_chi2": fit.chi2}
    if not scene.has_source:
        return columns | {"fit_note": NO_ARCS}
    theta_e, a, b, gamma1, gamma2, *_ = scene.mass.tolist()
    ratio, angle = ellipse(a, b)
    _, arcs, source = fit.model.totals(band)
    return columns | {
        "fit_note": "" if fit.is_reliable else UNCERTAIN,
        "fit_theta_e_arcsec": theta_e,
        "fit_theta_e_err_arcsec": theta_e * fit.relative_error,
        "fit_axis_ratio": ratio,
        "fit_angle_deg": _east_of_north(angle),
        "fit_shear": math.hypot(gamma1, gamma2),
        "fit_shear_angle_deg": _east_of_north(math.atan2(gamma2, gamma1) / 2),
        "fit_magnification": arcs / source if source > 0 else None,
        "fit_arc_snr": fit.arc_snr,
    }


def _east_of_north(from_east: float) -> float:
    return (90 - math.degrees(from_east)) % 180
