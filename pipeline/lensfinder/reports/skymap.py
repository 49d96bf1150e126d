"""Tiles and candidates on the sky, where artefacts give themselves away by clumping."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import FuncFormatter, MaxNLocator
from numpy.typing import ArrayLike, NDArray

from lensfinder.reports.diagnostics import MAPPED
from lensfinder.reports.plots import GREY, RED, ReportRows, panels, png
from lensfinder.storage.run_folder import TileState


def sky_map(tiles: Sequence[TileState], candidates: pa.Table, clumps: ReportRows) -> bytes:
    """Without any WCS, the map is in pixels and tiles lie on top of one another."""
    figure, (axes,) = panels(size=(7.4, 4.4), left=0.125)
    rows = candidates.select(["ra", "dec", "x", "y", "score"]).slice(0, MAPPED)
    ra, dec, x, y, score = (column.to_numpy()[::-1] for column in rows.columns)
    if placed := [tile for tile in tiles if tile.record.corners]:
        seam = _draw_tiles(axes, placed)
        x, y = _unwrap(ra, seam), dec
        if clumps:
            where = _unwrap([c["ra"] for c in clumps], seam), [c["dec"] for c in clumps]
            axes.scatter(*where, s=420, facecolors="none", edgecolors=RED, zorder=3)
    else:
        axes.set(xlabel="x (pixels)", ylabel="y (pixels)")
        axes.set_aspect("equal", adjustable="datalim")
    if len(rows):
        size = float(np.clip(6000 / len(rows), 2, 36))
        dots = axes.scatter(x, y, c=score, s=size, cmap="viridis_r", ec="#1c2330", lw=size / 90)
        figure.colorbar(dots, label="Score", aspect=35, pad=0.02, fraction=0.1).ax.tick_params(
            labelsize=9
        )
    return png(figure)


def _draw_tiles(axes: Axes, tiles: Sequence[TileState]) -> float:
    """Returns the RA at which the map is cut open: the middle of the widest gap between tiles."""
    corners = [np.array(tile.record.corners) for tile in tiles]
    ra, dec = np.concatenate(corners).T
    ra = np.sort(ra % 360)
    gaps = np.diff(ra, append=ra[0] + 360)
    seam = float(ra[gaps.argmax()] + gaps.max() / 2)
    for outline in corners:
        outline[:, 0] = np.unwrap(_unwrap(outline[:, 0], seam), period=360)
    fills: list[Any] = ["#2563b014" if tile.state == "done" else "#c8372d55" for tile in tiles]
    width = 0.8 if len(tiles) < 200 else 0.15
    axes.add_collection(PolyCollection(corners, facecolors=fills, edgecolors=GREY, lw=width))
    axes.autoscale_view()
    axes.invert_xaxis()
    axes.set_aspect(1 / max(np.cos(np.radians(dec.mean())), 1e-3), adjustable="datalim")
    axes.xaxis.set_major_locator(MaxNLocator(6))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{round(value, 6) % 360:.7g}"))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{round(value, 6):.7g}"))
    axes.set(xlabel="Right ascension (deg)", ylabel="Declination (deg)")
    return seam


def _unwrap(ra: ArrayLike, seam: float) -> NDArray[np.float64]:
    return np.asarray((np.asarray(ra) - seam) % 360 + seam)
