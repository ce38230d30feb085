"""One MLflow run."""

import os
import platform
import socket
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunStatus, RunTag
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from lightning_graphs import __version__
from lightning_graphs.errors import Interrupted, UserError
from lightning_graphs.redaction import redacted

KIND_TAG = "lightning_graphs.kind"
PARENT_TAG = "mlflow.parentRunId"
_PROCESS_TAG = "lightning_graphs.process"
_LIBRARIES = ("torch", "pytorch-lightning", "torch-geometric", "numba", "numpy", "mlflow-skinny")
_MAX_VALUE_LENGTH = 5000

# A step, the time in milliseconds, and the values at that step.
MetricRow = tuple[int, int, Mapping[str, float]]


def now() -> int:
    return int(time.time() * 1000)


class TrackedRun:
    """`status`, `tags` and `metrics` are as they were when the run was fetched, plus what this object has written."""

    def __init__(self, client: MlflowClient, run: Run) -> None:
        self.client = client
        self.id: str = run.info.run_id
        self.experiment_id: str = run.info.experiment_id
        self.artifact_uri: str = run.info.artifact_uri
        self.status: str = run.info.status
        self.tags: dict[str, str] = dict(run.data.tags)
        self.metrics: dict[str, float] = dict(run.data.metrics)

    @property
    def kind(self) -> str | None:
        return self.tags.get(KIND_TAG)

    @contextmanager
    def active(self) -> Iterator[None]:
        """Mark the run as running in this process, and afterwards as finished, killed or failed."""
        if self.is_alive():
            raise UserError(f"The run {self.id} is still training, in process {self.tags[_PROCESS_TAG].split()[1]}.")
        try:
            if self.status != "RUNNING":
                self.client.update_run(self.id, status="RUNNING")
            self.log(tags={_PROCESS_TAG: process_mark(os.getpid()), **_versions()})
            yield
        except (Interrupted, KeyboardInterrupt):
            self.end("KILLED")
            raise
        except BaseException as error:
            self.log(tags={"error": str(error) or type(error).__name__})
            self.end("FAILED")
            raise
        self.end("FINISHED")

    def is_alive(self) -> bool:
        """Whether a process on this machine is training the run now. A `kill -9` leaves the status at running."""
        mark = self.tags.get(_PROCESS_TAG)
        return self.status == "RUNNING" and mark is not None and mark == process_mark(int(mark.split()[1]))

    def end(self, status: str) -> None:
        # Not `set_terminated`, which prints links to standard output.
        self.client._tracking_client.store.update_run_info(self.id, RunStatus.from_string(status), now(), None)
        self.status = status

    def log(
        self,
        metrics: Iterable[MetricRow] = (),
        params: Mapping[str, Any] | None = None,
        tags: Mapping[str, Any] | None = None,
    ) -> None:
        """Write in one batch."""
        entries = [Metric(key, value, when, step) for step, when, values in metrics for key, value in values.items()]
        text_tags = {key: _text(value) for key, value in (tags or {}).items()}
        self.client.log_batch(
            self.id,
            entries,
            [Param(key, _text(value)) for key, value in (params or {}).items()],
            [RunTag(*pair) for pair in text_tags.items()],
            synchronous=True,
        )
        self.tags.update(text_tags)
        self.metrics.update({entry.key: entry.value for entry in entries})

    def log_scores(self, scores: Mapping[str, float]) -> None:
        """Values that have no step. Those that the run already has are left as they are."""
        self.log([(0, now(), {key: value for key, value in scores.items() if key not in self.metrics})])

    def logged_steps(self, key: str) -> set[int]:
        return {metric.step for metric in self.client.get_metric_history(self.id, key)}

    @cached_property
    def _artifacts(self) -> ArtifactRepository:
        # Not the client's own, which it caches by run id: after a store has moved, that one writes to the old place.
        return get_artifact_repository(self.artifact_uri, tracking_uri=self.client.tracking_uri)

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """A path to write a file or folder to, which then becomes the artifact `name`."""
        folder, _, leaf = name.rpartition("/")
        with tempfile.TemporaryDirectory() as scratch:
            yield Path(scratch) / leaf
            self._artifacts.log_artifacts(scratch, folder or None)

    @contextmanager
    def reading(self, name: str) -> Iterator[Path]:
        """A local copy of the artifact `name`."""
        with tempfile.TemporaryDirectory() as scratch:
            try:
                path = self._artifacts.download_artifacts(name, scratch)
            except (MlflowException, OSError) as error:
                raise UserError(redacted(f"Cannot read {name} of the run {self.id}: {error}")) from None
            yield Path(path)

    def write_text(self, name: str, text: str) -> None:
        with self.writing(name) as path:
            path.write_text(text, encoding="utf-8")

    def read_text(self, name: str) -> str:
        with self.reading(name) as path:
            return path.read_text(encoding="utf-8")

    def discard(self, name: str) -> None:
        # Some artifact stores allow no deleting, and what stays only takes room.
        with suppress(MlflowException, NotImplementedError):
            self._artifacts.delete_artifacts(name)


def _text(value: Any) -> str:
    return redacted(str(value))[:_MAX_VALUE_LENGTH]


def process_mark(pid: int) -> str | None:
    """Names a live process; its start time tells it from a later one with the same number."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            return f"{socket.gethostname()} {pid} {process.create_time() - psutil.boot_time():.2f}"
    return None


@cache
def _versions() -> dict[str, str]:
    versions = {"lightning_graphs": __version__, "python": platform.python_version()}
    versions |= {name.removesuffix("-skinny"): metadata.version(name) for name in _LIBRARIES}
    return {f"version.{name}": version for name, version in versions.items()}
