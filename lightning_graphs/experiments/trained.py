"""A finished run's model, with its data."""

from dataclasses import dataclass

from lightning_graphs.config import Config, override
from lightning_graphs.config.loading import Overrides, flatten, nest_overrides
from lightning_graphs.data.load import load_data
from lightning_graphs.data.node_data import NodeData
from lightning_graphs.errors import UserError
from lightning_graphs.experiments import records
from lightning_graphs.models import NodeModel
from lightning_graphs.tracking.run import TrackedRun
from lightning_graphs.tracking.store import Store
from lightning_graphs.training.checkpoint import CHECKPOINT_ARTIFACT, Checkpoint


@dataclass
class Trained:
    run: TrackedRun
    checkpoint: Checkpoint
    model: NodeModel  # On the CPU, in evaluation mode.
    data: NodeData


def load_trained(run_id: str, overrides: Overrides = (), graph: object | None = None) -> Trained:
    """`run_id` may be `latest`. A parent run stands for its best child on validation."""
    changes = flatten(nest_overrides(overrides))
    store = Store(override(Config(), overrides).tracking.uri, create=False)
    run = best_model_run(store, store.run(run_id))
    with run.reading(CHECKPOINT_ARTIFACT) as path:
        checkpoint = Checkpoint.load(path)
    data = load_data(override(checkpoint.config, changes).data, graph)
    if data.fingerprint != checkpoint.fingerprint:
        raise UserError(f"The data has changed since the run {run.id} trained on it.")
    return Trained(run, checkpoint, checkpoint.model(), data)


def best_model_run(store: Store, run: TrackedRun) -> TrackedRun:
    """`run` if it trained a model, else the finished one below it with the best validation score."""
    finished = [found for found in _model_runs(store, run) if found.status == "FINISHED" and "epochs" in found.metrics]
    if not finished:
        raise UserError(f"The run {run.id} has no finished model. Continue it: lightning-graphs fit --resume {run.id}")
    if len(finished) == 1:
        return finished[0]
    monitor = records.stored_config(finished[0]).early_stopping.monitor
    sign = -1 if monitor == "val_loss" else 1
    return max(finished, key=lambda found: sign * found.metrics.get(f"best_{monitor}", -sign * float("inf")))


def _model_runs(store: Store, run: TrackedRun) -> list[TrackedRun]:
    return (
        [run]
        if run.kind == "model"
        else [found for child in store.children(run) for found in _model_runs(store, child)]
    )
