"""How rank 0's data reaches the other ranks: one file on each machine, which all of its ranks map into memory."""

import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist

from lightning_graphs.data.node_data import NodeData, Split, mapped_features
from lightning_graphs.errors import UserError
from lightning_graphs.training import ranks

_BYTES_AT_ONCE = 2**26
_NEEDED = ("name", "x", "mapped_from", "edge_index", "edge_weight", "y", "class_names")


def share_data(data: NodeData | None) -> NodeData:
    """Every rank calls this, and rank 0 with the `data`. What they get is enough to train on."""
    with tempfile.TemporaryDirectory(prefix="lightning_graphs-", ignore_cleanup_errors=True) as folder:
        path = Path(folder, "graph.pt")
        if data is not None:
            _write(data, path)
        if ranks.here.machines > 1:
            _copy_to_machines(path)
        paths: list[Any] = [None] * ranks.here.size
        dist.all_gather_object(paths, path)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
            values = torch.load(paths[ranks.here.rank - ranks.here.local_rank], mmap=True, weights_only=True)
        # A mapping outlasts its file, so not even a killed job leaves one behind once all have opened it.
        dist.all_reduce(torch.zeros(1))
    if values["mapped_from"] is not None:
        values["x"] = mapped_features(values["mapped_from"])
    shared = NodeData(**values | {"splits": [Split(**split) for split in values["splits"]]})
    if data is not None:
        # Rank 0 gives up its own copies.
        data.edge_index.set_(shared.edge_index)  # type: ignore[call-overload]
        if data.x.layout == torch.strided and data.mapped_from is None:
            data.x.set_(shared.x)  # type: ignore[call-overload]
    return shared


def _write(data: NodeData, path: Path) -> None:
    state = data.__getstate__()
    values = {name: state[name] for name in _NEEDED} | {"splits": [vars(split) for split in data.splits]}
    try:
        torch.save(values, path)
    except (OSError, RuntimeError) as error:
        raise UserError(
            f"Cannot write the graph for other ranks to {path.parents[1]}. Set TMPDIR to a folder with room. {error}"
        ) from None


def _copy_to_machines(path: Path) -> None:
    """Rank 0's file, to the `path` of each other machine's first rank."""
    sends, keeps = ranks.here.rank == 0, ranks.here.rank > 0 and ranks.here.local_rank == 0
    size = ranks.from_first(path.stat().st_size if sends else None)
    with path.open("rb" if sends else "wb") as file:
        for start in range(0, size, _BYTES_AT_ONCE):
            piece = np.empty(min(_BYTES_AT_ONCE, size - start), np.uint8)
            if sends:
                piece.data[:] = file.read(len(piece))
            dist.broadcast(torch.from_numpy(piece), 0)
            if keeps:
                file.write(piece.data)
