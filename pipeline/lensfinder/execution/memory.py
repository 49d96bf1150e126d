"""Have glibc keep freed memory for the next array. Paging each one in anew halves our speed.

The settings hold for all that a process runs, so only the command and its own workers get them.
Other workers ask for them with Dask's `--preload lensfinder.execution.memory`.
"""

import ctypes
import gc
import os
import platform

# For our own workers. A thread's own heap would be unmapped when empty, and huge pages make it
# cheap to map PyTorch's large arrays, as they do NumPy's.
ONE_HEAP = {"MALLOC_ARENA_MAX": "1", "THP_MEM_ALLOC_ENABLE": "1"}
# Larger arrays are mapped. In the heap, small ones would settle in the hole that each batch leaves.
_LARGEST_IN_HEAP = 2**24
# The parameters' numbers in malloc.h.
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def reuse_freed_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        one_heap = ONE_HEAP.items() <= os.environ.items()
        ctypes.CDLL(None).mallopt(_TRIM_THRESHOLD, 2**30 if one_heap else 2**28)
        ctypes.CDLL(None).mallopt(_MMAP_THRESHOLD, _LARGEST_IN_HEAP)


def dask_setup(worker: object) -> None:
    """Dask calls this as a worker starts."""
    reuse_freed_memory()
    # Searching the libraries for garbage finds none, and copies the pages that workers share.
    gc.freeze()
    gc.enable()
