"""Giving freed memory back to the system."""

import ctypes
import platform
import time

_EVERY_SECONDS = 5
_glibc = ctypes.CDLL("libc.so.6") if platform.libc_ver()[0] == "glibc" else None
_due = 0.0


def trim_now_and_then() -> None:
    """oneDNN's cached kernels land between freed tensors, and glibc keeps the holes: about 100 MB per 100 texts."""
    global _due
    if _glibc and time.monotonic() >= _due:
        _glibc.malloc_trim(0)
        _due = time.monotonic() + _EVERY_SECONDS
