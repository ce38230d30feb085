"""`auto`, on small graphs. `trials` ends each search, so that no test depends on the clock."""

import json
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data, HeteroData

import lightning_graphs
from lightning_graphs.__main__ import main
from lightning_graphs.config import load_config
from lightning_graphs.config.data import DataConfig
from lightning_graphs.data.load import load_data
from lightning_graphs.errors import TrainingError, UserError
from lightning_graphs.experiments.auto import search
from lightning_graphs.experiments.auto.blend import blend_weights
from lightning_graphs.experiments.auto.leaderboard import Leaderboard
from lightning_graphs.experiments.auto.portfolio import Family
from lightning_graphs.experiments.auto.trial import Trial
from lightning_graphs.experiments.finding import read_checkpoint
from lightning_graphs.prediction.predictor import Predictor
from lightning_graphs.tasks import Multiclass

EXAMPLES = Path(__file__).parents[3] / "examples"
QUICK = {"trainer.max_epochs": 12, "tracking.report": False, "trials": 4}
TABLES = [f"data.nodes={EXAMPLES / 'nodes.csv'}", f"data.edges={EXAMPLES / 'edges.csv'}"]


def graph(nodes=300, **settings):
    data = load_data(DataConfig(name="synthetic", num_nodes=nodes, **{"noise": 3} | settings))
    masks = {f"{part}_mask": torch.isin(torch.arange(nodes), rows) for part, rows in vars(data.splits[0]).items()}
    return Data(x=data.x, edge_index=data.edge_index, y=data.y, **masks)


def test_the_command_leaves_one_run_that_serves_like_any_other(store, capsys):
    line = ["auto", *TABLES, "data.label=type", "trials=8", "workers=1", "trainer.max_epochs=15", "--json"]
    assert main(line) == 0
    reply = json.loads(capsys.readouterr().out)
    assert {"run_id", "runs", "epochs", "fit_seconds", "parameters", "metrics", "std", "verdict"} <= reply.keys()
    board, run = reply["leaderboard"], store.run(reply["run_id"])
    assert sum(row["weight"] for row in board) == pytest.approx(1)
    assert {child.id for child in store.children(run)} == {row["run_id"] for row in board}
    assert not any(key.startswith("test_") for child in store.children(run) for key in child.metrics)
    assert json.loads(run.read_text("leaderboard.json")) == board
    assert "report.error" not in run.tags

    table = lightning_graphs.predictions("latest")
    tested = table[table["split"] == "test"]
    assert (tested["prediction"] == tested["label"]).mean() == pytest.approx(reply["metrics"]["test_accuracy"])
    facts = lightning_graphs.explanation("latest", node=table["id"][0], out="node.html")
    assert sum(model["value"] for model in facts["models"]) == pytest.approx(facts["logit"], abs=1e-4)

    nodes, edges = (pd.read_csv(EXAMPLES / name, dtype=str) for name in ("nodes.csv", "edges.csv"))
    with run.reading("model") as folder:
        served = mlflow.pyfunc.load_model(str(folder))
    request = {"nodes": nodes.drop(columns="type").fillna("").to_dict("records"), "edges": edges.to_dict("records")}
    np.testing.assert_allclose(served.predict(request)["confidence"], table["confidence"], atol=1e-4)

    with store.run(board[0]["run_id"]).reading("config.yaml") as path:
        again = lightning_graphs.train(None, path, {"tracking.report": False})
    assert again.metrics["val_accuracy"] > 0.5


def test_shuffling_the_test_labels_changes_no_prediction(store):
    data = graph(900, num_features=8, noise=1.5)
    shuffled = data.clone()
    shuffled.y[data.test_mask] = data.y[data.test_mask][torch.randperm(int(data.test_mask.sum()))]
    results = [
        lightning_graphs.auto(each, None, QUICK | {"trials": 8, "trainer.max_epochs": 6}) for each in (data, shuffled)
    ]
    first, second = (
        lightning_graphs.predictions(result.run_id, each)
        for result, each in zip(results, (data, shuffled), strict=True)
    )
    pd.testing.assert_frame_equal(first.drop(columns="label"), second.drop(columns="label"), check_exact=True)
    assert results[0].metrics["test_accuracy"] > 0.6 > results[1].metrics["test_accuracy"]
    assert any("labels" in row["model"] for row in results[0].leaderboard)
    assert not any(row["error"] for row in results[0].leaderboard)

    # Models that read the training labels have none to read on another graph.
    other = graph(200, num_features=8, graph_seed=1)
    table = lightning_graphs.predictions(results[0].run_id, Data(x=other.x, edge_index=other.edge_index))
    assert table["confidence"].between(0.25, 1).all()


