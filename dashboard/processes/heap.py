import ctypes
import gc
from collections.abc import Iterator
from contextlib import contextmanager

_M_MMAP_THRESHOLD = -3  # an option of glibc's `mallopt`
_LARGE_BLOCK = 1024 * 1024


def return_large_blocks() -> None:
    """Has freed large blocks go back to the system. glibc would keep those of up to 32 MiB, for each thread's arena."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, _LARGE_BLOCK)


@contextmanager
def importing() -> Iterator[None]:
    """What is imported stays for good, so the garbage collector leaves it alone from the start.

    Its passes would be a quarter of the time to start, and would give each forked worker its own copy of the modules.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
