"""One training, with all that it stores in its MLflow run."""

from lightning_graphs.experiments import records
from lightning_graphs.experiments.folds import store_fold
from lightning_graphs.experiments.reporting import store_report
from lightning_graphs.experiments.results import FitResult
from lightning_graphs.experiments.saved_model import store_model
from lightning_graphs.learners import Learner, RunResult
from lightning_graphs.logs import log
from lightning_graphs.tracking.run import TrackedRun
from lightning_graphs.tracking.tags import STATE_FOLDER, STATE_TAG


def complete_run(learner: Learner, run: TrackedRun, keep_model: bool = True) -> RunResult:
    """Train in `run`, which is new or unfinished, and store the result. The caller holds `run.active()`."""
    records.record_start(run, learner.config, learner.data)
    result = learner.fit(run)
    if keep_model and learner.config.refit:
        log.info("Training again, on all labels.")
    if keep_model:
        store_model(run, learner.for_deployment())
    if keep_model and learner.config.data.folds:
        store_fold(run, learner)
    records.record_result(run, result)
    records.describe(run, FitResult(run.id, run.name, [result], run.uri).summary())
    if keep_model:
        store_report(run, learner, result, learner.predictor())
    if run.tags.get(STATE_TAG):
        run.log(tags={STATE_TAG: ""})
        run.discard(STATE_FOLDER)
    return result
