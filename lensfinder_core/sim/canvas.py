"""The pixel grid that everything is drawn on.

Images are (N, B, size, size), in flux per pixel at a zero point of 25. Positions are in arcsec
from the centre of pixel `(size - 1) // 2`; x runs along the last axis.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from lensfinder_core.sim import light
from lensfinder_core.sim.draws import Draws

ZERO_POINT = 25.0
_SPRITE_PX = 25


def flux_of(mag: Tensor) -> Tensor:
    return torch.exp((ZERO_POINT - mag) * 0.921034)


@dataclass(frozen=True)
class Shape:
    """A Sersic profile for each of N objects; every field is (N, 1, 1, 1)."""

    x: Tensor
    y: Tensor
    r_eff_arcsec: Tensor
    index: Tensor
    axis_ratio: Tensor
    angle: Tensor

    def brightness(self, *, x: Tensor, y: Tensor, step_arcsec: float | Tensor) -> Tensor:
        """A unit source, per square arcsec, its cusp softened for samples this far apart."""
        radius2 = light.elliptical_radius2(
            x=x - self.x, y=y - self.y, axis_ratio=self.axis_ratio, angle=self.angle
        )
        radius2 += 0.09 * step_arcsec * step_arcsec
        return light.sersic(radius2, r_eff=self.r_eff_arcsec, index=self.index)


@dataclass(frozen=True)
class Canvas:
    size_px: int
    pixel_scale_arcsec: float
    wavelengths_nm: tuple[float, ...]

    def blank(self, draws: Draws) -> Tensor:
        shape = (len(draws), len(self.wavelengths_nm), self.size_px, self.size_px)
        return torch.zeros(shape, device=draws.device)

    def axis(self, device: torch.device) -> Tensor:
        """The coordinates of pixel centres along either axis."""
        pixels = torch.arange(self.size_px, device=device) - (self.size_px - 1) // 2
        return pixels * self.pixel_scale_arcsec

    def around(self, *, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """Pixel coordinates relative to N positions, as (N, 1, 1, size) and (N, 1, size, 1)."""
        axis = self.axis(x.device)
        return axis - x, axis[:, None] - y

    def sersic(self, shape: Shape, fluxes: Tensor, sky: Tensor) -> Tensor:
        """Add to `sky` a profile with these (N, B, 1, 1) total fluxes."""
        axis = self.axis(sky.device)
        profile = shape.brightness(x=axis, y=axis[:, None], step_arcsec=self.pixel_scale_arcsec)
        return sky.addcmul_(profile, fluxes * self.pixel_scale_arcsec**2)

    def sprinkle(self, shape: Shape, fluxes: Tensor, owners: Tensor, sky: Tensor) -> Tensor:
        """Add small objects to the images `sky[owners]`, drawing only the pixels near each."""
        scale, half, middle = self.pixel_scale_arcsec, _SPRITE_PX // 2, (self.size_px - 1) // 2
        steps = torch.arange(-half, half + 1, device=sky.device)
        columns = (shape.x / scale).round().long() + steps
        rows = (shape.y / scale).round().long() + steps[:, None]
        sprites = shape.brightness(x=columns * scale, y=rows * scale, step_arcsec=scale)
        sprites *= (1 - ((steps**2 + steps[:, None] ** 2) / half**2) ** 2).clamp(min=0) ** 2
        sprites /= sprites.sum((2, 3), keepdim=True)
        columns, rows = columns + middle, rows + middle
        inside_columns, inside_rows = (p.clamp(0, self.size_px - 1) for p in (columns, rows))
        sprites.mul_((columns == inside_columns).float()).mul_((rows == inside_rows).float())
        first_rows = owners.view(-1, 1, 1, 1) * sky.shape[1] * self.size_px
        places = ((first_rows + inside_rows) * self.size_px + inside_columns).flatten()
        for band in range(sky.shape[1]):
            values = (sprites * fluxes[:, band, None]).flatten()
            sky.view(-1)[band * self.size_px**2 :].scatter_add_(0, places, values)
        return sky

    def points(
        self, fluxes: Tensor, owners: Tensor, sky: Tensor, *, x: Tensor, y: Tensor
    ) -> Tensor:
        """Add point sources, as Gaussians just wide enough to sit between pixels."""
        one = torch.ones_like(x)
        shape = Shape(x, y, one * 0.55 * self.pixel_scale_arcsec, one * 0.5, one, one)
        return self.sprinkle(shape, fluxes, owners, sky)

    def rebin(self, fine: Tensor, *, x: Tensor, y: Tensor) -> Tensor:
        """Flux per pixel from (N, K, n, n) surface brightness, sampled at evenly spaced x and y."""
        across, down = self._overlap(x.flatten(1)), self._overlap(y.flatten(1))
        count, layers, samples, _ = fine.shape
        narrow = _product(fine.reshape(count, layers * samples, samples), across.mT)
        return _product(down[:, None], narrow.view(count, layers, samples, self.size_px))

    def _overlap(self, samples: Tensor) -> Tensor:
        """(N, size, n): the length that each pixel shares with each sample's cell."""
        step = (samples[:, 1] - samples[:, 0])[:, None, None]
        apart = (self.axis(samples.device)[:, None] - samples[:, None]).abs_()
        shared = apart.neg_().add_((step + self.pixel_scale_arcsec) / 2).clamp_(min=0)
        return torch.minimum(shared, step.clamp(max=self.pixel_scale_arcsec))


def _product(left: Tensor, right: Tensor) -> Tensor:
    """NumPy's product of small matrices is the quicker on AMD CPUs."""
    return torch.from_numpy(left.numpy() @ right.numpy()) if left.is_cpu else left @ right
