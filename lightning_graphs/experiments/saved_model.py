"""What a run keeps of its model: a calibrated checkpoint, and an MLflow model with its predictions."""

import dataclasses

from lightning_graphs.experiments import records
from lightning_graphs.prediction import serving
from lightning_graphs.prediction.calibration import fit_temperature
from lightning_graphs.prediction.table import prediction_table
from lightning_graphs.tracking.model import writing_model
from lightning_graphs.tracking.run import TrackedRun
from lightning_graphs.training.checkpoint import CHECKPOINT_ARTIFACT
from lightning_graphs.training.run import Training


def store_model(run: TrackedRun, training: Training) -> None:
    output, data, split = training.output, training.data, training.split
    checkpoint = dataclasses.replace(
        training.checkpoint(),
        config=records.storable(training.config),
        temperature=fit_temperature(output.logits[split.val], data.y[split.val]),
    )
    with run.writing(CHECKPOINT_ARTIFACT) as path:
        checkpoint.save(path)
    with writing_model(run, serving.__name__) as folder:
        checkpoint.save(folder / serving.CHECKPOINT_FILE)
        prediction_table(output, data, split, checkpoint).to_parquet(folder / serving.PREDICTIONS_FILE, index=False)
