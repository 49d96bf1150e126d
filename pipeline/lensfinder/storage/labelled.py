"""Labelled stamps in Zarr: `pixels`, and beside it one array for each column of the truth table.

`pixels` is float32 (object, band, 101, 101), NaN where invalid. The group's attributes are `bands`
and `pixel_scale_arcsec`. Of the columns only `is_lens` is required.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import zarr
from numpy.typing import NDArray
from pydantic import BaseModel, PositiveFloat, ValidationError
from zarr.codecs import Crc32cCodec

from lensfinder.errors import InputError
from lensfinder.io.arrays import zarr_store
from lensfinder.io.files import Folder, Location, fingerprint
from lensfinder.storage.stamp_store import CHUNK_STAMPS, dimensions
from lensfinder_core import STAMP_PX

if TYPE_CHECKING:
    from lensfinder_core.sim.challenge import ChallengeSimulator
    from lensfinder_core.sim.stamps import Simulator

TruthColumns = Mapping[str, NDArray[Any]]
NAME = "stamps.zarr"
_FEWEST_OF_A_CLASS = 10
_READ_STAMPS = 128


class _Attributes(BaseModel):
    bands: tuple[str, ...]
    pixel_scale_arcsec: PositiveFloat


def write_labelled(
    url: Location,
    batches: Iterable[tuple[NDArray[np.float32], TruthColumns]],
    *,
    count: int,
    bands: Sequence[str],
    pixel_scale_arcsec: float,
) -> dict[str, NDArray[Any]]:
    """Write batches of (pixels, truth), at most `count` stamps, to a new group; return truth."""
    group = zarr.create_group(zarr_store(url, read_only=False))
    stamp = (len(bands), STAMP_PX, STAMP_PX)
    pixels = group.create_array(
        "pixels",
        shape=(count, *stamp),
        dtype="float32",
        chunks=(CHUNK_STAMPS, *stamp),
        compressors=Crc32cCodec(),
        fill_value=np.nan,
        dimension_names=("object", "band", "y", "x"),
    )
    parts, done = [], 0
    for batch, columns in batches:
        pixels[done : done + len(batch)] = batch
        parts.append(columns)
        done += len(batch)
    pixels.resize((done, *stamp))
    truth = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    for name, column in truth.items():
        portable = column.astype(np.dtypes.StringDType()) if column.dtype.kind == "U" else column
        group.create_array(
            name, data=portable, chunks=column.shape, dimension_names=dimensions(name, column)
        )
    # Last, so that a set whose writing was interrupted is not read as whole.
    group.attrs.update({"bands": list(bands), "pixel_scale_arcsec": pixel_scale_arcsec})
    return truth


def write_simulated(
    url: Location, simulator: Simulator | ChallengeSimulator, count: int
) -> dict[str, NDArray[Any]]:
    return write_labelled(
        url,
        ((batch.pixels.numpy(), batch.truth) for batch in simulator.batches(count)),
        count=count,
        bands=simulator.instrument.bands,
        pixel_scale_arcsec=simulator.instrument.pixel_scale_arcsec,
    )


def is_whole(url: Location) -> bool:
    """Whether `write_labelled` has finished writing to `url`."""
    try:
        return "bands" in zarr.open_group(zarr_store(url), mode="r").attrs
    except FileNotFoundError:
        return False


def pixel_scale_range(pixel_scale_arcsec: float) -> tuple[float, float]:
    """The pixels, in arcsec, that may be resampled to those of a set."""
    return round(pixel_scale_arcsec / 2, 4), round(pixel_scale_arcsec * 1.5, 4)


class LabelledSet:
    """A group as `write_labelled` leaves it, or the folder that holds it as `stamps.zarr`.

    With `use_bands` it reads as if it had those bands alone.
    """

    def __init__(self, url: Location, use_bands: Sequence[str] | None = None) -> None:
        folder = Folder(url)
        self.folder = folder / NAME if folder.exists(NAME) else folder
        try:
            group = zarr.open_group(zarr_store(self.folder.url), mode="r")
            arrays = dict(group.arrays())
            self._pixels, labels = arrays.pop("pixels"), np.asarray(arrays["is_lens"][:])
        except (FileNotFoundError, NotADirectoryError, KeyError, ValueError) as error:
            raise InputError(
                f"{self.folder} is not a labelled set: expected a Zarr group with the arrays "
                "`pixels` and `is_lens`, as `lensfinder simulate` writes. Cutouts need a table of "
                "labels: labels.csv or classifications.csv in their folder, or --labels."
            ) from error
        try:
            attributes = _Attributes.model_validate(dict(group.attrs))
        except ValidationError as error:
            raise InputError.from_validation(error, f"{self.folder} (attributes)") from error
        self.bands, self.pixel_scale_arcsec = attributes.bands, attributes.pixel_scale_arcsec
        expected = (labels.size, len(self.bands), STAMP_PX, STAMP_PX)
        if self._pixels.shape != expected or labels.ndim != 1:
            raise InputError(
                f"{self.folder}: `pixels` has the shape {self._pixels.shape}, but its labels and "
                f"bands call for {expected}."
            )
        if not np.isin(labels, (0, 1)).all():
            raise InputError(f"{self.folder}: `is_lens` must hold only true and false, or 1 and 0.")
        self.truth = {n: np.asarray(a[:]) for n, a in arrays.items() if a.shape == labels.shape}
        self.truth["is_lens"] = labels.astype(bool)
        self._planes = self._planes_of(use_bands or self.bands)
        self.bands = tuple(self.bands[plane] for plane in self._planes)

    def _planes_of(self, bands: Sequence[str]) -> list[int]:
        stored, wanted = ([band.lower() for band in each] for each in (self.bands, bands))
        if missing := [band for band in wanted if band not in stored]:
            raise InputError(
                f"{self.folder} has the bands {', '.join(self.bands)}, and not {missing[0]}."
            )
        return [stored.index(band) for band in wanted]

    def classes(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The rows of the lenses and of the non-lenses, if there are enough to train on."""
        lenses, others = (np.flatnonzero(self.truth["is_lens"] == value) for value in (True, False))
        if min(len(lenses), len(others)) < _FEWEST_OF_A_CLASS:
            raise InputError(
                f"{self.folder} has {len(lenses)} lenses and {len(others)} non-lenses. Training "
                f"needs at least {_FEWEST_OF_A_CLASS} of each, and does well with thousands."
            )
        return lenses, others

    def batches(
        self, rows: NDArray[np.int64]
    ) -> Iterator[tuple[NDArray[np.float32], TruthColumns]]:
        """The pixels and the truth of `rows`, in the set's order."""
        for part in np.split(np.sort(rows), range(_READ_STAMPS, len(rows), _READ_STAMPS)):
            yield self.read(part), {name: column[part] for name, column in self.truth.items()}

    def __len__(self) -> int:
        return int(self._pixels.shape[0])

    def fingerprint(self) -> str:
        """Changes with the labels, the files' sizes or the first stamp."""
        first = np.nan_to_num(self.read(np.arange(min(len(self), 1)))).sum().item()
        return fingerprint(self.truth["is_lens"].tolist(), self.folder.sizes(), first)

    def read(self, rows: NDArray[np.int64]) -> NDArray[np.float32]:
        try:
            pixels = np.asarray(self._pixels.oindex[rows], np.float32)
        except ValueError as error:
            raise InputError(f"{self.folder} is damaged: {error}") from error
        blank = np.isnan(pixels).all(axis=(1, 2, 3))
        if blank.any():
            raise InputError(
                f"{self.folder}: stamp {rows[blank][0]} has no valid pixel. Copy the set again if "
                "a file of it is lost, or else leave such stamps out."
            )
        return pixels.take(self._planes, axis=1)
