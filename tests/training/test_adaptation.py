import dataclasses

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

import lightning_graphs
from lightning_graphs.config import load_config
from lightning_graphs.config.data import DataConfig
from lightning_graphs.data.load import load_data
from lightning_graphs.data.profile import Profile
from lightning_graphs.errors import UserError
from lightning_graphs.experiments import records
from lightning_graphs.training.adaptation import adapted

QUIET = {"tracking.report": False, "trainer.max_epochs": 60}


def synthetic(**settings):
    return load_data(DataConfig(name="synthetic", **settings))


@pytest.mark.parametrize(("homophily", "low", "high"), [(0.9, 0.8, 1.4), (0.25, -0.15, 0.15), (0, -0.5, -0.2)])
@pytest.mark.parametrize("split", [{}, {"train_per_class": 20}])
def test_likeness_follows_homophily(homophily, low, high, split):
    data = synthetic(homophily=homophily, **split)
    assert low < Profile.of(data, data.splits[0]).homophily < high


@pytest.mark.parametrize(("homophily", "mute"), [(0.9, False), (0.25, True), (0, False)])
def test_neighbours_are_mute_where_edges_ignore_class(homophily, mute):
    data = synthetic(homophily=homophily)
    config, _ = adapted(load_config("default"), data, data.splits[0])
    assert Profile.of(data, data.splits[0]).uninformative_neighbours == mute == (config.model.graph_weight < 1)


def test_likeness_is_unknown_where_features_or_edges_say_nothing():
    data = synthetic()
    for changes in ({"x": torch.randn_like(data.x)}, {"x": data.x * 0}, {"edge_index": data.edge_index[:, :0]}):
        assert Profile.of(dataclasses.replace(data, **changes), data.splits[0]).homophily is None


def test_the_default_reads_the_structure_only_where_the_label_follows_it():
    data = synthetic(degree_exponent=2.2, num_features=100)
    degrees = torch.bincount(data.edge_index[1], minlength=data.num_nodes)
    by_degree = dataclasses.replace(data, y=(degrees > degrees.median()).long())
    chosen = [adapted(load_config("default"), each, each.splits[0])[0] for each in (data, by_degree)]
    assert [config.data.graph_features for config in chosen] == ["none", "structure"]


def test_noisy_labels_get_more_regularisation():
    clean, noisy = (synthetic(noise=noise, homophily=0.25) for noise in (1, 8))
    first, second = (adapted(load_config("default"), each, each.splits[0])[0] for each in (clean, noisy))
    assert second.optimizer.weight_decay > 5 * first.optimizer.weight_decay
    assert second.model.input_dropout > first.model.input_dropout


def test_graph_features_are_explained_exactly_and_by_name(fit):
    run = fit("data.graph_features=all", "data.num_features=4", "data.num_classes=2")
    facts = lightning_graphs.explanation(run.run_id, node=0)
    assert facts["exact"]
    assert facts["bias"] + sum(row["value"] for row in facts["contributions"]) == pytest.approx(
        facts["logit"], abs=1e-4
    )
    assert any("neighbours'" in row["name"] or " near " in row["name"] for row in facts["features"])


def test_only_training_labels_are_read():
    data = synthetic()
    split, y = data.splits[0], torch.zeros_like(data.y)
    y[split.train] = data.y[split.train]
    assert Profile.of(dataclasses.replace(data, y=y), split) == Profile.of(data, split)


def test_a_given_value_wins_and_each_auto_becomes_a_number():
    data = synthetic()
    config, note = adapted(load_config("default", ["model.depth=7"]), data, data.splits[0])
    assert (config.model.depth, config.optimizer.weight_decay) == (7, 0.0002)
    assert "600 training labels" in note
    assert "model.depth" not in note
    with pytest.raises(UserError, match=r"model\.hidden must be a whole number"):
        load_config("default", ["model.hidden=auto"])


def test_with_no_config_fit_takes_the_default_unless_a_model_is_named(fit, store):
    def stored(result):
        return records.stored_config(store.run(result.run_id))

    default, named = stored(fit()), stored(fit("model.name=sage"))
    assert (default.model.name, default.data.normalize, default.model.depth) == ("gtcn", "auto", 5)
    assert (named.model.name, named.data.normalize) == ("sage", None)


def test_each_split_gets_its_own_values(fit, store):
    parent = store.run(fit("runs=2", "data.num_splits=2", "data.homophily=0.5").run_id)
    assert records.stored_config(parent).model.bypass == "auto"
    assert all(records.stored_config(child).model.bypass > 0 for child in store.children(parent))


def test_the_default_uses_neighbours_of_another_class(fit):
    graph = ["data.num_nodes=1500", "data.num_classes=2", "data.homophily=0", "data.noise=3", "trainer.max_epochs=60"]
    assert fit(*graph).metrics["val_accuracy"] > fit(*graph, config="mlp").metrics["val_accuracy"] + 0.1


def test_many_unlike_neighbours_weigh_more_and_like_ones_do_not():
    graphs = [synthetic(homophily=homophily, degree=degree) for homophily, degree in [(0, 4), (0, 36), (0.9, 36)]]
    weights = [adapted(load_config("default"), each, each.splits[0])[0].model.graph_weight for each in graphs]
    assert weights == pytest.approx([1, 3, 1], abs=0.15)


def test_the_default_does_not_mind_the_features_units(store):
    data, rng = synthetic(noise=2), np.random.default_rng(0)
    units = torch.from_numpy(10 ** rng.uniform(-3, 5, 32)).float()
    scores = [
        lightning_graphs.train(Data(x=x, edge_index=data.edge_index, y=data.y), None, QUIET).metrics["val_accuracy"]
        for x in (data.x, (data.x + 10) * units)
    ]
    assert scores[0] > 0.9
    assert scores[1] == pytest.approx(scores[0], abs=0.01)


def test_the_default_learns_from_edges_alone(store):
    data = synthetic()
    nodes = pd.DataFrame({"id": range(1000), "label": data.y.numpy()})
    edges = pd.DataFrame(data.edge_index.T.numpy(), columns=["source", "target"])
    assert lightning_graphs.train((nodes, edges), None, QUIET).metrics["val_accuracy"] > 0.9
