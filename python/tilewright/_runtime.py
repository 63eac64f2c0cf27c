"""The machine, and the memory that the library keeps."""

from typing import NamedTuple

from tilewright import _core

__all__ = ["Machine", "cached_bytes", "empty_cache", "machine"]


class Machine(NamedTuple):
    """What calls are tiled for."""

    arch: str
    workers: int
    scratch_bytes: int
    cache_bytes: int


def machine() -> Machine:
    """Describe this machine, as TILEWRIGHT_ARCH and TILEWRIGHT_NUM_THREADS limit it."""
    return Machine(*_core.machine())


def cached_bytes() -> int:
    """Return the size of the freed results that are kept, to make later ones cheap."""
    return _core.cached_bytes()


def empty_cache() -> None:
    """Return the kept memory to the system."""
    _core.empty_cache()
