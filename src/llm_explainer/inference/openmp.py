"""Handing torch's work over to another thread."""

from threadpoolctl import ThreadpoolController

_SOFTLY = 1


def release_helpers() -> None:
    """End this thread's OpenMP helpers, which start again if it needs them.

    Each thread that calls torch gets its own. Once they outnumber the cores, GNU OpenMP lets all of them sleep
    between operations, and small batches take 60% longer.
    """
    for library in ThreadpoolController().select(prefix="libgomp").lib_controllers:
        if pause := getattr(library.dynlib, "omp_pause_resource_all", None):
            pause(_SOFTLY)
