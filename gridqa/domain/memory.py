"""Tuning the C allocator for work on large arrays."""

import ctypes
import platform

# From glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def reuse_freed_memory() -> None:
    """glibc gives each large array back to the system, which then has to clear the pages again for the next one."""
    if platform.libc_ver()[0] == "glibc":
        for parameter, value in ((_M_MMAP_THRESHOLD, 32 << 20), (_M_TRIM_THRESHOLD, 512 << 20), (_M_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(parameter, value)
