"""The expert form, with what a profile on the CPU leads to: a cheaper dropout mask, and a faster sparse product.

The harness also runs it with the allocator setting that `fit` uses.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.peers.expert import Csr, Expert, Layout
from benchmarks.peers.form import Dropout


class _UniformDropout(Dropout):
    """`F.dropout` draws Bernoulli numbers, which take the CPU several times as long as uniform ones."""

    def drop(self, values: Tensor) -> Tensor:
        return values * torch.rand_like(values).ge_(self.rate).mul_(1 / (1 - self.rate))


class _BagLayout(Layout):
    """`embedding_bag` is a CSR product too, and its kernels are generated for the width at hand."""

    def multiply(self, values: Tensor | None, h: Tensor, base: Tensor | None = None) -> Tensor:
        weights = self.values if values is None else values
        sums = F.embedding_bag(
            self.columns, h, self.pointers, mode="sum", per_sample_weights=weights, include_last_offset=True
        )
        return sums if base is None else sums.add_(base)


class _BagCsr(Csr):
    layout_type = _BagLayout


class Tuned(Expert):
    sparse, dropout = _BagCsr, _UniformDropout
