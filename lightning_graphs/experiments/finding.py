"""Finding the run whose model a command should use."""

from lightning_graphs.errors import UserError
from lightning_graphs.experiments import records
from lightning_graphs.experiments.results import STORE_OF_RUN
from lightning_graphs.logs import log
from lightning_graphs.prediction.checkpoint import CHECKPOINT_ARTIFACT, Checkpoint, DamagedCheckpoint
from lightning_graphs.prediction.serving import CHECKPOINT_FILE
from lightning_graphs.tasks import metric_named
from lightning_graphs.tracking.run import MissingArtifact, TrackedRun
from lightning_graphs.tracking.store import Store
from lightning_graphs.tracking.tags import MODEL_FILES


def find_model_run(run_id: str, uri: str | None, experiment: str | None) -> TrackedRun:
    """The run that holds the model of `run_id`. With `latest`, `experiment` narrows the search."""
    store, named = _named_run(run_id, uri, experiment)
    run = best_model_run(store, named)
    if named.status != "FINISHED":
        state = {"KILLED": "was stopped", "FAILED": "failed"}.get(named.status, "is still running, or was killed")
        way = f"lightning-graphs fit --resume {named.id}" if named.kind == "seeds" else "repeat its command"
        count = sum(found.status == "FINISHED" for found in _model_runs(store, named))
        log.warning(
            f"The run {named.id} is unfinished: it {state}. Of the {count} model(s) that it has so far, this uses "
            f"{run.id}. To finish it: {way}"
        )
    return run


def _named_run(run_id: str, uri: str | None, experiment: str | None) -> tuple[Store, TrackedRun]:
    try:
        store = Store(uri, create=False)
        return store, store.run(run_id, experiment)
    except UserError:
        if uri is not None or run_id not in STORE_OF_RUN:
            raise
    return _named_run(run_id, STORE_OF_RUN[run_id], experiment)


def read_checkpoint(run: TrackedRun) -> Checkpoint:
    """The run's checkpoint, or if that is damaged, the copy in its MLflow model."""
    problem = None
    for name in (CHECKPOINT_ARTIFACT, f"{MODEL_FILES}/{CHECKPOINT_FILE}"):
        try:
            with run.reading(name) as path:
                checkpoint = Checkpoint.load(path)
        except (DamagedCheckpoint, MissingArtifact) as error:
            problem = problem or error
            continue
        if problem:
            log.warning(f"{CHECKPOINT_ARTIFACT} of the run {run.id} cannot be read. Using its copy, {name}.")
        return checkpoint
    raise UserError(
        f"{problem}. The copy in the MLflow model of the run {run.id} cannot be read either. Restore its artifacts "
        f"from a backup, or train it again: lightning-graphs fit --config {records.CONFIG_ARTIFACT}, with that file "
        "from its artifacts."
    )


def best_model_run(store: Store, run: TrackedRun) -> TrackedRun:
    """`run` if it trained a model, else the finished one below it with the best validation score on the first split."""
    if winner := run.tags.get(records.WINNER_TAG):
        run = store.run(winner)
    finished = [found for found in _model_runs(store, run) if found.status == "FINISHED" and "epochs" in found.metrics]
    if not finished and run.kind not in ("model", "seeds", "auto"):
        raise UserError(f"The run {run.id} is a {run.kind} that holds no finished model. Name a run that does.")
    if not finished:
        way = f"lightning-graphs {'auto' if run.kind == 'auto' else 'fit'} --resume {run.id}"
        raise UserError(f"The run {run.id} has no finished model. Continue it: {way}")
    if len(finished) == 1:
        return finished[0]
    # Scores on different splits cannot be compared, and one split's test nodes validate in another.
    splits = [records.stored_result(found).split for found in finished]
    finished = [found for found, split in zip(finished, splits, strict=True) if split == min(splits)]
    monitor = str(records.stored_config(finished[0]).early_stopping.monitor)
    sign = metric_named(monitor).sign
    return max(finished, key=lambda found: sign * found.metrics.get(f"best_{monitor}", -sign * float("inf")))


def _model_runs(store: Store, run: TrackedRun) -> list[TrackedRun]:
    return (
        [run]
        if run.kind == "model"
        else [found for child in store.children(run) for found in _model_runs(store, child)]
    )
