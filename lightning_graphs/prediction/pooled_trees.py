"""Boosted trees for `task=graph`."""

from typing import Any

import numpy as np

from lightning_graphs.data.graphs.graph_data import GraphData
from lightning_graphs.data.graphs.summaries import common_subtrees, graph_rows
from lightning_graphs.data.task_data import Split
from lightning_graphs.prediction.tree_features import TreeFeatures


class GraphTreeFeatures(TreeFeatures):
    """Each graph's pooled features. `structure` adds its size and shape, and `neighbours` its common subtrees."""

    def fit(self, data: GraphData, split: Split) -> dict[str, Any]:
        return {"subtrees": common_subtrees(data, split.train.numpy()) if self.reads_neighbours else None}

    def columns(self, data: GraphData, split: Split, state: dict[str, Any]) -> list[tuple[str, np.ndarray]]:
        rows, names = graph_rows(data if self.reads_structure else data.without_structure, state["subtrees"])
        return list(zip(names, rows.T, strict=True))
