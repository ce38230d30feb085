"""Storing a run's MLflow model."""

import json
import logging
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import metadata
from pathlib import Path

import mlflow.pyfunc

from lightning_graphs.config.loading import SHIPPED_ROOT
from lightning_graphs.tracking.run import TrackedRun

MODEL_ARTIFACT = "model"
MODEL_FILES = f"{MODEL_ARTIFACT}/data/files"
_PINNED = ("mlflow", "numba", "numpy", "pandas", "pyarrow", "torch")


@contextmanager
def writing_model(run: TrackedRun, loader_module: str) -> Iterator[Path]:
    """A folder to fill, which the `_load_pyfunc` of `loader_module` is later called with."""
    with tempfile.TemporaryDirectory() as scratch, run.writing(MODEL_ARTIFACT) as path:
        files = Path(scratch, Path(MODEL_FILES).name)
        files.mkdir()
        yield files
        # From a checkout that is not installed, MLflow would warn of that after every run.
        logging.getLogger("mlflow.utils.requirements_utils").addFilter(_not_about_this_package)
        # Left to infer the requirements, MLflow would load the model in a second process.
        mlflow.pyfunc.save_model(path, loader_module, str(files), pip_requirements=list(_requirements()))


def _not_about_this_package(record: logging.LogRecord) -> bool:
    return re.findall(r"^ - (\S+)", record.getMessage(), re.MULTILINE) != ["lightning-graphs"]


@cache
def _requirements() -> tuple[str, ...]:
    # Without a local label such as +cpu, which only PyTorch's own index has.
    return (*(f"{name}=={metadata.version(name).partition('+')[0]}" for name in _PINNED), _own_requirement())


def _own_requirement() -> str:
    """This package from where it was installed. By name alone, pip would take whatever an index lists under it."""
    if (SHIPPED_ROOT / "lightning_graphs").is_dir():  # A checkout, installed or not.
        return f"lightning-graphs @ {SHIPPED_ROOT.as_uri()}"
    installed = metadata.distribution("lightning-graphs")
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        return f"lightning-graphs @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    return f"lightning-graphs @ {origin['url']}" if origin else f"lightning-graphs=={installed.version}"
