"""Training on a GPU. A small graph's step is mostly launches, so it is recorded once as a CUDA graph and replayed.

Only the forward and backward passes are recorded. Lightning still runs the optimizer, so any optimizer, scheduler and
gradient clipping act as they always do.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Self

import pytorch_lightning as pl
import torch
from pytorch_lightning.profilers import PassThroughProfiler
from torch import Tensor
from torch.optim import Optimizer

from lightning_graphs.data.datamodule import Batch
from lightning_graphs.ops import fused
from lightning_graphs.ops.masks import keys_in_bulk
from lightning_graphs.training.metrics import RANKING_SCORES
from lightning_graphs.training.module import NodeClassifier

Values = dict[str, Tensor]

# These only read. Another callback might change the model between steps, which a recording would not notice.
_WATCHING_CALLBACKS = (
    pl.callbacks.DeviceStatsMonitor,
    pl.callbacks.EarlyStopping,
    pl.callbacks.LearningRateMonitor,
    pl.callbacks.ModelCheckpoint,
    pl.callbacks.ModelSummary,
    pl.callbacks.RichModelSummary,
    pl.callbacks.RichProgressBar,
    pl.callbacks.Timer,
    pl.callbacks.TQDMProgressBar,
)


def replay_obstacle(trainer: pl.Trainer, module: NodeClassifier) -> str | None:
    """What a recorded step could not honour, if anything."""
    settings = {
        "trainer.precision": trainer.precision not in ("32-true", "bf16-mixed"),
        "trainer.accumulate_grad_batches": trainer.accumulate_grad_batches != 1,
        "trainer.detect_anomaly": module.config.trainer.get("detect_anomaly"),
        "trainer.plugins": module.config.trainer.get("plugins"),
        "trainer.deterministic": torch.are_deterministic_algorithms_enabled(),
        "trainer.profiler": not isinstance(trainer.profiler, PassThroughProfiler),
        "data.batch_size": getattr(module.config.data, "batch_size", None),
        f"the model {type(module.model).__name__}": not module.model.replayable,
    }
    for callback in trainer.callbacks:  # type: ignore[attr-defined]
        kind = type(callback)
        known = kind in _WATCHING_CALLBACKS or kind.__module__.startswith("lightning_graphs.")
        if not getattr(callback, "replayable", known):
            settings[f"the callback {kind.__name__}"] = True
    return next((name for name, stands in settings.items() if stands), None)


def replay_tags(trainer: pl.Trainer, module: NodeClassifier) -> dict[str, str]:
    if trainer.strategy.root_device.type != "cuda":
        return {}
    obstacle = replay_obstacle(trainer, module)
    return {"cuda_graph": "on" if obstacle is None else f"off for {obstacle}"}


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """One for the whole process, since cuBLAS keeps a workspace for each stream that it has ever seen."""
    return torch.cuda.Stream(device)


class Replay:
    """Calls `step` on one batch: as it is the first time, and from then on as a recording.

    The first call is a real step, which also compiles the kernels and builds what they keep. Recording runs nothing,
    and a replay draws the random numbers that a call would. So the results are those of calling `step` each time.
    """

    def __init__(self, step: Callable[[Batch], Values], batch: Batch, pool: Any) -> None:
        self.batch, self._step, self._pool = batch, step, pool
        self._warm = False
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self) -> Values:
        if not self._warm:
            self._warm = True
            self._on_side_stream(self._run)
        else:
            if self._graph is None:
                self._on_side_stream(self._record)
            self._graph.replay()  # type: ignore[union-attr]
        # A copy, since callbacks keep what they are given.
        return dict(zip(self._names, self._values.to(torch.float64, copy=True).unbind(), strict=True))

    def _run(self) -> None:
        values = self._step(self.batch)
        self._names, self._values = list(values), torch.stack(list(values.values()))

    def _record(self) -> None:
        # A recording has memory of its own, so what the first call left in the allocator's cache would lie idle.
        torch.cuda.empty_cache()
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin(self._pool, capture_error_mode="thread_local")
        try:
            self._run()
        finally:
            graph.capture_end()
        self._graph = graph

    def _on_side_stream(self, work: Callable[[], None]) -> None:
        device = self.batch.y.device
        main, side = torch.cuda.current_stream(device), _side_stream(device)
        side.wait_stream(main)
        tracking = torch.is_grad_enabled()
        # The generator's state for recordings is made on first use, and must not be an inference tensor.
        with torch.cuda.stream(side), torch.inference_mode(False), torch.set_grad_enabled(tracking):
            work()
        main.wait_stream(side)


class GpuClassifier(NodeClassifier):
    """On CUDA, adds the replay and our kernels for the loss and for Adam. Elsewhere it changes nothing."""

    # By the part of the split. None while replay is off.
    replays: dict[str, Replay] | None = None

    def on_train_start(self) -> None:
        super().on_train_start()
        if self.device.type == "cuda" and replay_obstacle(self.trainer, self) is None:
            self.start_replaying()

    def start_replaying(self) -> None:
        # The recordings never overlap, and each one's values are copied out at once, so they can share memory.
        self.replays, self._pool = {}, torch.cuda.graph_pool_handle()

    def cpu(self) -> Self:
        """Lightning calls this however a run ends. The recordings hold the old addresses, and their memory."""
        if self.replays is not None:
            self.replays = None
            self.zero_grad()
        return super().cpu()

    def losses(self, batch: Batch) -> Values:
        with keys_in_bulk():
            return super().losses(batch)

    def training_step(self, batch: Batch) -> Tensor:
        if self.replays is None:
            return super().training_step(batch)
        losses = self._replayed("train", self._losses_and_gradients, batch)
        self.epoch_values.update(losses)
        return losses["train_loss"]

    def _losses_and_gradients(self, batch: Batch) -> Values:
        self.zero_grad()
        losses = self.losses(batch)
        with torch.autocast("cuda", enabled=False):
            losses["train_loss"].backward()
        return {name: value.detach() for name, value in losses.items()}

    # Each replay overwrites the same gradients, so they are neither worked out again nor cleared.

    def backward(self, loss: Tensor, *args: Any, **kwargs: Any) -> None:
        if self.replays is None:
            super().backward(loss, *args, **kwargs)

    def optimizer_zero_grad(self, epoch: int, batch_idx: int, optimizer: Optimizer) -> None:
        if self.replays is None:
            super().optimizer_zero_grad(epoch, batch_idx, optimizer)

    def on_validation_model_zero_grad(self) -> None:
        if self.replays is None:
            super().on_validation_model_zero_grad()

    def scores(self, batch: Batch, part: str, names: Sequence[str]) -> Values:
        if self.replays is None or part != "val" or not set(names).isdisjoint(RANKING_SCORES):
            return self._scores(batch, part, names)
        return self._replayed(part, lambda batch: self._scores(batch, part, names), batch)

    def _scores(self, batch: Batch, part: str, names: Sequence[str]) -> Values:
        if list(names) != ["loss", "accuracy"] or not self._has_kernels() or batch.y.dim() != 1:
            return super().scores(batch, part, names)
        from lightning_graphs.ops.gpu.loss import loss_and_accuracy

        loss, accuracy = loss_and_accuracy(self(batch).logits, batch.y)
        return {f"{part}_loss": loss, f"{part}_accuracy": accuracy}

    def task_loss(self, logits: Tensor, y: Tensor) -> Tensor:
        if not self._has_kernels() or y.dim() != 1 or self.class_weights is not None:
            return super().task_loss(logits, y)
        from lightning_graphs.ops.gpu.loss import cross_entropy

        return cross_entropy(logits, y)

    def optimizer_class(self) -> type[Optimizer]:
        kind = super().optimizer_class()
        plain_adam = kind in (torch.optim.Adam, torch.optim.AdamW) and self.config.optimizer.args.keys() <= {
            "betas",
            "eps",
        }
        if not plain_adam or not self._has_kernels() or any(p.dtype != torch.float32 for p in self.parameters()):
            return kind
        from lightning_graphs.ops.gpu import adam

        return getattr(adam, kind.__name__)

    def _has_kernels(self) -> bool:
        return self.device.type == "cuda" and self.dtype == torch.float32 and fused.kernels_for("cuda") is not None

    def _replayed(self, part: str, step: Callable[[Batch], Values], batch: Batch) -> Values:
        assert self.replays is not None
        if part not in self.replays or self.replays[part].batch is not batch:
            self.replays[part] = Replay(step, batch, self._pool)
        return self.replays[part]()
