"""Segment reductions."""

import functools
import math
import random
from collections.abc import Callable
from typing import Any

import numpy as np

from tilewright.compare.case import Case
from tilewright.compare.family import (
    FLOATS,
    SIZES,
    Family,
    Formulations,
    draw_bytes,
    jitted,
    log_uniform,
    to_tensorflow,
    to_torch,
)

TYPES = (*FLOATS, "i32", "i64")
EXTREMES, ARITHMETIC = ("max", "min"), ("sum", "prod", "mean", "softmax")
REDUCTIONS = EXTREMES + ARITHMETIC
ID_FILLS = ("uniform", "sorted", "skewed", "equal")
VIEWS = (":sliced", ":stepped", ":transposed")


def draw_shape(rng: random.Random, size: int, id_size: int) -> tuple[int, int, int]:
    """Draw rows, width and segments for a drawn total size. A quarter have spare segments."""
    total, sparse = draw_bytes(rng), rng.random() < 0.25
    while True:
        width = log_uniform(rng, 1, 10_000)
        most_rows = total / (width * size + id_size)
        if sparse:
            ratio = math.exp(rng.uniform(0, math.log(30)))
        else:
            ratio = log_uniform(rng, 1, max(1, min(1e6, most_rows))) / most_rows
        rows = int(total / (width * size * (1 + ratio) + id_size))
        segments = math.ceil(rows * ratio)
        if 100 <= rows <= 10**7 and segments <= 10**6:
            return rows, width, segments


