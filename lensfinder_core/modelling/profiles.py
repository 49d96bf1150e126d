"""The mass and the light of a model, with their derivatives.

An ellipse is given by (a, b) = (1/q - q) / 2 * (cos 2 phi, sin 2 phi), for an axis ratio q and a
major axis at phi from +x. Any such pair is an ellipse, so a fit needs no bounds on them.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# The formulas of an ellipsoid are 0/0 for a round one.
_ROUNDEST = 0.998
# Beyond this a Gaussian is nothing, and smaller floats are slow.
_LEAST_EXPONENT = -30.0


def ellipse(a: float, b: float) -> tuple[float, float]:
    """The axis ratio, and the angle of the major axis in radians."""
    return min(math.exp(-math.asinh(math.hypot(a, b))), _ROUNDEST), math.atan2(b, a) / 2


class Rays:
    """Where the rays through (x, y) land: `beta`, with x and y along its first axis.

    `mass` is (Einstein radius, a, b, gamma1, gamma2, x, y): a singular isothermal ellipsoid as in
    `sim.mass`, and shear about the same centre.
    """

    def __init__(self, mass: Sequence[float], x: Array, y: Array) -> None:
        self.radius, a, b, self.gamma1, self.gamma2, x0, y0 = mass
        self.q, self.angle = ellipse(a, b)
        q, cos, sin = self.q, math.cos(self.angle), math.sin(self.angle)
        self.x, self.y = dx, dy = x - x0, y - y0
        u, v = dx * cos + dy * sin, dy * cos - dx * sin
        self.inverse = 1 / np.sqrt((q * u) ** 2 + v * v + 1e-12)
        self.u, self.v = u * self.inverse, v * self.inverse
        eccentricity = math.sqrt(1 - q * q)
        strength = self.radius * math.sqrt(q) / eccentricity
        self.along = strength * np.arctan(eccentricity * self.u)
        across = eccentricity * self.v
        self.across = strength / 2 * np.log((1 + across) / (1 - across))
        self.beta = (
            x - (self.along * cos - self.across * sin) - (self.gamma1 * dx + self.gamma2 * dy),
            y - (self.along * sin + self.across * cos) - (self.gamma2 * dx - self.gamma1 * dy),
        )

    def derivatives(self, to_x: Array, to_y: Array) -> list[Array]:
        """Of a lensed image by each number of `mass`, from those by its source's x and y."""
        q, x, y = self.q, self.x, self.y
        cos, sin, squared = math.cos(self.angle), math.sin(self.angle), 1 - q * q
        to_u, to_v = to_x * cos + to_y * sin, to_y * cos - to_x * sin
        scale = self.radius * math.sqrt(q)
        size = to_u * self.along + to_v * self.across
        flatten = size * (0.5 / q + q / squared)
        flatten -= (q * to_u * self.u + to_v * self.v / q) * (scale / squared)
        tangential = (x * to_y - y * to_x) * self.inverse * scale
        turn = to_v * self.along - to_u * self.across - tangential
        flatten *= -2 * q * q / (1 + q * q)
        turn *= q / squared
        cos, sin = math.cos(2 * self.angle), math.sin(2 * self.angle)
        tangential /= x * x + y * y + 1e-12
        return [
            size / self.radius,
            flatten * cos - turn * sin,
            flatten * sin + turn * cos,
            to_x * x - to_y * y,
            to_x * y + to_y * x,
            tangential * y - self.gamma1 * to_x - self.gamma2 * to_y,
            -tangential * x - self.gamma2 * to_x + self.gamma1 * to_y,
        ]


class Gaussians:
    """Concentric elliptical Gaussians of unit peak, one in each of `images`.

    `shape` is (x, y, log of a scale, a, b). The widths are `sigmas` times that scale: geometric
    means of the two axes.
    """

    def __init__(self, shape: Sequence[float], sigmas: Array, x: Array, y: Array) -> None:
        x0, y0, log_scale, self.a, self.b = shape
        self.x, self.y, self.c = x - x0, y - y0, math.sqrt(1 + self.a**2 + self.b**2)
        self.half_dx = (self.c - self.a) * self.x - self.b * self.y
        self.half_dy = (self.c + self.a) * self.y - self.b * self.x
        self.radius2 = self.x * self.half_dx + self.y * self.half_dy
        self.rates = (-0.5 / (sigmas * math.exp(log_scale)) ** 2).astype(x.dtype)
        images = np.multiply.outer(self.rates, self.radius2)
        self.images = np.exp(np.maximum(images, _LEAST_EXPONENT, out=images), out=images)

    def derivatives(self, amplitudes: Array) -> list[Array]:
        """Of their weighted sum, by each number of `shape`."""
        slope = (amplitudes * self.rates).astype(self.images.dtype) @ self.images
        xx, yy, back = self.x * self.x, self.y * self.y, -2 * slope
        a, b = self.a / self.c, self.b / self.c
        return [
            back * self.half_dx,
            back * self.half_dy,
            back * self.radius2,
            slope * ((a - 1) * xx + (a + 1) * yy),
            slope * (b * (xx + yy) - 2 * self.x * self.y),
        ]
