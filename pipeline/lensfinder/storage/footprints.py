"""The sky that a run searched, as a MOC."""

import io
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from lensfinder.errors import InputError
from lensfinder.storage.catalogs import printable
from lensfinder.storage.run_folder import RunFolder
from lensfinder.surveys.areas.cuts import AreaCuts
from lensfinder.surveys.areas.shapes import polygons_moc, union
from lensfinder.surveys.images.blocks import Block
from lensfinder.surveys.images.grids import Grid
from lensfinder.surveys.layout import COVERAGE_SIDE, TileLayout

# Cells of 3.2" follow a star mask well enough, and a small field gets cells down to 0.2".
_DEPTHS, _CELLS_ACROSS = (16, 20), 1000
_DEPTH_0_DEG = 58.6


def footprint(run: RunFolder) -> Any:
    """The finished blocks where they have data, less the masks."""
    cell_deg = max(run.status()["area_deg2"], 1e-9) ** 0.5 / _CELLS_ACROSS
    depth = int(np.clip(np.ceil(np.log2(_DEPTH_0_DEG / cell_deg)), *_DEPTHS))
    areas, mocs = AreaCuts(), []
    for tile in (tile for tile in run.tiles() if tile.record.corners):
        if not tile.record.layout:
            mocs.append(polygons_moc([tile.record.corners] * (tile.state == "done"), depth))
            continue
        layout, boxes = TileLayout.model_validate(tile.record.layout), list[Any]()
        areas, grid = layout.areas, layout.tile.image(layout.choice.reference).grid
        for unit in tile.units:
            if unit.receipt and unit.scored:
                samples = run.unit(unit.name).read_table(unit.receipt, "coverage")
                boxes += _boxes(layout.blocks[unit.name], grid, samples)
        mocs.append(polygons_moc(boxes, depth))
    moc = union(mocs, depth)
    if moc.empty():
        raise InputError(f"{run.folder} has no footprint: no searched image has sky coordinates.")
    return areas.applied_to(run.folder, moc, depth)


def moc_file(moc: Any, meta: dict[str, Any]) -> bytes:
    hdus, sink = moc.serialize("fits"), io.BytesIO()
    hdus[1].header.update({k: printable(v) if isinstance(v, str) else v for k, v in meta.items()})
    hdus.writeto(sink)
    return sink.getvalue()


def _boxes(block: Block, grid: Grid, samples: pa.Table) -> Iterator[Any]:
    """The corners of boxes that cover the block's samples with data: one, if all have."""
    x, y = grid.to_pixel(ra=samples["ra"].to_numpy(), dec=samples["dec"].to_numpy())
    (x_edges, columns), (y_edges, rows) = (
        _cells(x, block.x0, block.x1),
        _cells(y, block.y0, block.y1),
    )
    has_data, bottom = np.zeros((len(y_edges) - 1, len(x_edges) - 1), bool), 0
    has_data[rows, columns] = True
    for row, alike in itertools.groupby(map(tuple, has_data)):
        top = bottom + len([*alike])
        for ends in np.flatnonzero(np.diff(row, prepend=False, append=False)).reshape(-1, 2):
            corners = {"x": x_edges[ends[[0, 1, 1, 0]]], "y": y_edges[[bottom, bottom, top, top]]}
            yield np.column_stack(grid.to_sky(**corners))
        bottom = top


def _cells(sampled: Any, start: int, stop: int) -> tuple[Any, Any]:
    """Along one axis, the edges of the cells that the samples stand for, and the cell of each."""
    edges = np.linspace(start, stop, min(COVERAGE_SIDE, stop - start) + 1) - 0.5
    centres = np.floor(np.convolve(edges, [0.5, 0.5], "valid") + 0.5)
    return edges, np.abs(sampled[:, None] - centres).argmin(axis=1)
