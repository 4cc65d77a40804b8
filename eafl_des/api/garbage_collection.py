"""The garbage collector's threshold during a simulation."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_YOUNG_OBJECT_THRESHOLD = 200_000


@contextmanager
def defer_garbage_collection() -> Iterator[None]:
    """Collect less often, since each collection traverses the long-lived client processes again.

    The collector counts objects, not bytes. So this is only for the engine, whose cycles are small, and not for users'
    code or PyTorch, whose cycles can hold large arrays.
    """
    threshold = gc.get_threshold()[0]
    if not 0 < threshold < _YOUNG_OBJECT_THRESHOLD:  # the user or another thread has changed it
        yield
        return
    gc.set_threshold(_YOUNG_OBJECT_THRESHOLD)
    try:
        yield
    finally:
        gc.set_threshold(threshold)
