"""The one rule for self-loops, repeated edges and direction."""

import numpy as np
from scipy import sparse


def adjacency(edges: np.ndarray, weights: np.ndarray | None, num_nodes: int, directed: bool) -> sparse.csr_array:
    """Source by target, with sorted indices and no self-loops.

    Repeats of an edge become one, whose weight is their sum. An undirected edge that is listed in both directions
    takes the larger of the two, so that listing it once or both ways gives the same graph.
    """
    keep = edges[0] != edges[1]
    values = np.ones(keep.sum(), dtype=bool) if weights is None else weights[keep].astype(np.float32)
    sources, targets = (side[keep].astype(np.int32, copy=False) for side in edges)
    matrix = sparse.coo_array((values, (sources, targets)), shape=(num_nodes, num_nodes)).tocsr()
    matrix.eliminate_zeros()
    return matrix if directed else matrix.maximum(matrix.T.tocsr())


def edge_list(matrix: sparse.csr_array) -> np.ndarray:
    """int64 [2, edges], in the matrix's order."""
    return np.stack(matrix.tocoo(copy=False).coords, dtype=np.int64)
