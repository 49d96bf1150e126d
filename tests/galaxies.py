"""Made-up pictures of galaxies."""

import numpy as np


def galaxy(*, size=96, radius=9.0, axis_ratio=0.5, angle=0.0, index=1.0, lump=0.0, seed=0):
    """Linear (red, green, blue) pixels: a Sersic profile that is bluer outside, on a noisy sky."""
    y, x = np.indices((size, size)) - (size - 1) / 2
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    apart = np.hypot(along * axis_ratio**0.5, across / axis_ratio**0.5) / radius
    light = np.exp(-(2 * index - 1 / 3) * np.hypot(apart, 0.05) ** (1 / index))
    light = light / light.max() + lump * np.exp(-(np.hypot(x - radius, y) ** 2) / 18)
    colours = light * np.exp(np.array([-0.1, 0, 0.1])[:, None, None] * apart.clip(max=3))
    noise = np.random.default_rng(seed).normal(0.05, 0.002, colours.shape)
    return (colours + noise).astype(np.float32)
