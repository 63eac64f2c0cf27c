"""Fractional max pooling, forward and backward."""

import math
import random
from dataclasses import dataclass
from typing import Any

from tilewright.compare.case import Case
from tilewright.compare.family import SIZES, Family, Formulations, draw_bytes, log_uniform, to_torch

TYPES = ("f32", "f16", "bf16")
LAYOUTS = ("dense", "channels_last", "dense", "view", "dense")
VIEWS = (":sliced", ":stepped", ":transposed")


@dataclass(frozen=True)
class Pooling:
    """A drawn problem. `layout` is a field of the case grammar, or empty."""

    dtype: str
    layout: str
    planes: tuple[int, int]
    sides: list[int]
    windows: list[int]
    outputs: list[int]


def _draw_axes(rng: random.Random, axes: int) -> tuple[list[int], list[int], list[int]]:
    """Draw sides, windows and output sides. Half the time, all axes share a window and a ratio."""
    sides = [log_uniform(rng, 8, 200) for _ in range(axes)]
    shapes = [(rng.randint(1, 5), rng.uniform(0.2, 0.9)) for _ in range(axes)]
    if rng.random() < 0.5:
        shapes = shapes[:1] * axes
    outputs = [min(int(side * r), side - k) for side, (k, r) in zip(sides, shapes, strict=True)]
    return sides, [k for k, _ in shapes], outputs


def _draw_pooling(rng: random.Random, index: int, index_size: int) -> Pooling:
    """Draw a problem of a drawn total size. Types, ranks and layouts take turns."""
    dtype, axes, layout = TYPES[index % 3], 2 + index % 2, LAYOUTS[index % 5]
    field = {"dense": "", "channels_last": ":channels_last", "view": rng.choice(VIEWS)}[layout]
    size = SIZES[dtype]
    while True:
        total = draw_bytes(rng)
        for _ in range(10_000):
            sides, windows, outputs = _draw_axes(rng, axes)
            plane_bytes = math.prod(sides) * size + math.prod(outputs) * (size + index_size)
            planes = total // plane_bytes
            if 1 <= planes <= 1000:
                batch = log_uniform(rng, 1, math.isqrt(planes))
                return Pooling(dtype, field, (batch, planes // batch), sides, windows, outputs)


def _joined(separator: str, *numbers: int) -> str:
    return separator.join(map(str, numbers))


def _draw_forward(rng: random.Random, index: int) -> str:
    index_type = rng.choice(("i32", "i64", "i64")) if index // 6 % 2 else ""
    it = _draw_pooling(rng, index, SIZES.get(index_type, 0))
    axes, spice = len(it.sides), ":nonfinite" if rng.random() < 0.1 else ""
    return (
        f"fractional_max_pool{axes}d"
        f" x={it.dtype}:{_joined('x', *it.planes, *it.sides)}{spice}{it.layout}"
        f" samples={it.dtype}:{_joined('x', *it.planes, axes)}"
        f" kernel_size={_joined(',', *it.windows)} output_size={_joined(',', *it.outputs)}"
    ) + (f" return_indices=true index_dtype={index_type}" if index_type else "")


def _draw_backward(rng: random.Random, index: int) -> str:
    index_type = rng.choice(("i32", "i64", "i64"))
    it = _draw_pooling(rng, index, SIZES[index_type])
    shape = _joined("x", *it.planes, *it.outputs)
    index_layout = "" if it.layout in VIEWS else it.layout  # as the forward pass leaves them
    return (
        f"fractional_max_pool{len(it.sides)}d_backward grad={it.dtype}:{shape}{it.layout}"
        f" indices={index_type}:{shape}{index_layout}"
        f" input_shape={_joined(',', *it.planes, *it.sides)}"
    )


def _axes(case: Case) -> int:
    return 3 if "3d" in case.operator else 2


def _torch_forward(case: Case) -> Formulations:
    """PyTorch always makes indices. Its 16-bit windows may leave the plane, and then it refuses."""
    import torch

    axes, x = _axes(case), to_torch(case.inputs["x"])
    pool = getattr(torch._C._nn, f"fractional_max_pool{axes}d")
    windows = (case.attributes["kernel_size"] * axes)[:axes]
    outputs = case.outputs["out"].shape[-axes:]
    shape = (math.prod(x.shape[: -axes - 1]), x.shape[-axes - 1], axes)
    given = to_torch(case.inputs["samples"])
    samples = (torch.rand(shape) if given is None else given.reshape(shape)).to(x.dtype)
    yield "fractional_max_pool", lambda: pool(x, windows, outputs, samples)
    if x.itemsize == 2:
        wide = samples.float()

        def through_f32() -> Any:
            values, indices = pool(x.float(), windows, outputs, wide)
            return values.to(x.dtype), indices

        yield "through f32", through_f32


def _torch_backward(case: Case) -> Formulations:
    import torch

    axes, shape = _axes(case), case.attributes["input_shape"]
    grad, indices = to_torch(case.inputs["grad"]), to_torch(case.inputs["indices"]).long()
    backward = getattr(torch.ops.aten, case.operator).default
    x, windows, outputs = torch.empty(shape, dtype=grad.dtype), [1] * axes, grad.shape[-axes:]
    dense = indices.contiguous()  # as its own forward pass leaves them
    yield "backward", lambda: backward(grad, x, windows, outputs, dense)

    flat = dense.flatten(-axes)

    def scatter_add() -> Any:
        out = torch.zeros(shape, dtype=grad.dtype)
        out.flatten(-axes).scatter_add_(-1, flat, grad.flatten(-axes))
        return out

    yield "scatter_add", scatter_add


FORWARD = ("fractional_max_pool2d", "fractional_max_pool3d")
BACKWARD = tuple(f"{name}_backward" for name in FORWARD)
FAMILIES = [
    Family("fractional_max_pool", 15, FORWARD, _draw_forward, {"torch": _torch_forward}),
    Family("fractional_max_pool_backward", 4, BACKWARD, _draw_backward, {"torch": _torch_backward}),
]
