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
from lightning_graphs.models import NodeModel, Output
from lightning_graphs.ops import Graph
from lightning_graphs.training.assembly import model_for
from lightning_graphs.training.consistency import drop_nodes

# With more hops than this, sampled neighbourhoods take in most of a graph.
DEEP_HOPS = 3
_TRIAL_NODES = (256, 512)
# A full-batch run also holds validation's part of the graph, and memory that is free but in pieces. Measured runs took
# at least this many times their step.
_BESIDE_A_STEP = 1.3
# GRAHIES holds about this many matrices of nodes by clusters, and of clusters by clusters, in a step.
_ASSIGNMENTS, _COARSE_GRAPHS = 5, 10


def require_room(config: Config, model: NodeModel, source: GraphDataModule, trainer: pl.Trainer) -> None:
    data, device = source.data, trainer.strategy.root_device
    batches, sharing = config.data.batch_size is not None, 1 if device.type == "cuda" else trainer.num_devices
    free, clusters = _free_bytes(device), max(model.counts, default=0)
    if sharing * (config.loss.consistency_passes or 1) * _upper_bound(model, data) < free:
        return

    def for_clusters(nodes: float) -> float:
        return 4 * clusters * (_ASSIGNMENTS * nodes + _COARSE_GRAPHS * clusters)

    nodes = source.batch_nodes(trainer.world_size)
    needed = step = sharing * (for_clusters(nodes) + nodes * bytes_a_node(config, data, training=True))
    if not batches:  # The run ends with a pass over the whole graph.
        needed = _BESIDE_A_STEP * max(needed, data.num_nodes * bytes_a_node(config, data, training=False))
    if not batches and device.type == "cuda":
        needed += (data.x if data.x.layout == torch.strided else data.x.values()).nbytes
    if needed <= free:
        return
    way_out = _smaller_step(config, model, data)
    if sharing * for_clusters(nodes) > step / 2:
        few = ",".join(str(16 * 4**level) for level in range(len(model.counts), 0, -1))
        fewer = f"Most of it is for {clusters:,} clusters. Give fewer, as in model.clusters=[{few}]."
        way_out = f"{fewer} {way_out}" if clusters > 16 * 4 ** len(model.counts) else way_out
    raise UserError(
        f"A {'step' if batches else 'full-batch step'} on {data.name} needs about {needed / 1e9:,.1f} GB of memory, "
        f"and {free / 1e9:,.1f} GB is free{' on the GPU' * (device.type == 'cuda')}. {way_out}"
    )


def _upper_bound(model: NodeModel, data: NodeData) -> int:
    """Spares most runs the trial. It allows for a model that keeps several vectors for each node and edge, each hop."""
    width = max(parameter.shape[-1:].numel() for parameter in model.parameters()) * ((model.hops or 8) + 1)
    vectors = 8 * data.num_nodes + 3 * data.edge_index.shape[1]
    return 4 * (vectors * width + data.num_nodes * (2 * data.num_features + 16 * max(model.counts, default=0)))


def _smaller_step(config: Config, model: NodeModel, data: NodeData) -> str:
    if model.batch_hops is None:
        return "This model cannot train in mini-batches. Lower model.hidden, or choose another."
    if config.data.parts is not None:
        return "For a smaller step, lower data.batch_size or raise data.parts."
    if (model.hops or 0) > DEEP_HOPS:
        parts = max(32, data.num_nodes // 2000)
        return f"Train on subgraphs, since {model.hops} hops reach far: data.parts={parts} data.batch_size=16."
    if config.data.batch_size is not None:
        return "For a smaller step, lower data.batch_size or data.fanout."
    return "Train in mini-batches: data.batch_size=1024."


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
    # The features are in memory already.
    x = features_of(data)[torch.from_numpy(rng.integers(data.num_nodes, size=nodes))]
    with _Tally() as tally, torch.set_grad_enabled(training):
        graph, scored = Graph.from_edge_index(edges, nodes), nodes * len(data.splits[0].train) // data.num_nodes + 1
        if not training:
            model(x, graph)
            return tally.peak
        rows = torch.arange(min(scored, nodes))
        if config.loss.consistency:
            noisy = (drop_nodes(x, config.loss.node_dropout or 0) for _ in range(config.loss.consistency_passes or 1))
            output = Output(torch.cat([model(each, graph, logits_only=True).logits for each in noisy]))
        elif model.hops is None:
            output = model.run_for(x, graph, rows)
        else:
            near, seen = graph.around(rows, model.hops)
            output = model(x[seen], near, logits_only=True)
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
