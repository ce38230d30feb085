"""Feature matrices: their scaling, and the choice between the sparse and the dense form."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from lightning_graphs.data.limits import require_memory
from lightning_graphs.data.raw import Matrix

SPARSE_DENSITY = 0.25


def is_mostly_zero(x: Matrix) -> bool:
    filled = np.count_nonzero(x) if isinstance(x, np.ndarray) else x.count_nonzero()
    return filled <= SPARSE_DENSITY * x.shape[0] * x.shape[1]


def cheaper_form(x: Matrix) -> Matrix:
    """float32, and sparse where at most a quarter of the entries are non-zero."""
    if not is_mostly_zero(x):
        return dense(x)
    matrix = sparse.csr_array(x, dtype=np.float32, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def dense(x: Matrix) -> np.ndarray:
    if not isinstance(x, np.ndarray):
        rows, columns = x.shape
        require_memory(4 * rows * columns, f"A dense {rows:,} x {columns:,} feature matrix", "Use fewer features.")
        x = x.astype(np.float32, copy=False).toarray()
    return np.require(x, np.float32, ["C", "W"])


def fit_scaling(x: Matrix, method: str) -> dict[str, Any]:
    """What `scale` needs, in a form that can be saved with a model."""
    if method != "standardize":
        return {"method": method}
    x = dense(x)
    spread = x.std(axis=0, dtype=np.float64)
    mean = x.mean(axis=0, dtype=np.float64)
    return {"method": method, "mean": mean.tolist(), "spread": np.where(spread > 0, spread, 1).tolist()}


def scale(x: Matrix, scaling: Mapping[str, Any]) -> Matrix:
    match scaling["method"]:
        case "binary":
            return (x > 0).astype(np.float32)
        case "rows":
            totals = abs(x).sum(axis=1, dtype=np.float32)
            totals[totals == 0] = 1
            if isinstance(x, np.ndarray):
                return x / totals[:, None]
            return sparse.csr_array((x.data / np.repeat(totals, np.diff(x.indptr)), x.indices, x.indptr), x.shape)
        case "standardize":
            return (dense(x) - np.array(scaling["mean"], np.float32)) / np.array(scaling["spread"], np.float32)
    return x