def draw_operands(
    rng: random.Random,
    index: int,
    types: tuple[str, ...],
    backward: bool = False,
    data: str = "data",
) -> str:
    """Draw data, ids and num_segments. Types and kinds of ids take turns, for equal shares."""
    dtype = types[index % len(types)]
    fill = ID_FILLS[index // len(types) % len(ID_FILLS)]
    id_type = rng.choice(("i32", "i64"))
    rows, width, segments = draw_shape(rng, SIZES[dtype], SIZES[id_type])
    shape = f"{rows}x{width}" if width > 1 else str(rows)
    spice = ":nonfinite" if dtype in FLOATS and rng.random() < 0.25 else ""
    view = rng.choice(VIEWS) if rng.random() < 0.2 else ""
    grad = f"grad={dtype}:{shape if data == 'y' else shape.replace(str(rows), str(segments), 1)} "
    ids = f"ids={id_type}:{rows}:{fill} num_segments={segments}"
    return f"{grad * backward}{data}={dtype}:{shape}{spice}{view} {ids}"


def _draw_extreme(rng: random.Random, index: int) -> str:
    return f"{rng.choice(('segment_max', 'segment_min'))} {draw_operands(rng, index, TYPES)}"


def _draw_arithmetic(rng: random.Random, index: int) -> str:
    turn, place = divmod(index, len(ARITHMETIC))
    name = ARITHMETIC[place]
    return (
        f"segment_{name} {draw_operands(rng, turn, TYPES if name in ('sum', 'prod') else FLOATS)}"
    )


def _draw_backward(rng: random.Random, index: int) -> str:
    turn, place = divmod(index, len(REDUCTIONS))
    name = REDUCTIONS[place]
    operands = draw_operands(rng, turn, FLOATS, True, "y" if name == "softmax" else "data")
    return f"segment_{name}_backward {operands}"


def _reduction(case: Case) -> str:
    return case.operator.split("_")[1]


def _flattened(case: Case, name: str = "data") -> tuple[Any, Any, int]:
    """Give an input with one axis of rows, the ids, and the number of segments."""
    data, ids = case.inputs[name], case.inputs["ids"]
    rows = data.reshape(ids.size, *data.shape[ids.ndim :])
    return rows, ids.reshape(-1), case.attributes["num_segments"]


def _identity(reduction: str, dtype: Any) -> float:
    if reduction not in ("max", "min"):
        return int(reduction == "prod")
    if dtype.kind == "i":
        return int(np.iinfo(dtype).min if reduction == "max" else np.iinfo(dtype).max)
    return -math.inf if reduction == "max" else math.inf


def _column(vector: Any, like: Any) -> Any:
    return vector.reshape((-1,) + (1,) * (like.ndim - 1))


# The peers are timed on values alone, with their own fill, even where the case asks for more. They
# add 16-bit floats as they please, which is mostly in 16 bits.


def jax_reduction(reduction: str, segments: int) -> Callable[[Any, Any], Any]:
    """Give a JAX function of data and ids."""
    import jax
    import jax.numpy as jnp

    def mean(x: Any, ids: Any) -> Any:
        counts = jnp.maximum(jax.ops.segment_sum(jnp.ones(len(ids), "int32"), ids, segments), 1)
        return jax.ops.segment_sum(x, ids, segments) / _column(counts, x).astype(x.dtype)

    def softmax(x: Any, ids: Any) -> Any:
        exp = jnp.exp(x - jax.ops.segment_max(x, ids, segments)[ids])
        return exp / jax.ops.segment_sum(exp, ids, segments)[ids]

    def plain(x: Any, ids: Any) -> Any:
        return getattr(jax.ops, f"segment_{reduction}")(x, ids, segments)

    return {"mean": mean, "softmax": softmax}.get(reduction, plain)


def _jax(case: Case) -> Formulations:
    data, ids, segments = _flattened(case)
    yield "segment", jitted(jax_reduction(_reduction(case), segments), data, ids)


def _tensorflow_reduction(reduction: str, ids: Any, segments: Any) -> Callable[[Any], Any]:
    import tensorflow as tf

    def raw(name: str) -> Callable[[Any], Any]:
        function = getattr(tf.raw_ops, f"UnsortedSegment{name.title()}")
        return lambda x: function(data=x, segment_ids=ids, num_segments=segments)

    def softmax(x: Any) -> Any:
        exp = tf.exp(x - tf.gather(raw("max")(x), ids))
        return exp / tf.gather(raw("sum")(exp), ids)

    if reduction == "mean":
        return lambda x: tf.math.unsorted_segment_mean(x, ids, segments)
    return softmax if reduction == "softmax" else raw(reduction)


def _tensorflow(case: Case) -> Formulations:
    data, ids, segments = map(to_tensorflow, _flattened(case))
    function = _tensorflow_reduction(_reduction(case), ids, segments)
    yield "unsorted_segment", lambda: function(data)


def torch_reductions(
    reduction: str, ids: Any, shape: tuple[int, ...], start: float
) -> dict[str, Callable[[Any], Any]]:
    """Give PyTorch's ways to reduce data into a result of `shape`, whose identity is `start`."""
    import torch

    ids = to_torch(ids).long()
    index = ids.view(-1, *[1] * (len(shape) - 1)).expand(-1, *shape[1:])

    def composed(
        add: Callable[[Any], Any], other: Callable[[Any, str], Any]
    ) -> Callable[[Any], Any]:
        def mean(x: Any) -> Any:
            return add(x) / _column(torch.bincount(ids, minlength=shape[0]).clamp_(min=1), x)

        def softmax(x: Any) -> Any:
            exp = (x - other(x.detach(), "amax").index_select(0, ids)).exp_()
            return exp / add(exp).index_select(0, ids)

        name = reduction if reduction == "prod" else f"a{reduction}"
        ways = {"sum": add, "mean": mean, "softmax": softmax}
        return ways.get(reduction, lambda x: other(x, name))

    return {
        "scatter": composed(
            lambda x: x.new_zeros(shape).scatter_add_(0, index, x),
            lambda x, name: x.new_full(shape, start).scatter_reduce_(0, index, x, name),
        ),
        "index": composed(
            lambda x: x.new_zeros(shape).index_add_(0, ids, x),
            lambda x, name: x.new_full(shape, start).index_reduce_(0, ids, x, name),
        ),
    }


def _torch_ways(case: Case) -> tuple[Any, dict[str, Callable[[Any], Any]]]:
    (data, ids, segments), reduction = _flattened(case), _reduction(case)
    start = _identity("max" if reduction == "softmax" else reduction, data.dtype)
    return to_torch(data), torch_reductions(reduction, ids, (segments, *data.shape[1:]), start)


def _torch(case: Case) -> Formulations:
    data, ways = _torch_ways(case)
    for label, way in ways.items():
        yield label, functools.partial(way, data)


def _numpy(case: Case) -> Formulations:
    (data, ids, segments), reduction = _flattened(case), _reduction(case)
    ufuncs = {"max": np.maximum, "min": np.minimum, "sum": np.add, "prod": np.multiply}

    def at(name: str, values: Any) -> Any:
        out = np.full((segments, *data.shape[1:]), _identity(name, data.dtype), data.dtype)
        ufuncs[name].at(out, ids, values)
        return out

    def mean() -> Any:
        counts = np.maximum(np.bincount(ids, minlength=segments), 1)
        return at("sum", data) / _column(counts, data).astype(data.dtype)

    def softmax() -> Any:
        exp = np.exp(data - at("max", data)[ids])
        return exp / at("sum", exp)[ids]

    yield "ufunc.at", {"mean": mean, "softmax": softmax}.get(reduction, lambda: at(reduction, data))


def _jax_backward(case: Case) -> Formulations:
    import jax

    if _reduction(case) == "softmax":
        y, ids, segments = _flattened(case, "y")
        add = jax_reduction("sum", segments)
        grad = _flattened(case, "grad")[0]
        yield "formula", jitted(lambda g, y, i: y * (g - add(g * y, i)[i]), grad, y, ids)
        return
    data, ids, segments = _flattened(case)
    function = jax_reduction(_reduction(case), segments)

    def gradient(grad: Any, x: Any, ids: Any) -> Any:
        return jax.vjp(lambda x: function(x, ids), x)[1](grad)[0]

    yield "vjp", jitted(gradient, case.inputs["grad"], data, ids)


def _torch_backward(case: Case) -> Formulations:
    import torch

    if _reduction(case) == "softmax":
        rows, ids, segments = _flattened(case, "y")
        y, grad, index = to_torch(rows), to_torch(_flattened(case, "grad")[0]), to_torch(ids)

        def formula(add: Callable[[Any], Any]) -> Any:
            return y * (grad - add(grad * y).index_select(0, index))

        for label, add in torch_reductions("sum", ids, (segments, *y.shape[1:]), 0).items():
            yield label, functools.partial(formula, add)
        return
    data, ways = _torch_ways(case)
    grad = to_torch(case.inputs["grad"])
    if _reduction(case) == "sum":
        yield "index_select", functools.partial(grad.index_select, 0, to_torch(_flattened(case)[1]))
    for label, way in ways.items():  # the forward pass is not timed, and may save what it likes
        result = way(data.requires_grad_())
        yield label, functools.partial(torch.autograd.grad, result, data, grad, retain_graph=True)


def _names(reductions: tuple[str, ...], suffix: str = "") -> list[str]:
    return [f"segment_{name}{suffix}" for name in reductions]


PEERS = {"jax": _jax, "tensorflow": _tensorflow, "torch": _torch, "numpy": _numpy}
BACKWARD_PEERS = {"jax": _jax_backward, "torch": _torch_backward}
FAMILIES = [
    Family("segment_max", 5, _names(EXTREMES), _draw_extreme, PEERS),
    Family("segment_sum", 5, _names(ARITHMETIC), _draw_arithmetic, PEERS),
    Family("segment_backward", 0, _names(REDUCTIONS, "_backward"), _draw_backward, BACKWARD_PEERS),
]
