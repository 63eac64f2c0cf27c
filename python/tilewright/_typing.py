"""Type names for the operators' signatures."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias


class SupportsDLPack(Protocol):
    """A NumPy, PyTorch or JAX array, or any other DLPack producer."""

    def __dlpack_device__(self) -> Any: ...


ArrayLike: TypeAlias = SupportsDLPack | float | Sequence[Any]
