"""Arrays in Zarr's format 3, with a CRC-32C after each chunk.

Zarr reads them, but its writer copies each shard several times. On two cores, a whole search of
100,000 listed objects in one band took 35% longer with it, 16% with tensorstore, 17% with zarrs,
and 10% with this writer but without `O_DIRECT`. For 36,000 in four bands: 71%, 30%, 26% and 19%.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from lensfinder.io.files import PAGE_BYTES

Bytes = NDArray[np.uint8]
# Smaller files gain nothing from going past the page cache.
DIRECT_BYTES = 1 << 20
_CRC_BYTES = 4
_ABSENT = 2**64 - 1
_BYTES, _CRC = {"name": "bytes", "configuration": {"endian": "little"}}, {"name": "crc32c"}
ZSTD = {"name": "zstd", "configuration": {"level": 1, "checksum": False}}
BLOSC = {
    "name": "blosc",
    "configuration": {
        "cname": "zstd",
        "clevel": 1,
        "shuffle": "shuffle",
        "typesize": 4,
        "blocksize": 0,
    },
}
METADATA = "zarr.json"


def group_metadata(attributes: dict[str, Any]) -> str:
    return json.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes})


def array_metadata(shape: Sequence[int], dtype: str, **changes: Any) -> dict[str, Any]:
    """An array of one chunk."""
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": shape,
        "data_type": dtype,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": shape}},
        # The usual separator would put each file in folders of its own, four deep.
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": 0,
        "codecs": [_BYTES, _CRC],
    } | changes


def sharding(
    shard: Sequence[int], chunk: Sequence[int], *compressors: dict[str, Any]
) -> dict[str, Any]:
    """The changes to `array_metadata` for files that `pack_shard` makes."""
    inner = {"chunk_shape": chunk, "codecs": [_BYTES, *compressors, _CRC]}
    index = {"index_codecs": [_BYTES, _CRC], "index_location": "end"}
    return {
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": shard}},
        "codecs": [{"name": "sharding_indexed", "configuration": inner | index}],
    }


def file_name(number: int, dimensions: int) -> str:
    """Of the chunk or shard that is this far along the first axis."""
    return f"c.{number}" + ".0" * (dimensions - 1)


def pack_chunk(values: NDArray[Any]) -> bytes:
    data = values.astype(values.dtype.newbyteorder("<")).tobytes()
    return data + int(google_crc32c.value(data)).to_bytes(_CRC_BYTES, "little")


def pack_shard(chunks: Iterable[Bytes | None], *, slots: int, most_bytes: int) -> memoryview:
    """A shard of `slots` chunks, each followed by its CRC-32C. One that is None is left out.

    The chunks have `most_bytes` between them. A shard of `DIRECT_BYTES` or more starts and ends on
    a page, so that it can be written past the page cache; the format allows a gap before the index.
    """
    index = np.full((slots, 2), _ABSENT, "<u8")
    index_bytes = index.nbytes + _CRC_BYTES
    room = np.empty(most_bytes + slots * _CRC_BYTES + index_bytes + 2 * PAGE_BYTES, np.uint8)
    shard, used = room[-room.ctypes.data % PAGE_BYTES :], 0
    for slot, chunk in enumerate(chunks):
        if chunk is not None:
            index[slot] = used, len(chunk) + _CRC_BYTES
            used += _put(chunk, shard[used:])
    if (end := used + index_bytes) >= DIRECT_BYTES:
        end += -end % PAGE_BYTES
    shard[used : end - index_bytes] = 0
    _put(index.view(np.uint8).ravel(), shard[end - index_bytes :])
    return shard[:end].data


def whole_chunks(values: NDArray[np.generic], rows: int) -> Iterator[NDArray[np.generic]]:
    """`values` in contiguous pieces of `rows` rows. Zeros fill the last, as Zarr stores it."""
    for start in range(0, len(values), rows):
        chunk = np.ascontiguousarray(values[start : start + rows])
        if len(chunk) < rows:
            filler = np.zeros((rows - len(chunk), *chunk.shape[1:]), chunk.dtype)
            chunk = np.concatenate([chunk, filler])
        yield chunk


def _put(data: Bytes, target: Bytes) -> int:
    size = len(data)
    target[:size] = data
    target[size : size + _CRC_BYTES].view("<u4")[0] = google_crc32c.value(data)
    return size + _CRC_BYTES
