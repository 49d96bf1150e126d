"""Have glibc keep freed memory for the next array. Paging each one in anew halves our speed."""

import ctypes
import functools
import platform

# The parameters' numbers in malloc.h.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -3, -4, -8


@functools.cache
def reuse_freed_memory() -> None:
    """For processes that are ours: the setting holds for all that they run."""
    _tune({_TRIM_THRESHOLD: 2**28, _MMAP_THRESHOLD: 2**25})


@functools.cache
def reuse_large_arrays() -> None:
    """For our own workers, before they start threads: each block needs what the last one did.

    A shard of four bands is past the largest threshold that glibc allows, and a thread's own heap
    is unmapped whenever it is empty.
    """
    reuse_freed_memory()
    _tune({_TRIM_THRESHOLD: 2**30, _MMAP_MAX: 0, _ARENA_MAX: 1})


def _tune(settings: dict[int, int]) -> None:
    if platform.libc_ver()[0] == "glibc":
        for parameter, value in settings.items():
            ctypes.CDLL(None).mallopt(parameter, value)
