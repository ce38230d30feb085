"""Many graphs with a row for each, in the form that every source gives and training takes."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import Tensor

from lightning_graphs.data.node_data import as_array, as_tensor
from lightning_graphs.data.tables.columns import Block, concatenate
from lightning_graphs.data.task_data import TaskData

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, kw_only=True)
class GraphData(TaskData):
    """Whole graphs as the items. They are stored as one graph, in which each one's nodes are consecutive."""

    x: Tensor  # float32 [nodes, features], dense or sparse CSR
    ptr: Tensor  # int64 [graphs + 1]: where each graph's nodes start
    edge_index: Tensor  # int64 [2, edges], sorted by target; an undirected edge is there both ways
    edge_weight: Tensor | None = None  # float32 [edges]
    edge_attr: Tensor | None = None  # float32 [edges, edge features]
    graph_x: Tensor | None = None  # float32 [graphs, graph features]
    # See `GraphBatch`.
    node_colours: Tensor
    edge_colours: Tensor | None = None
    # Features that `with_structure` adds. Nodes with no features have theirs in `x` already.
    node_structure: Block | None = None
    graph_structure: Block | None = None

    # The user's names, as text. None means 0, 1, 2, ...; for nodes, within each graph.
    graph_ids: np.ndarray | None = None
    node_ids: np.ndarray | None = None
    smiles: np.ndarray | None = None
    feature_names: list[str] = field(default_factory=list)
    graph_feature_names: list[str] = field(default_factory=list)
    graph_cells: dict[str, Any] = field(default_factory=dict)  # the graph table's columns, which explanations quote

    @property
    def num_graphs(self) -> int:
        return len(self.ptr) - 1

    @property
    def num_nodes(self) -> int:
        return self.x.shape[0]

    @cached_property
    def batch(self) -> Tensor:
        """Each node's graph."""
        return torch.repeat_interleave(self.ptr.diff())

    @cached_property
    def ids(self) -> "pd.Index":
        import pandas as pd

        return pd.Index(np.arange(self.num_graphs) if self.graph_ids is None else self.graph_ids).astype("string")

    def node_ids_of(self, graph: int) -> list[str]:
        first, last = self.ptr[graph : graph + 2].tolist()
        return list(map(str, range(last - first) if self.node_ids is None else self.node_ids[first:last]))

    @cached_property
    def with_structure(self) -> "GraphData":
        """With each node's degree, triangles and so on after its features, and each graph's size and shape."""
        data = replace(self, node_structure=None, graph_structure=None)
        if self.node_structure is not None:
            x, names = concatenate([Block(as_array(self.x), self.feature_names), self.node_structure])
            data = replace(data, x=as_tensor(x), feature_names=names)
        if self.graph_structure is not None:
            own = [] if self.graph_x is None else [Block(self.graph_x.numpy(), self.graph_feature_names)]
            x, names = concatenate([*own, self.graph_structure])
            data = replace(data, graph_x=as_tensor(x), graph_feature_names=names)
        return data

    @property
    def without_structure(self) -> "GraphData":
        """With no feature that comes from the edges. Nodes that have no other can still be counted."""
        data = replace(self, node_structure=None, graph_structure=None, edge_attr=None)
        if self.node_structure is not None:
            return data
        return replace(data, x=torch.ones(self.num_nodes, 1, dtype=torch.float32), feature_names=["nodes"])

    @property
    def sizes(self) -> dict[str, Any]:
        return {
            "in_channels": self.x.shape[1],
            "edge_channels": 0 if self.edge_attr is None else self.edge_attr.shape[1],
            "graph_channels": 0 if self.graph_x is None else self.graph_x.shape[1],
            "mean_nodes": round(self.num_nodes / self.num_graphs),
        }

    @property
    def size_text(self) -> str:
        counts = f"{self.num_graphs} graphs, {self.num_nodes} nodes, {self.edge_index.shape[1]} edges"
        return f"{counts}, {self.x.shape[1]} features"

    def for_other_ranks(self) -> Self:
        return replace(super().for_other_ranks(), graph_ids=None, node_ids=None, smiles=None, graph_cells={})

    def contents(self) -> Iterator[Tensor | str]:
        x = self.x
        yield repr((tuple(x.shape), self.target.names, None if self.graph_ids is None else self.graph_ids.tolist()))
        yield from [x] if x.layout == torch.strided else [x.crow_indices(), x.col_indices(), x.values()]
        parts = (self.ptr, self.edge_index, self.y, self.edge_weight, self.edge_attr, self.graph_x)
        yield from (part for part in parts if part is not None)
