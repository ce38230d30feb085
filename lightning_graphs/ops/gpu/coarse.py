"""Sums over a coarse graph of few clusters. Each takes one program, where plain PyTorch takes dozens of launches."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from lightning_graphs.ops.coarse import TINY
from lightning_graphs.ops.gpu.runtime import Block, Kernel, Pointer, optional, power_of_two

MOST_CLUSTERS = 64
_TINY = tl.constexpr(TINY)


def _in_one_program(kernel: Kernel, square: Tensor, *arguments: Tensor | float) -> None:
    kernel((1,), square, *arguments, len(square), power_of_two(len(square), 32), warps=8)


@triton.jit
def _square(count: Block, SIDE: tl.constexpr) -> tuple[Block, ...]:
    rows, columns = tl.arange(0, SIDE)[:, None], tl.arange(0, SIDE)[None, :]
    return rows, columns, rows * count + columns, (rows < count) & (columns < count)


def cluster_terms(
    gram: Tensor, coarse: Tensor, sizes: Tensor, squared_norm: Tensor, nodes: int, divisor: int
) -> tuple[Tensor, Tensor]:
    """`ops.coarse.cluster_terms`."""
    misfit, balance = gram.new_empty(()), gram.new_empty(())
    _in_one_program(_terms, gram, coarse, sizes, squared_norm, misfit, balance, float(nodes), float(divisor))
    return misfit, balance


@triton.jit
def _squared_misfit(grams: Block, coarse: Pointer, squared_norm: Pointer, at: Block, diagonal: Block) -> Block:
    return tl.load(squared_norm) + tl.sum(grams * grams - 2 * tl.load(coarse + at, diagonal, 0.0))


@Kernel
def _terms(
    gram: Pointer, coarse: Pointer, sizes: Pointer, squared_norm: Pointer, misfit: Pointer, balance: Pointer,
    nodes: float, divisor: float, count: int, SIDE: tl.constexpr,
) -> None:  # fmt: skip
    rows, columns, at, inside = _square(count, SIDE)
    squared = _squared_misfit(tl.load(gram + at, inside, 0.0), coarse, squared_norm, at, inside & (rows == columns))
    tl.store(misfit, tl.sqrt_rn(tl.where(squared < _TINY, _TINY, squared)) / divisor)
    shares = tl.load(sizes + columns, columns < count, 0.0) / nodes
    tl.store(balance, tl.sum(shares * tl.log(shares * count + _TINY)))


def cluster_terms_backward(
    gram: Tensor, coarse: Tensor, sizes: Tensor, squared_norm: Tensor, nodes: int, divisor: int, *grads: Tensor
) -> tuple[Tensor, ...]:
    """The gradients of the four tensors, from those of the two terms."""
    outs = tuple(map(torch.empty_like, (gram, coarse, sizes, squared_norm)))
    _in_one_program(_terms_backward, gram, coarse, sizes, squared_norm, *grads, *outs, float(nodes), float(divisor))
    return outs


@Kernel
def _terms_backward(
    gram: Pointer, coarse: Pointer, sizes: Pointer, squared_norm: Pointer, misfit_grad: Pointer, balance_grad: Pointer,
    gram_grad: Pointer, coarse_grad: Pointer, sizes_grad: Pointer, norm_grad: Pointer, nodes: float, divisor: float,
    count: int, SIDE: tl.constexpr,
) -> None:  # fmt: skip
    rows, columns, at, inside = _square(count, SIDE)
    grams = tl.load(gram + at, inside, 0.0)
    squared = _squared_misfit(grams, coarse, squared_norm, at, inside & (rows == columns))
    slope = tl.where(squared < _TINY, 0.0, tl.load(misfit_grad) / divisor / tl.sqrt_rn(tl.maximum(squared, _TINY)))
    tl.store(gram_grad + at, slope * grams, inside)
    tl.store(coarse_grad + at, tl.where(rows == columns, -slope, 0.0), inside)
    tl.store(norm_grad, slope / 2)
    ratios = tl.load(sizes + columns, columns < count, 0.0) / nodes * count
    slopes = tl.log(ratios + _TINY) + ratios / (ratios + _TINY)
    tl.store(sizes_grad + columns, tl.load(balance_grad) * slopes / nodes, columns < count)


def normalised(adjacency: Tensor, loops: bool, symmetric: bool, grad: Tensor | None = None) -> Tensor:
    """`ops.coarse.normalised`; or, given its result's `grad`, the gradient of `adjacency`."""
    out = torch.empty_like(adjacency)
    _in_one_program(_normalise, adjacency, out, *optional(grad, out), float(loops), int(symmetric))
    return out


@Kernel
def _normalise(
    adjacency: Pointer, out: Pointer, grad: Pointer, backward: int, loop: float, symmetric: int, count: int,
    SIDE: tl.constexpr,
) -> None:  # fmt: skip
    rows, columns, at, inside = _square(count, SIDE)
    links = tl.load(adjacency + at, inside, 0.0) + tl.where(rows == columns, loop, 0.0)
    degrees = tl.where(rows < count, tl.sum(links, 1, keep_dims=True) + _TINY, 1.0)
    factors = tl.where(symmetric != 0, tl.rsqrt(degrees * tl.trans(degrees)), 1 / degrees)
    results = links * factors
    if backward != 0:
        grads = tl.load(grad + at, inside, 0.0)
        # A degree divides its row; if symmetric, its root divides both its row and its column.
        through = tl.sum(grads * results, 1, keep_dims=True)
        if symmetric != 0:
            through = (through + tl.trans(tl.sum(grads * results, 0, keep_dims=True))) / 2
        results = grads * factors - through / degrees
    tl.store(out + at, results, inside)
