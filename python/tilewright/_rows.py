"""Softmax, RMSNorm, sums and scans. A new result keeps the order of the input's memory."""

from collections.abc import Sequence
from typing import Any

from tilewright import _core
from tilewright._typing import ArrayLike

__all__ = [
    "add_rms_norm",
    "add_rms_norm_backward",
    "cumsum",
    "log_softmax",
    "log_softmax_backward",
    "rms_norm",
    "rms_norm_backward",
    "softmax",
    "softmax_backward",
    "sum",
]

_softmax = _core.operator("softmax")
_softmax_backward = _core.operator("softmax_backward")
_log_softmax = _core.operator("log_softmax")
_log_softmax_backward = _core.operator("log_softmax_backward")
_rms_norm = _core.operator("rms_norm")
_rms_norm_backward = _core.operator("rms_norm_backward")
_add_rms_norm = _core.operator("add_rms_norm")
_add_rms_norm_backward = _core.operator("add_rms_norm_backward")
_sum = _core.operator("sum")
_cumsum = _core.operator("cumsum")


def softmax(x: ArrayLike, axis: int = -1, *, out: Any = None) -> Any:
    """Divide e^x by its sum along an axis.

    A line with NaN or +inf, or with only -inf, is all NaN.

    Args:
        x: Floats.
        axis: Any axis; a negative one counts from the end.
        out: An array to write into, which may be `x`.

    Raises:
        IndexError: `x` has no such axis.
    """
    return _softmax(x, axis, out)


def log_softmax(x: ArrayLike, axis: int = -1, *, out: Any = None) -> Any:
    """Take the logarithm of `softmax`, without its underflow."""
    return _log_softmax(x, axis, out)


def softmax_backward(grad: ArrayLike, y: ArrayLike, axis: int = -1, *, out: Any = None) -> Any:
    """Give the gradient of `softmax` from its output `y`: y (grad - sum(grad y))."""
    return _softmax_backward(grad, y, axis, out)


def log_softmax_backward(grad: ArrayLike, y: ArrayLike, axis: int = -1, *, out: Any = None) -> Any:
    """Give the gradient of `log_softmax` from its output `y`: grad - e^y sum(grad)."""
    return _log_softmax_backward(grad, y, axis, out)


def rms_norm(
    x: ArrayLike, weight: ArrayLike | None = None, *, eps: float = 1e-6, out: Any = None
) -> Any:
    """Compute x / sqrt(mean(x^2) + eps) * weight. The squares never overflow or underflow.

    Args:
        x: Floats.
        weight: Floats with the shape of the trailing axes to normalise over. Without it, that is
            the last axis. A float32 weight leaves a 16-bit result in its type.
        eps: Zero or more.
        out: An array to write into, which may be `x`.
    """
    return _rms_norm(x, weight, eps, out)


def add_rms_norm(
    x: ArrayLike,
    residual: ArrayLike,
    weight: ArrayLike | None = None,
    *,
    eps: float = 1e-6,
    out: Any = None,
) -> Any:
    """Return the `rms_norm` of x + residual, and that sum. It is normalised before it is rounded.

    `residual` has the shape of `x`. With `out=(x, residual)`, both are updated in place.
    """
    return _add_rms_norm(x, residual, weight, eps, out)


def rms_norm_backward(
    grad: ArrayLike,
    x: ArrayLike,
    weight: ArrayLike | None = None,
    *,
    eps: float = 1e-6,
    out: Any = None,
) -> Any:
    """Give the gradient of `rms_norm` for `x`, or with a weight the pair for `x` and `weight`."""
    return _rms_norm_backward(grad, x, weight, eps, out)


def add_rms_norm_backward(
    grad: ArrayLike,
    x: ArrayLike,
    residual: ArrayLike,
    weight: ArrayLike | None = None,
    *,
    grad_sum: ArrayLike | None = None,
    eps: float = 1e-6,
    out: Any = None,
) -> Any:
    """Give the gradients of `add_rms_norm` for `x`, `residual` and, if there is one, `weight`.

    `grad` is the gradient of the normalised output, and `grad_sum` that of the sum, if it has one.
    """
    return _add_rms_norm_backward(grad, x, residual, weight, grad_sum, eps, out)


def sum(
    x: ArrayLike,
    axis: int | Sequence[int] | None = None,
    *,
    keepdims: bool = False,
    dtype: Any = None,
    out: Any = None,
) -> Any:
    """Add up over some axes, pairwise and in at least float32.

    Args:
        x: Floats or integers.
        axis: One axis or several. The default is all of them, and `()` is none.
        keepdims: Keep those axes, with length 1.
        dtype: The result's type, which is a float type if that of `x` is. The default is the type
            of `x`, or int64 for integers, which wrap.
        out: An array of that type to write into.

    Raises:
        IndexError: `x` has no such axis.
    """
    return _sum(x, axis, keepdims, dtype, out)


def cumsum(
    x: ArrayLike,
    axis: int = -1,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    dtype: Any = None,
    out: Any = None,
) -> Any:
    """Take the running sums along an axis, in at least float32.

    Args:
        x: Floats or integers.
        axis: Any axis; a negative one counts from the end.
        exclusive: Leave each element out of its own sum, so that the first is 0.
        reverse: Run from the end.
        dtype: The result's type, as for `sum`.
        out: An array of that type to write into, which may be `x`.

    Raises:
        IndexError: `x` has no such axis.
    """
    if axis is None:  # NumPy would flatten, so the default is no safe guess
        raise TypeError("cumsum: axis must be an integer, got None: flatten x to scan all of it")
    return _cumsum(x, axis, exclusive, reverse, dtype, out)
