"""Have glibc keep freed memory for the next array. Paging each one in anew halves our speed."""

import ctypes
import functools
import platform

# The parameters' numbers in malloc.h.
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


@functools.cache
def reuse_freed_memory() -> None:
    """For processes that are ours: the setting holds for all that they run."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_TRIM_THRESHOLD, 2**28)
        mallopt(_MMAP_THRESHOLD, 2**25)
