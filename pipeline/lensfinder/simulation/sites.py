"""Where to inject lenses: evenly over the area that a run searched, each patch of sky once."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lensfinder.errors import InputError
from lensfinder.storage.records import TileRecord
from lensfinder.storage.run_folder import RunFolder
from lensfinder.surveys.images.blocks import Block
from lensfinder.surveys.images.grids import Grid
from lensfinder.surveys.layout import TileLayout
from lensfinder_core.sky import lies_deeper, vectors

# In a stamp's pixels. A patch is large enough to hold stars, and small enough that a lens or two
# in a large tile cost little. Its rim holds every detection that can belong to its lenses.
PATCH_PX = 1600
RIM_PX = 80
MOST_TRIES = 20


@dataclass(frozen=True)
class Patch:
    """Part of a tile, as the only block of `layout`, and the pixels in it that get a lens."""

    layout: TileLayout
    unit: str
    numbers: NDArray[np.int64]
    """Of each lens, among all of the test. With the seed it decides what the lens is like."""
    x: NDArray[np.int64]
    y: NDArray[np.int64]


def plan_patches(run: RunFolder, count: int, seed: int) -> Iterator[Patch]:
    """Sites of which about `count` have data; exactly that many where no pixel is masked."""
    units = [
        (tile.record, unit.name, unit.receipt.area_deg2, 1 - unit.receipt.shared_area)
        for tile in run.tiles()
        for unit in tile.units
        if unit.receipt and unit.scored
    ]
    areas = np.array([area * own for *_, area, own in units])
    if not areas.sum() > 0:
        raise InputError(f"{run.folder} has searched no sky, so there is nowhere to put lenses.")
    random = np.random.default_rng(seed)
    outlines = _Outlines(list({tile.name: tile for tile, *_ in units}.values()))
    first = 0
    for (tile, unit, area_deg2, _), lenses in zip(
        units, random.multinomial(count, areas / areas.sum()), strict=True
    ):
        if not lenses:
            continue
        layout = TileLayout.model_validate(tile.layout)
        layout.require_unchanged()
        grid, block = layout.tile.image(layout.choice.reference).grid, layout.blocks[unit]
        with_data = area_deg2 / (math.prod(block.shape) * (grid.pixel_scale_arcsec / 3600) ** 2)
        tries = int(lenses / with_data + random.uniform(1e-6, 1 - 1e-6))
        x, y = _sites(random, tile, grid, block, tries, outlines)
        if layout.areas:
            ra, dec = grid.to_sky(x=x, y=y)
            x, y = np.array([x, y])[:, layout.areas.keeps(run.folder, ra=ra, dec=dec)]
        yield from _patches(layout, unit, grid, first + np.arange(len(x)), x, y)
        first += len(x)


class _Outlines:
    def __init__(self, tiles: list[TileRecord]) -> None:
        self._tiles = [tile for tile in tiles if tile.corners]
        corners = np.array([vectors(*np.transpose(t.corners)) for t in self._tiles])
        corners = corners.reshape(-1, 4, 3)
        self._centres = corners.mean(axis=1)
        self._radii = np.linalg.norm(corners - self._centres[:, None], axis=2).max(axis=1)

    def owned_by(self, tile: TileRecord, points: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Which points lie no deeper in another tile, as the run's area counts them."""
        owned = np.ones(len(points), bool)
        here = self._tiles.index(tile)
        apart = np.linalg.norm(self._centres - self._centres[here], axis=1)
        for index in np.flatnonzero(apart <= self._radii + self._radii[here]):
            other = self._tiles[index]
            first = other.name < tile.name
            owned &= ~lies_deeper(points, other.corners, tile.corners, wins_ties=first)
        return owned


def _sites(
    random: np.random.Generator,
    tile: TileRecord,
    grid: Grid,
    block: Block,
    count: int,
    outlines: _Outlines,
) -> NDArray[np.int64]:
    """(2, count) x and y."""
    sites = np.empty((0, 2), np.int64)
    for _ in range(MOST_TRIES):
        more = random.integers([block.x0, block.y0], [block.x1, block.y1], (count + 100, 2))
        if tile.corners:
            more = more[outlines.owned_by(tile, vectors(*grid.to_sky(x=more[:, 0], y=more[:, 1])))]
        if len(sites := np.concatenate([sites, more])) >= count:
            break
    return sites[:count].T


def _patches(
    layout: TileLayout,
    unit: str,
    grid: Grid,
    numbers: NDArray[np.int64],
    x: NDArray[np.int64],
    y: NDArray[np.int64],
) -> Iterator[Patch]:
    step = layout.pixel_scale_arcsec / grid.pixel_scale_arcsec
    width, height = (
        math.ceil(length / math.ceil(length / (PATCH_PX * step)))
        for length in (grid.width, grid.height)
    )
    rim, column, row = math.ceil(RIM_PX * step), x // width, y // height
    for i, j in np.unique([column, row], axis=1).T.tolist():
        block = Block(
            name=unit,
            x0=max(i * width - rim, 0),
            x1=min((i + 1) * width + rim, grid.width),
            y0=max(j * height - rim, 0),
            y1=min((j + 1) * height + rim, grid.height),
        )
        inside = (column == i) & (row == j)
        part = layout.model_copy(update={"blocks": {unit: block}})
        yield Patch(part, unit, numbers[inside], x[inside], y[inside])
