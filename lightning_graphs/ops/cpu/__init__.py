"""The primitives' Numba kernels, behind the functions that `ops.fused` expects of a device."""

from lightning_graphs.ops.cpu.attention import attend, attend_backward
from lightning_graphs.ops.cpu.clusters import (
    assign,
    assign_backward,
    project,
    project_backward,
    unit_rows,
    unit_rows_backward,
)
from lightning_graphs.ops.cpu.dense import linear, pool
from lightning_graphs.ops.cpu.hops import finish, hop, unfinish
from lightning_graphs.ops.cpu.loss import score

__all__ = [
    "assign",
    "assign_backward",
    "attend",
    "attend_backward",
    "finish",
    "hop",
    "linear",
    "pool",
    "project",
    "project_backward",
    "score",
    "unfinish",
    "unit_rows",
    "unit_rows_backward",
]
