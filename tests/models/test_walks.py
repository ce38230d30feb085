import pytest
import torch

from lightning_graphs.models import build_model
from lightning_graphs.models.skip_gram import random_walks
from lightning_graphs.ops import Graph


def test_walks_follow_weights_and_stop_at_dead_ends():
    # Node 0 hears from 1, 2 and, with no weight, 3. Node 1 hears from 0; nodes 2 and 3 from nobody.
    torch.manual_seed(0)
    graph = Graph.from_edge_index(torch.tensor([[1, 3, 2, 0], [0, 0, 0, 1]]), 4, torch.tensor([3.0, 0, 1, 1]))
    nodes, reached = random_walks(graph.edges, torch.tensor([0] * 4000 + [3]), 3)
    assert {tuple(walk[valid].tolist()) for walk, valid in zip(nodes, reached, strict=True)} == {
        (0, 1, 0),
        (0, 2),
        (3,),
    }
    assert (nodes[:, 1] == 1).float().mean() == pytest.approx(0.75, abs=0.03)


@pytest.mark.parametrize("name", ["deepwalk", "planetoid"])
def test_prepare_stores_embeddings_that_tell_two_cliques_apart(name):
    torch.manual_seed(0)
    clique = torch.combinations(torch.arange(10)).T
    edges = torch.cat([clique, clique + 10, torch.tensor([[0], [10]])], 1)
    graph, x = Graph.from_edge_index(torch.cat([edges, edges.flip(0)], 1), 21), torch.zeros(21, 1)
    trained, loaded = (build_model(name, 1, 2, 21, hidden=8, walks=10, walk_length=10).eval() for _ in range(2))
    trained.prepare(x, graph, {})
    loaded.load_state_dict(trained.state_dict())
    torch.testing.assert_close(loaded(x, graph).logits, trained(x, graph).logits)
    similarity = loaded.embeddings @ loaded.embeddings.T
    assert min(similarity[1:10, 1:10].min(), similarity[11:20, 11:20].min()) > similarity[1:10, 11:20].max()
    assert not loaded.embeddings[20].any()
    assert not loaded.inductive


def test_a_graph_with_no_edges_gets_zero_embeddings():
    model = build_model("deepwalk", 1, 2, 3, hidden=4, walks=1, walk_length=4)
    model.prepare(torch.zeros(3, 1), Graph.from_edge_index(torch.empty(2, 0, dtype=torch.long), 3), {})
    assert not model.embeddings.any()


@pytest.mark.parametrize("name", ["deepwalk", "planetoid"])
def test_learns_classes_from_the_graph_when_features_are_noise(fit, name):
    settings = ["data.homophily=0.95", "data.noise=1", "data.num_features=1", "model.walks=5", "model.hidden=16"]
    assert fit(*settings, "trainer.max_epochs=60", config=name).metrics["val_accuracy"] > 0.75
