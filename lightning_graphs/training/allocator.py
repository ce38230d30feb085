"""Has the C library keep the memory that one step frees, for the next step."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# From glibc's malloc.h, with the values that it starts with.
_TRIM_THRESHOLD, _MMAP_MAX = -1, -4
_DEFAULT_MMAP_MAX = 65536
# Where glibc's own adjustment of the trim threshold ends up once large blocks have been freed.
_SETTLED_TRIM_THRESHOLD = 64 * 2**20


@contextmanager
def reusing_memory() -> Iterator[None]:
    """glibc returns each large tensor to the kernel when it is freed, and the next one must fault every page in again.

    On a large graph that is a third of an epoch. What was kept is returned at the end.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_MMAP_MAX, 0)
    libc.mallopt(_TRIM_THRESHOLD, -1)
    try:
        yield
    finally:
        libc.mallopt(_MMAP_MAX, _DEFAULT_MMAP_MAX)
        libc.mallopt(_TRIM_THRESHOLD, _SETTLED_TRIM_THRESHOLD)
        libc.malloc_trim(0)
