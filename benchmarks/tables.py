"""Time and peak memory of loading a large graph from Parquet and from CSV.

Each format is loaded by a fresh process, and the time includes its imports. The nodes have text ids, eight columns
of numbers (one with gaps), a category, a date and a label. The edges are random, and weighted.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


def write(folder: Path, num_nodes: int, num_edges: int) -> None:
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv, parquet

    rng = np.random.default_rng(0)
    ids = pa.array([f"user-{number}" for number in rng.permutation(num_nodes)])
    nodes = {f"x{k}": rng.normal(size=num_nodes).round(5) for k in range(7)}
    nodes |= {
        "id": ids,
        "x7": pa.array(rng.normal(size=num_nodes).round(5), mask=rng.random(num_nodes) < 0.1),
        "city": pa.array([f"city {number}" for number in range(200)]).take(rng.integers(200, size=num_nodes)),
        "joined": np.datetime64("2015-01-01") + rng.integers(3_000, size=num_nodes),
        "label": pa.array(list("abcde")).take(rng.integers(5, size=num_nodes)),
    }
    edges = {end: ids.take(rng.integers(num_nodes, size=num_edges)) for end in ("source", "target")}
    edges["weight"] = rng.random(num_edges).round(3)
    for name, columns in (("nodes", nodes), ("edges", edges)):
        parquet.write_table(pa.table(columns), folder / f"{name}.parquet")
        csv.write_csv(pa.table(columns), folder / f"{name}.csv")


def load(folder: Path, ending: str) -> str:
    start = time.perf_counter()
    from lightning_graphs.config.data import DataConfig
    from lightning_graphs.data.load import load_data

    data = load_data(DataConfig(nodes=f"{folder}/nodes.{ending}", edges=f"{folder}/edges.{ending}"))
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return (
        f"{ending}: {seconds:.1f} s ({time.process_time():.1f} s of CPU), {peak / 1e9:.2f} GB at peak; "
        f"{data.num_nodes:,} nodes, {data.edge_index.shape[1] // 2:,} edges, {data.num_features} features"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1_000_000)
    parser.add_argument("--edges", type=int, default=10_000_000)
    arguments = parser.parse_args()
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, pool:
        pool.submit(write, Path(folder), arguments.nodes, arguments.edges).result()
        for ending in ("parquet", "csv"):
            print(pool.submit(load, Path(folder), ending).result(), flush=True)


if __name__ == "__main__":
    main()
