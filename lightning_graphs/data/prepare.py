"""The steps that every graph takes: reading, tidying its edges, scaling its features and splitting its nodes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lightning_graphs.config.data import DataConfig
from lightning_graphs.data.benchmarks import SETS, read_benchmark
from lightning_graphs.data.edges import adjacency, edge_list
from lightning_graphs.data.matrices import cheaper_form, fit_scaling, scale
from lightning_graphs.data.raw import RawGraph
from lightning_graphs.data.splits import choose_splits
from lightning_graphs.data.synthetic import generate
from lightning_graphs.errors import UserError


def prepare(config: DataConfig, given: object | None = None, encoding: Mapping[str, Any] | None = None) -> RawGraph:
    """All of `load_data` that needs no torch."""
    source = config.source() if given is None else "pyg"
    if source is None:
        raise UserError("No graph is named. Set data.name (cora, synthetic, ...), or data.nodes and data.edges.")
    if problems := config.problems() or config.unused_by(source):
        raise UserError("\n".join(problems))
    graph = _read(source, config, given)
    benchmark = SETS[graph.name] if source == "benchmark" else None

    links = adjacency(graph.edges, graph.weights, graph.num_nodes, bool(config.directed))
    graph.edges, graph.weights = edge_list(links), None if graph.weights is None else links.data

    if encoding is None:
        _require_classes(graph)
        graph.splits = choose_splits(graph, config, benchmark.per_class_splits if benchmark else 0)
        method = config.normalize or (benchmark.normalize if benchmark else "none")
        graph.encoding["scaling"] = fit_scaling(graph.x, method)
    else:
        graph.splits, graph.encoding = [], dict(encoding)
    graph.x = cheaper_form(scale(graph.x, graph.encoding["scaling"]))
    return graph


def _read(source: str, config: DataConfig, given: object) -> RawGraph:
    if source == "benchmark":
        return read_benchmark(str(config.name), config)
    if source == "synthetic":
        return generate(config)
    from lightning_graphs.data import pyg

    return pyg.read_dataset(str(config.name), config) if source == "import" else pyg.from_pyg(given)


def _require_classes(graph: RawGraph) -> None:
    known = graph.y[graph.labelled]
    if not len(known):
        raise UserError(f"{graph.name} has no labelled node. Give some nodes of each class a label.")
    if known.ndim == 1 and np.ptp(known) == 0:
        raise UserError(f"{graph.name} has a single class, {graph.class_names[known[0]]}. Label at least two.")
