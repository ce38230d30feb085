"""The portfolio for `task=graph`."""

from lightning_graphs.data.graphs.graph_data import GraphData
from lightning_graphs.experiments.auto.portfolio import Family, Portfolio, trees

_POOLING: dict[str, list] = {"readout.pooling": ["mean_sum", "all"], "readout.dropout": [0.0, 0.2, 0.5]}


class GraphPortfolio(Portfolio):
    data: GraphData

    def families(self) -> list[Family]:
        deep = {"readout.subtrees": 0, "model.depth": 5, "model.hidden": 96}
        return [
            Family("gin with subtrees", "default_graph", choices=_POOLING),
            trees("trees"),
            trees("trees without edges", {"data.graph_features": "none"}, uses_edges=False),
            trees("trees without subtrees", {"data.graph_features": "structure"}),
            Family("gin, deep", "default_graph", deep, _POOLING),
            Family("grahies", "grahies_graph"),
        ]
