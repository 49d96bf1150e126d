"""A mock sky without bounds, of which any square can be observed.

The plane is divided into cells. Each holds on average one object of the truth table, and its share
of faint galaxies and stars, all drawn from (seed, cell), so overlapping tiles show the same sky.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.fft import next_fast_len
from scipy.ndimage import gaussian_filter
from torch import Tensor

from lensfinder_core.sim import artefacts, galaxies, scenes, unfamiliar
from lensfinder_core.sim.blurring import blur
from lensfinder_core.sim.canvas import Canvas
from lensfinder_core.sim.colours import star_fluxes
from lensfinder_core.sim.draws import Draws
from lensfinder_core.sim.injection import UNSEEN_SEED, add_light, draw_lenses, object_canvas, taper
from lensfinder_core.sim.instruments import Conditions, Instrument
from lensfinder_core.sim.optics import Psf, conditions_of
from lensfinder_core.sim.populations import Population

CELL_ARCSEC = 22.0
STARS_PER_ARCMIN2 = 1.5
FULL_WELL_SIGMA = 2e4
LENS_COLUMNS = ("theta_e_arcsec", "arc_snr", "magnification")
Truth = dict[str, np.ndarray]

# Room for the light of objects just outside a tile, and for what the FFT wraps around.
_MARGIN_PX = 48
_BATCH = 64
_CELLS_ACROSS = 2**24
# Counts are Poisson's: with one to a cell, a lens would have fewer neighbours than a random place.
_COUNT_ODDS = [1 / math.factorial(count) for count in range(8)]


@dataclass(frozen=True)
class MockSky:
    """`noise` is each band's sigma, in the flux units of `canvas.ZERO_POINT`."""

    instrument: Instrument
    psfs: tuple[Psf, ...]
    noise: tuple[float, ...]
    population: Population
    noise_correlation_px: float = 0.0
    unfamiliar_share: float = 0.0
    seed: int = 0

    def observe(self, *, x0: int, y0: int, size_px: int) -> tuple[NDArray[np.float32], Truth]:
        """(B, size, size) pixels from (x0, y0) on, and the objects whose centres are in them.

        Truth columns: id, x, y (pixels of the whole sky), kind, is_lens and `LENS_COLUMNS`.
        """
        side = next_fast_len(size_px + 2 * _MARGIN_PX, real=True)
        left, bottom = x0 - _MARGIN_PX, y0 - _MARGIN_PX
        sky = torch.zeros(1, len(self.psfs), side, side)
        late, parts = [], []
        for cells in self._cells(left, bottom, side):
            draws = Draws(UNSEEN_SEED + self.seed, cells.ids)
            self._add_faint(draws, sky, cells.x - left, cells.y - bottom)
            truth, blurred = self._add_objects(draws, sky, cells, left, bottom)
            parts.append(truth)
            late += blurred
        for band in range(len(self.psfs)):
            seen = conditions_of([self.psfs[band]], torch.ones(1, 1), 1.0)
            sky[:, band] = blur(sky[:, [band]], seen, self.instrument.pixel_scale_arcsec)[:, 0]
        for light, column, row in late:
            add_light(sky[0].numpy(), light, x=column - left, y=row - bottom)
        inner = slice(_MARGIN_PX, _MARGIN_PX + size_px)
        truth = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        x, y = truth["x"] - x0, truth["y"] - y0
        inside = (np.minimum(x, y) >= 0) & (np.maximum(x, y) < size_px)
        pixels = self._recorded(sky[0, :, inner, inner].numpy(), x0, y0)
        return pixels, {name: column[inside] for name, column in truth.items()}

    @property
    def _cell_px(self) -> int:
        return round(CELL_ARCSEC / self.instrument.pixel_scale_arcsec)

    @property
    def _canvas(self) -> Canvas:
        canvas = self.instrument.canvas(1)
        return object_canvas(canvas.pixel_scale_arcsec, canvas.wavelengths_nm)

    def _conditions(self, count: int) -> Conditions:
        noise = torch.tensor(self.noise).expand(count, -1)
        limit = typical(self.instrument.photon_limit_sigma)
        return conditions_of(self.psfs, noise, limit, self.noise_correlation_px)

    def _cells(self, left: int, bottom: int, side: int) -> Iterator[_Cells]:
        """Those whose objects can reach the inside of this square."""
        reach, step = self._canvas.size_px // 2 - _MARGIN_PX, self._cell_px
        columns, rows = (
            np.arange((start - reach) // step, (start + side + reach) // step + 1)
            for start in (left, bottom)
        )
        column, row = (axis.ravel() for axis in np.meshgrid(columns, rows))
        ids = (row + 2) * _CELLS_ACROSS + column + 2
        for start in range(0, len(ids), 8 * _BATCH):
            part = slice(start, start + 8 * _BATCH)
            yield _Cells(ids[part], column[part] * step, row[part] * step)

    def _add_faint(self, draws: Draws, sky: Tensor, left: np.ndarray, bottom: np.ndarray) -> None:
        canvas = self.instrument.canvas(sky.shape[-1])
        middle, scale = (canvas.size_px - 1) // 2, canvas.pixel_scale_arcsec

        def scatter(per_arcmin2: float) -> tuple[Draws, Tensor, Tensor, Tensor]:
            count = per_arcmin2 * (CELL_ARCSEC / 60) ** 2
            each, owners = draws.spawn(draws.uniform(0.0, 2 * count) + draws.uniform())
            x, y = (
                (torch.tensor(corner - middle)[owners].view(-1, 1, 1, 1) + offset) * scale
                for corner, offset in zip(
                    (left, bottom), _anywhere(each, self._cell_px), strict=True
                )
            )
            return each, torch.zeros_like(owners), x, y

        each, owners, x, y = scatter(self.population.neighbours_per_arcmin2)
        mag = (25.8 + 3.2 * each.uniform().log10()).clamp(min=20.0)
        galaxies.add_small_galaxies(each, canvas, owners, sky, x=x, y=y, mag=mag)
        each, owners, x, y = scatter(STARS_PER_ARCMIN2)
        canvas.points(star_fluxes(each, canvas, mag=each.uniform(18, 23)), owners, sky, x=x, y=y)

    def _add_objects(
        self, draws: Draws, sky: Tensor, cells: _Cells, left: int, bottom: int
    ) -> tuple[Truth, list[tuple[NDArray[np.float32], int, int]]]:
        """Add what the PSF has yet to blur. Return the truth, and the light to add after it."""
        names, shares = zip(*self._shares().items(), strict=True)
        draws, spawned = draws.spawn(draws.choice(_COUNT_ODDS))
        kinds, cell = draws.choice(shares), spawned.numpy()
        ids = (
            cells.ids[cell] * len(_COUNT_ODDS) + np.arange(len(cell)) - np.searchsorted(cell, cell)
        )
        dx, dy = (offset.flatten().long().numpy() for offset in _anywhere(draws, self._cell_px))
        x, y = cells.x[cell] + dx, cells.y[cell] + dy
        truth = {"id": ids, "x": x, "y": y, "kind": np.array(names, object)[kinds.numpy()]}
        truth["is_lens"] = truth["kind"] == "lens"
        truth |= {name: np.full(len(draws), np.nan, np.float32) for name in LENS_COLUMNS}
        late = []
        for number, kind in enumerate(names):
            each, chosen = draws.spawn(kinds == number)
            if not len(rows := chosen.numpy()):
                continue
            lights = self._paint(kind, each, rows, truth).numpy()
            for light, column, row in zip(lights, x[rows], y[rows], strict=True):
                if kind in ("lens", "artefact"):
                    late.append((light, column, row))
                else:
                    add_light(sky[0].numpy(), light, x=column - left, y=row - bottom)
        return truth, late

    def _shares(self) -> dict[str, float]:
        population, disks = self.population, self.instrument.compact_disk_share
        odd = (1 - population.lens_fraction) * self.unfamiliar_share
        usual = 1 - population.lens_fraction - odd
        each = usual * (1 - disks) / sum(population.impostor_shares.values())
        return (
            {"lens": population.lens_fraction, "compact_disk": usual * disks}
            | {kind: each * share for kind, share in population.impostor_shares.items()}
            | dict.fromkeys(
                unfamiliar.UNFAMILIAR_IMPOSTORS, odd / len(unfamiliar.UNFAMILIAR_IMPOSTORS)
            )
        )

    def _paint(self, kind: str, draws: Draws, rows: np.ndarray, truth: Truth) -> Tensor:
        canvas, conditions = self._canvas, self._conditions(len(draws))
        if kind == "lens":
            lenses = draw_lenses(draws, canvas, conditions, self.population)
            for name in LENS_COLUMNS:
                truth[name][rows] = lenses.truth[name]
            truth["kind"][rows[lenses.truth["is_quasar"]]] = "lensed_quasar"
            return lenses.light
        x, y = ((offset - 0.5) * canvas.pixel_scale_arcsec for offset in _anywhere(draws, 1))
        light = (scenes.IMPOSTORS | unfamiliar.UNFAMILIAR_IMPOSTORS)[kind](draws, canvas, x=x, y=y)
        if kind == "artefact":
            always = torch.ones_like(x, dtype=torch.bool)
            artefacts.add_blemishes(draws, self.instrument, light, conditions.noise, centred=always)
        return light.mul_(taper(canvas))

    def _recorded(self, light: NDArray[np.float32], x0: int, y0: int) -> NDArray[np.float32]:
        """Noise, saturation and a dead column, which are each tile's own."""
        random = np.random.default_rng([UNSEEN_SEED + self.seed, x0, y0])
        pixels = self._conditions(1).variance(torch.from_numpy(light)[None])[0].sqrt_().numpy()
        for band, sigma, signal in zip(pixels, self.noise, light, strict=True):
            noise = gaussian_filter(
                random.standard_normal(band.shape, np.float32),
                self.noise_correlation_px,
                mode="wrap",
            )
            band[:] = np.minimum(signal + band * noise / noise.std(), FULL_WELL_SIGMA * sigma)
            band[random.integers(len(band)) :, random.integers(len(band))] = np.nan
        return pixels


@dataclass(frozen=True)
class _Cells:
    """The number and the first pixel of each."""

    ids: np.ndarray
    x: np.ndarray
    y: np.ndarray


def typical(span: tuple[float, float]) -> float:
    return math.sqrt(span[0] * span[1])


def _anywhere(draws: Draws, side_px: int) -> tuple[Tensor, Tensor]:
    return draws.uniform(0, side_px), draws.uniform(0, side_px)
