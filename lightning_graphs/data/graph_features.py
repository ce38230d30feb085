"""Features that a node gets from its place in the graph. They need no labels and no fitting, so any graph has them."""

import dataclasses
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from lightning_graphs.config.fields import AUTO
from lightning_graphs.data.matrices import cheaper_form, dense
from lightning_graphs.data.node_data import NodeData, as_array, as_tensor
from lightning_graphs.data.scaling import scale
from lightning_graphs.ops.loops import compiled

# Columns under their names.
Columns = dict[str, np.ndarray]

# The values near which a network has a feature for a count, and for a share.
_COUNT_KNOTS = 2.0 ** np.arange(12)
_SHARE_KNOTS = np.linspace(0, 1, 9)
# Each is the neighbours' mean of the one before.
_MEANS = ("neighbours' mean", "two-hop mean", "three-hop mean", "four-hop mean")
_DAMPING, _PAGERANK_STEPS = 0.85, 20


class Neighbourhoods:
    """Sums and means over each node's neighbours, who are the sources of its incoming edges."""

    def __init__(self, edge_index: np.ndarray, num_nodes: int, edge_weight: np.ndarray | None = None) -> None:
        source, target = edge_index.astype(np.int32)
        weights = np.ones(len(source), np.float32) if edge_weight is None else edge_weight
        self.adjacency = sparse.csr_array((weights, (target, source)), shape=(num_nodes, num_nodes))
        self.degrees = np.diff(self.adjacency.indptr).astype(np.float32)

    @staticmethod
    def of(data: NodeData) -> "Neighbourhoods":
        """All runs on `data` share one."""
        weights = None if data.edge_weight is None else data.edge_weight.numpy()
        return data.cached("neighbourhoods", lambda: Neighbourhoods(data.edge_index.numpy(), data.num_nodes, weights))

    @cached_property
    def _inverse_totals(self) -> np.ndarray:
        totals = self.adjacency.sum(axis=1)
        return 1 / np.where(totals > 0, totals, 1)

    def sum(self, values: np.ndarray) -> np.ndarray:
        return self.adjacency @ values

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Weighted by the edges, and 0 for a node with no neighbours."""
        return (self.sum(values).T * self._inverse_totals).T

    def max(self, values: np.ndarray) -> np.ndarray:
        """Of one value for each node."""
        largest, linked = np.zeros_like(values), self.degrees > 0
        if linked.any():
            largest[linked] = np.maximum.reduceat(values[self.adjacency.indices], self.adjacency.indptr[:-1][linked])
        return largest

    @cached_property
    def clustering(self) -> np.ndarray:
        """The share of each node's pairs of neighbours that are linked, with edges read both ways."""
        links = (self.adjacency != 0).maximum(self.adjacency.T != 0).tocsr()
        degrees = np.diff(links.indptr).astype(np.int64)
        # Each edge is kept from its end of lower degree, so a hub costs no more than any node.
        order = np.argsort(degrees, kind="stable")
        upward = sparse.triu(links[order][:, order], 1, format="csr")
        triangles = np.zeros(len(order))
        triangles[order] = _count_triangles(upward.indptr.astype(np.int64), upward.indices.astype(np.int64))
        return (2 * triangles / np.maximum(degrees * (degrees - 1), 1)).astype(np.float32)

    @cached_property
    def counts(self) -> Columns:
        degrees = self.degrees
        return {
            "degree": degrees,
            "neighbours' typical degree": np.exp(self.mean(np.log(np.maximum(degrees, 1)))) * (degrees > 0),
            "neighbours' largest degree": self.max(degrees),
            "neighbours' total degree": self.mean(degrees) * degrees,
        }

    @cached_property
    def shares(self) -> Columns:
        return {"clustering": self.clustering, "neighbours' clustering": self.mean(self.clustering)}

    @cached_property
    def centralities(self) -> Columns:
        """How a node stands among its neighbours. PageRank is scaled so that its mean is about 1."""
        log_degrees, outgoing = np.log1p(self.degrees), self.adjacency.sum(axis=0)
        shares = 1 / np.where(outgoing > 0, outgoing, 1)
        rank = np.ones_like(self.degrees)
        for _ in range(_PAGERANK_STEPS):
            rank = 1 - _DAMPING + _DAMPING * self.sum(rank * shares)
        precise = log_degrees.astype(np.float64)
        variance = self.mean(precise**2) - self.mean(precise) ** 2
        return {
            "log PageRank": np.log(rank),
            "log PageRank for each edge": np.log(rank) - log_degrees,
            "log share of the neighbours' edges": np.log(self.sum(shares) + 0.01),
            "log neighbours' smallest degree": -self.max(-log_degrees),
            "spread of the neighbours' log degree": np.sqrt(variance.clip(0)),
        }

    def encoded_structure(self, nodes: np.ndarray | slice = slice(None)) -> Columns:
        """`counts` and `shares` for a network: a column for each knot, which fades to 0 at the next knots."""
        columns: Columns = {}
        for name, values in self.counts.items():
            # A total is about the square of the other counts.
            knots = _COUNT_KNOTS**1.5 if "total" in name else _COUNT_KNOTS
            hats = _hats(np.log(np.maximum(values[nodes], 1)), np.log(knots)) * (values[nodes] > 0)
            columns |= {f"{name} near {knot:,.0f}": hat for knot, hat in zip(knots, hats, strict=True)}
        for name, values in self.shares.items():
            hats = _hats(values[nodes], _SHARE_KNOTS)
            columns |= {f"{name} near {knot:.2g}": hat for knot, hat in zip(_SHARE_KNOTS, hats, strict=True)}
        return columns


