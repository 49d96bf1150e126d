"""Stamps as they are stored and scored: with their noise, and what cutting showed of each."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import compress
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lensfinder.surveys.images.blocks import BlockImages
from lensfinder.surveys.images.cutting import locate_objects
from lensfinder_core.cutting import Indices
from lensfinder_core.preprocessing.noise import stamp_noise

if TYPE_CHECKING:
    from lensfinder_core.blocks import Measured

WCS_COLUMNS = ("ra", "dec", "crpix1", "crpix2", "cd1_1", "cd1_2", "cd2_1", "cd2_2")
QUALITY_SCHEMA = pa.schema(
    {
        "valid_fraction": pa.float64(),
        "signal_to_noise": pa.float64(),
        "bands": pa.string(),
        "flags": pa.int32(),
        "dropped": pa.string(),
    }
)
NO_NOISE = "no measurable noise"


@dataclass(frozen=True)
class SurveyStamps:
    """Stamps in memory."""

    pixels: NDArray[np.float32]
    """(object, band, 101, 101) in the survey's flux units; NaN where invalid or absent."""
    noise: NDArray[np.float32]
    """(object, band) pixel scatter of the sky, in the same units."""
    wcs: NDArray[np.float64]
    """(object, 8) local TAN projections, in the order of `WCS_COLUMNS`; CRPIX counts from 1."""

    def __getitem__(self, index: Any) -> Self:
        return type(self)(*(getattr(self, field.name)[index] for field in fields(self)))


def arrange_bands(
    values: NDArray[Any], bands: Sequence[str], wanted: Sequence[str]
) -> NDArray[Any]:
    """Put axis 1 of `values` from `bands` into the order `wanted`, with NaN for absent bands."""
    if tuple(bands) == tuple(wanted):
        return values
    arranged = np.empty((len(values), len(wanted), *values.shape[2:]), values.dtype)
    for index, band in enumerate(wanted):
        arranged[:, index] = values[:, bands.index(band)] if band in bands else np.nan
    return arranged


class BlockStamps:
    """The stamps of a block's `objects`, cut on `device` as they are asked for by their numbers."""

    def __init__(self, images: BlockImages, objects: pa.Table, device: str = "cpu") -> None:
        self._located = locate_objects(images, objects)
        self._names = [band.image.band for band in images.bands.values()]
        self.block = self._located.send(device)

    def on_host(self, numbers: Indices, measured: Measured) -> SurveyStamps:
        pixels = measured.pixels.cpu().numpy()
        return SurveyStamps(pixels, measured.noise, self._located.wcs[numbers])

    def quality(self, numbers: Indices, measured: Measured) -> pa.Table:
        """What cutting showed about each stamp."""
        noisy = measured.noise > 0
        _, firsts, which = np.unique(noisy @ 2 ** np.arange(noisy.shape[1]), True, True)
        bands = pa.array([",".join(compress(self._names, noisy[n])) for n in firsts], pa.string())
        columns = [
            measured.valid_fraction,
            measured.signal_to_noise,
            bands.take(which),
            self._located.flags(numbers, measured),
            pa.array([NO_NOISE, None]).take(noisy.any(axis=1).astype(int)),
        ]
        return pa.table(columns, schema=QUALITY_SCHEMA)


def cut_and_measure(images: BlockImages, objects: pa.Table) -> tuple[SurveyStamps, pa.Table]:
    """The stamps of `objects`, and what cutting showed about each."""
    stamps, numbers = BlockStamps(images, objects), np.arange(len(objects))
    measured = stamps.block.measured(numbers)
    return stamps.on_host(numbers, measured), stamps.quality(numbers, measured)


def measure_noise(pixels: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """The noise in each band, and which stamps have any: the others cannot be scored."""
    noise = stamp_noise(pixels)
    return noise, np.asarray((noise > 0).any(axis=1))
