"""A graph cut into parts of equal size with few edges between them, by METIS (Karypis and Kumar 1998)."""

import numpy as np
import pymetis
import torch
from scipy import sparse
from torch import Tensor

from lightning_graphs.data.limits import require_memory
from lightning_graphs.ops import Graph

_BYTES_AN_EDGE = 100  # METIS keeps a series of ever coarser graphs, with 64-bit indices and weights.
# About as many nodes as have their states in a core's own cache.
_NODES_A_PART = 1024
# Past this, cutting takes longer than the first many epochs gain.
_MOST_EDGES_TO_ORDER = 2**23


def locality_keys(graph: Graph) -> Tensor:
    """Sorted by these, linked nodes are near each other: hops gather from the cache, and threads share few rows.

    Within a part they go by degree, since rows of one length in a run keep the kernels' inner loops predictable.
    """
    keys = -graph.edges.pattern.indptr.diff().long()
    if graph.num_nodes < 2 * _NODES_A_PART or len(graph.edges.values) > _MOST_EDGES_TO_ORDER:
        return keys
    count = min(2 ** (graph.num_nodes // _NODES_A_PART).bit_length(), 256)
    return torch.from_numpy(cut_into_parts(graph, count, nested=True)).long() * 2**32 + keys


def cut_into_parts(graph: Graph, count: int, nested: bool = False) -> np.ndarray:
    """Each node's part. Neither the edges' directions nor their weights count.

    `nested` halves the graph again and again, so that a run of parts is a good cut too.
    """
    pattern = graph.edges.pattern
    entries = len(pattern.indices)
    require_memory(_BYTES_AN_EDGE * entries, "Cutting the graph into parts", "Remove data.parts, to sample neighbours.")
    links = sparse.csr_array((np.ones(entries, bool), pattern.indices.numpy(), pattern.indptr.numpy()), pattern.shape)
    links = links + links.T
    adjacency = pymetis.CSRAdjacency(
        *(part.astype(pymetis.zero_copy_dtype()) for part in (links.indptr, links.indices))
    )
    # The k-way scheme can leave parts empty where they are small.
    recursive = nested or graph.num_nodes < 30 * count
    cut = pymetis.part_graph(count, adjacency, recursive=recursive, options=pymetis.Options(seed=0))
    return np.asarray(cut.vertex_part, np.int32)
