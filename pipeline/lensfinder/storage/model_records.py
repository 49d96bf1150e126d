"""A mass model as JSON, in lenstronomy's names and conventions."""

import math
from typing import Any, Self

import numpy as np

from lensfinder.records import Record
from lensfinder_core.modelling.model import LensModel
from lensfinder_core.modelling.profiles import ellipse
from lensfinder_core.modelling.scenes import Scene

Kwargs = dict[str, Any]
_GAUSSIANS = "MULTI_GAUSSIAN_ELLIPSE"


class BandModel(Record):
    kwargs_lens_light: list[Kwargs]
    """Two for the lens galaxy, and then one for each neighbour."""
    kwargs_source: list[Kwargs]
    sky_per_arcsec2: float
    psf_fwhm_arcsec: float
    psf_source: str
    lens_mag: float | None
    arc_mag: float | None


class ModelRecord(Record):
    """Without lensed light it has no mass and no source, and without usable pixels no bands."""

    columns: dict[str, bool | float | str | None]
    settings: str = ""
    """A fingerprint of the options of the fit."""
    kwargs_model: dict[str, list[str]] = {}
    kwargs_lens: list[Kwargs] = []
    bands: dict[str, BandModel] = {}

    @classmethod
    def of(cls, model: LensModel, about: dict[str, Kwargs], columns: dict[str, Any]) -> Self:
        """`about` has the other fields of each band."""
        scene, bands = model.scene, {}
        for band, amplitudes in model.amplitudes.items():
            sets = [
                {"amp": fluxes.tolist(), "sigma": scene.widths(index).tolist()}
                | _placed(*scene.shapes[index, [0, 1, 3, 4]])
                for index, fluxes in enumerate(model.fluxes(band))
            ]
            bands[band] = BandModel(
                kwargs_lens_light=sets[: scene.unlensed],
                kwargs_source=sets[scene.unlensed :],
                sky_per_arcsec2=amplitudes[0],
                **about[band],
            )
        theta_e, a, b, gamma1, gamma2, x, y = scene.mass.tolist()
        mass = [
            {"theta_E": theta_e} | _placed(x, y, a, b),
            {"gamma1": gamma1, "gamma2": gamma2, "ra_0": x, "dec_0": y},
        ]
        names = {
            "lens_model_list": ["SIE", "SHEAR"] * scene.has_source,
            "lens_light_model_list": [_GAUSSIANS] * scene.unlensed,
            "source_light_model_list": [_GAUSSIANS] * (len(scene.sigmas) - scene.unlensed),
        }
        mass *= scene.has_source
        return cls(columns=columns, kwargs_model=names, kwargs_lens=mass, bands=bands)

    def model(self) -> LensModel:
        numbers, amplitudes = [1.0, *[0.0] * 6], {}
        if self.kwargs_lens:
            sie, shear = self.kwargs_lens
            x, y, _, a, b = _shape(sie)
            numbers = [sie["theta_E"], a, b, shear["gamma1"], shear["gamma2"], x, y]
        for name, band in self.bands.items():
            sets = band.kwargs_lens_light + band.kwargs_source
            peaks = [np.divide(s["amp"], 2 * math.pi * np.square(s["sigma"])) for s in sets]
            amplitudes[name] = np.hstack([band.sky_per_arcsec2, *peaks])
        sigmas = tuple(np.array(each["sigma"]) for each in sets)
        scene = Scene(np.hstack([numbers, *map(_shape, sets)]), sigmas, len(band.kwargs_lens_light))
        return LensModel(scene, amplitudes)


def _placed(x: float, y: float, a: float, b: float) -> Kwargs:
    ratio, angle = ellipse(a, b)
    size = (1 - ratio) / (1 + ratio)
    e1, e2 = size * math.cos(2 * angle), size * math.sin(2 * angle)
    return {"e1": e1, "e2": e2, "center_x": float(x), "center_y": float(y)}


def _shape(kwargs: Kwargs) -> list[float]:
    e1, e2 = kwargs["e1"], kwargs["e2"]
    factor = 2 / (1 - e1**2 - e2**2)
    return [kwargs["center_x"], kwargs["center_y"], 0.0, e1 * factor, e2 * factor]
