"""Shards in Zarr's `sharding_indexed` format, made in one pass over the pixels.

Zarr's own writer copies a shard several times, which takes longer than to screen its stamps.
"""

from collections.abc import Iterable, Iterator

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from lensfinder.storage.files import PAGE_BYTES

Bytes = NDArray[np.uint8]
_CRC_BYTES = 4
_ABSENT = 2**64 - 1


def pack_shard(chunks: Iterable[Bytes | None], *, slots: int, most_bytes: int) -> memoryview:
    """A shard of `slots` chunks, each followed by its CRC-32C. One that is None is left out.

    The chunks have `most_bytes` between them. The shard starts and ends on a page, so that it can
    be written past the page cache; the format allows the gap before its index.
    """
    index = np.full((slots, 2), _ABSENT, "<u8")
    index_bytes = index.nbytes + _CRC_BYTES
    room = np.empty(most_bytes + slots * _CRC_BYTES + index_bytes + 2 * PAGE_BYTES, np.uint8)
    shard, used = room[-room.ctypes.data % PAGE_BYTES :], 0
    for slot, chunk in enumerate(chunks):
        if chunk is not None:
            index[slot] = used, len(chunk) + _CRC_BYTES
            used += _put(chunk, shard[used:])
    end = -(-(used + index_bytes) // PAGE_BYTES) * PAGE_BYTES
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
