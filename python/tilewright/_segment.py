"""Segment reductions: row i of the data is reduced into row ids[i] of the result."""

from typing import Any, Literal, TypeAlias

from tilewright import _core
from tilewright._typing import ArrayLike

__all__ = [
    "SegmentIndex",
    "gather_reduce",
    "gather_reduce_backward",
    "segment_max",
    "segment_max_backward",
    "segment_mean",
    "segment_mean_backward",
    "segment_min",
    "segment_min_backward",
    "segment_prod",
    "segment_prod_backward",
    "segment_softmax",
    "segment_softmax_backward",
    "segment_sum",
    "segment_sum_backward",
]

_gather_reduce = _core.operator("gather_reduce")
_gather_reduce_backward = _core.operator("gather_reduce_backward")
_max = _core.operator("segment_max")
_max_backward = _core.operator("segment_max_backward")
_mean = _core.operator("segment_mean")
_mean_backward = _core.operator("segment_mean_backward")
_min = _core.operator("segment_min")
_min_backward = _core.operator("segment_min_backward")
_prod = _core.operator("segment_prod")
_prod_backward = _core.operator("segment_prod_backward")
_softmax = _core.operator("segment_softmax")
_softmax_backward = _core.operator("segment_softmax_backward")
_sum = _core.operator("segment_sum")
_sum_backward = _core.operator("segment_sum_backward")

Reduce: TypeAlias = Literal["sum", "mean", "max", "min"]


class SegmentIndex:
    """Ids that are checked, copied and sorted once, to pass in place of `ids` or `src`.

    It pays when the same ids serve many calls with large outputs, as a fixed graph's do.
    """

    def __init__(self, ids: ArrayLike, num_segments: int | None = None) -> None:
        self._prepared, self._ids, self._num_segments = _core.segment_index(ids, num_segments)

    @property
    def ids(self) -> Any:
        """The ids, as a read-only NumPy array."""
        return self._ids

    @property
    def num_segments(self) -> int:
        """The number of segments, which calls then need not give."""
        return self._num_segments

    def __reduce__(self) -> tuple[type, tuple[Any, int]]:
        return SegmentIndex, (self._ids, self._num_segments)

    def __repr__(self) -> str:
        return f"SegmentIndex(shape={self._ids.shape}, num_segments={self._num_segments})"


def segment_max(
    data: ArrayLike,
    ids: ArrayLike | SegmentIndex,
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
    ids: ArrayLike | SegmentIndex,
    num_segments: int | None = None,
    *,
    fill: float | Literal["finite"] | None = None,
    return_indices: bool = False,
    out: Any = None,
) -> Any:
    """Take the minimum of the rows that share an id: the mirror image of `segment_max`."""
    return _min(data, ids, num_segments, fill, return_indices, out)


def segment_sum(
    data: ArrayLike,
    ids: ArrayLike | SegmentIndex,
    num_segments: int | None = None,
    *,
    out: Any = None,
) -> Any:
    """Add the rows that share an id. An empty segment is 0, and integers wrap."""
    return _sum(data, ids, num_segments, out)


def segment_mean(
    data: ArrayLike,
    ids: ArrayLike | SegmentIndex,
    num_segments: int | None = None,
    *,
    out: Any = None,
) -> Any:
    """Average the rows of floats that share an id. An empty segment is 0."""
    return _mean(data, ids, num_segments, out)


def segment_prod(
    data: ArrayLike,
    ids: ArrayLike | SegmentIndex,
    num_segments: int | None = None,
    *,
    out: Any = None,
) -> Any:
    """Multiply the rows that share an id. An empty segment is 1, and integers wrap."""
    return _prod(data, ids, num_segments, out)


def segment_softmax(
    data: ArrayLike,
    ids: ArrayLike | SegmentIndex,
    num_segments: int | None = None,
    *,
    out: Any = None,
) -> Any:
    """Take softmax down the rows that share an id. The result has the data's shape."""
    return _softmax(data, ids, num_segments, out)


def segment_max_backward(
    grad: ArrayLike,
    data: ArrayLike,
    ids: ArrayLike | SegmentIndex,
    num_segments: int | None = None,
    *,
    fill: float | Literal["finite"] | None = None,
    return_indices: bool = False,
    out: Any = None,
) -> Any:
    """Return the gradient of `segment_max` for its data. Tied rows share it evenly."""
    return _max_backward(grad, data, ids, num_segments, fill, return_indices, out)


def segment_min_backward(
    grad: ArrayLike,
    data: ArrayLike,
    ids: ArrayLike | SegmentIndex,
    num_segments: int | None = None,
    *,
    fill: float | Literal["finite"] | None = None,
    return_indices: bool = False,
    out: Any = None,
) -> Any:
    """Return the gradient of `segment_min` for its data. Tied rows share it evenly."""
    return _min_backward(grad, data, ids, num_segments, fill, return_indices, out)


def segment_sum_backward(
    grad: ArrayLike,
    data: ArrayLike,
    ids: ArrayLike | SegmentIndex,
    num_segments: int | None = None,
    *,
    out: Any = None,
) -> Any:
    """Return the gradient of `segment_sum` for its data."""
    return _sum_backward(grad, data, ids, num_segments, out)


def segment_mean_backward(
    grad: ArrayLike,
    data: ArrayLike,
    ids: ArrayLike | SegmentIndex,
    num_segments: int | None = None,
    *,
    out: Any = None,
) -> Any:
    """Return the gradient of `segment_mean` for its data."""
    return _mean_backward(grad, data, ids, num_segments, out)


def segment_prod_backward(
    grad: ArrayLike,
    data: ArrayLike,
    ids: ArrayLike | SegmentIndex,
    num_segments: int | None = None,
    *,
    out: Any = None,
) -> Any:
    """Return the gradient of `segment_prod` for its data. It is right at zeros too."""
    return _prod_backward(grad, data, ids, num_segments, out)


def segment_softmax_backward(
    grad: ArrayLike,
    y: ArrayLike,
    ids: ArrayLike | SegmentIndex,
    num_segments: int | None = None,
    *,
    out: Any = None,
) -> Any:
    """Return the gradient of `segment_softmax` for its data. `y` is its result."""
    return _softmax_backward(grad, y, ids, num_segments, out)


def gather_reduce(
    x: ArrayLike,
    src: ArrayLike | SegmentIndex,
    ids: ArrayLike | SegmentIndex,
    num_segments: int | None = None,
    *,
    weight: ArrayLike | None = None,
    reduce: Reduce = "sum",
    out: Any = None,
) -> Any:
    """Reduce `weight[e] * x[src[e]]` into segment `ids[e]`, and store no messages.

    Args:
        x: A row for each node.
        src: For each edge, the row of `x` that it reads.
        ids: For each edge, the segment that it feeds. A negative id drops the edge.
        weight: Of shape [edges], or [edges, heads] beside an `x` of [nodes, heads, ...].
    """
    return _gather_reduce(x, src, ids, weight, num_segments, reduce, out)


def gather_reduce_backward(
    grad: ArrayLike,
    x: ArrayLike,
    src: ArrayLike | SegmentIndex,
    ids: ArrayLike | SegmentIndex,
    num_segments: int | None = None,
    *,
    weight: ArrayLike | None = None,
    reduce: Reduce = "sum",
    out: Any = None,
) -> Any:
    """Return the gradient of `gather_reduce` for `x`, or with a float weight, the pair for both."""
    return _gather_reduce_backward(grad, x, src, ids, weight, num_segments, reduce, out)
