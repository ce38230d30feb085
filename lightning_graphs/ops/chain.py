"""A run of linear hops as one autograd step."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from lightning_graphs.ops import fused
from lightning_graphs.ops.masks import UNFINISHED, Finish, Mask
from lightning_graphs.ops.sparse import SparseMatrix


def chains(hops: Sequence[Any], z: Any) -> bool:
    """Whether `chain` serves these `Hop`s: fixed sparse weights, in float32, on a device that has kernels."""
    if not (isinstance(z, Tensor) and z.dim() == 2 and all(type(hop.neighbours) is SparseMatrix for hop in hops)):
        return False
    values = hops[0].neighbours.values
    fits = z.dtype == values.dtype == torch.float32 and len(z) == hops[0].shape[1]
    return fits and not values.requires_grad and fused.serves(z, values)


def chain(hops: Sequence[Any], z: Tensor, dropouts: Sequence[float]) -> Tensor:
    """h ← `hop(neighbours, h, own, z, dropout=rate)` for each of a graph's `hops` in turn, from h = z.

    Backward is then a run of hops too, each with the mask of the one before it fused in: a third fewer passes.
    """
    finishes = [Finish("identity", Mask.draw(rate, z.device)) for rate in dropouts]
    return _Chain.apply(z.contiguous(), hops, finishes)


class _Chain(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, z: Tensor, hops: Sequence[Any], finishes: Sequence[Finish]) -> Tensor:
        kernels: Any = fused.kernels_for(z.device.type)
        ctx.settings = kernels, hops, finishes, z.shape
        h = z
        for (neighbours, own), then in zip(hops, finishes, strict=True):
            h = kernels.hop(neighbours, h, own, z[: len(own)], None, None, then)
        return h

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        kernels, hops, finishes, shape = ctx.settings
        grad, z_grad = kernels.finish(grad.contiguous(), None, finishes[-1]), grad.new_zeros(shape)
        if not any(then.mask for then in finishes[:-1]):
            return _unmasked_backward(kernels, hops, grad, z_grad), None, None
        for (neighbours, own), earlier in zip(hops[:0:-1], finishes[-2::-1], strict=True):
            z_grad[: len(own)].addcmul_(own[:, None], grad)
            grad = kernels.hop(neighbours.transposed, grad, None, None, None, None, earlier)
        neighbours, own = hops[0]
        z_grad[: len(own)].addcmul_(own[:, None], grad)
        return kernels.hop(neighbours.transposed, grad, None, z_grad, None, None, UNFINISHED), None, None


def _unmasked_backward(kernels: Any, hops: Sequence[Any], grad: Tensor, padded: Tensor) -> Tensor:
    """With s = Σ (Aᵀ)ᵏ g over k below the depth, z's gradient is Aᵀ s + (own - 1) s + g: no pass between the hops."""
    padded[: len(grad)] = sums = grad
    for neighbours, _ in hops[:0:-1]:
        sums = kernels.hop(neighbours.transposed, sums, None, padded[: neighbours.shape[1]], None, None, UNFINISHED)
    neighbours, own = hops[0]
    padded[: len(own)].addcmul_(own[:, None] - 1, sums)
    return kernels.hop(neighbours.transposed, sums, None, padded, None, None, UNFINISHED)
