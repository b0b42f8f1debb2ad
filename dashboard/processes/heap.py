import gc
from collections.abc import Iterator
from contextlib import contextmanager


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
