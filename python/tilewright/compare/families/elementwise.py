"""Element-wise operators."""

import math
import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tilewright._arrays import DTYPES
from tilewright.compare.case import Case
from tilewright.compare.family import (
    SIZES,
    Family,
    Formulations,
    draw_bytes,
    jitted,
    log_uniform,
    to_torch,
    torch_compiled,
)

Shape = tuple[int, ...]

FLOATS = ("f32", "f16", "bf16")
TYPES = (*FLOATS, "i32", "i8", "u8")
VIEWS = (":sliced", ":stepped", ":transposed")
BROADCASTS = ("same", "scalar", "row", "column", "middle", "two-sided", "short")
WEIGHTS = ("none", "per class", "per element", "per row", "short")
REDUCTIONS = ("mean", "none", "sum")


def _pattern(rng: random.Random, regime: str, count: int) -> tuple[Shape, Shape]:
    """Draw two shapes that broadcast to about `count` elements."""
    if regime == "short":
        regime, inner = rng.choice(BROADCASTS[2:6]), rng.randint(1, 7)
    else:
        inner = log_uniform(rng, 2, min(100_000, count // 4))
    rows = max(2, count // inner)
    middle = log_uniform(rng, 2, max(2, rows // 2))
    outer = max(1, rows // middle)
    whole = (rows, inner)
    crossed = [((rows, 1), (1, inner)), ((outer, 1, inner), (1, middle, inner))]
    return {
        "same": (whole, whole),
        "scalar": (whole, ()),
        "row": (whole, (inner,)),
        "column": (whole, (rows, 1)),
        "middle": ((outer, middle, inner), (outer, 1, inner)),
        "two-sided": rng.choice([*crossed, ((outer, middle, 1), (outer, 1, inner))]),
    }[regime]


def _sized(
    rng: random.Random,
    shapes: Callable[[int], Sequence[Shape]],
    size: Callable[[Sequence[Shape]], int],
) -> Sequence[Shape]:
    """Draw shapes for some count, again and again until their bytes are near a drawn total."""
    total = draw_bytes(rng)
    while True:
        drawn = shapes(max(16, total // log_uniform(rng, 1, 24)))
        if 0.8 * total <= size(drawn) <= total:
            return drawn


def _tensor(name: str, dtype: str, shape: Shape, fields: str = "") -> str:
    return f"{name}={dtype}:{'x'.join(map(str, shape)) or 'scalar'}{fields}"


def _view(rng: random.Random) -> str:
    return rng.choice(VIEWS) if rng.random() < 0.2 else ""


def _draw_pair(rng: random.Random, dtype: str, turn: int, passes: int = 1) -> list[str]:
    """Draw a and b, and their gradient if the operands are passed over twice."""

    def size(shapes: Sequence[Shape]) -> int:
        count = math.prod(np.broadcast_shapes(*shapes)) + passes * sum(map(math.prod, shapes))
        return count * SIZES[dtype]

    regime = BROADCASTS[turn % len(BROADCASTS)]
    first, second = _sized(rng, lambda count: _pattern(rng, regime, count), size)
    other = rng.choice(FLOATS) if dtype in FLOATS and rng.random() < 0.15 else dtype
    operands = [(dtype, first, _view(rng)), (other, second, "")]
    rng.shuffle(operands)
    words = [_tensor(name, *operand) for name, operand in zip("ab", operands, strict=True)]
    grad = _tensor("grad", dtype, np.broadcast_shapes(first, second))
    return words if passes == 1 else [grad, *words]


def _draw_matrix(rng: random.Random, element_bytes: int, low: int = 1, high: int = 10_000) -> Shape:
    count = draw_bytes(rng) // element_bytes
    inner = log_uniform(rng, low, min(high, count))
    return count // inner, inner


def _draw_hypot(rng: random.Random, index: int) -> str:
    return " ".join(["hypot", *_draw_pair(rng, FLOATS[index % 3], index)])


def _draw_gradient(rng: random.Random, index: int) -> str:
    dtype = FLOATS[index % 3]
    if index % 4:
        return " ".join(["hypot_backward", *_draw_pair(rng, dtype, index, passes=2)])
    shape = _draw_matrix(rng, 3 * SIZES[dtype])
    return f"relu_backward {_tensor('grad', dtype, shape, _view(rng))} {_tensor('y', dtype, shape)}"


def _draw_bce(rng: random.Random, index: int) -> str:
    """Types, directions, weights and reductions take turns, for equal shares."""
    dtype, backward, regime = FLOATS[index % 3], index % 2, WEIGHTS[index % 5]
    reduction = REDUCTIONS[index // 6 % 3]
    tensors = 2 + backward + (reduction == "none") + (regime == "per element")
    classes = (1, 7) if regime == "short" else (10, 10_000)
    shape = _draw_matrix(rng, tensors * SIZES[dtype], *classes)
    words = ["bce_with_logits_backward" if backward else "bce_with_logits"]
    if backward:
        words.append(_tensor("grad", dtype, shape if reduction == "none" else ()))
    words.append(_tensor("logits", dtype, shape, ":-8..8" + _view(rng)))
    words.append(_tensor("target", dtype, shape))
    if regime in ("per class", "short"):
        names = rng.choice([["weight"], ["pos_weight"], ["weight", "pos_weight"]])
        words += [_tensor(name, dtype, shape[1:]) for name in names]
    elif regime != "none":
        words.append(_tensor("weight", dtype, shape if regime == "per element" else (shape[0], 1)))
    return " ".join([*words, f"reduction={reduction}"])


def _draw_simple(rng: random.Random, index: int) -> str:
    turn = index // 3
    dtype = TYPES[turn % len(TYPES)]
    if index % 3 == 0:
        return " ".join(["add", *_draw_pair(rng, dtype, turn)])
    result = dtype if index % 3 == 1 else rng.choice([each for each in TYPES if each != dtype])
    x = _tensor("x", dtype, _draw_matrix(rng, SIZES[dtype] + SIZES[result]), _view(rng))
    return f"relu {x}" if index % 3 == 1 else f"cast {x} dtype={result}"


def _result_type(case: Case) -> Any:
    return next(iter(case.outputs.values())).dtype


def _loss(xp: Any, softplus: Any, case: Case) -> Callable[..., Any]:
    """Sigmoid cross entropy, or its gradient, in one library's arithmetic."""
    reduction = case.attributes["reduction"]

    def forward(x: Any, t: Any, w: Any, p: Any) -> Any:
        tail = softplus(-x)
        loss = (1 - t) * x + (tail if p is None else (1 + (p - 1) * t) * tail)
        loss = loss if w is None else loss * w
        return loss if reduction == "none" else getattr(loss, reduction)()

    def backward(g: Any, x: Any, t: Any, w: Any, p: Any) -> Any:
        s = xp.sigmoid(x)
        slope = s - t if p is None else (p * t + 1 - t) * s - p * t
        slope = g * (slope if w is None else slope * w)
        return slope * (1 / math.prod(x.shape)) if reduction == "mean" else slope

    return backward if case.operator.endswith("backward") else forward


def _hypot_backward(hypot: Any) -> Callable[..., Any]:
    def summed(full: Any, like: Any) -> Any:
        shape = (1,) * (full.ndim - like.ndim) + tuple(like.shape)
        axes = tuple(axis for axis in range(full.ndim) if shape[axis] != full.shape[axis])
        return (full.sum(axes) if axes else full).reshape(like.shape)

    def backward(grad: Any, a: Any, b: Any) -> Any:
        ratio = grad / hypot(a, b)
        return summed(ratio * a, a), summed(ratio * b, b)

    return backward


def _torch_function(case: Case) -> Callable[..., Any]:
    import torch

    functional = torch.nn.functional
    if case.operator == "bce_with_logits":
        reduction = case.attributes["reduction"]
        return lambda x, t, w, p: functional.binary_cross_entropy_with_logits(
            x, t, w, reduction=reduction, pos_weight=p
        )
    if case.operator == "bce_with_logits_backward":
        return _loss(torch, functional.softplus, case)
    dtype = getattr(torch, _result_type(case).name)
    functions: dict[str, Callable[..., Any]] = {
        "hypot": torch.hypot,
        "hypot_backward": _hypot_backward(torch.hypot),
        "add": torch.add,
        "relu": torch.relu,
        "relu_backward": lambda grad, y: torch.ops.aten.threshold_backward.default(grad, y, 0),
        "cast": lambda x: x.to(dtype),
    }
    return functions[case.operator]


def _torch(case: Case) -> Formulations:
    function, tensors = _torch_function(case), [to_torch(each) for each in case.inputs.values()]
    yield "eager", lambda: function(*tensors)


def _torch_compile(case: Case) -> Formulations:
    function, tensors = _torch_function(case), [to_torch(each) for each in case.inputs.values()]
    yield "inductor", torch_compiled(lambda *given: function(*given), *tensors)


def _jax(case: Case) -> Formulations:
    import jax

    dtype = _result_type(case)
    functions: dict[str, Callable[..., Any]] = {
        "hypot": jax.numpy.hypot,
        "hypot_backward": _hypot_backward(jax.numpy.hypot),
        "add": jax.numpy.add,
        "relu": jax.nn.relu,
        "relu_backward": lambda grad, y: jax.numpy.where(y <= 0, 0, grad),
        "cast": lambda x: x.astype(dtype),
    }
    function = functions.get(case.operator) or _loss(jax.nn, jax.nn.softplus, case)
    yield "jit", jitted(function, *case.inputs.values())


def _numpy(case: Case) -> Formulations:
    inputs = list(case.inputs.values())
    x, y = inputs[0], inputs[-1]
    dtype, zero = _result_type(case), np.zeros((), x.dtype)
    if DTYPES["f16"] in (x.dtype, y.dtype) and DTYPES["bf16"] in (x.dtype, y.dtype):
        raise TypeError("NumPy does not promote float16 with bfloat16")
    hypot, add, maximum = np.hypot, np.add, np.maximum
    calls: dict[str, Callable[[], Any]] = {
        "hypot": lambda: hypot(x, y),
        "hypot_backward": lambda: _hypot_backward(hypot)(*inputs),
        "add": lambda: add(x, y),
        "relu": lambda: maximum(x, zero),
        "relu_backward": lambda: x * (y > zero),
        "cast": lambda: x.astype(dtype),
    }
    yield "ufunc", calls[case.operator]


FRAMEWORKS = {"jax": _jax, "torch.compile": _torch_compile, "torch": _torch}
PEERS = {**FRAMEWORKS, "numpy": _numpy}
FAMILIES = [
    Family("hypot", 8, ("hypot",), _draw_hypot, PEERS),
    Family("bce", 3, ("bce_with_logits", "bce_with_logits_backward"), _draw_bce, FRAMEWORKS),
    Family("relu_add_cast", 0, ("relu", "add", "cast"), _draw_simple, PEERS),
    Family("gradients", 0, ("hypot_backward", "relu_backward"), _draw_gradient, PEERS),
]
