"""The archive of ogbn-arxiv (Hu et al. 2020): gzipped CSV files in a zip."""

import gzip
import zipfile
from pathlib import Path

import numpy as np

from lightning_graphs.data.arrays import graph_from_arrays
from lightning_graphs.data.raw import Parts, RawGraph
from lightning_graphs.data.reading import reading


def read_arxiv(path: Path) -> RawGraph:
    with reading(path, "the archive of ogbn-arxiv"), zipfile.ZipFile(path) as archive:

        def table(name: str, dtype: type = np.int64) -> np.ndarray:
            with archive.open(f"arxiv/{name}.csv.gz") as member, gzip.open(member, "rt", encoding="utf-8") as text:
                return np.loadtxt(text, dtype=dtype, delimiter=",", ndmin=2)

        x, edges, labels = table("raw/node-feat", np.float32), table("raw/edge"), table("raw/node-label")
        graph = graph_from_arrays("ogbn-arxiv", x, edges.T, labels)
        graph.splits = [Parts(*(table(f"split/time/{part}").ravel() for part in ("train", "valid", "test")))]
    return graph
