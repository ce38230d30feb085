"""`--config trees` and `--config label_propagation`, through the commands that users run."""

import dataclasses

import networkx as nx
import numpy as np
import pytest
import torch
from torch_geometric.data import Data

import lightning_graphs
from lightning_graphs.config import load_config
from lightning_graphs.config.data import DataConfig
from lightning_graphs.data.graph_features import Neighbourhoods, with_graph_features
from lightning_graphs.data.load import load_data
from lightning_graphs.errors import UserError
from lightning_graphs.learners import learner_for
from lightning_graphs.prediction.predictor import Predictor
from lightning_graphs.prediction.tree_features import TreeFeatures

QUICK = {"trainer.max_epochs": 60, "optimizer.lr": 0.2}


def graph(kind, **settings):
    data = load_data(DataConfig(name="synthetic", num_nodes=400, noise=2, **settings))
    labels = {
        "classes": data.y,
        "two classes": data.y % 2,
        "several labels": torch.stack([data.y % 2, data.y // 2, data.y == 0], 1).float(),
        "number": 100 * data.y.double() + data.x[:, 0],
    }
    return Data(x=data.x, edge_index=data.edge_index, y=labels[kind])


@pytest.mark.parametrize("config", ["trees", "label_propagation"])
@pytest.mark.parametrize("kind", ["classes", "two classes", "several labels", "number"])
def test_it_learns_each_kind_of_label_and_predicts_the_same_from_its_file(config, kind, tmp_path):
    settings = load_config(config, QUICK if config == "trees" else {})
    data = load_data(settings.data, graph(kind))
    learner = learner_for(settings, data)
    assert learner.fit().metrics[f"test_{data.target.main_metric}"] > (0.5 if kind == "number" else 0.85)
    learner.predictor().save(tmp_path / "model.ckpt")
    torch.testing.assert_close(
        Predictor.load(tmp_path / "model.ckpt").predict(data).logits, learner.trained.output.logits
    )


@pytest.mark.parametrize("kind", ["classes", "two classes", "several labels", "number"])
def test_the_explanation_of_trees_adds_up(kind, store, tmp_path):
    run = lightning_graphs.train(graph(kind), "trees", QUICK | {"tracking.report": False})
    facts = lightning_graphs.explanation(run.run_id, graph(kind), node=3, out=tmp_path / "node.html")
    total = facts["bias"] + sum(column["value"] for column in facts["tree_columns"]) + (facts.get("residuals") or 0)
    assert total == pytest.approx(facts["logit"], rel=1e-3, abs=1e-3)
    assert facts["tree_columns"][0]["name"].startswith(("neighbours'", "two-hop"))


def test_trees_without_edges_do_not_change_with_them():
    config = load_config("trees", QUICK | {"data.graph_features": "none"})
    data = load_data(config.data, graph("classes", num_features=100))
    learner = learner_for(config, data)
    learner.fit()
    bare = dataclasses.replace(data, edge_index=data.edge_index[:, :0])
    assert torch.equal(learner.predictor().predict(bare).logits, learner.trained.output.logits)


def test_trees_learn_from_the_edges_alone():
    config, edges = load_config("trees", QUICK), graph("classes")
    data = load_data(config.data, Data(edge_index=edges.edge_index, y=edges.y, num_nodes=400))
    assert learner_for(config, data).fit().metrics["test_accuracy"] > 0.85


def test_trees_read_how_many_words_a_node_has():
    """Each word is as likely in either class, so nothing but their number tells the classes apart."""
    rng, edges = np.random.default_rng(0), graph("classes").edge_index
    y = torch.from_numpy(rng.integers(2, size=400))
    x = torch.from_numpy(rng.random((400, 500)) < np.where(y, 0.05, 0.02)[:, None]).float()
    config = load_config("trees", QUICK | {"model.args.kept_features": 0, "model.args.components": 0})
    data = load_data(config.data, Data(x=x, edge_index=edges, y=y))
    assert learner_for(config, data).fit().metrics["test_accuracy"] > 0.9


def test_a_training_node_never_reads_its_own_label():
    config = load_config("trees", {"data.label_input": 0.8, "data.graph_features": "all"})
    data = load_data(config.data, graph("classes"))
    split, node = data.splits[0], int(data.splits[0].train[5])
    changed = data.y.clone()
    changed[node] = (changed[node] + 1) % 4
    changed[split.val], changed[split.test] = 0, 0
    tables = []
    for each in (data, dataclasses.replace(data, y=changed)):
        features = TreeFeatures.of(config, each.target)
        tables.append(features.table(each, split, features.fit(each, split))[0])
    np.testing.assert_array_equal(tables[0][node], tables[1][node])
    assert not np.array_equal(tables[0], tables[1], equal_nan=True)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model.hidden=8", "does not use model.hidden"),
        ("model.args.num_leafs=8", "Did you mean num_leaves"),
        ("model.args.components=-1", "model.args.components must be a whole number"),
        ("model.args.num_leaves=1", "LightGBM rejected"),
    ],
)
def test_a_wrong_setting_is_refused_by_name(setting, message, fit):
    with pytest.raises(UserError, match=message):
        fit(setting, config="trees")


def test_trees_are_compared_and_tuned_like_any_model(store):
    small = {"data.name": "synthetic", "data.num_nodes": 200, "trainer.max_epochs": 5, "tracking.report": False}
    comparison = lightning_graphs.compare(None, ["trees", "label_propagation"], small | {"runs": 2})
    assert "test_accuracy" in comparison.grids()[0].text()
    space = {"sweep.space.model.args.num_leaves": [4, 8], "sweep.trials": 2, "sweep.final_runs": 1}
    study = lightning_graphs.tune(None, "configs/trees.yaml", small | space)
    assert study.trials["complete"] == 2


def test_clustering_is_that_of_networkx(irregular_graph):
    links = nx.Graph(irregular_graph.edge_index.T.tolist())
    links.add_nodes_from(range(irregular_graph.num_nodes))
    expected = [value for _, value in sorted(nx.clustering(links).items())]
    np.testing.assert_allclose(Neighbourhoods.of(irregular_graph).clustering, expected, atol=1e-6)


def test_pagerank_is_that_of_networkx():
    links = nx.barabasi_albert_graph(60, 2, seed=0)
    around = Neighbourhoods(np.array(links.to_directed().edges).T, 60)
    expected = [60 * value for _, value in sorted(nx.pagerank(links).items())]
    np.testing.assert_allclose(np.exp(around.centralities["log PageRank"]), expected, rtol=0.01)


def test_each_graph_feature_has_a_name_and_follows_its_node(irregular_graph):
    order = np.random.default_rng(0).permutation(irregular_graph.num_nodes)
    ours, shuffled = (with_graph_features(each, "all") for each in (irregular_graph, irregular_graph.reordered(order)))
    assert len(set(ours.feature_names)) == ours.num_features > 3 * irregular_graph.num_features
    torch.testing.assert_close(ours.x[order], shuffled.x, atol=1e-4, rtol=0)
