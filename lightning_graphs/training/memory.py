"""Says before training that a step cannot fit. A step on two small graphs shows what each further node costs."""

import weakref
from typing import Any

import numpy as np
import psutil
import pytorch_lightning as pl
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from lightning_graphs.config import Config, override
from lightning_graphs.data.datamodule import GraphDataModule, features_of
from lightning_graphs.data.node_data import NodeData
from lightning_graphs.errors import UserError
from lightning_graphs.models import NodeModel
from lightning_graphs.ops import Graph
from lightning_graphs.training.assembly import model_for

_TRIAL_NODES = (256, 512)
# GRAHIES holds about this many matrices of nodes by clusters, and of clusters by clusters, in a step.
_ASSIGNMENTS, _COARSE_GRAPHS = 5, 10


def require_room(config: Config, model: NodeModel, source: GraphDataModule, trainer: pl.Trainer) -> None:
    data, device = source.data, trainer.strategy.root_device
    batches, sharing = config.data.batch_size is not None, 1 if device.type == "cuda" else trainer.num_devices
    free, clusters = _free_bytes(device), max(model.counts, default=0)
    # A generous bound, which spares most runs the trial. Dense modules from other libraries come near it.
    width = 16 * max(parameter.shape[-1:].numel() for parameter in model.parameters()) * ((model.hops or 4) + 1)
    edges = data.edge_index.shape[1]
    if (
        sharing * 4 * (data.num_nodes * (2 * data.num_features + 16 * clusters) + (data.num_nodes + edges) * width)
        < free
    ):
        return

    def size(nodes: float, training: bool) -> float:
        assignments = 4 * clusters * (_ASSIGNMENTS * nodes + _COARSE_GRAPHS * clusters)
        return (sharing if training else 1) * (assignments + nodes * bytes_a_node(config, data, training))

    nodes = source.batch_nodes(trainer.world_size)
    needed = size(nodes, training=True) if batches else max(size(nodes, True), size(data.num_nodes, False))
    if needed <= free:
        return
    ways = ["Lower data.batch_size." if batches else "Train in mini-batches: data.batch_size=1024."]
    if config.data.parts is not None:
        ways.append("Or raise data.parts.")
    elif (model.hops or 0) > 3:
        parts = max(32, data.num_nodes // 2000)
        ways = [f"Train on subgraphs, since {model.hops} hops reach far: data.parts={parts} data.batch_size=16."]
    elif batches:
        ways.append("Or lower data.fanout.")
    if clusters > 1000:
        ways.append(
            f"The {clusters:,} clusters take room too: give fewer, as in model.clusters={_few(len(model.counts))}."
        )
    raise UserError(
        f"A {'step' if batches else 'full-batch step'} on {data.name} needs about {needed / 1e9:,.1f} GB of memory, "
        f"and {free / 1e9:,.1f} GB is free{' on the GPU' * (device.type == 'cuda')}. {' '.join(ways)}"
    )


def _few(levels: int) -> str:
    return str([16 * 4**level for level in range(levels, 0, -1)]).replace(" ", "")


def _free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device)
    return psutil.virtual_memory().available


def bytes_a_node(config: Config, data: NodeData, training: bool) -> float:
    """What a pass holds at its peak for each node and its edges, apart from what depends on the number of clusters."""
    with torch.random.fork_rng(devices=[]):
        small, large = (_peak(config, data, nodes, training) for nodes in _TRIAL_NODES)
    return (large - small) / (_TRIAL_NODES[1] - _TRIAL_NODES[0])


def _peak(config: Config, data: NodeData, nodes: int, training: bool) -> int:
    if (levels := config.model.levels or 1) > 1:
        few = {"model.clusters": list(range(levels, 1, -1)), "model.top_k": 1, "model.coarsening": "coupled"}
        config = override(config, few)
    model = model_for(config, data.num_features, data.num_classes, nodes).train(training)
    rng = np.random.default_rng(0)
    edges = torch.from_numpy(rng.integers(nodes, size=(2, nodes * data.edge_index.shape[1] // data.num_nodes)))
    with _Tally() as tally, torch.set_grad_enabled(training):
        x = features_of(data)[torch.from_numpy(rng.integers(data.num_nodes, size=nodes))]
        graph, scored = Graph.from_edge_index(edges, nodes), nodes * len(data.splits[0].train) // data.num_nodes + 1
        if training and model.hops is None:
            output = model.run_for(x, graph, torch.arange(min(scored, nodes)))
        else:
            output = model(x, graph, logits_only=training)
        if training:
            torch.stack([output.logits.square().sum(), *output.losses.values()]).sum().backward()
    return tally.peak


class _Tally(TorchDispatchMode):
    """The most bytes that tensors made in the block held at once."""

    def __init__(self) -> None:
        super().__init__()
        self.peak = 0
        self._storages: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        self._storages |= _storages_of(result) - _storages_of((args, kwargs))
        self.peak = max(self.peak, sum(storage.nbytes() for storage in self._storages))
        return result


def _storages_of(values: Any) -> set[torch.UntypedStorage]:
    tensors = (value for value in tree_leaves(values) if isinstance(value, torch.Tensor))
    return {tensor.untyped_storage() for tensor in tensors if tensor.layout == torch.strided}
