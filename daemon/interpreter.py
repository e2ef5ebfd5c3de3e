"""Python's own settings, for a process whose threads hand frames to each other."""

import gc
import sys


def keep_waits_short() -> None:
    """Call it once the libraries are imported.

    A thread that wakes with a frame should not wait the default 5 ms for the interpreter, nor
    should any wait for the collector to walk the libraries' objects.
    """
    sys.setswitchinterval(0.001)
    gc.freeze()
