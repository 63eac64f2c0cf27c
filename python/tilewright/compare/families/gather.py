"""Message passing."""

import functools
import math
import random
from collections.abc import Callable
from typing import Any

from tilewright.compare.case import Case
from tilewright.compare.families.segment import ID_FILLS, jax_reduction, torch_reductions
from tilewright.compare.family import (
    FLOATS,
    SIZES,
    Family,
    Formulations,
    draw_bytes,
    jitted,
    log_uniform,
    to_torch,
)


def _draw(rng: random.Random, index: int) -> str:
    """Draw a graph whose messages, if they were stored, would have the drawn size."""
    dtype, backward = FLOATS[index // 2 % len(FLOATS)], index % 2
    heads, width = rng.choice((0, 0, 2, 4, 8)), log_uniform(rng, 4, 256)
    row = f"{heads}x{max(1, width // heads)}" if heads else str(width)
    edges = max(100, draw_bytes(rng) // (width * SIZES[dtype]))
    nodes = max(1, edges // log_uniform(rng, 2, 50))
    weight = f"weight={dtype}:{edges}{f'x{heads}' * bool(heads)} " * (
        heads > 0 or rng.random() < 0.5
    )
    return (
        f"gather_reduce{f'_backward grad={dtype}:{nodes}x{row}' * backward} x={dtype}:{nodes}x{row} "
        f"src=i64:{edges} ids=i64:{edges}:{rng.choice(ID_FILLS[:3])} {weight}"
        f"num_segments={nodes} reduce={rng.choice(('sum', 'sum', 'mean', 'max'))}"
    )


def _weighted(messages: Any, weight: Any) -> Any:
    if weight is None:
        return messages
    return messages * weight.reshape(weight.shape + (1,) * (messages.ndim - weight.ndim))


def torch_ways(case: Case) -> dict[str, Callable[..., Any]]:
    """Give PyTorch's functions of x and weight. The sparse one builds its matrix from the ids."""
    import torch

    x, src, ids, weight = (case.inputs[name] for name in ("x", "src", "ids", "weight"))
    reduce, segments = case.attributes["reduce"], case.attributes["num_segments"]
    start = {"max": -math.inf, "min": math.inf}.get(reduce, 0)
    sources = to_torch(src).long()

    def stored(reduction: Callable[[Any], Any], x: Any, weight: Any = None) -> Any:
        return reduction(_weighted(x.index_select(0, sources), weight))

    reductions = torch_reductions(reduce, ids, (segments, *x.shape[1:]), start)
    ways: dict[str, Callable[..., Any]] = {
        f"index_select and {label}": functools.partial(stored, reduction)
        for label, reduction in reductions.items()
    }
    targets, ones = to_torch(ids).long(), torch.ones(len(ids), dtype=to_torch(x).dtype)

    def sparse(x: Any, weight: Any = ones) -> Any:
        rows, order = targets.sort()
        starts = torch._convert_indices_from_coo_to_csr(rows, segments)
        matrix = torch.sparse_csr_tensor(starts, sources[order], weight[order], (segments, len(x)))
        return torch.sparse.mm(matrix, x, {"max": "amax", "min": "amin"}.get(reduce, reduce))

    if x.ndim == 2 and (weight is None or weight.ndim == 1):
        ways["sparse product"] = sparse
    return ways


def _floats(case: Case) -> list[Any]:
    return [case.inputs[name] for name in ("x", "weight") if case.inputs[name] is not None]


def _torch(case: Case) -> Formulations:
    import torch

    grad = to_torch(case.inputs.get("grad"))
    floats = [to_torch(array).requires_grad_(grad is not None) for array in _floats(case)]
    for label, way in torch_ways(case).items():
        if grad is None:
            yield label, functools.partial(way, *floats)
        else:  # the forward pass is not timed, and may save what it likes
            gradients = functools.partial(torch.autograd.grad, retain_graph=True)
            yield label, functools.partial(gradients, way(*floats), floats, grad)


def _jax(case: Case) -> Formulations:
    import jax

    reduction = jax_reduction(case.attributes["reduce"], case.attributes["num_segments"])

    def forward(src: Any, ids: Any, x: Any, weight: Any = None) -> Any:
        return reduction(_weighted(x[src], weight), ids)

    def backward(grad: Any, src: Any, ids: Any, *floats: Any) -> Any:
        return jax.vjp(functools.partial(forward, src, ids), *floats)[1](grad)

    arrays = [case.inputs["src"], case.inputs["ids"], *_floats(case)]
    grad = case.inputs.get("grad")
    yield "segment", jitted(forward, *arrays) if grad is None else jitted(backward, grad, *arrays)


OPERATORS = ("gather_reduce", "gather_reduce_backward")
FAMILIES = [Family("gather_reduce", 0, OPERATORS, _draw, {"jax": _jax, "torch": _torch})]
