"""A candidate as people see it: in all its tile's bands, with colours that mean the same in all."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lensfinder.errors import LensfinderError
from lensfinder.reports.pictures import picture
from lensfinder.storage.fetching import fetch_stamps, sources
from lensfinder.storage.records import TileRecord
from lensfinder.storage.run_folder import RunFolder
from lensfinder.surveys.images.bands import wavelength_nm
from lensfinder.surveys.images.blocks import Block, read_block
from lensfinder.surveys.images.cutting import cut_stamps
from lensfinder.surveys.layout import TileLayout
from lensfinder.surveys.measuring import SurveyStamps, measure_noise
from lensfinder_core import STAMP_PX

Unscored = Literal["all", "for colour", "none"]
COLOUR = "colour"
COLOURED_NM = (400, 2500)
# Fluxes are divided by the square of the wavelength up to here, which leaves a lens galaxy orange.
FLAT_FROM_NM = 1000
# So that a shallow band does not fill the picture with its noise.
MOST_GAIN = 2.5
SHOWN_PX = 61
_TYPICAL_NM = 650


@dataclass(frozen=True)
class Band:
    """`gain` turns its pixels into brightness on screen, and is NaN without a zero point."""

    name: str
    pixels: NDArray[np.float32]
    noise: float
    wavelength_nm: float
    gain: float
    scored: bool
    sharp: bool = True


@dataclass(frozen=True)
class View:
    bands: list[Band]
    """Those that have data, from blue to red."""
    wcs: NDArray[np.float64]

    def names(self) -> list[str]:
        return [COLOUR] * (len(self._coloured()) > 1) + [band.name for band in self.bands]

    def picture(
        self, band: str = COLOUR, *, stretch: str = "asinh", subtract: bool = False
    ) -> NDArray[np.uint8]:
        """In colour, unless `band` names one that it has."""
        shown = [each for each in self.bands if each.name == band] or self._coloured()
        pixels, noise = [each.pixels for each in shown], [each.noise for each in shown]
        gains = balanced([each.gain * each.noise for each in shown])
        sharp = [each.sharp for each in shown]
        return picture(pixels, noise, gains=gains, sharp=sharp, stretch=stretch, subtract=subtract)

    def _coloured(self) -> list[Band]:
        """Three of the scored bands, or else those there are and the reddest of the others."""
        low, high = COLOURED_NM
        usable = [band for band in self.bands if low <= band.wavelength_nm <= high]
        scored = [band for band in usable if band.scored]
        if len(scored) < 3:
            scored = [band for band in self.bands if band.scored]
        if len(scored) >= 3:
            return [*scored[:2], scored[:4][-1]]
        others = [band for band in usable if not band.scored][len(scored) - 3 :]
        return sorted(scored + others, key=lambda band: band.wavelength_nm)


def wavelength_and_gain(band: str, zero_point: float | None, survey: str) -> tuple[float, float]:
    nm = wavelength_nm(band, survey) or _TYPICAL_NM
    unit = np.nan if zero_point is None else 10 ** (-0.4 * zero_point)
    return nm, unit / min(nm, FLAT_FROM_NM) ** 2


def balanced(noises: Sequence[float]) -> NDArray[np.float64]:
    """Weights for bands in units of their noise, from how bright that noise is on screen."""
    gains = np.nan_to_num(np.divide(noises, np.median(noises or 1)), nan=1)
    return np.asarray(gains.clip(1 / MOST_GAIN, MOST_GAIN))


def shown_part(theta_e_arcsec: float, pixel_scale_arcsec: float) -> slice:
    """A gallery shows the middle of each stamp, unless the Einstein ring needs more."""
    shown_px = STAMP_PX if 2 * theta_e_arcsec / pixel_scale_arcsec > 0.8 * SHOWN_PX else SHOWN_PX
    return slice((STAMP_PX - shown_px) // 2, (STAMP_PX + shown_px) // 2)


def read_views(run: RunFolder, rows: pa.Table, unscored: Unscored = "for colour") -> list[View]:
    """Bands that were not scored are read from the tiles."""
    stamps, views = fetch_stamps(run, rows), {}
    for source, where in sources(run, rows):
        extra: list[list[Band]] = [[] for _ in where]
        wanted = unscored == "all" or (unscored == "for colour" and len(source.tile.bands) < 3)
        if wanted and source.tile.layout:
            # The run's own stamps can be shown after the tiles have gone.
            with suppress(LensfinderError, OSError):
                extra = _unscored(source.tile, rows.take(where)) or extra
        for index, others in zip(where, extra, strict=True):
            views[index] = view_of(run, source.tile, stamps[index], others)
    return [views[index] for index in range(len(rows))]


def view_of(
    run: RunFolder, tile: TileRecord | None, stamp: SurveyStamps, others: Sequence[Band] = ()
) -> View:
    """From one stamp in the model's bands."""
    names = [(tile.bands if tile else {}).get(b, b) for b in run.record.model.manifest.bands]
    layout = TileLayout.model_validate(tile.layout) if tile and tile.layout else None
    bands = [*_bands(names, stamp.pixels, stamp.noise, layout, scored=True), *others]
    return View(sorted(bands, key=lambda band: band.wavelength_nm), stamp.wcs)


def _unscored(tile: TileRecord, rows: pa.Table) -> list[list[Band]]:
    layout = TileLayout.model_validate(tile.layout)
    if not (names := layout.choice.unused):
        return []
    layout.require_unchanged()
    x, y = (rows[axis].to_numpy().astype(int) for axis in "xy")
    block = Block(name="", x0=x.min(), x1=x.max() + 1, y0=y.min(), y1=y.max() + 1)
    used = {name: name for name in (layout.choice.reference, *names)}
    choice, scale = layout.choice.model_copy(update={"used": used}), layout.pixel_scale_arcsec
    images = read_block(layout.tile, choice, block, layout.options, pixel_scale_arcsec=scale)
    pixels = cut_stamps(images, rows).pixels[:, 1:]
    each = zip(pixels, measure_noise(pixels)[0], strict=True)
    return [_bands(names, stamp, noise, layout, scored=False) for stamp, noise in each]


def _bands(
    names: Sequence[str],
    pixels: NDArray[np.float32],
    noise: NDArray[np.float32],
    layout: TileLayout | None,
    *,
    scored: bool,
) -> list[Band]:
    bands, tile = [], layout.tile if layout else None
    for name, image, sigma in zip(names, pixels, noise.tolist(), strict=True):
        if sigma > 0 and np.isfinite(image).any():
            zero_point = tile.image(name).zero_point if tile and name in tile.bands else None
            nm, gain = wavelength_and_gain(name, zero_point, tile.survey if tile else "")
            sharp = name in tile.sharp_bands if tile and tile.sharp_bands else True
            bands.append(Band(name, image, sigma, nm, gain, scored, sharp))
    return bands
