"""PSFs as images: odd squares of unit sum, centred on their middle pixel."""

import math

import numpy as np
import sep
from scipy import ndimage
from scipy.interpolate import CubicSpline

from lensfinder_core.cutting import Floats, Pixels

FEWEST_STARS = 3
MOFFAT_BETA = 3.5
_RADIUS_FWHM, _LEAST_RADIUS_PX = 4, 7
_FWHM_SIGMAS = 2.3548
_LEAST_STAR_SIGMA = 15.0
# Stars differ from one another by about this share, so that no bright one outweighs the rest.
_STAR_SCATTER = 0.03


def fwhm_px(kernel: Floats) -> float:
    """The diameter of a circle as large as the area above half of the peak."""
    down, across = np.indices(kernel.shape)
    above = kernel > kernel.max() / 2
    reach = int(np.hypot(down - len(kernel) // 2, across - len(kernel) // 2)[above].max()) + 3
    axis = len(kernel) // 2 + np.linspace(-reach, reach, 201)
    fine = ndimage.map_coordinates(kernel, np.meshgrid(axis, axis))
    return 2 * math.sqrt(np.count_nonzero(fine > fine.max() / 2) / math.pi) * reach / 100


def moffat(fwhm_px: float) -> Floats:
    """Sampled at the pixels' centres, so that the width includes the pixel, as a star's does."""
    radius = _radius_px(fwhm_px)
    axis = np.arange(-radius, radius + 1) * 2 / fwhm_px
    kernel = (1 + (2 ** (1 / MOFFAT_BETA) - 1) * (axis**2 + axis[:, None] ** 2)) ** -MOFFAT_BETA
    return np.asarray(kernel / kernel.sum())


def as_kernel(image: Floats, step: float = 1.0) -> Floats | None:
    """A picture of a PSF on pixels `step` times as wide. None unless it peaks near its middle."""
    image = np.nan_to_num(image, posinf=0, neginf=0)
    shape = np.array(image.shape)
    middle = (shape - 1) / 2
    peak = np.unravel_index(image.argmax(), image.shape)
    if not image.sum() > 0 or (np.abs(peak - middle) > 2 * max(step, 1)).any():
        return None
    # The centre of an even side is either between two pixels or on one of them.
    light = np.array(ndimage.center_of_mass((image - image.max() / 4).clip(min=0)))
    centre = np.where(shape % 2, middle, np.round(2 * light) / 2)
    half = int((np.minimum(centre, shape - 1 - centre).min() + 0.5) / step - 0.5 + 1e-6)
    for axis in 0, 1:
        edges = centre[axis] + 0.5 + step * (np.arange(-half, half + 2) - 0.5)
        below = np.cumulative_sum(image, axis=axis, include_initial=True)
        image = np.diff(CubicSpline(np.arange(shape[axis] + 1), below, axis)(edges), axis=axis)
    return np.asarray(image / image.sum())


def stack_stars(windows: Pixels) -> tuple[Floats, int] | None:
    """The PSF in (N, side, side) windows about stars, and how many of them were of use.

    NaN marks invalid pixels. Stars that are faint, damaged or unlike the rest are left out, and
    so are their neighbours.
    """
    middle = windows.shape[-1] // 2
    radius = np.hypot(*(np.indices(windows.shape[1:]) - middle))
    stars = _above_sky(windows, radius)
    if len(stars) < FEWEST_STARS:
        return None
    rough = np.median(np.nan_to_num(stars) / stars[:, radius < 3].sum(1)[:, None, None], axis=0)
    width = min(fwhm_px(rough), middle / 2)
    stars, errors = _aligned(stars, radius, width)
    if len(stars) < FEWEST_STARS:
        return None
    usual = np.ma.median(np.ma.masked_invalid(stars), axis=0).filled(0)
    variance = errors[:, None, None] ** 2 + (_STAR_SCATTER * usual) ** 2
    odd = ~(np.abs(stars - usual) < 4 * np.sqrt(variance))
    weights = ~ndimage.binary_dilation(odd, np.ones((1, 3, 3))) / variance
    total = weights.sum(0)
    stack = np.divide((weights * np.nan_to_num(stars)).sum(0), total, out=usual, where=total > 0)
    # Where the wings are lost in the noise, each pixel takes the mean at its radius.
    rings = radius.round().astype(int)
    means = (np.bincount(rings.ravel(), stack.ravel()) / np.bincount(rings.ravel()))[rings]
    stack = np.where(means * np.sqrt(total) > 3, stack, means).clip(min=0)
    half = min(_radius_px(width), middle)
    kernel = stack[middle - half : middle + half + 1, middle - half : middle + half + 1]
    return kernel / kernel.sum(), len(stars)


def _radius_px(fwhm_px: float) -> int:
    return max(math.ceil(_RADIUS_FWHM * fwhm_px), _LEAST_RADIUS_PX)


def _above_sky(windows: Pixels, radius: Floats) -> Floats:
    """The windows that show a star, less their sky and in units of their noise."""
    stars = []
    for window in windows.astype(np.float64):
        rim = window[(radius > 0.6 * radius.max()) & ~np.isnan(window)]
        low, sky = np.quantile(rim, [0.1587, 0.5]) if len(rim) else (0, 0)
        if sky > low and (window[radius < 3] - sky).mean() > 2 * (sky - low):
            stars.append((window - sky) / (sky - low))
    return np.array(stars)


def _aligned(stars: Floats, radius: Floats, width: float) -> tuple[Floats, Floats]:
    """Those of one shape, centred and scaled to one brightness, and the noise of each."""
    middle, sigma = len(radius) // 2, width / _FWHM_SIGMAS
    narrow, wide = (np.exp(-0.5 * (radius / (n * sigma)) ** 2) for n in (1, 2))
    moved, fluxes = [], []
    for star in stars:
        missing, filled = np.isnan(star), np.nan_to_num(star)
        x, y, _ = sep.winpos(filled, middle, middle, sigma)
        shift = middle - np.array([y, x])
        image = np.fft.ifft2(ndimage.fourier_shift(np.fft.fft2(filled), shift)).real
        flux = (image * narrow).sum()
        clear = flux > _LEAST_STAR_SIGMA * np.linalg.norm(narrow)
        if clear and np.hypot(*shift) < width and not missing[radius < 1.5 * width].any():
            moved.append(np.where(missing, np.nan, image / flux))
            fluxes.append(flux)
    if not moved:
        return stars[:0], np.empty(0)
    # A galaxy, a blend or a saturated star has more of its light in the wider window.
    spread, errors = np.nansum(moved * wide, axis=(1, 2)), 1 / np.array(fluxes)
    leeway = np.hypot(_STAR_SCATTER * np.median(spread), errors * np.linalg.norm(wide - narrow))
    alike = np.abs(spread - np.median(spread)) < 2 * leeway
    return np.array(moved)[alike], errors[alike]
