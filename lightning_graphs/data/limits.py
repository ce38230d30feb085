"""Quick refusals of graphs that are too large."""

import psutil

from lightning_graphs.errors import UserError

MAX_NODES = 50_000_000
MAX_EDGES = 1_000_000_000  # stored both ways, they still fit 32-bit indices


def require_size(what: str, nodes: int = 0, edges: int = 0) -> None:
    for count, limit, unit in ((nodes, MAX_NODES, "nodes"), (edges, MAX_EDGES, "edges")):
        if count > limit:
            raise UserError(f"{what} has {count:,} {unit}, and the limit is {limit:,}. Use a part of the graph.")


def require_memory(size: float, what: str, way_out: str) -> None:
    available = psutil.virtual_memory().available
    if size > available:
        raise UserError(
            f"{what} needs about {size / 1e9:,.1f} GB of memory, and {available / 1e9:,.1f} GB is free. {way_out}"
        )
