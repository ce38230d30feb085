"""Rank 0's side of training on several devices.

Rank 0 is the process that the user started, and it alone reads data, writes to MLflow and prints. The other ranks
(see `follower`) wait for its jobs. It starts them when it first needs them, unless torchrun or srun has done so.
"""

import atexit
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytorch_lightning as pl
import torch
import torch.distributed as dist

from lightning_graphs.config import Config
from lightning_graphs.data.node_data import NodeData
from lightning_graphs.errors import TrainingError
from lightning_graphs.training import ranks
from lightning_graphs.training.handover import share_data

_POLL_SECONDS = 0.1
# NCCL may wait for ever for a rank that has died. Then the only way out is to end this process.
_STUCK_SECONDS = 30


@dataclass(frozen=True)
class Job:
    config: Config
    new_data: bool
    state: bytes | None  # The checkpoint to go on from.


class _Crew:
    """The other ranks of one machine. They end when their standard input closes, so they never outlive rank 0."""

    def __init__(self, size: int, on_gpus: bool) -> None:
        self.shape = size, on_gpus
        self.threads = max(1, torch.get_num_threads() // size)
        self._folder = tempfile.TemporaryDirectory(prefix="lightning_graphs-")
        self._processes: list[subprocess.Popen[bytes]] = []

    def start(self) -> None:
        # They meet in a private file and talk over loopback, so nothing listens on the network.
        (size, on_gpus), meeting = self.shape, str(Path(self._folder.name, "meeting"))
        shares = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(self.threads))
        with _on_loopback():
            environment = os.environ | shares | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
            for rank in range(1, size):
                command = [sys.executable, "-m", f"{__package__}.follower", json.dumps([meeting, rank, size, on_gpus])]
                # In a session of its own, a rank sees no Ctrl-C. Rank 0 tells it when to stop.
                options = {"stdin": subprocess.PIPE, "stdout": 2, "start_new_session": True}
                self._processes.append(subprocess.Popen(command, env=environment, **options))  # type: ignore[call-overload]
            store = dist.FileStore(meeting, size)
            while not store.check([f"ready {rank}" for rank in range(1, size)]):
                if loss := self.loss():
                    raise TrainingError(f"{loss} before training had started.")
                time.sleep(_POLL_SECONDS)
            ranks.join(ranks.Place(0, 1, size, threads_of_machine=torch.get_num_threads()), on_gpus, store=store)

    def loss(self) -> str | None:
        """Names a rank that has ended."""
        for rank, process in enumerate(self._processes, start=1):
            if (code := process.poll()) is not None:
                return f"Rank {rank} " + (
                    f"was killed by signal {-code}" if code < 0 else f"ended with exit code {code}"
                )
        return None

    @contextmanager
    def watched(self, way_out: str) -> Iterator[None]:
        def watch() -> None:
            while not over.wait(1):
                if (loss := self.loss()) and not over.wait(_STUCK_SECONDS):
                    print(f"error: {loss}. {way_out}", file=sys.stderr, flush=True)
                    os._exit(1)

        over = threading.Event()
        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            over.set()

    def close(self) -> None:
        for process in self._processes:
            process.kill()
            process.communicate()
        ranks.leave()
        self._folder.cleanup()


@contextmanager
def _on_loopback() -> Iterator[None]:
    added = {} if "GLOO_SOCKET_IFNAME" in os.environ else {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


_crew: _Crew | None = None
_shared: str | None = None  # The fingerprint of the data that the other ranks have.


@contextmanager
def training_together(
    trainer: pl.Trainer, config: Config, data: NodeData, state: Path | None, run_id: str
) -> Iterator[None]:
    """Have the other ranks train beside this block. They then stay for the next one, unless it has failed."""
    global _shared
    way_out = f"To continue: lightning-graphs fit --resume {run_id}"
    try:
        with _present(trainer, way_out):
            job = Job(config, data.fingerprint != _shared, None if state is None else state.read_bytes())
            ranks.from_first(job)
            if job.new_data:
                share_data(data)
                _shared = data.fingerprint
            yield
    except BaseException as error:
        lost = ranks.lost_a_rank(error)
        time.sleep(lost)  # A rank's connections close a moment before its exit code can be read.
        loss = _crew.loss() if _crew else None
        dismiss()
        if lost:
            raise TrainingError(f"{loss or 'Another rank has ended, or cannot be reached'}. {way_out}") from error
        raise


@contextmanager
def _present(trainer: pl.Trainer, way_out: str) -> Iterator[None]:
    global _crew
    if ranks.here.launched:
        yield
        return
    shape = trainer.world_size, trainer.strategy.root_device.type == "cuda"
    if _crew is None or _crew.shape != shape or _crew.loss():
        dismiss()
        _crew = _Crew(*shape)
        _crew.start()
    with _crew.watched(way_out), ranks.threads(_crew.threads):
        yield


@atexit.register
def dismiss() -> None:
    """End the ranks that this process started, or leave those of a launcher."""
    global _crew, _shared
    if _crew is not None:
        _crew.close()
    elif ranks.here.launched:
        ranks.leave()
    _crew = _shared = None
