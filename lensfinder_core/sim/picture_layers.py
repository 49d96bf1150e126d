"""A picture of a real galaxy, freed of its sky, noise, size and direction."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

Image = NDArray[np.float32]

# Every galaxy is brought to this half-light radius, on a grid of this size.
RADIUS_PX, SIZE_PX = 9.0, 80
_FEWEST_PX = 24
_SMOOTHING_PX = (1.0, 2.0, 4.0)
_REDDEST = 0.7
_HALO_SHARE = 0.4


class Layers(NamedTuple):
    """`images` is (2, 80, 80): the light, with a peak of 1, and the logarithm of blue over red.

    The major axis lies along x. `irregularity` is the share of the light that a half turn moves.
    """

    images: NDArray[np.float16]
    axis_ratio: float
    concentration: float
    irregularity: float


def layers_of(picture: Image) -> Layers | None:
    """From linear (colour, y, x) pixels, the reddest first. None if no galaxy is in the middle."""
    if min(picture.shape[1:]) < _FEWEST_PX:
        return None
    picture = np.nan_to_num(picture, nan=0.0, posinf=0.0, neginf=0.0)
    rims = np.hstack([picture[:, [0, -1]].reshape(len(picture), -1), picture[..., 0]])
    picture = picture - np.quantile(rims, 0.4, axis=1).astype(np.float32)[:, None, None]
    light = _denoised(picture.mean(0))
    if (ellipse := _ellipse(light)) is None:
        return None
    centre, angle, axis_ratio, (inner, half, outer) = ellipse
    red, blue = (ndimage.gaussian_filter(picture[i], 1.5).clip(min=0) for i in (0, -1))
    floor = 0.03 * light.max()
    colour = np.log((blue + floor) / (red + floor))
    colour -= np.average(colour, weights=light)

    cos, sin = math.cos(angle), math.sin(angle)
    matrix = np.array([[cos, sin], [-sin, cos]]) * (half / RADIUS_PX)
    offset = centre - matrix @ np.full(2, (SIZE_PX - 1) / 2)
    light, colour = (
        ndimage.affine_transform(image, matrix, offset, (SIZE_PX, SIZE_PX), order=1)
        for image in (light * _window(light.shape), colour.clip(-_REDDEST, _REDDEST))
    )
    # Pictures end before their galaxies do, and a sharp rim would pass for a ring.
    light += _HALO_SHARE * ndimage.gaussian_filter(light, (axis_ratio * RADIUS_PX, RADIUS_PX))
    light *= _window(light.shape) / light.max()
    moved = np.abs(light - light[::-1, ::-1]).sum() / (2 * light.sum())
    return Layers(np.stack([light, colour]).astype(np.float16), axis_ratio, outer / inner, moved)


def _denoised(light: Image) -> Image:
    """Each pixel is smoothed as much as it takes to lift it above the noise."""
    noise = np.median(np.abs(light[:, 2:] - light[:, :-2])) + 1e-6 * np.abs(light).max() + 1e-30
    for sigma in _SMOOTHING_PX:
        smooth = ndimage.gaussian_filter(light, sigma)
        sure = (smooth * (sigma / (6 * noise))).clip(0, 1) ** 2
        light = smooth + sure * (light - smooth)
    return np.asarray(light.clip(min=0), np.float32)


def _ellipse(light: Image) -> tuple[NDArray[np.float64], float, float, NDArray[np.float64]] | None:
    """Centre, angle, axis ratio, and the radii that hold 20%, 50% and 80% of the light."""
    places = np.indices(light.shape).reshape(2, -1).astype(float)
    middle, side = (np.array(light.shape) - 1) / 2, min(light.shape)
    near = np.exp(-np.square(places - middle[:, None]).sum(0) / (2 * (side / 16) ** 2))
    core = (light.ravel() * near).astype(float) ** 3
    if not core.sum() > 0:
        return None
    centre = places @ core / core.sum()
    places -= centre[:, None]
    radius = np.hypot(*places)
    # Twice Petrosian's radius bounds the galaxy, however wide the field around it.
    rings = radius.astype(int)
    flux, area = np.bincount(rings, light.ravel()), np.bincount(rings)
    faint = flux * area.cumsum() < 0.2 * area * flux.cumsum()
    reach = min(2 * (faint.argmax() if faint.any() else side), side // 2)
    radii = np.interp([0.2, 0.5, 0.8], flux.cumsum() / flux[: reach + 1].sum(), range(len(flux)))
    radii += 1
    if radii[1] < 2:
        return None
    weights = light.ravel() * np.exp(-0.5 * (radius / (1.5 * radii[1])) ** 2)
    (minor, major), axes = np.linalg.eigh((places * weights) @ places.T)
    return centre, math.atan2(*axes[:, 1]), max(0.1, math.sqrt(max(minor, 0) / major)), radii


def _window(shape: tuple[int, ...]) -> Image:
    """1 in the middle, and falling smoothly to 0 at the nearest edge."""
    y, x = np.ix_(*(np.linspace(-1, 1, side, dtype=np.float32) for side in shape))
    return np.asarray((1 - (x * x + y * y) ** 2).clip(min=0) ** 2, np.float32)
