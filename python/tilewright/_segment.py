"""Segment reductions: row i of the data is reduced into row ids[i] of the result."""

from typing import Any, Literal

from tilewright import _core
from tilewright._typing import ArrayLike

__all__ = ["segment_max", "segment_min"]

_max = _core.operator("segment_max")
_min = _core.operator("segment_min")


def segment_max(
    data: ArrayLike,
    ids: ArrayLike,
    num_segments: int | None = None,
    *,
    fill: float | Literal["finite"] | None = None,
    return_indices: bool = False,
    out: Any = None,
) -> Any:
    """Take the maximum of the rows that share an id. NaN wins, and +0 is above -0.

    Args:
        data: Floats, int32 or int64.
        ids: int32 or int64, in any order, with a shape that is a prefix of the data's. A negative
            id drops its row.
        num_segments: The result's length. The default is the largest id plus one.
        fill: An empty segment's value. The default is -inf, or the lowest integer; "finite" gives
            the lowest finite value.
        return_indices: Also return the first row that holds each result, as int64, or -1.
        out: An array to write into, or a pair of them with `return_indices`.

    Raises:
        IndexError: An id is `num_segments` or more. Nothing has been written.
    """
    return _max(data, ids, num_segments, fill, return_indices, out)


def segment_min(
    data: ArrayLike,
    ids: ArrayLike,
    num_segments: int | None = None,
    *,
    fill: float | Literal["finite"] | None = None,
    return_indices: bool = False,
    out: Any = None,
) -> Any:
    """Take the minimum of the rows that share an id: the mirror image of `segment_max`."""
    return _min(data, ids, num_segments, fill, return_indices, out)
