"""Softmax and RMSNorm, their gradients, sums and scans."""

import functools
import random
from collections.abc import Callable
from typing import Any

import numpy as np

import tilewright
from tilewright.compare.case import Case
from tilewright.compare.family import (
    SIZES,
    Family,
    Formulations,
    draw_bytes,
    jitted,
    log_uniform,
    to_tensorflow,
    to_torch,
    torch_compiled,
)

TYPES = ("f32", "f16", "bf16")
VIEWS = (":sliced", ":stepped", ":transposed")
LENGTHS = {
    "short": (2, 64),
    "cached": (65, 16_384),
    "long": (16_385, 262_144),
    "first": (2, 262_144),
    "middle": (2, 262_144),
}
"""The regimes, and the lengths of the axis in each."""

FORWARD = {"softmax": 2, "log_softmax": 2, "rms_norm": 2, "add_rms_norm": 4}
BACKWARD = {
    "softmax_backward": 3,
    "log_softmax_backward": 3,
    "rms_norm_backward": 3,
    "add_rms_norm_backward": 5,
}
"""The operators, and how many tensors of the full shape each reads and writes."""


def _draw_shape(rng: random.Random, regime: str, size: int) -> tuple[list[int], int]:
    """Draw a shape and its axis, for operands that take `size` bytes an element together."""
    while True:
        count, length = draw_bytes(rng) // size, log_uniform(rng, *LENGTHS[regime])
        lines = count // length
        if regime == "middle" and 4 <= lines <= 10**6:
            inner = log_uniform(rng, 2, lines // 2)
            return [lines // inner, length, inner], 1
        if regime == "first" and 2 <= lines <= 10**6:
            return [length, lines], 0
        if regime not in ("first", "middle") and 1 <= lines <= 10**6:
            return [lines, length], 1


def _draw_tensor(
    rng: random.Random, index: int, types: tuple[str, ...], regimes: int, tensors: int
) -> tuple[str, list[int], int]:
    """Draw a tensor, with its shape and axis. Types and regimes take turns, for equal shares."""
    dtype = types[index % len(types)]
    regime = list(LENGTHS)[index // len(types) % regimes]
    shape, axis = _draw_shape(rng, regime, tensors * SIZES[dtype])
    view = rng.choice(VIEWS) if rng.random() < 0.2 else ""
    return f"{dtype}:{'x'.join(map(str, shape))}{view}", shape, axis


def _draw_normalising(operators: dict[str, int], rng: random.Random, index: int) -> str:
    operator = rng.choice(list(operators))
    norm = "norm" in operator
    tensor, shape, axis = _draw_tensor(rng, index, TYPES, 3 if norm else 5, operators[operator])
    names = ["grad"] * (operator in BACKWARD)
    names += ["y" if operator in BACKWARD and not norm else "x"]
    names += ["residual"] * operator.startswith("add")
    words = [operator, *(f"{name}={tensor}" for name in names)]
    if not norm:
        words.append(f"axis={axis}")
    elif rng.random() < 0.8:
        dtype = "f32" if rng.random() < 0.25 else TYPES[index % len(TYPES)]
        words.append(f"weight={dtype}:{shape[-1]}")
    return " ".join(words)


def _draw_scan(rng: random.Random, index: int) -> str:
    tensor, _, axis = _draw_tensor(rng, index, (*TYPES, "i32"), 5, 2)
    flags = [f" {flag}=true" for flag in ("exclusive", "reverse") if rng.random() < 0.15]
    return f"cumsum x={tensor} axis={axis}{''.join(flags)}"


def _draw_sum(rng: random.Random, index: int) -> str:
    tensor, shape, axis = _draw_tensor(rng, index, (*TYPES, "i32"), 5, 1)
    if rng.random() < 0.15:
        return f"sum x={tensor}"
    return f"sum x={tensor} axis={'0,2' if len(shape) == 3 and rng.random() < 0.3 else axis}"


def _operands(case: Case) -> list[Any]:
    return list(case.inputs.values())


def _summed_axes(case: Case) -> tuple[int, ...]:
    """Give the axes that the lines run along."""
    if "norm" in case.operator:
        weight = case.inputs["weight"]
        return tuple(range(-(1 if weight is None else weight.ndim), 0))
    axis = case.attributes["axis"]
    return (
        tuple(range(case.inputs["x"].ndim)) if axis is None else tuple(np.atleast_1d(axis).tolist())
    )


# Scans are timed forwards and inclusive, the peers' fastest way, whatever the case asks of ours.
# Sums and scans are timed in their default type.


def _formula(case: Case, xp: Any, cast: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """Spell out a softmax, an RMSNorm or a gradient for NumPy's or a like interface."""
    axes, eps = _summed_axes(case), case.attributes.get("eps")

    def wide(a: Any) -> Any:
        return a if a.dtype == xp.float64 else cast(a, xp.float32)

    def total(a: Any) -> Any:
        return a.sum(axis=axes, keepdims=True)

    def softmax_backward(grad: Any, y: Any) -> Any:
        if case.operator.startswith("log"):
            return cast(wide(grad) - xp.exp(wide(y)) * total(wide(grad)), y.dtype)
        return cast(wide(y) * (wide(grad) - total(wide(grad) * wide(y))), y.dtype)

    def normalised(x: Any, residual: Any) -> tuple[Any, Any]:
        h = wide(x) if residual is None else wide(x) + wide(residual)
        return h, 1 / xp.sqrt((h * h).mean(axis=axes, keepdims=True) + eps)

    def norm(x: Any, residual: Any, weight: Any) -> Any:
        h, r = normalised(x, residual)
        out = cast(h * r if weight is None else h * r * wide(weight), x.dtype)
        return out if residual is None else (out, cast(h, x.dtype))

    def norm_backward(grad: Any, x: Any, residual: Any, weight: Any, grad_sum: Any) -> Any:
        h, r = normalised(x, residual)
        u, pull = h * r, wide(grad) if weight is None else wide(grad) * wide(weight)
        out = r * (pull - u * (pull * u).mean(axis=axes, keepdims=True))
        out = cast(out if grad_sum is None else out + wide(grad_sum), x.dtype)
        if weight is None:
            return out
        return out, cast((wide(grad) * u).reshape(-1, *weight.shape).sum(axis=0), weight.dtype)

    formulas: dict[str, Callable[..., Any]] = {
        "rms_norm": lambda x, weight: norm(x, None, weight),
        "add_rms_norm": norm,
        "rms_norm_backward": lambda grad, x, weight: norm_backward(grad, x, None, weight, None),
        "add_rms_norm_backward": norm_backward,
    }
    return formulas.get(case.operator, softmax_backward)


def _torch_function(case: Case) -> Callable[..., Any]:
    """Give PyTorch's own operator for a forward pass, or for the gradient of a softmax."""
    import torch

    axes, eps = _summed_axes(case), case.attributes.get("eps")
    if case.operator == "sum":
        return lambda x: x.sum(axes, case.attributes["keepdims"])
    if case.operator in ("softmax", "log_softmax", "cumsum"):
        function = getattr(torch, case.operator)
        return lambda x: function(x, axes[0])
    if "softmax" in case.operator:
        backward = getattr(torch, f"_{case.operator}_data")
        return lambda grad, y: backward(grad, y, axes[0], y.dtype)
    shape = case.inputs["x"].shape[axes[0] :]
    if case.operator == "rms_norm":
        return lambda x, weight: torch.rms_norm(x, shape, weight, eps)
    return lambda x, residual, weight: (torch.rms_norm(h := x + residual, shape, weight, eps), h)


def _torch_formula(case: Case) -> Callable[..., Any]:
    import torch

    if "norm" in case.operator:
        return _formula(case, torch, lambda a, dtype: a.to(dtype))
    return _torch_function(case)


def _torch(case: Case) -> Formulations:
    tensors = [to_torch(array) for array in _operands(case)]
    if "norm_backward" in case.operator:  # on a CPU, autograd runs such a chain of operators
        yield "formula", functools.partial(_torch_formula(case), *tensors)
    else:
        yield case.operator, functools.partial(_torch_function(case), *tensors)


def _torch_compile(case: Case) -> Formulations:
    yield "inductor", torch_compiled(_torch_formula(case), *map(to_torch, _operands(case)))


def _jax(case: Case) -> Formulations:
    import jax
    import jax.numpy as jnp

    axes = _summed_axes(case)
    function: Callable[..., Any]
    if case.operator in ("softmax", "log_softmax"):
        function = functools.partial(getattr(jax.nn, case.operator), axis=axes[0])
    elif case.operator == "sum":
        function = functools.partial(jnp.sum, axis=axes, keepdims=case.attributes["keepdims"])
    elif case.operator == "cumsum":
        function = functools.partial(jnp.cumsum, axis=axes[0], dtype=case.outputs["out"].dtype)
    else:
        function = _formula(case, jnp, lambda a, dtype: a.astype(dtype))
    yield "jit", jitted(function, *_operands(case))


def _numpy(case: Case) -> Formulations:
    x, axes = case.inputs["x"], _summed_axes(case)
    if case.operator == "sum":
        yield "sum", functools.partial(np.add.reduce, x, axes, keepdims=case.attributes["keepdims"])
    else:
        yield "cumsum", functools.partial(x.cumsum, axes[0])


def _tensorflow(case: Case) -> Formulations:
    import tensorflow as tf

    if "norm" in case.operator:
        raise TypeError("TensorFlow has no RMSNorm operator")
    x, axis = to_tensorflow(case.inputs["x"]), _summed_axes(case)[0]
    yield case.operator, functools.partial(getattr(tf.nn, case.operator), x, axis)


def _onnx_nodes(case: Case, feeds: dict[str, Any]) -> dict[str, list[Any]]:
    """Give each graph that computes the case, by name."""
    from onnx.helper import make_node

    axis, eps = _summed_axes(case)[0], case.attributes.get("eps")
    if "softmax" in case.operator:
        name = case.operator.title().replace("_", "")
        return {name: [make_node(name, ["x"], ["out"], axis=axis)]}
    x, weight = feeds["x"], feeds.get("weight")
    feeds["weight"] = np.ones(x.shape[-1], x.dtype) if weight is None else weight.astype(x.dtype)
    name, adds = "SimplifiedLayerNormalization", "residual" in feeds
    nodes = [make_node("Add", ["x", "residual"], ["sum"])] * adds
    nodes.append(
        make_node(name, ["sum" if adds else "x", "weight"], ["out"], axis=axis, epsilon=eps)
    )
    graphs = {name: nodes}
    if adds and axis == -1 and x.ndim in (2, 3):
        operands = ["x", "residual", "weight"], ["out", "", "", "sum"]
        graphs[f"Skip{name}"] = [
            make_node(f"Skip{name}", *operands, domain="com.microsoft", epsilon=eps)
        ]
    return graphs


def _onnxruntime(case: Case) -> Formulations:
    """A view becomes dense, outside the timed call."""
    import onnxruntime
    from onnx import helper

    feeds = {name: array.copy() for name, array in case.inputs.items() if array is not None}
    graphs = _onnx_nodes(case, feeds)
    kind = helper.np_dtype_to_tensor_dtype(feeds["x"].dtype)
    inputs = [helper.make_tensor_value_info(name, kind, a.shape) for name, a in feeds.items()]
    outputs = [helper.make_tensor_value_info(name, kind, feeds["x"].shape) for name in case.outputs]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = tilewright.machine().workers
    versions = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    for name, nodes in graphs.items():
        graph = helper.make_graph(nodes, name, inputs, outputs)
        model = helper.make_model(graph, opset_imports=versions, ir_version=8)
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
        yield name, functools.partial(session.run, list(case.outputs), feeds)


COMPILERS = {"torch.compile": _torch_compile, "torch": _torch, "jax": _jax}
FAMILIES = [
    Family(
        "softmax_norm",
        2.5,
        tuple(FORWARD),
        functools.partial(_draw_normalising, FORWARD),
        {"onnxruntime": _onnxruntime, **COMPILERS, "tensorflow": _tensorflow},
    ),
    Family(
        "softmax_norm_backward",
        0,
        tuple(BACKWARD),
        functools.partial(_draw_normalising, BACKWARD),
        COMPILERS,
    ),
    Family("sum", 0, ("sum",), _draw_sum, {**COMPILERS, "numpy": _numpy}),
    Family("cumsum", 4, ("cumsum",), _draw_scan, {"torch": _torch, "numpy": _numpy, "jax": _jax}),
]
