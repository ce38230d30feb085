"""The framework's cost for each epoch, on a model with nothing to compute: ours beside stock Lightning.

Stock Lightning has `self.log`, an `MLFlowLogger` on SQLite, `ModelCheckpoint`, `EarlyStopping` and a progress bar, all
at their defaults. Both figures include the empty model's own step, which is also shown.
"""

import argparse
import contextlib
import io
import statistics
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import pytorch_lightning as pl
import torch
import torch.nn.functional as F
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint, TQDMProgressBar
from pytorch_lightning.loggers import MLFlowLogger
from torch import Tensor, nn
from torch.utils.data import DataLoader

from benchmarks.harness.ours import fit, our_epoch, store_uri
from benchmarks.harness.report import met, table
from lightning_graphs.config import load_config
from lightning_graphs.data.load import load_data
from lightning_graphs.models import NodeModel, Output
from lightning_graphs.ops import AnyGraph, Matrix
from lightning_graphs.training.trainer import quiet_lightning

TARGET_SHARE = 0.2
_CPU = torch.device("cpu")


class Empty(NodeModel):
    """Gives every node the same logits."""

    hops = 0

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.logits = nn.Parameter(torch.zeros(out_channels))

    def run(self, x: Matrix, graph: AnyGraph, logits_only: bool) -> Output:
        return Output(self.logits.repeat(x.shape[0], 1))


class _StockModule(pl.LightningModule):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.logits = nn.Parameter(torch.zeros(classes))

    def training_step(self, y: Tensor) -> Tensor:
        loss = F.cross_entropy(self.logits.repeat(len(y), 1), y)
        self.log("train_loss", loss)
        return loss

    def validation_step(self, y: Tensor) -> None:
        logits = self.logits.repeat(len(y), 1)
        self.log("val_loss", F.cross_entropy(logits, y), batch_size=len(y))
        self.log("val_accuracy", (logits.argmax(1) == y).float().mean(), batch_size=len(y))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), fused=True)


def _stock_fit(y: Tensor, folder: Path, epochs: int) -> tuple[float, int]:
    with quiet_lightning(), contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        trainer = pl.Trainer(
            accelerator="cpu",
            max_epochs=epochs,
            logger=MLFlowLogger("stock", tracking_uri=store_uri(folder), artifact_location=str(folder)),
            callbacks=[
                ModelCheckpoint(tempfile.mkdtemp(dir=folder)),
                EarlyStopping("val_accuracy", mode="max", patience=epochs),
                TQDMProgressBar(),
            ],
            enable_model_summary=False,
            num_sanity_val_steps=0,
        )
        loader = DataLoader([y], batch_size=None)
        started = time.perf_counter()
        trainer.fit(_StockModule(int(y.max()) + 1), loader, loader)
        return time.perf_counter() - started, trainer.current_epoch


def measure(epochs: int, rounds: int) -> dict[str, float]:
    """Milliseconds an epoch: the median of `rounds` runs each, taken in turn after a short one that warms up."""
    settings = {"model.name": "benchmarks.framework.Empty", "data.name": "synthetic", "data.num_nodes": 200}
    config = load_config(None, settings | {"trainer.max_epochs": epochs, "early_stopping.patience": epochs})
    data = load_data(config.data)
    step = our_epoch(config, data, _CPU)

    def steps(count: int) -> tuple[float, int]:
        started = time.perf_counter()
        for _ in range(count):
            step()
        return time.perf_counter() - started, count

    with tempfile.TemporaryDirectory() as name:
        runs = {
            "ours": lambda count: fit(config, data, _CPU, Path(name), count),
            "stock Lightning": lambda count: _stock_fit(data.y[data.splits[0].train], Path(name), count),
            "the step alone": steps,
        }
        _, *taken = ({key: run(count) for key, run in runs.items()} for count in [2] + [epochs] * rounds)
    return {key: statistics.median(1000 * each[key][0] / each[key][1] for each in taken) for key in runs}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=300)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args(argv)
    times = measure(arguments.epochs, arguments.rounds)
    share = times["ours"] / times["stock Lightning"]
    row = [*(f"{ms:.2f}" for ms in times.values()), f"{share:.3f}, {met(share <= TARGET_SHARE)} {TARGET_SHARE}"]
    print(table([*(f"{name}, ms" for name in times), "share of stock's"], [row]))


if __name__ == "__main__":
    main()
