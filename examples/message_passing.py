"""Time one step of a graph network, forward and backward, beside PyTorch's two ways to do it.

Usage: message_passing.py [NODES EDGES]. Needs PyTorch.
"""

import statistics
import sys
import time
import warnings
from typing import Any

import torch

import tilewright as tw

warnings.filterwarnings("ignore", "Sparse")
nodes, edges = map(int, sys.argv[1:] or (100_000, 1_000_000))
torch.manual_seed(0)
pairs = torch.randint(nodes * nodes, (edges,)).unique()  # a sparse matrix has each edge once
pairs = pairs[torch.randperm(len(pairs))]
ids, src = pairs // nodes, pairs % nodes


def ours(x: Any, weight: Any, grad: Any) -> tuple[Any, ...]:
    """Pass messages without storing them."""
    out = tw.gather_reduce(x, src, ids, nodes, weight=weight)
    return out, *tw.gather_reduce_backward(grad, x, src, ids, weight=weight)


def scatter(x: Any, weight: Any, grad: Any) -> tuple[Any, ...]:
    """Store a message for each edge, and add them up."""
    x, weight = x.detach().requires_grad_(), weight.detach().requires_grad_()
    messages = x.index_select(0, src) * weight.unsqueeze(-1)
    index = ids.view(-1, *[1] * (x.ndim - 1)).expand_as(messages)
    out = torch.zeros_like(x).scatter_add_(0, index, messages)
    return out, *torch.autograd.grad(out, (x, weight), grad)


order = pairs.argsort()
starts, columns = torch.searchsorted(ids[order], torch.arange(nodes + 1)), src[order]
places = order.argsort()


def sparse(x: Any, weight: Any, grad: Any) -> tuple[Any, ...]:
    """Multiply by a sparse matrix, whose structure was worked out beforehand."""
    matrix = torch.sparse_csr_tensor(starts, columns, weight[order], (nodes, nodes))
    leaves = x.detach().requires_grad_(), matrix.requires_grad_()
    out = torch.sparse.mm(matrix, leaves[0], "sum")
    grad_x, grad_matrix = torch.autograd.grad(out, leaves, grad)
    return out, grad_x, grad_matrix.values()[places]


for row in [(16,), (64,), (8, 8), (4, 32)]:
    arguments = torch.randn(nodes, *row), torch.rand(len(src), *row[:-1]), torch.randn(nodes, *row)
    steps = {"ours": ours, "scatter": scatter}
    if len(row) == 1:
        steps["sparse"] = sparse
    for step in steps.values():
        torch.testing.assert_close(step(*arguments), ours(*arguments), rtol=1e-4, atol=1e-4)
    samples: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(3):
        for name, step in steps.items():
            start = time.perf_counter()
            step(*arguments)
            samples[name].append(time.perf_counter() - start)
    own, *others = map(statistics.median, samples.values())
    ratios = (f"{t / own:.1f}x {name}" for name, t in zip(list(steps)[1:], others, strict=True))
    print(f"rows of {'x'.join(map(str, row))}: {own * 1e3:.1f} ms, {', '.join(ratios)}")
print("The results and the gradients agree with PyTorch's.")
