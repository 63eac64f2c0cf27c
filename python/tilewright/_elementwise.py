"""Element-wise operators. Operands broadcast as in NumPy, and their types promote as in PyTorch."""

from typing import Any, Literal

from tilewright import _core
from tilewright._typing import ArrayLike

__all__ = [
    "add",
    "bce_with_logits",
    "bce_with_logits_backward",
    "cast",
    "hypot",
    "hypot_backward",
    "relu",
    "relu_backward",
]

_add = _core.operator("add")
_bce = _core.operator("bce_with_logits")
_bce_backward = _core.operator("bce_with_logits_backward")
_cast = _core.operator("cast")
_hypot = _core.operator("hypot")
_hypot_backward = _core.operator("hypot_backward")
_relu = _core.operator("relu")
_relu_backward = _core.operator("relu_backward")


def add(a: ArrayLike, b: ArrayLike, *, out: Any = None) -> Any:
    """Add two arrays of any types. Integers wrap."""
    return _add(a, b, out)


def cast(x: ArrayLike, dtype: Any, *, out: Any = None) -> Any:
    """Copy an array into another type.

    A float result is the nearest, with ties to even. Floats become integers by truncating and
    saturating, with 0 for NaN. Integers become narrower ones by wrapping.

    Args:
        x: Any type.
        dtype: A name such as "bf16" or "float32", or a type of NumPy, PyTorch or JAX.
        out: An array of that type to write into.
    """
    return _cast(x, dtype, out)


def relu(x: ArrayLike, *, out: Any = None) -> Any:
    """Replace negative values with 0, in any type. NaN stays."""
    return _relu(x, out)


def relu_backward(grad: ArrayLike, y: ArrayLike, *, out: Any = None) -> Any:
    """Give 0 where `y`, the result of `relu`, is at most 0, and `grad` elsewhere."""
    return _relu_backward(grad, y, out)


def hypot(a: ArrayLike, b: ArrayLike, *, out: Any = None) -> Any:
    """Take sqrt(a**2 + b**2), within 2 units in the last place over the whole range."""
    return _hypot(a, b, out)


def hypot_backward(grad: ArrayLike, a: ArrayLike, b: ArrayLike, *, out: Any = None) -> Any:
    """Give the gradients of `hypot` for `a` and `b`, each with its operand's shape and type.

    They are 0 at (0, 0). `out` is a pair of arrays to write into.
    """
    return _hypot_backward(grad, a, b, out)


def bce_with_logits(
    logits: ArrayLike,
    target: ArrayLike,
    *,
    weight: ArrayLike | None = None,
    pos_weight: ArrayLike | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
    out: Any = None,
) -> Any:
    """Take the sigmoid cross entropy, w (p t softplus(-x) + (1 - t) softplus(x)).

    Args:
        logits: x, as floats. An infinite logit that agrees with its target has loss 0.
        target: t, the probability of the positive class. It broadcasts to the logits.
        weight: w, which broadcasts to the logits.
        pos_weight: p, likewise.
        reduction: "mean" and "sum" give an array of rank 0.
        out: An array to write into.
    """
    return _bce(logits, target, weight, pos_weight, reduction, out)


def bce_with_logits_backward(
    grad: ArrayLike,
    logits: ArrayLike,
    target: ArrayLike,
    *,
    weight: ArrayLike | None = None,
    pos_weight: ArrayLike | None = None,
    reduction: Literal["none", "mean", "sum"] = "mean",
    out: Any = None,
) -> Any:
    """Give the gradient of `bce_with_logits` for the logits, with their shape and type.

    `grad` broadcasts to the logits, so for a mean or a sum it may be a number.
    """
    return _bce_backward(grad, logits, target, weight, pos_weight, reduction, out)
