"""Stamps as pictures, the same in the report, on the grading page and in exported cutouts."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image
from PIL.PngImagePlugin import PngInfo
from scipy.ndimage import gaussian_filter

from lensfinder.reports.subtraction import subtract_central_galaxy
from lensfinder_core import STAMP_PX
from lensfinder_core.cutting import Floats

STRETCHES = ("asinh", "soft", "hard", "linear")
_SOFTENING_SIGMA = {"asinh": 3.0, "soft": 12.0, "hard": 1.0, "linear": 1e9}
_SMOOTHING_PX = 0.6
_HUE_PX = 1.5


def picture(
    pixels: Sequence[NDArray[np.float32]],
    noise: Sequence[float],
    *,
    gains: ArrayLike = 1.0,
    sharp: Sequence[bool] = (),
    stretch: str = "asinh",
    subtract: bool = False,
) -> NDArray[np.uint8]:
    """(y, x, RGB) of up to three bands, from blue to red. Row 0 is the top: y points up.

    Each band is shown in units of its noise, times its gain. If only some are `sharp`, those give
    the brightness, and the others only add colour.
    """
    if not len(pixels):
        return np.zeros((STAMP_PX, STAMP_PX, 3), np.uint8)
    sigmas = np.array(pixels, np.float64) / np.reshape(noise, (-1, 1, 1))
    sigmas = np.nan_to_num(sigmas - _sky(sigmas), posinf=0, neginf=0)
    shown, weights = sigmas, np.reshape(gains, (-1, 1, 1))
    if subtract:
        shown = gaussian_filter(subtract_central_galaxy(sigmas), _SMOOTHING_PX, axes=(1, 2))
    rgb = _to_rgb(shown * weights)
    if any(sharp) and not all(sharp):
        hue = _to_rgb(gaussian_filter(sigmas * weights, _HUE_PX, axes=(1, 2))).clip(min=0) + 2
        rgb = shown[np.array(sharp)].mean(axis=0) * hue / hue.mean(axis=0)
    return _stretch(rgb, _SOFTENING_SIGMA[stretch]).transpose(1, 2, 0)[::-1]


def alike(stacks: Sequence[Floats]) -> list[NDArray[np.uint8]]:
    """(y, x, RGB) of each (band, y, x) stack in units of the noise, stretched like the first."""
    rgbs = [_to_rgb(np.nan_to_num(stack)) for stack in stacks]
    white = float(np.percentile(rgbs[0].mean(axis=0), 99.9))
    return [_stretch(rgb, _SOFTENING_SIGMA["asinh"], white).transpose(1, 2, 0) for rgb in rgbs]


def to_png(rgb: NDArray[np.uint8], text: Mapping[str, str] | None = None) -> bytes:
    info, sink = PngInfo(), io.BytesIO()
    for key, value in (text or {}).items():
        info.add_text(key, value)
    Image.fromarray(rgb).save(sink, format="PNG", pnginfo=info)
    return sink.getvalue()


def _sky(sigmas: Floats) -> Floats:
    # Galaxies only add light, so the sky lies a little under the median.
    return np.asarray(np.nanpercentile(sigmas, 40, axis=(1, 2), keepdims=True))


def _to_rgb(bands: Floats) -> Floats:
    green = bands[1] if len(bands) == 3 else bands.mean(axis=0)
    return np.stack([bands[-1], green, bands[0]])


def _middle(rgb: Floats, half_px: int) -> Floats:
    y, x = rgb.shape[1] // 2, rgb.shape[2] // 2
    return rgb[:, y - half_px : y + half_px + 1, x - half_px : x + half_px + 1]


def _stretch(rgb: Floats, softening: float, white: float | None = None) -> NDArray[np.uint8]:
    """Stretch the intensity and keep the hue, as in Lupton et al. (2004)."""
    rgb = rgb + 0.7
    intensity = np.maximum(rgb.mean(axis=0), 1e-6)
    if white is None:
        white = float(np.percentile(_middle(intensity[None], 20), 99.7))
    white = min(max(white, 12.0), 60 * softening)
    scaled = rgb * np.arcsinh(intensity / softening) / np.arcsinh(white / softening) / intensity
    scaled /= np.maximum(scaled.max(axis=0), 1)
    return np.asarray(255 * np.clip(scaled, 0, 1), dtype=np.uint8)
