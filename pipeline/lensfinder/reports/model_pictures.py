"""A mass model as one picture: data, model, residual and source plane, with north up."""

from collections.abc import Iterator

import numpy as np
from contourpy import contour_generator
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from lensfinder.reports.overlays import bar_and_compass
from lensfinder.reports.pictures import alike, to_png
from lensfinder.reports.views import balanced
from lensfinder_core.modelling.model import Fit, LensModel
from lensfinder_core.modelling.profiles import Array
from lensfinder_core.modelling.solver import FLOOR

PANEL_PX = 192
RESIDUAL_SIGMA = 5.0
_LABELS = ("data", "model", "residual", "source")
_CURVE = (95, 224, 197)


def model_picture(fit: Fit, bands: dict[str, float]) -> bytes:
    """A PNG in up to three `bands`, from blue to red, each with its gain as in `views.Band`."""
    model, reach = fit.model, fit.field_arcsec
    lensed, centre = model.scene.has_source, model.scene.shapes[0, :2]
    source_reach = model.scene.mass[0] if lensed else reach
    parts = [_band_panels(fit, band, centre, source_reach) for band in bands]
    data, fitted, residual, source = np.swapaxes(parts, 0, 1)
    grey = np.nan_to_num(residual).sum(0) / np.sqrt(len(bands)) / RESIDUAL_SIGMA
    grey = np.repeat(127.5 * (1 + grey.clip(-1, 1))[..., None], 3, axis=2).astype(np.uint8)
    gains = balanced([gain * fit.exposures[band].noise[0] for band, gain in bands.items()])
    data, fitted, source = (each * gains[:, None, None] for each in (data, fitted, source))
    panels = [*alike([data, fitted]), grey, *alike([source])]
    image = Image.fromarray(np.hstack(panels))
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(PANEL_PX // 9)

    def label(panel: int, x: float, y: float, text: str, anchor: str) -> None:
        at = (panel + x) * PANEL_PX, y * PANEL_PX
        draw.text(at, text, "white", font, anchor, stroke_width=2, stroke_fill="black")

    for curves in _critical_curves(model) if lensed else ():
        for panel, half, points in zip((1, 3), (reach, source_reach), curves, strict=True):
            place = (1 - (points - centre) / half).clip(0, 2) / 2 + [panel, 0]
            draw.line((place * PANEL_PX).ravel().tolist(), _CURVE)
    for panel, text in enumerate(_LABELS):
        label(panel, 0.04, 0.02, text, "la")
    for panel, half in [(0, reach), (3, source_reach)][: 1 + lensed]:
        [(x, y, length, _)], [(middle, _, text)] = bar_and_compass(2 * half, np.full(8, np.nan))
        ends = np.array([x, y, x + length, y]) / 100 + [panel, 0, panel, 0]
        draw.line((ends * PANEL_PX).tolist(), "white", 2)
        label(panel, middle / 100, 0.93, text[:-1] + '"', "ms")
    if not lensed:
        label(3, 0.5, 0.5, "no lensed light", "mm")
    return to_png(np.asarray(image))


def _grid(centre: Array, half: float) -> Array:
    """x and y of a panel's pixels, flattened. East is to the left."""
    steps = np.linspace(half, -half, PANEL_PX)
    return np.asarray(np.reshape(np.meshgrid(steps, steps), (2, -1)) + centre[:, None])


def _band_panels(fit: Fit, band: str, centre: Array, source_reach: float) -> list[Array]:
    """In units of the band's noise."""
    exposure, model = fit.exposures[band], fit.model
    area, (noise, relative) = exposure.pixel_arcsec**2, exposure.noise
    fitted, sky = sum(model.images(band, exposure)), model.amplitudes[band][0] * area
    sigma = np.hypot(noise * relative, FLOOR * (fitted - sky))
    images = (
        (exposure.pixels - sky) / noise,
        (fitted - sky) / noise,
        (exposure.pixels - fitted) / sigma,
    )
    at = np.linalg.solve(exposure.matrix, _grid(centre, fit.field_arcsec)).T + exposure.origin
    panels = [ndimage.map_coordinates(each, at.T[::-1], order=0, cval=np.nan) for each in images]
    source = model.source(band, *_grid(centre, source_reach)) * area / noise
    return [each.reshape(PANEL_PX, PANEL_PX) for each in (*panels, source)]


def _critical_curves(model: LensModel) -> Iterator[tuple[Array, Array]]:
    """(N, 2) points of each critical curve, and of its caustic."""
    x, y = _grid(model.scene.mass[-2:], 3 * model.scene.mass[0]).reshape(2, PANEL_PX, PANEL_PX)
    (xy, xx), (yy, yx) = (np.gradient(each) for each in model.rays(x, y).beta)
    for line in contour_generator(x, y, xx * yy - xy * yx).lines(0):
        # The singular centre makes a small loop of its own.
        if len(points := np.asarray(line)) > PANEL_PX // 8:
            yield points, np.transpose(model.rays(*points.T).beta)
