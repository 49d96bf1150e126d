"""Stamps in Zarr: a group whose arrays all have one row for each stamp."""

import json
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np
from numcodecs import Blosc, Zstd
from numpy.typing import NDArray

from lensfinder.errors import DamagedRunError
from lensfinder.io.arrays import zarr_store
from lensfinder.io.files import Folder, write_file
from lensfinder.io.zarr_shards import (
    BLOSC,
    DIRECT_BYTES,
    METADATA,
    ZSTD,
    Bytes,
    array_metadata,
    file_name,
    group_metadata,
    pack_chunk,
    pack_shard,
    sharding,
    whole_chunks,
)
from lensfinder.surveys.measuring import WCS_COLUMNS, SurveyStamps
from lensfinder_core import STAMP_PX

# A shard is one file, written in one go; a chunk is the least that a reader must fetch.
SHARD_STAMPS = 256
CHUNK_STAMPS = 16
# Candidates are read back one by one, so a run's chunks hold no more than this many images.
_CHUNK_IMAGES = 4
# Compact pixels are multiples of a power of two that is at most this share of their noise.
COMPACT_STEP_SIGMA = 1 / 16
COMPACT_SHARE = 0.3
_BLOSC_HEADER_BYTES = 16
# Zarr's usual pipeline starts a coroutine for each chunk, which takes most of the time.
_QUICK_READING = {"codec_pipeline.path": "zarr.core.codec_pipeline.FusedCodecPipeline"}
_opening = threading.Lock()


