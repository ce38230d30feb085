"""The one LightningModule, which trains any model."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor
from torch.optim import Optimizer, lr_scheduler

from lightning_graphs.config.schema import Config
from lightning_graphs.data.datamodule import Batch, whole_graph
from lightning_graphs.data.label_input import hide_labels
from lightning_graphs.importing import construct, import_class
from lightning_graphs.models import NodeModel, Output
from lightning_graphs.ops import loss
from lightning_graphs.training.consistency import CleanPass, consistency_loss, drop_nodes, warmed
from lightning_graphs.training.metrics import SCORES, task_loss


class NodeClassifier(pl.LightningModule):
    """Each epoch's values gather in `epoch_values`, as tensors: `self.log` would cost more than a small model."""

    def __init__(
        self, model: NodeModel, config: Config, loss_weights: Mapping[str, float], class_weights: Tensor | None = None
    ) -> None:
        super().__init__()
        self.model, self.config, self.loss_weights = model, config, dict(loss_weights)
        self.class_weights: Tensor | None
        self.register_buffer("class_weights", class_weights, persistent=False)
        self.validation_scores = list(dict.fromkeys(["loss", "accuracy", config.early_stopping.monitor[len("val_") :]]))
        self.epoch_values: dict[str, Tensor] = {}
        self._needs_preparing = True
        # A tensor, so that a recorded step follows it.
        self.warmth: Tensor
        self.register_buffer("warmth", torch.ones(()), persistent=False)
        self.clean = CleanPass() if config.loss.consistency and config.loss.consistency_passes == 1 else None

    def forward(self, batch: Batch) -> Output:
        """The model's output, with logits for the batch's labelled nodes alone."""
        if batch.rows is not None:
            return self.model.run_for(batch.x, batch.graph, batch.rows)
        return self.model(batch.x, batch.graph, logits_only=True)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """`train_loss`, which is minimised; and where it has several terms, each of them unweighted."""
        learned = None
        if shown := self.config.data.label_input:
            x, learned = hide_labels(batch, shown, self.trainer.datamodule.data.num_classes)  # type: ignore[attr-defined]
            batch = Batch(x, batch.graph, batch.y[learned], batch.rows)
        passes, drift = self._noisy_passes(batch) if self.config.loss.consistency else ([self(batch)], None)
        scored = [each.logits if learned is None else each.logits.index_select(0, learned) for each in passes]
        total = task = _mean([self.task_loss(logits, batch.y) for logits in scored])
        terms = {name: _mean([each.losses[name] for each in passes]) for name in passes[0].losses}
        for name, term in terms.items():
            if self.loss_weights[name]:
                total = torch.add(total, term, alpha=self.loss_weights[name])
        if drift is not None:
            total = torch.addcmul(total, drift, self.warmth, value=self.config.loss.consistency)
            terms["consistency"] = drift
        terms = {"task": task, **terms} if terms else {}
        return {"train_loss": total, **{f"train_{name}_loss": term for name, term in terms.items()}}

    def _noisy_passes(self, batch: Batch) -> tuple[list[Output], Tensor]:
        """Each pass as `forward` would give it, and the consistency term over all nodes."""
        settings = self.config.loss
        assert batch.rows is not None
        passes = [
            self.model(drop_nodes(batch.x, settings.node_dropout or 0), batch.graph, logits_only=True)
            for _ in range(settings.consistency_passes or 1)
        ]
        clean = None if self.clean is None else self.clean.logits
        drift = consistency_loss([each.logits for each in passes], clean, settings, multi_label=batch.y.dim() == 2)
        return [Output(each.logits.index_select(0, batch.rows), losses=each.losses) for each in passes], drift

    def task_loss(self, logits: Tensor, y: Tensor) -> Tensor:
        if self.class_weights is None and loss.serves(logits, y):
            return loss.cross_entropy(logits, y)
        return task_loss(logits, y, self.class_weights)

    def scores(self, batch: Batch, part: str, names: Sequence[str]) -> dict[str, Tensor]:
        if self.clean is not None and self.clean.is_for(batch):
            logits = self.clean.compute(self.model, batch).index_select(0, batch.rows)  # type: ignore[arg-type]
        else:
            logits = self(batch).logits
        if list(names) == ["loss", "accuracy"] and loss.serves(logits, batch.y):
            return dict(zip((f"{part}_loss", f"{part}_accuracy"), loss.loss_and_accuracy(logits, batch.y), strict=True))
        return {f"{part}_{name}": SCORES[name](logits, batch.y) for name in names}

    def on_fit_start(self) -> None:
        if self._needs_preparing:
            self.prepare_model()
            self._needs_preparing = False

    def on_train_epoch_start(self) -> None:
        if self.config.loss.consistency:
            self.warmth.fill_(warmed(self.config.loss, self.current_epoch))

    def prepare_model(self) -> None:
        whole = whole_graph(self.trainer.datamodule.data, self.device, self.dtype)  # type: ignore[attr-defined, arg-type]
        self.model.prepare(whole.x, whole.graph, self.loss_weights)

    def finish_epoch(self) -> dict[str, Tensor]:
        values, self.epoch_values = self.epoch_values, {}
        return values

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._needs_preparing = False

    def step_losses(self, batch: Batch) -> dict[str, Tensor]:
        return self.losses(batch)

    def update_target(self, batch: Batch) -> None:
        if self.clean is not None:
            self.clean.update(self.model, batch, self.global_step)

    def training_step(self, batch: Batch) -> Tensor:
        self.update_target(batch)
        losses = self.step_losses(batch)
        self.epoch_values.update({name: value.detach() for name, value in losses.items()})
        return losses["train_loss"]

    def validation_step(self, batch: Batch) -> None:
        if not self.trainer.sanity_checking:
            scores = self.scores(batch, "val", self.validation_scores)
            self.epoch_values.update(scores)
            if self.clean is not None and self.clean.is_for(batch):
                self.clean.step = self.global_step
            # Where Lightning's schedulers and callbacks look for them.
            self.trainer.callback_metrics.update(self.epoch_values)

    def test_step(self, batch: Batch) -> None:
        self.log_dict(self.scores(batch, "test", ("accuracy", "macro_f1")), batch_size=len(batch.y))

    def predict_step(self, batch: Batch) -> Output:
        return self.model(batch.x, batch.graph)

    def configure_optimizers(self) -> Any:
        return self.optimization(clips_gradients=bool(self.trainer.gradient_clip_val))

    def optimizer_class(self) -> type[Optimizer]:
        return import_class("optimizer.name", self.config.optimizer.name, Optimizer, torch.optim)

    def optimization(self, clips_gradients: bool = False) -> dict[str, Any]:
        settings, schedule = self.config.optimizer, self.config.scheduler
        kind = self.optimizer_class()
        accepted = inspect.signature(kind).parameters
        arguments: dict[str, Any] = {"lr": settings.lr}
        if settings.weight_decay or "weight_decay" in accepted:
            arguments["weight_decay"] = settings.weight_decay
        # Lightning cannot clip for a fused optimizer under mixed precision.
        if kind in (torch.optim.Adam, torch.optim.AdamW) and not clips_gradients and "foreach" not in settings.args:
            arguments["fused"] = True
        trainable = [parameter for parameter in self.parameters() if parameter.requires_grad]
        optimizer = construct("optimizer", kind, trainable, arguments=arguments | settings.args)
        if schedule.name is None:
            return {"optimizer": optimizer}
        kind = import_class("scheduler.name", schedule.name, lr_scheduler.LRScheduler, lr_scheduler)
        monitor = self.config.early_stopping.monitor
        plateau = issubclass(kind, lr_scheduler.ReduceLROnPlateau)
        arguments = {"mode": "min" if monitor == "val_loss" else "max"} if plateau else {}
        scheduler = construct("scheduler.args", kind, optimizer, arguments=arguments | schedule.args)
        every = (self.config.trainer.get("check_val_every_n_epoch") or 1) if plateau else 1
        return {
            "optimizer": optimizer,
            "lr_scheduler": {"scheduler": scheduler, "monitor": monitor, "frequency": every},
        }


def _mean(terms: Sequence[Tensor]) -> Tensor:
    return terms[0] if len(terms) == 1 else torch.stack(list(terms)).mean()
