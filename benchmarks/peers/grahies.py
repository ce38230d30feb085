"""GRAHIES with coupled coarsening. The form decides how the input graph is pooled; coarse graphs are dense."""

from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.peers.architectures import Combination, Layers, flat_peer
from benchmarks.peers.expert import LAYERS
from benchmarks.peers.form import DenseLinks, Form, NoPeer, copied


def _normalised(adjacency: Tensor, kind: str | None) -> Tensor:
    if kind == "mean":
        return adjacency / (adjacency.sum(1, keepdim=True) + 1e-12)
    looped = adjacency + torch.eye(len(adjacency), device=adjacency.device)
    degrees = looped.sum(1, keepdim=True)
    return looped / degrees if kind == "row" else looped * (degrees * degrees.T).rsqrt()


class _Level(nn.Module):
    def __init__(self, clusters: Any, module: Any, form: Form) -> None:
        super().__init__()
        if type(module).__name__ not in ("GCN", "GraphSAGE"):
            raise NoPeer(f"no peer is written for GRAHIES with {type(module).__name__} modules")
        self.embeddings = copied(clusters.embeddings)
        self.encoder = Layers(module, lambda layer: LAYERS[type(layer).__name__](layer, form))
        self.cosine = clusters.similarity == "cosine"
        self.temperature, self.smoothing = clusters.temperature, clusters.smoothing

    def propensities(self, h: Tensor, mean: Any) -> Tensor:
        for _ in range(self.smoothing):
            h = mean.mm(h)
        if self.cosine:
            return F.normalize(h - h.mean(0)) @ (F.normalize(self.embeddings).T / self.temperature)
        return h @ (self.embeddings.T / self.temperature)


class Grahies(nn.Module):
    """Returns the logits, and in training the weighted sum of the hierarchy's loss terms."""

    def __init__(self, ours: Any, form: Form, loss_weights: Mapping[str, float]) -> None:
        super().__init__()
        if ours.coarsening != "coupled":
            raise NoPeer(f"no peer is written for {ours.coarsening} coarsening")
        self.links, self.encoder = form.links(), flat_peer(ours.level_modules[0], form)
        self.levels = nn.ModuleList(
            _Level(*pair, form) for pair in zip(ours.clusters, ours.level_modules[1:], strict=True)
        )
        self.mean = form.matrix("row") if any(level.smoothing for level in self.levels) else None
        self.importance = None if ours.importance is None else copied(ours.importance)
        self.combine, self.head = Combination(ours.combine), form.layer(ours.head)
        self.head_matrix = form.matrix("symmetric") if type(ours.head).__name__ == "GraphConvolution" else None
        self.top_k, self.pooled, self.mean_losses = ours.top_k, ours.pooled, ours.reduction == "mean"
        self.dropout, self.level_dropout = form.dropout(ours.dropout), form.dropout(ours.level_dropout)
        self.weights = dict(loss_weights)

    def forward(self, x: Any) -> tuple[Tensor, Tensor | float]:
        h = self.encoder(x).relu()
        parts = [self.dropout(h)]
        links, mean, membership, penalty = self.links, self.mean, None, 0.0
        for index, level in enumerate(self.levels):
            if index:
                mean = _normalised(links.adjacency, "row")
            propensities = level.propensities(h, mean)
            assignment = propensities.softmax(1)
            coarse, sizes = assignment.T @ links.mm(assignment), assignment.sum(0)
            if self.training:
                penalty = penalty + self._penalty(links, propensities, assignment, coarse, sizes)
            features = assignment.T @ h / (sizes[:, None] + 1e-6) if self.pooled else level.embeddings
            h = level.encoder(features, _normalised(coarse, level.encoder.kind)).relu()
            membership = assignment if membership is None else membership @ assignment
            handed_down = self._strongest(membership) @ (h if self.importance is None else h * self.importance[index])
            parts.append(self.level_dropout(handed_down))
            links = DenseLinks(coarse)
        return self.head(self.combine(parts), self.head_matrix), penalty

    def _strongest(self, membership: Tensor) -> Tensor:
        if not 0 < self.top_k < membership.shape[1]:
            return membership
        weights, chosen = membership.topk(self.top_k, sorted=False)
        return torch.zeros_like(membership).scatter_(1, chosen, weights / weights.sum(1, keepdim=True))

    def _penalty(self, links: Any, propensities: Tensor, assignment: Tensor, coarse: Tensor, sizes: Tensor) -> Any:
        nodes, clusters = assignment.shape
        divisor, total = nodes if self.mean_losses else 1, 0.0
        if weight := self.weights["frobenius"]:
            total = total + weight / divisor * links.misfit(assignment, coarse)
        if weight := self.weights["entropy"]:
            total = total - weight / divisor * torch.dot(assignment.flatten(), propensities.log_softmax(1).flatten())
        if weight := self.weights["balance"]:
            total = total + weight / nodes * torch.dot(sizes, (sizes * (clusters / nodes) + 1e-12).log())
        if weight := self.weights["modularity"]:
            shares = coarse / coarse.sum()
            total = total + weight * (torch.dot(shares.sum(0), shares.sum(1)) - shares.diagonal().sum())
        return total
