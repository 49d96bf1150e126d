"""Real nearby galaxies, moved to the distance of lenses, as their hosts and their impostors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lensfinder_core.sim.canvas import Canvas
from lensfinder_core.sim.draws import Draws
from lensfinder_core.sim.galaxies import Galaxy
from lensfinder_core.sim.mass import to_axes
from lensfinder_core.sim.picture_layers import RADIUS_PX, SIZE_PX, Layers

_EARLY_SHARE = 0.25
_FLATTEST_HOST = 0.45
# A picture that is enlarged more is visibly blurred.
_MOST_ENLARGED = 1.6
# The logarithm of the ratio of a colour picture's wavelengths.
_RED_OVER_BLUE = 0.47


@dataclass(frozen=True)
class GalaxyPictures:
    """The first `early` are the smoothest and most concentrated, and can be a lens's galaxy."""

    images: Tensor
    axis_ratios: Tensor
    early: int

    @classmethod
    def of(cls, galaxies: Sequence[Layers]) -> GalaxyPictures:
        images, ratios, concentration, irregularity = map(np.array, zip(*galaxies, strict=True))
        lateness = irregularity.argsort().argsort() - concentration.argsort().argsort()
        order = np.lexsort([lateness, ratios < _FLATTEST_HOST])
        early = max(1, round(_EARLY_SHARE * len(order)))
        return cls(torch.from_numpy(images[order]), torch.tensor(ratios[order]).float(), early)

    def to(self, device: str) -> GalaxyPictures:
        return replace(self, images=self.images.to(device), axis_ratios=self.axis_ratios.to(device))

    def early_type(self, draws: Draws, canvas: Canvas, galaxy: Galaxy) -> Tensor:
        """Stretched to this galaxy's axis ratio, so that a lens's mass follows its light."""
        rows = draws.uniform(0, self.early).flatten().long().clamp(max=self.early - 1)
        stretch = (galaxy.shape.axis_ratio / self.axis_ratios[rows].view(-1, 1, 1, 1)).sqrt()
        light = self._paint(draws, canvas, galaxy, rows, stretch, 0.4)
        return light.mul_(galaxy.fluxes(draws, canvas, age=draws.uniform(0.8, 1.05)))

    def late_type(self, draws: Draws, canvas: Canvas, galaxy: Galaxy) -> Tensor:
        last = len(self.images) - 1
        rows = draws.uniform(self.early, last + 1).flatten().long().clamp(max=last)
        light = self._paint(draws, canvas, galaxy, rows, draws.log_normal(1.0, 0.1), 2.0)
        return light.mul_(galaxy.fluxes(draws, canvas, age=draws.uniform(0.05, 1.0)))

    def _paint(
        self,
        draws: Draws,
        canvas: Canvas,
        galaxy: Galaxy,
        rows: Tensor,
        stretch: Tensor,
        most_colour: float,
    ) -> Tensor:
        """Unit flux in each band. Pixels are sampled four times, so that shrinking skips few."""
        shape, scale = galaxy.shape, canvas.pixel_scale_arcsec
        axis = canvas.axis(rows.device)
        axis = torch.stack([axis - scale / 4, axis + scale / 4], 1).flatten()
        size = shape.r_eff_arcsec.clamp(1.5 * scale, _MOST_ENLARGED * RADIUS_PX * scale)
        unit = RADIUS_PX / (size * SIZE_PX / 2)
        along, across = to_axes(x=axis - shape.x, y=axis[:, None] - shape.y, angle=shape.angle)
        mirror = torch.where(draws.chance(0.5), 1.0, -1.0)
        grid = torch.stack([along * (unit * stretch), across * (mirror * unit / stretch)], -1)
        fine = functional.grid_sample(self.images[rows].float(), grid[:, 0], align_corners=False)
        light, colour = functional.avg_pool2d(fine, 2).chunk(2, 1)
        redness = light.new_tensor(canvas.wavelengths_nm).div(620).log().view(-1, 1, 1)
        strength = draws.uniform(0.0, most_colour) * (redness / _RED_OVER_BLUE).clamp(-1, 0.8)
        bands = (colour * -strength).exp_().mul_(light)
        return bands.div_(bands.sum((2, 3), keepdim=True) + 1e-3)
