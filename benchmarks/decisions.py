"""How well the default's `prediction_set`, `label_doubt` and `label_next` serve, for docs/decisions.md."""

import argparse
import statistics
import tempfile

import pandas as pd
import torch
from sklearn.metrics import roc_auc_score
from torch_geometric.data import Data

import lightning_graphs
from lightning_graphs.config.data import DataConfig
from lightning_graphs.data.load import load_data

_FLIPPED_SHARE, _FURTHER_LABELS = 0.05, 35


def reviewed(graph: Data, seed: int, store: str) -> tuple[pd.DataFrame, float]:
    """What `predict --review` writes, and the test accuracy. Nodes in no part of the split are unlabelled."""
    graph = graph.clone()
    graph.y = graph.y.where(graph.train_mask | graph.val_mask | graph.test_mask, -1)
    run = lightning_graphs.train(graph, None, {"seed": seed, "tracking.uri": store, "tracking.report": False})
    return lightning_graphs.predictions(run.run_id, graph, review=True), run.metrics["test_accuracy"]


def flipped_first(graph: Data, seed: int, store: str) -> float:
    """The ROC-AUC with which `label_doubt` tells flipped training labels from the others."""
    graph, generator = graph.clone(), torch.Generator().manual_seed(seed)
    train, classes = graph.train_mask.nonzero()[:, 0], int(graph.y.max()) + 1
    flipped = train[torch.randperm(len(train), generator=generator)[: round(_FLIPPED_SHARE * len(train))]]
    graph.y[flipped] = (graph.y[flipped] + torch.randint(1, classes, flipped.shape, generator=generator)) % classes
    doubts = reviewed(graph, seed, store)[0]["label_doubt"].to_numpy()
    return float(roc_auc_score(torch.isin(train, flipped), doubts[train]))


def accuracy_with(graph: Data, nodes: pd.Index, seed: int, store: str) -> float:
    graph = graph.clone()
    graph.train_mask[nodes.tolist()] = True
    return reviewed(graph, seed, store)[1]


def measure(graph: Data, seed: int, store: str) -> dict[str, float]:
    table, accuracy = reviewed(graph, seed, store)
    tested, ranks = table[table["split"] == "test"], table["label_next"].dropna()
    sets = zip(tested["label"], tested["prediction_set"], strict=True)
    chosen, random = ranks.nsmallest(_FURTHER_LABELS), ranks.sample(_FURTHER_LABELS, random_state=seed)
    return {
        "coverage of the 90% sets": statistics.fmean(label in classes.split("|") for label, classes in sets),
        "their mean size": tested["set_size"].mean(),
        "ROC-AUC of label_doubt": flipped_first(graph, seed, store),
        "accuracy": accuracy,
        f"with {_FURTHER_LABELS} more labels by label_next": accuracy_with(graph, chosen.index, seed, store),
        f"with {_FURTHER_LABELS} more at random": accuracy_with(graph, random.index, seed, store),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", default="cora", choices=["cora", "citeseer", "pubmed"])
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    data = load_data(DataConfig(name=options.name, normalize="none"))
    nodes = torch.arange(data.num_nodes)
    masks = {f"{part}_mask": torch.isin(nodes, rows) for part, rows in vars(data.splits[0]).items()}
    graph = Data(x=data.x.to_dense(), edge_index=data.edge_index, y=data.y, **masks)
    with tempfile.TemporaryDirectory() as store:
        results = pd.DataFrame(measure(graph, seed, store) for seed in range(options.seeds))
    print(results.agg(["mean", "std"]).T.round(3))


if __name__ == "__main__":
    main()
