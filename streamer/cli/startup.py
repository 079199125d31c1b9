"""Process-wide settings, which must be applied before a command imports its libraries."""

import atexit
import gc
import importlib
import os
import sys


def configure_process() -> None:
    """Limit the threads of numpy and the garbage collector's work, and import structlog."""
    # OpenBLAS starts a thread for each core when numpy is imported, and each one busy-waits.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    # By default each batch of rows triggers collections, which traverse all of numba's objects.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    _import_structlog()


def _import_structlog() -> None:
    """Defer structlog's imports of asyncio and of a traceback renderer that our logs never use."""
    mode = sys.get_lazy_imports()
    sys.set_lazy_imports("all")
    try:
        importlib.import_module("structlog.stdlib")
        importlib.import_module("structlog").get_logger()  # Loads the modules behind it.
    finally:
        sys.set_lazy_imports(mode)
