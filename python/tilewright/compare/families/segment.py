"""Segment reductions."""

import math
import random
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


def draw_operands(rng: random.Random, index: int, types: tuple[str, ...]) -> str:
    """Draw data, ids and num_segments. Types and kinds of ids take turns, for equal shares."""
    dtype = types[index % len(types)]
    fill = ID_FILLS[index // len(types) % len(ID_FILLS)]
    id_type = rng.choice(("i32", "i64"))
    rows, width, segments = draw_shape(rng, SIZES[dtype], SIZES[id_type])
    shape = f"{rows}x{width}" if width > 1 else str(rows)
    spice = ":nonfinite" if dtype in FLOATS and rng.random() < 0.25 else ""
    view = rng.choice(VIEWS) if rng.random() < 0.2 else ""
    return f"data={dtype}:{shape}{spice}{view} ids={id_type}:{rows}:{fill} num_segments={segments}"


def _draw_extreme(rng: random.Random, index: int) -> str:
    return f"{rng.choice(('segment_max', 'segment_min'))} {draw_operands(rng, index, TYPES)}"


def _reduction(case: Case) -> str:
    return case.operator.split("_")[1]


def _flattened(case: Case) -> tuple[Any, Any, int]:
    """Give the data with one axis of rows, the ids, and the number of segments."""
    data, ids = case.inputs["data"], case.inputs["ids"]
    rows = data.reshape(ids.size, *data.shape[ids.ndim :])
    return rows, ids.reshape(-1), case.attributes["num_segments"]


def _identity(case: Case) -> float:
    dtype, lowest = case.inputs["data"].dtype, _reduction(case) == "max"
    if dtype.kind == "i":
        return int(np.iinfo(dtype).min if lowest else np.iinfo(dtype).max)
    return -math.inf if lowest else math.inf


# The peers are timed on values alone, with their own fill, even where the case asks for more.


def _jax(case: Case) -> Formulations:
    import jax

    data, ids, segments = _flattened(case)
    function = getattr(jax.ops, case.operator)
    yield "segment", jitted(lambda x, i: function(x, i, segments), data, ids)


def _tensorflow(case: Case) -> Formulations:
    import tensorflow as tf

    data, ids, segments = map(to_tensorflow, _flattened(case))
    function = getattr(tf.raw_ops, f"UnsortedSegment{_reduction(case).title()}")
    yield "unsorted_segment", lambda: function(data=data, segment_ids=ids, num_segments=segments)


def _torch(case: Case) -> Formulations:
    import torch

    rows, flat_ids, segments = _flattened(case)
    data, ids = to_torch(rows), to_torch(flat_ids).long()
    shape, start, reduce = (segments, *data.shape[1:]), _identity(case), f"a{_reduction(case)}"
    index = ids.view(-1, *[1] * (data.ndim - 1)).expand_as(data)

    def fresh() -> Any:
        return torch.full(shape, start, dtype=data.dtype)

    yield "scatter_reduce", lambda: fresh().scatter_reduce_(0, index, data, reduce)
    yield "index_reduce", lambda: fresh().index_reduce_(0, ids, data, reduce)


def _numpy(case: Case) -> Formulations:
    data, ids, segments = _flattened(case)
    shape, start = (segments, *data.shape[1:]), _identity(case)
    ufunc = {"max": np.maximum, "min": np.minimum}[_reduction(case)]

    def at() -> Any:
        out = np.full(shape, start, data.dtype)
        ufunc.at(out, ids, data)
        return out

    yield "ufunc.at", at


PEERS = {"jax": _jax, "tensorflow": _tensorflow, "torch": _torch, "numpy": _numpy}
FAMILIES = [Family("segment_max", 5, ("segment_max", "segment_min"), _draw_extreme, PEERS)]
