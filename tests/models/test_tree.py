"""GTCN and GTAN against a literal recursion over each node's tree."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from lightning_graphs.models import GTAN, GTAN2, GTCN, GTCN2
from lightning_graphs.models.tree import Aggregation, GraphTreeNetwork

DEPTH = 3


def recurse(small, model, aggregate, activation):
    first = model.input_transform[0]
    z = (small.x @ first.weight + first.bias).relu()

    def hidden(node, below):
        if below == 0:
            return z[node]
        children = [child for child in small.adjacency[node].nonzero().flatten().tolist() if child != node]
        h = aggregate(below - 1, node, z[node], children, [hidden(child, below - 1) for child in children])
        if model.hop_transforms:
            h = h @ model.hop_transforms[below - 1].weight + model.hop_transforms[below - 1].bias
        return activation(h)

    roots = torch.stack([hidden(node, DEPTH) for node in range(len(z))])
    return roots @ model.classifier.weight + model.classifier.bias


@pytest.mark.parametrize("logits_only", [False, True])
@pytest.mark.parametrize("normalization", ["symmetric", "row"])
@pytest.mark.parametrize(("kind", "activation"), [(GTCN, lambda h: h), (GTCN2, F.relu)])
def test_gtcn(small, agree, kind, activation, normalization, logits_only):
    model = kind(5, 3, hidden=6, depth=DEPTH, normalization=normalization).double().eval()
    looped = small.adjacency + torch.diag((small.adjacency.diagonal() == 0).double())
    degrees = looped.sum(1, keepdim=True)
    weights = looped / degrees if normalization == "row" else looped / (degrees * degrees.T).sqrt()

    def aggregate(step, node, z, children, states):
        return weights[node, node] * z + sum(
            weights[node, child] * h for child, h in zip(children, states, strict=True)
        )

    logits = model(small.x, small.edge_index, small.edge_weight, logits_only=logits_only).logits
    agree(logits, recurse(small, model, aggregate, activation), list(model.parameters()))


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("kind", [GTAN, GTAN2])
def test_gtan(small, agree, kind, shared):
    model = kind(5, 3, hidden=6, depth=DEPTH, shared_attention=shared).double().eval()

    def aggregate(step, node, z, children, states):
        w = model.aggregation.vectors[0 if shared else step].flatten()
        states = torch.stack([z, *states])
        logits = torch.stack([F.leaky_relu(w @ torch.cat([z, h]), 0.2) for h in states])
        return logits.softmax(0) @ states

    agree(model(small.x, small.edge_index).logits, recurse(small, model, aggregate, F.elu), list(model.parameters()))


def test_each_part_of_the_rule_can_be_replaced():
    class Sum(Aggregation):
        def forward(self, step, pattern, h, z, activation, dropout):
            return z.index_add(0, pattern.rows(), h[pattern.indices])

    class Double(nn.Module):
        def forward(self, h):
            return 2 * h

    model = GraphTreeNetwork(nn.Identity(), Sum(), nn.Identity(), dropouts=[0, 0], hop_transforms=[Double(), Double()])
    chain = torch.tensor([[0, 1, 2], [1, 2, 3]])
    logits = model(torch.tensor([[1.0], [10], [100], [1000]]), chain).logits
    assert logits.flatten().tolist() == [2, 2 * (10 + 2), 2 * (100 + 2 * 11), 2 * (1000 + 2 * 110)]
