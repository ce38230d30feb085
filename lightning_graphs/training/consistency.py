"""Consistency training (Feng et al. 2020, 2022): under noise, each node should keep its prediction, sharpened."""

from collections.abc import Sequence

import torch
from torch import Tensor

from lightning_graphs.config.loss import LossConfig
from lightning_graphs.data.datamodule import Batch
from lightning_graphs.models import NodeModel
from lightning_graphs.ops import Graph, Matrix, scale_rows
from lightning_graphs.training.metrics import widened


class CleanPass:
    """All nodes' logits with no noise. Validation has to work them out, and the next step takes them as its target.

    They stay in one tensor, which a recorded validation pass writes and a recorded step reads.
    """

    logits: Tensor

    def __init__(self) -> None:
        self.step: int | None = None  # The optimizer's step whose weights they are of.
        self._graph: Graph | None = None

    def is_for(self, batch: object) -> bool:
        return isinstance(batch, Batch) and batch.graph is self._graph

    def compute(self, model: NodeModel, batch: Batch) -> Tensor:
        return self.logits.copy_(model(batch.x, batch.graph, logits_only=True).logits)

    @torch.no_grad()
    def update(self, model: NodeModel, batch: Batch, step: int) -> None:
        if self.is_for(batch) and self.step == step:
            return
        modes = [(part, part.training) for part in model.modules()]
        model.eval()
        if self.is_for(batch):
            self.compute(model, batch)
        else:
            self.logits = model(batch.x, batch.graph, logits_only=True).logits.clone()
        self._graph, self.step = batch.graph, step
        # Not `train()`, which would thaw a part that its author keeps frozen.
        for part, training in modes:
            part.training = training


def drop_nodes(x: Matrix, rate: float) -> Matrix:
    """Zero whole rows, and scale the others so that the mean stays."""
    if not rate:
        return x
    return scale_rows(x, (torch.rand(x.shape[0], device=x.device) >= rate).to(x.dtype) / (1 - rate))


def warmed(settings: LossConfig, epoch: int) -> float:
    """The share of the term's weight that applies in this epoch."""
    return min(1.0, (epoch + 1) / ((settings.consistency_warmup or 0) + 1))


def consistency_loss(noisy: Sequence[Tensor], clean: Tensor | None, settings: LossConfig, multi_label: bool) -> Tensor:
    """The mean distance, over passes and confident nodes, from `noisy` to the sharpened `clean` or mean prediction."""
    passes = [_log_chances(logits, multi_label) for logits in noisy]
    with torch.no_grad():
        agreed = torch.stack(passes).logsumexp(0).log_softmax(0) if clean is None else _log_chances(clean, multi_label)
        target = (agreed / settings.consistency_temperature).softmax(0)  # type: ignore[operator]
        counted = agreed.amax(0).exp() > settings.consistency_confidence  # type: ignore[operator]
    if settings.consistency_distance == "squared":
        total = sum(((logs.exp() - target).square() * counted).sum() for logs in passes)
    else:
        pull = (target * counted).flatten()
        total = -sum((logs.flatten() * pull).sum() for logs in passes)
    return total / (len(passes) * counted.sum().clamp_min(1))


def _log_chances(logits: Tensor, multi_label: bool) -> Tensor:
    """[classes, nodes], since PyTorch is slow along short rows. Each label of several is a yes or no of its own."""
    logits = widened(logits)
    columns = torch.stack([logits.flatten(), torch.zeros_like(logits).flatten()]) if multi_label else logits.T
    return columns.contiguous().log_softmax(0)
