"""With the same weights, our layers give PyTorch Geometric's outputs and gradients."""

import pytest
import torch
from torch_geometric import nn as pyg

from lightning_graphs.models import GAT, GCN, GraphSAGE, JKNet
from lightning_graphs.models.layers import Combine


def randomised(model):
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return model.double().eval()


def call(layer, weights, *inputs):
    return torch.func.functional_call(layer.double(), weights, inputs)


@pytest.mark.parametrize("hidden", [3, 8])
def test_gcn(small, agree, hidden):
    model = randomised(GCN(5, 4, hidden=hidden))
    h = x = small.x.requires_grad_()
    for index, layer in enumerate(model.layers):
        weights = {"lin.weight": layer.weight.T, "bias": layer.bias}
        h = call(
            pyg.GCNConv(*layer.weight.shape), weights, h.relu() if index else h, small.edge_index, small.edge_weight
        )
    agree(model(x, small.edge_index, small.edge_weight).logits, h, [x, *model.parameters()])


@pytest.mark.parametrize("heads", [1, 3])
def test_gat(small, agree, heads):
    model = randomised(GAT(5, 4, hidden=6, heads=heads))
    h = x = small.x.requires_grad_()
    for index, layer in enumerate(model.layers):
        weight, attention, bias = (
            torch.stack([getattr(head, name) for head in layer.heads]) for name in ("weight", "attention", "bias")
        )
        weights = {
            "lin.weight": weight.transpose(1, 2).flatten(0, 1),
            "att_dst": attention[None, :, 0],
            "att_src": attention[None, :, 1],
            "bias": bias.mean(0) if index else bias.flatten(),
        }
        theirs = pyg.GATConv(*weight.shape[1:], heads=heads, concat=not index)
        h = call(theirs, weights, torch.nn.functional.elu(h) if index else h, small.edge_index)
    agree(model(x, small.edge_index).logits, h, [x, *model.parameters()])


@pytest.mark.parametrize("aggregator", ["mean", "max"])
def test_graphsage(small, agree, aggregator):
    model = randomised(GraphSAGE(5, 4, hidden=5, aggregator=aggregator))
    h = x = small.x.requires_grad_()
    for index, layer in enumerate(model.layers):
        weights = {"lin_r.weight": layer.weight.T, "lin_l.bias": layer.bias, "lin_l.weight": layer.message_weight.T}
        if aggregator == "max":
            weights |= {"lin.weight": layer.message_weight.T, "lin.bias": layer.message_bias}
            weights["lin_l.weight"] = layer.pooled_weight.T
        theirs = pyg.SAGEConv(*layer.weight.shape, aggr=aggregator, project=aggregator == "max")
        h = call(theirs, weights, h.relu() if index else h, small.edge_index)
    agree(model(x, small.edge_index).logits, h, [x, *model.parameters()])


def test_graphsage_lstm_reads_each_node_s_neighbours_in_turn(small, agree):
    model = randomised(GraphSAGE(5, 4, hidden=6, depth=1, aggregator="lstm"))
    (layer,) = model.layers
    messages = (small.x @ layer.message_weight + layer.message_bias).relu()
    pooled = []
    for node, row in enumerate(small.adjacency):
        neighbours = sorted(row.nonzero().flatten().tolist(), key=lambda other, node=node: other != node)
        pooled.append(layer.lstm(messages[neighbours])[0][-1] if neighbours else torch.zeros(6))
    expected = small.x @ layer.weight + torch.stack(pooled) @ layer.pooled_weight + layer.bias
    agree(model(small.x, small.edge_index).logits, expected, list(model.parameters()))


@pytest.mark.parametrize(("ours", "theirs"), [("concat", "cat"), ("max", "max")])
def test_jknet(small, agree, ours, theirs):
    model = randomised(JKNet(5, 4, hidden=6, depth=3, jump=ours))
    outputs = [small.x]
    for layer in model.layers:
        weights = {"lin.weight": layer.weight.T, "bias": layer.bias}
        outputs.append(
            call(pyg.GCNConv(*layer.weight.shape), weights, outputs[-1], small.edge_index, small.edge_weight).relu()
        )
    expected = pyg.JumpingKnowledge(theirs)(outputs[1:]) @ model.classifier.weight + model.classifier.bias
    agree(model(small.x, small.edge_index, small.edge_weight).logits, expected, list(model.parameters()))


def test_lstm_combination(agree):
    combine = randomised(Combine("lstm", 4, 2))
    parts = list(torch.randn(2, 9, 4, dtype=torch.float64))
    weights = {name: value for name, value in combine.named_parameters() if name.startswith("lstm")}
    weights |= {"att.weight": combine.score.weight, "att.bias": torch.zeros(1, dtype=torch.float64)}
    agree(combine(parts), call(pyg.JumpingKnowledge("lstm", 4, 2), weights, parts), list(combine.parameters()))