def _hats(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    return np.stack([np.interp(values, knots, row).astype(np.float32) for row in np.eye(len(knots))])


@compiled
def _count_triangles(indptr: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """At each node of a graph whose edges all lead to higher numbers."""
    counts, marks = np.zeros(len(indptr) - 1), np.full(len(indptr) - 1, -1)
    for first in range(len(counts)):
        for edge in range(indptr[first], indptr[first + 1]):
            marks[indices[edge]] = first
        for edge in range(indptr[first], indptr[first + 1]):
            second = indices[edge]
            for onward in range(indptr[second], indptr[second + 1]):
                if marks[indices[onward]] == first:
                    counts[first] += 1
                    counts[second] += 1
                    counts[indices[onward]] += 1
    return counts


def feature_names(data: NodeData) -> list[str]:
    return data.feature_names or [f"feature {index}" for index in range(data.num_features)]


def rescaled(data: NodeData, scaling: dict[str, Any]) -> NodeData:
    """`data` with its features scaled once more."""
    return dataclasses.replace(data, x=as_tensor(cheaper_form(scale(as_array(data.x), scaling))))


def with_columns(data: NodeData, columns: np.ndarray, names: list[str]) -> NodeData:
    """`data` with further features, which come last."""
    x = as_array(data.x)
    if isinstance(x, np.ndarray):
        x = np.hstack([x, columns])
    else:
        x = sparse.hstack([x, sparse.csr_array(columns)], format="csr")
    return dataclasses.replace(data, x=as_tensor(x), feature_names=[*feature_names(data), *names])


def with_graph_features(data: NodeData, kind: str | None) -> NodeData:
    """`data` with the features that `data.graph_features` asks for."""
    if kind in (None, "none", AUTO):  # Where no labels settle `auto`, it adds nothing.
        return data
    neighbourhoods = Neighbourhoods.of(data)
    columns = neighbourhoods.encoded_structure() if kind in ("structure", "all") else {}
    if kind in ("neighbours", "all"):
        means = dense(as_array(data.x))
        for place in _MEANS:
            means = neighbourhoods.mean(means)
            columns |= {f"{place} of {name}": column for name, column in zip(feature_names(data), means.T, strict=True)}
    return with_columns(data, np.stack(list(columns.values()), 1, dtype=np.float32), list(columns))