@pytest.mark.parametrize(("homophily", "helped"), [(0.9, True), (0.25, False)])
def test_the_verdict_follows_the_edges(homophily, helped, store):
    result = lightning_graphs.auto(
        graph(900, homophily=homophily), None, QUICK | {"trainer.max_epochs": 30, "trials": 3}
    )
    assert result.verdict.helped is helped
    assert ("The graph helped" in result.summary()) is helped


def test_a_number_is_refitted_and_explained(store):
    data = graph()
    data.y = 100 * data.y.double() + data.x[:, 0]
    result = lightning_graphs.auto(data, None, QUICK | {"refit": True, "trainer.max_epochs": 40})
    assert result.metrics["test_r2"] > 0.5
    table = lightning_graphs.predictions(result.run_id, data)
    assert set(table["split"]) == {"train"}
    facts = lightning_graphs.explanation(result.run_id, data, node=0)
    assert facts["prediction"] == pytest.approx(table["prediction"][0])


def test_a_run_that_is_stopped_in_its_refit_still_refits(store, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    data, settings = graph(), QUICK | {"refit": True, "trials": 2}
    with monkeypatch.context() as patch:
        patch.setattr("lightning_graphs.experiments.auto.learner.refit_member", stop)
        with pytest.raises(KeyboardInterrupt):
            lightning_graphs.auto(data, None, settings)
    result = lightning_graphs.auto(data, None, settings | {"trials": 5})
    assert len(result.leaderboard) == 2
    ensemble = Predictor.of(read_checkpoint(store.run(result.run_id)))
    assert all(member.checkpoint.refitted for member, _, _ in ensemble.members)


def test_several_labels(store):
    data = graph()
    data.y = torch.stack([data.y % 2, data.y // 2], 1).float()
    result = lightning_graphs.auto(data, None, QUICK | {"trainer.max_epochs": 30})
    assert result.metrics["test_micro_f1"] > 0.75
    # The comparisons use the same threshold as the scores.
    assert result.verdict.score == result.best_single.score == pytest.approx(result.metrics["test_micro_f1"])


def test_the_best_single_model_is_the_first_of_the_leaderboard(store):
    result = lightning_graphs.auto(graph(), None, QUICK | {"test": False})
    best = result.leaderboard[0]
    assert result.best_single.others == [best["model"]]
    assert result.best_single.other_score == pytest.approx(best["metrics"]["val_accuracy"])
    assert str(result.best_single) in result.summary()


def test_a_cross_validation_goes_on_after_a_stop_and_tests_every_label_once(store, monkeypatch):
    add, settings = Leaderboard.add, QUICK | {"data.folds": 3, "trials": 3}
    data = graph()
    data = Data(x=data.x, edge_index=data.edge_index, y=data.y)

    def stop_in_the_second_fold(board, trial, outcome):
        if (trial.split, trial.number) == (1, 1):
            raise KeyboardInterrupt
        return add(board, trial, outcome)

    with monkeypatch.context() as patch:
        patch.setattr(Leaderboard, "add", stop_in_the_second_fold)
        with pytest.raises(KeyboardInterrupt):
            lightning_graphs.auto(data, None, settings)
    stopped = store.run("latest")
    earlier = {trial.id for fold in store.children(stopped) for trial in store.children(fold)}
    with pytest.raises(UserError, match=f"auto --resume {stopped.id}"):
        lightning_graphs.predictions(stopped.id, data, out_of_fold=True)

    result = lightning_graphs.auto(data, resume=stopped.id)
    assert (result.run_id, len(earlier), len(result.leaderboard)) == (stopped.id, 4, 9)
    assert earlier < {row["run_id"] for row in result.leaderboard}
    assert [each.split for each in result.results] == [0, 1, 2]
    assert sum(row["weight"] for row in result.leaderboard) == pytest.approx(1)
    assert result.verdict.score == pytest.approx(result.metrics["test_accuracy"])
    table = lightning_graphs.predictions("latest", data, out_of_fold=True)
    assert len(table) == 300
    assert (table["prediction"] == table["label"]).mean() == pytest.approx(result.metrics["test_accuracy"])
    assert len(lightning_graphs.predictions("latest", data)) == 300
    assert "report.error" not in store.run(stopped.id).tags


def test_a_model_can_grow_past_the_range_of_its_first_trial():
    family, sizes = Family("sage", "sage"), {"model.depth": 4, "model.hidden": 64}
    for _ in range(10):
        space = family.space(sizes)
        sizes = {"model.depth": space["model.depth"].high, "model.hidden": space["model.hidden"].choices[-1]}
    assert sizes == {"model.depth": 24, "model.hidden": 512}


def test_links_are_scored_by_the_whole_ensemble(store):
    data = graph()
    edges = Data(x=data.x, edge_index=data.edge_index)
    result = lightning_graphs.auto(edges, None, QUICK | {"task": "link", "trials": 3, "trainer.max_epochs": 4})
    assert not any(row["error"] for row in result.leaderboard)
    assert result.metrics["test_roc_auc"] > 0.7
    assert result.verdict.helped
    assert "test_mrr" in result.metrics
    assert len(lightning_graphs.predictions(result.run_id, edges, top_k=2)) == 2 * 300


@pytest.mark.parametrize("asked", [{}, {"link.ranked_pairs": 10_000}])
def test_with_no_time_left_links_are_ranked_only_on_request(asked, store):
    edges = Data(edge_index=graph().edge_index, num_nodes=300)
    result = lightning_graphs.auto(edges, None, {"task": "link", "trainer.max_epochs": 2} | asked, minutes=1e-6)
    assert ("test_mrr" in result.metrics) == bool(asked)
    assert "report.error" not in store.run(result.run_id).tags


@pytest.mark.parametrize("has_features", [True, False])
def test_whole_graphs(has_features, store):
    """Rings against paths, which only the edges tell apart. Degrees stand in for features, and come from the edges."""
    graphs = []
    for number in range(80):
        nodes = torch.arange(5 + number % 7)
        edges = torch.stack([nodes, nodes.roll(1)])[:, number % 2 :]
        x = torch.randn(len(nodes), 2, generator=torch.Generator().manual_seed(number))
        graphs.append(Data(x if has_features else None, edges, y=torch.tensor([number % 2]), num_nodes=len(nodes)))
    result = lightning_graphs.auto(graphs, None, QUICK | {"task": "graph", "trials": 6, "trainer.max_epochs": 5})
    assert not any(row["error"] for row in result.leaderboard)
    assert (result.verdict.helped, result.verdict.metric) == (True, "test_roc_auc")
    facts = lightning_graphs.explanation(result.run_id, graphs, graph_id=3, out="graph.html")
    assert sum(model["value"] for model in facts["models"]) == pytest.approx(facts["logit"], abs=1e-4)


def test_nodes_of_several_types(store):
    data, typed = graph(), HeteroData()
    typed["person"].x, typed["person"].y, typed["club"].num_nodes = data.x, data.y, 4
    typed["person", "joins", "club"].edge_index = torch.stack([torch.arange(300), data.y])
    result = lightning_graphs.auto(typed, None, QUICK | {"trials": 10, "trainer.max_epochs": 5})
    assert not any(row["error"] for row in result.leaderboard)
    assert result.verdict.helped
    assert len(lightning_graphs.predictions(result.run_id, typed)) == 300
    assert lightning_graphs.explanation(result.run_id, typed, node=0)["models"]


def test_communities_keep_the_best_model_alone(store):
    data = graph()
    result = lightning_graphs.auto(data, None, QUICK | {"task": "communities", "model.clusters": 4, "trials": 3})
    assert [row["weight"] for row in result.leaderboard] == [1, 0, 0]
    assert result.metrics["val_modularity"] == pytest.approx(result.leaderboard[0]["metrics"]["val_modularity"])
    assert lightning_graphs.predictions(result.run_id, data)["cluster"].nunique() == 4


@pytest.mark.parametrize("by_id", [False, True])
def test_a_stopped_run_goes_on_where_it_was(by_id, store, monkeypatch):
    add = Leaderboard.add

    def stop_at_the_third(board, trial, outcome):
        if trial.number == 2:
            raise KeyboardInterrupt
        return add(board, trial, outcome)

    with monkeypatch.context() as patch:
        patch.setattr(Leaderboard, "add", stop_at_the_third)
        with pytest.raises(KeyboardInterrupt):
            lightning_graphs.auto(graph(), None, QUICK)
    stopped = store.run("latest")
    earlier = {child.id for child in store.children(stopped)}
    result = lightning_graphs.auto(graph(), resume=stopped.id) if by_id else lightning_graphs.auto(graph(), None, QUICK)
    assert (result.run_id, len(earlier), len(result.leaderboard)) == (stopped.id, 2, 4)
    assert earlier < {row["run_id"] for row in result.leaderboard}


@pytest.mark.parametrize("config", ["default", "trees"])
def test_a_trial_whose_time_is_up_ends_early_with_a_model(config):
    family, data = Family(config, config), load_data(DataConfig(name="synthetic", num_nodes=200))
    settings = family.member_config(load_config(), {"early_stopping.patience": None, "trainer.max_epochs": 10**6})
    finished = search.run_trial(data, Trial(0, family, settings, 0, "val_accuracy", 0.0, 0.0, blends=True))
    assert 1 <= finished.entry.epochs < 10**4
    assert "val_accuracy" in finished.entry.metrics


def test_there_is_a_model_when_no_time_is_left_and_the_first_one_fails(store, monkeypatch):
    run_trial = search.run_trial

    def fail_first(data, trial):
        if trial.number == 0:
            raise TrainingError("train_loss turned NaN")
        return run_trial(data, trial)

    monkeypatch.setattr(search, "run_trial", fail_first)
    result = lightning_graphs.auto(graph(), None, QUICK, minutes=1e-6)
    assert [row["error"] for row in result.leaderboard] == [None, "train_loss turned NaN"]
    assert "test_accuracy" in result.metrics


@pytest.mark.parametrize("setting", ["model.hidden=8", "optimizer.lr=1", "data.label_input=0.5"])
def test_a_setting_that_it_would_ignore_is_refused(setting):
    with pytest.raises(UserError, match=setting.partition("=")[0]):
        lightning_graphs.auto(None, None, ["data.name=synthetic", setting])


@pytest.mark.parametrize(("items", "heaviest"), [(20, (0, 0.4)), (5000, (0.8, 1))])
def test_few_validation_items_cannot_give_one_model_all_the_weight(items, heaviest):
    """The first model is the best. With few items, chance could as well have made any other look so."""
    generator = torch.Generator().manual_seed(0)
    y = torch.randint(3, (items,), generator=generator)
    signal = 2 * torch.eye(3)[y] + 1.4 * torch.randn(items, 3, generator=generator)
    noise = torch.tensor([0.0, *[1.5] * 9])[:, None, None] * torch.randn(10, items, 3, generator=generator)
    weights = blend_weights(signal + noise, y, Multiclass(["a", "b", "c"]))
    assert heaviest[0] <= max(weights) <= heaviest[1]
    assert sum(weights) == pytest.approx(1)


def test_a_model_that_knows_nothing_gets_no_weight():
    generator = torch.Generator().manual_seed(0)
    y = torch.randint(3, (500,), generator=generator)
    good = 2 * torch.eye(3)[y] + 1.4 * torch.randn(2, 500, 3, generator=generator)
    useless = 0.01 * torch.randn(1, 500, 3, generator=generator)
    assert blend_weights(torch.cat([good, useless]), y, Multiclass(["a", "b", "c"]))[-1] < 0.01
