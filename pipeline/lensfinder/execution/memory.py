"""Have glibc keep freed memory for the next array. Paging each one in anew halves our speed.

The settings hold for all that a process runs, so only the command and its own workers get them.
Other workers ask for them with Dask's `--preload lensfinder.execution.memory`.
"""

import ctypes
import gc
import os
import platform

# For workers of one thread, in which each block needs what the last one did. A shard of four bands
# is past the largest threshold that glibc allows, and a thread's own heap is unmapped when empty.
ONE_HEAP = {"MALLOC_MMAP_MAX_": "0", "MALLOC_ARENA_MAX": "1"}
# The parameters' numbers in malloc.h.
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def reuse_freed_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        one_heap = ONE_HEAP.items() <= os.environ.items()
        ctypes.CDLL(None).mallopt(_TRIM_THRESHOLD, 2**30 if one_heap else 2**28)
        ctypes.CDLL(None).mallopt(_MMAP_THRESHOLD, 2**25)


def dask_setup(worker: object) -> None:
    """Dask calls this as a worker starts."""
    reuse_freed_memory()
    # Searching the libraries for garbage finds none, and copies the pages that workers share.
    gc.freeze()
    gc.enable()
