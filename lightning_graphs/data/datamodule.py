"""How a graph reaches the Trainer."""

from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

import pytorch_lightning as pl
import torch
from torch import Tensor

from lightning_graphs.config.data import DataConfig
from lightning_graphs.data.load import load_data
from lightning_graphs.data.node_data import NodeData
from lightning_graphs.ops import Graph, Matrix, SparseMatrix


class Batch:
    """A model's input, and the labels of the nodes to score. Not a dataclass, which Lightning would copy each step."""

    def __init__(self, x: Matrix, graph: Graph, y: Tensor, rows: Tensor | None = None) -> None:
        self.x, self.graph, self.y = x, graph, y
        # The rows of the logits that `y` belongs to. None: all of them, in order.
        self.rows = rows


class _Inputs:
    """One data set's batches, on each device that has asked for them. All runs on that data share them."""

    def __init__(self, data: NodeData) -> None:
        x = data.x if data.x.layout == torch.strided else SparseMatrix.from_tensor(data.x)
        self.whole = Batch(x, Graph.from_edge_index(data.edge_index, data.num_nodes, data.edge_weight), data.y)
        self._cut_for: Any = None
        self._parts: dict[str, Batch] = {}
        self._copies: WeakKeyDictionary[Graph, dict[Any, tuple[Matrix, Graph]]] = WeakKeyDictionary()
        self._moved: WeakKeyDictionary[Batch, dict[Any, Batch]] = WeakKeyDictionary()

    def part(self, name: str, nodes: Tensor, split: int, hops: int | None) -> Batch:
        """The batch that scores `nodes`: only what they can see in `hops` hops, or with None the whole graph."""
        if self._cut_for != (split, hops):
            self._cut_for, self._parts = (split, hops), {}
        if name not in self._parts:
            x, graph, y = self.whole.x, self.whole.graph, self.whole.y[nodes]
            if hops is None:
                self._parts[name] = Batch(x, graph, y, nodes)
            else:
                graph, seen = graph.around(nodes, hops)
                self._parts[name] = Batch(x[seen], graph, y)
        return self._parts[name]

    def moved(self, batch: Batch, device: torch.device, dtype: torch.dtype) -> Batch:
        if (batch.x.device, batch.x.dtype) == (device, dtype):
            return batch
        moved = self._moved.setdefault(batch, {})
        if (device, dtype) not in moved:
            with torch.inference_mode(False):
                copies = self._copies.setdefault(batch.graph, {})
                if (device, dtype) not in copies:
                    copies[device, dtype] = batch.x.to(device, dtype), batch.graph.to(device, dtype)
                rows = None if batch.rows is None else batch.rows.to(device)
                moved[device, dtype] = Batch(*copies[device, dtype], batch.y.to(device), rows)
        return moved[device, dtype]


_INPUTS: WeakKeyDictionary[NodeData, _Inputs] = WeakKeyDictionary()


def _inputs(data: NodeData) -> _Inputs:
    if data not in _INPUTS:
        _INPUTS[data] = _Inputs(data)
    return _INPUTS[data]


def whole_graph(data: NodeData, device: torch.device | None = None, dtype: torch.dtype = torch.float32) -> Batch:
    """All of `data`, in the form that models run fastest on."""
    return _inputs(data).moved(_inputs(data).whole, device or torch.device("cpu"), dtype)


class _OneBatch:
    """A loader with none of `DataLoader`'s cost for each epoch, and none of its draws from the random state."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch

    def __iter__(self) -> Iterator[Batch]:
        yield self.batch

    def __len__(self) -> int:
        return 1


class GraphDataModule(pl.LightningDataModule):
    """Full-batch loaders for one split of any data set, as in `GraphDataModule(DataConfig(name="cora"))`.

    With `hops`, a model's own, each loader holds only the nodes that its part of the split can see.
    """

    def __init__(self, data: NodeData | DataConfig, split: int = 0, hops: int | None = None) -> None:
        super().__init__()
        self.data = load_data(data) if isinstance(data, DataConfig) else data
        self.split, self.hops = split, hops

    def batch(self, part: str) -> Batch:
        """The batch of `train`, `val` or `test`."""
        return _inputs(self.data).part(part, getattr(self.data.splits[self.split], part), self.split, self.hops)

    def train_dataloader(self) -> _OneBatch:
        return _OneBatch(self.batch("train"))

    def val_dataloader(self) -> _OneBatch:
        return _OneBatch(self.batch("val"))

    def test_dataloader(self) -> _OneBatch:
        return _OneBatch(self.batch("test"))

    def predict_dataloader(self) -> _OneBatch:
        return _OneBatch(whole_graph(self.data))

    def transfer_batch_to_device(self, batch: Batch, device: torch.device, dataloader_idx: int) -> Batch:
        dtype = self.trainer.lightning_module.dtype if self.trainer else torch.float32
        return _inputs(self.data).moved(batch, device, dtype)  # type: ignore[arg-type]
