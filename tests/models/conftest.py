from types import SimpleNamespace

import pytest
import torch


@pytest.fixture(params=["undirected", "directed", "weighted"])
def small(request):
    """24 nodes in float64, the last two isolated. The weighted graph is directed too, and has a self-loop."""
    generator = torch.Generator().manual_seed(1)
    nodes = 24
    adjacency = (torch.rand(nodes, nodes, generator=generator) < 0.12).double().fill_diagonal_(0)
    if request.param == "undirected":
        adjacency = ((adjacency + adjacency.T) > 0).double()
    if request.param == "weighted":
        adjacency[3, 3] = 1
        adjacency *= 0.5 + torch.rand(nodes, nodes, generator=generator)
    adjacency[-2:], adjacency[:, -2:] = 0, 0
    targets, sources = adjacency.nonzero().T
    torch.manual_seed(0)
    return SimpleNamespace(
        x=torch.randn(nodes, 5, generator=generator, dtype=torch.float64),
        adjacency=adjacency,  # [target, source]
        edge_index=torch.stack([sources, targets]),
        edge_weight=adjacency[targets, sources] if request.param == "weighted" else None,
    )


@pytest.fixture
def agree():
    """Check two results, and the gradients of one random projection of each."""

    def check(ours, expected, our_leaves, their_leaves=None, tolerance=1e-9):
        torch.testing.assert_close(ours.double(), expected, rtol=tolerance, atol=tolerance)
        direction = torch.randn(expected.shape, dtype=torch.float64)
        gradients = [
            torch.autograd.grad((result * direction).sum(), list(leaves), retain_graph=True, materialize_grads=True)
            for result, leaves in ((ours, our_leaves), (expected, their_leaves or our_leaves))
        ]
        assert any(gradient.abs().sum() > 0 for gradient in gradients[1])
        for our_gradient, expected_gradient in zip(*gradients, strict=True):
            torch.testing.assert_close(our_gradient.double(), expected_gradient, rtol=tolerance, atol=tolerance)

    return check
