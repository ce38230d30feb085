"""What compiling the kernels adds to a first run: a short `fit` with empty kernel caches, less the same again."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.harness.cells import MAIN_MODELS
from benchmarks.harness.report import met, table

TARGET_SECONDS = 20


def _fit_seconds(settings: Sequence[str], caches: str) -> float:
    environment = os.environ | {"NUMBA_CACHE_DIR": f"{caches}/numba", "TRITON_CACHE_DIR": f"{caches}/triton"}
    with tempfile.TemporaryDirectory() as folder:  # A new store each time, so that both runs pay to create one.
        store = f"tracking.uri=sqlite:///{Path(folder, 'mlflow.db')}"
        started = time.perf_counter()
        command = [sys.executable, "-m", "lightning_graphs.fit", *settings, "trainer.max_epochs=3", store]
        finished = subprocess.run(command, env=environment, capture_output=True, text=True)
        if finished.returncode:
            sys.exit(finished.stderr)
        return time.perf_counter() - started


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=MAIN_MODELS, help="configs; each starts from empty caches")
    parser.add_argument("--graph", default="cora", help="a `data.name`")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    arguments = parser.parse_args(argv)
    rows = []
    for model in arguments.models:
        settings = ["--config", model, f"data.name={arguments.graph}", f"trainer.accelerator={arguments.device}"]
        with tempfile.TemporaryDirectory() as caches:
            first, second = _fit_seconds(settings, caches), _fit_seconds(settings, caches)
        verdict = f"{first - second:.1f}, {met(first - second < TARGET_SECONDS)} {TARGET_SECONDS}"
        rows.append([model, f"{first:.1f}", f"{second:.1f}", verdict])
        print(", ".join(rows[-1]), file=sys.stderr, flush=True)
    print(table(["model", "first run, s", "second run, s", "compilation, s"], rows))


if __name__ == "__main__":
    main()
