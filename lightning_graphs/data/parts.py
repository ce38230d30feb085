"""A graph cut into parts of equal size with few edges between them, by METIS (Karypis and Kumar 1998)."""

import numpy as np
import pymetis
from scipy import sparse

from lightning_graphs.data.limits import require_memory
from lightning_graphs.ops import Graph

_BYTES_AN_EDGE = 100  # METIS keeps a series of ever coarser graphs, with 64-bit indices and weights.


def cut_into_parts(graph: Graph, count: int) -> np.ndarray:
    """Each node's part. Neither the edges' directions nor their weights count."""
    pattern = graph.edges.pattern
    entries = len(pattern.indices)
    require_memory(_BYTES_AN_EDGE * entries, "Cutting the graph into parts", "Remove data.parts, to sample neighbours.")
    links = sparse.csr_array((np.ones(entries, bool), pattern.indices.numpy(), pattern.indptr.numpy()), pattern.shape)
    links = links + links.T
    adjacency = pymetis.CSRAdjacency(
        *(part.astype(pymetis.zero_copy_dtype()) for part in (links.indptr, links.indices))
    )
    # The k-way scheme can leave parts empty where they are small.
    recursive = graph.num_nodes < 30 * count
    cut = pymetis.part_graph(count, adjacency, recursive=recursive, options=pymetis.Options(seed=0))
    return np.asarray(cut.vertex_part, np.int32)
