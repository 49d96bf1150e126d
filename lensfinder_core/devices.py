"""The little that differs between a CPU and a GPU.

A CPU is quickest on batches that stay in its cache. A GPU needs large ones, and stands idle
whenever the host waits for an answer from it.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

type Noted = tuple[Tensor, NDArray[np.float32]]
"""Stamps on a device, and on the host a number for each."""

_gpu_lock = threading.RLock()


def taking_turns(device: torch.device | str) -> AbstractContextManager[object]:
    """One thread at a time uses a GPU, which bounds its memory. The others meanwhile read."""
    return nullcontext() if torch.device(device).type == "cpu" else _gpu_lock


def rows_worth_work(needed: Tensor) -> Tensor | slice | None:
    """The rows to give a costlier treatment that suits every row, or None if no row needs it.

    A GPU does them all, which is quicker than telling the host how many there are.
    """
    if not needed.is_cpu:
        return slice(None)
    return needed.nonzero()[:, 0] if needed.any() else None


def chosen(items: Tensor, choice: NDArray[np.bool_]) -> Tensor:
    """`items[choice]`, without a wait for the device to count them."""
    if choice.all():
        return items
    return items.index_select(0, torch.from_numpy(np.flatnonzero(choice)).to(items.device))


def pooled(pieces: Iterable[Noted], least: int) -> Iterator[Noted]:
    """The same stamps in batches of at least `least` images, but for the last. Each band is one."""
    waiting: list[Noted] = []
    for piece in pieces:
        waiting.append(piece)
        if sum(stamps.shape[:2].numel() for stamps, _ in waiting) >= least:
            batch, waiting = _joined(waiting), []
            yield batch
    if waiting:
        yield _joined(waiting)


def _joined(pieces: list[Noted]) -> Noted:
    stamps, notes = zip(*pieces, strict=True)
    return (torch.cat(stamps), np.concatenate(notes)) if len(pieces) > 1 else pieces[0]


def while_memory_lasts[Result](work: Callable[[int], Result], size: int, least: int) -> Result:
    """`work(size)`, begun again with half the size whenever the GPU's memory runs out."""
    while True:
        try:
            return work(size)
        except torch.OutOfMemoryError:
            if size <= least:
                raise
            size //= 2