class StampWriter:
    """Writes the stamps of the objects at `rows`, given in order and in whole shards.

    Each shard is written in a thread while the caller goes on to the next. `close` finishes the
    group; a caller that gives up calls `stop`, so that nothing is written after it has gone.
    """

    def __init__(
        self,
        folder: Folder,
        rows: NDArray[np.int64],
        bands: Sequence[str],
        *,
        compact: bool = False,
        **attributes: Any,
    ) -> None:
        self._compact = compact
        self._attributes = {"format_version": 1, "bands": list(bands), "wcs": WCS_COLUMNS}
        self._attributes |= attributes
        self._stamp = (len(bands), STAMP_PX, STAMP_PX)
        self._chunk = max(_CHUNK_IMAGES // len(bands), 1)
        self._shard = min(SHARD_STAMPS, -(-len(rows) // CHUNK_STAMPS) * CHUNK_STAMPS)
        self._folder, self._rows = folder, rows
        self._noise: list[NDArray[np.float32]] = []
        self._wcs: list[NDArray[np.float64]] = []
        self._thread = ThreadPoolExecutor(1)
        self._writing: list[Future[None]] = []

    def append(self, stamps: SurveyStamps) -> None:
        for start in range(0, len(stamps.pixels), SHARD_STAMPS):
            self._append_shard(stamps[start : start + SHARD_STAMPS])

    def _append_shard(self, stamps: SurveyStamps) -> None:
        count, number = len(stamps.pixels), len(self._noise)
        if count != min(SHARD_STAMPS, len(self._rows) - number * SHARD_STAMPS):
            raise ValueError(f"{count} stamps are not the next shard of {self._folder}")
        pixels = _rounded(stamps) if self._compact else stamps.pixels
        shards = self._packed(pixels.astype("<f4", copy=False))
        self._wait()
        for name, data in shards.items():
            url = f"{self._folder.url}/{name}/{file_name(number, stamps.pixels.ndim)}"
            cached = len(data) < DIRECT_BYTES
            self._writing.append(self._thread.submit(write_file, url, data, cached=cached))
        self._noise.append(stamps.noise)
        self._wcs.append(stamps.wcs)

    def _packed(self, pixels: NDArray[np.float32]) -> dict[str, memoryview]:
        """The shard of `pixels`, and that of `valid` unless every pixel is."""
        slots = self._shard // self._chunk
        masks: list[Bytes | None] = [None] * slots

        def filled() -> Iterator[Bytes]:
            for slot, chunk in enumerate(whole_chunks(pixels, self._chunk)):
                if not (valid := np.isfinite(chunk)).all():
                    masks[slot] = np.frombuffer(Zstd(1).encode(valid), np.uint8)
                    chunk = np.where(valid, chunk, np.float32(0))
                data = Blosc("zstd", 1, Blosc.SHUFFLE).encode(chunk) if self._compact else chunk
                yield np.frombuffer(data, np.uint8)

        most_bytes = self._shard * pixels[0].nbytes + slots * _BLOSC_HEADER_BYTES
        shards = {"pixels": pack_shard(filled(), slots=slots, most_bytes=most_bytes)}
        if most_bytes := sum(len(mask) for mask in masks if mask is not None):
            shards["valid"] = pack_shard(masks, slots=slots, most_bytes=most_bytes)
        return shards

    def _wait(self) -> None:
        while self._writing:
            self._writing.pop().result()

    def stop(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def close(self) -> None:
        self._wait()
        self.stop()
        columns: dict[str, NDArray[Any]] = {
            "noise": np.concatenate(self._noise),
            "wcs": np.concatenate(self._wcs),
            "row": self._rows,
        }
        for name, data in columns.items():
            self._folder.write(f"{name}/{file_name(0, data.ndim)}", pack_chunk(data))
        arrays = {
            name: array_metadata(
                data.shape, data.dtype.name, dimension_names=dimensions(name, data)
            )
            for name, data in columns.items()
        }
        # NaN is never stored, so a lost file cannot be read as blank sky.
        arrays["pixels"] = self._images("float32", "NaN", *[BLOSC] * self._compact)
        arrays["valid"] = self._images("bool", True, ZSTD)
        for name, metadata in arrays.items():
            self._folder.write(f"{name}/{METADATA}", json.dumps(metadata))
        self._folder.write(METADATA, group_metadata(self._attributes))

    def _images(self, dtype: str, fill: object, *compressors: dict[str, Any]) -> dict[str, Any]:
        return array_metadata(
            (len(self._rows), *self._stamp),
            dtype,
            fill_value=fill,
            dimension_names=("object", "band", "y", "x"),
            **sharding((self._shard, *self._stamp), (self._chunk, *self._stamp), *compressors),
        )


def _rounded(stamps: SurveyStamps) -> NDArray[np.float32]:
    """Still float32 in flux units, but with low bits of zero. A band without noise stays exact."""
    noise = stamps.noise[..., None, None]
    with np.errstate(all="ignore"):
        step = np.exp2(np.floor(np.log2(noise * COMPACT_STEP_SIGMA)))
        rounded = np.rint(stamps.pixels / step) * step
    return np.where(np.isfinite(rounded), rounded, stamps.pixels)


class StampReader:
    """Reads stored stamps, and raises `DamagedRunError` rather than return wrong pixels.

    `sizes` are those of the files as written: Zarr itself reads a lost file as its fill value.
    """

    def __init__(self, folder: Folder, sizes: dict[str, int]) -> None:
        import zarr

        self._folder = folder
        with self._checked():
            if not folder.holds(sizes):
                raise ValueError("a file is missing or has changed size")
            # Zarr's settings are the whole process's, and an array takes them as it is opened.
            with _opening, zarr.config.set(_QUICK_READING):
                self._arrays = {
                    n: zarr.open_array(zarr_store(f"{folder.url}/{n}"), mode="r", zarr_format=3)
                    for n in ("pixels", "valid", "noise", "wcs", "row")
                }
            self.rows, self._noise, self._wcs = (
                np.asarray(self._arrays[name][:]) for name in ("row", "noise", "wcs")
            )

    def read(self, rows: NDArray[np.int64]) -> SurveyStamps:
        """The stamps of the objects at `rows`, which must be sorted and among `self.rows`."""
        index = np.searchsorted(self.rows, rows)
        in_a_row = index[-1] - index[0] + 1 == len(index) and (np.diff(index) == 1).all()
        where = slice(int(index[0]), int(index[-1]) + 1) if in_a_row else index
        with self._checked():
            pixels, valid = (np.asarray(self._arrays[n].oindex[where]) for n in ("pixels", "valid"))
            if np.isnan(pixels).any():
                raise ValueError("pixels are missing")
        pixels[~valid] = np.nan
        return SurveyStamps(pixels, self._noise[index], self._wcs[index])

    @contextmanager
    def _checked(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, KeyError, TypeError, FileNotFoundError) as error:
            raise DamagedRunError(f"{self._folder} is damaged: {error}") from error


def dimensions(name: str, column: NDArray[Any]) -> tuple[str, ...]:
    """The names of the axes of an array beside the pixels, without which xarray refuses a group."""
    others = ["band"] if name == "noise" else [f"{name}_{n}" for n in range(1, column.ndim)]
    return "object", *others[: column.ndim - 1]


def shards(rows: NDArray[np.int64], size: int = SHARD_STAMPS) -> Iterator[NDArray[np.int64]]:
    """`rows` in the pieces that are cut, scored and written together."""
    for start in range(0, len(rows), size):
        yield rows[start : start + size]
