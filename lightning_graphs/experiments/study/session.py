"""One command's hold on a study: its storage, its parent run in MLflow, and its workers."""

import time
import traceback
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import optuna
from optuna.samplers import RandomSampler

from lightning_graphs.config.sweep import SweepConfig
from lightning_graphs.data.node_data import NodeData
from lightning_graphs.errors import Interrupted, TrainingError, UserError
from lightning_graphs.experiments import records
from lightning_graphs.experiments.seeds import end_abandoned
from lightning_graphs.experiments.study import sampling, scoring
from lightning_graphs.experiments.study.identity import identity, refuse_changes
from lightning_graphs.experiments.study.ledger import Ledger
from lightning_graphs.experiments.study.presence import Presence
from lightning_graphs.experiments.study.storage import STORAGE_ERRORS, locate, shared_storage
from lightning_graphs.experiments.workers import Workers
from lightning_graphs.redaction import redacted
from lightning_graphs.tracking.run import TrackedRun
from lightning_graphs.tracking.store import DEFAULT_DATABASE, Store

POLL_SECONDS = 0.5
_STUDY_TAG = "lightning_graphs.study"
_IDENTITY, _FINISHER = "lightning_graphs", "final round run by"


@dataclass
class Session:
    config: SweepConfig
    data: NodeData
    store: Store
    parent: TrackedRun
    ledger: Ledger
    workers: Workers
    folder: Path  # For this machine's own files.

    @property
    def name(self) -> str:
        return self.ledger.study.study_name

    def task(self, name: str, point: sampling.Point, seeds: range, trial: int | None = None) -> scoring.Task:
        place = None if trial is None else (self.ledger.storage.address, self.name, trial)
        return scoring.Task(self.config, self.store.uri, self.parent.id, name, point, seeds, place)

    def record_failure(self, task: scoring.Task, error: Exception) -> str:
        """Mark the task's run as failed, and return the reason. If a store is at fault, this raises instead."""
        if isinstance(error, STORAGE_ERRORS):
            raise error
        reason = redacted(f"{type(error).__name__}: {error}").removeprefix("TrainingError: ")[:1000]
        run = scoring.find_child(self.store, self.parent, task.key)
        run = run or scoring.start_child(self.store, self.parent, task)
        end_abandoned(self.store, run)
        scoring.mark(run, "failed", {"error": reason})
        if not isinstance(error, TrainingError | UserError):
            run.write_text("traceback.txt", redacted("".join(traceback.format_exception(error))))
        run.end("FAILED")
        return reason

    def await_final_round(self) -> None:
        """One command runs it at a time. Those that follow find its runs finished."""
        ledger = self.ledger
        while True:
            with ledger.storage.lock():
                if ledger.study.user_attrs.get(_FINISHER) not in ledger.presence.others_alive():
                    ledger.study.set_user_attr(_FINISHER, ledger.presence.name)
                    return
            time.sleep(POLL_SECONDS)


@contextmanager
def join_study(name: str, config: SweepConfig, data: NodeData, workers: Workers) -> Iterator[Session]:
    """Create the study or take it up. Its parent run is running for as long as any command is at work on it."""
    store = Store(config.tracking.uri)
    folder = (store.database or Path(DEFAULT_DATABASE)).parent
    shared_storage.cache_clear()  # In a long-lived process, the storage may have been replaced since an earlier study.
    storage = shared_storage(locate(config.sweep.storage, folder))
    with storage.lock():
        study = optuna.create_study(
            storage=storage.trials,
            sampler=RandomSampler(),
            pruner=sampling.build_pruner(config),
            study_name=name,
            direction="minimize" if config.minimizes else "maximize",
            load_if_exists=True,
        )
        parent = _parent_run(study, config, data, store)
    presence = Presence(study, config.sweep.heartbeat_seconds)
    status = "FAILED"
    try:
        with presence.beating(), workers:
            store.client.update_run(parent.id, status="RUNNING")
            yield Session(config, data, store, parent, Ledger(config, storage, study, presence), workers, folder)
        status = "FINISHED"
    except (Interrupted, KeyboardInterrupt) as stop:
        status = "KILLED"
        stop.add_note("To continue, run the same command again.")
        raise
    finally:
        alone = True
        with suppress(*STORAGE_ERRORS):  # Without the storage, no other command goes on either.
            alone = not presence.others_alive()
        if alone:
            end_abandoned(store, parent)
        if alone or status == "FINISHED":
            parent.end(status)


def _parent_run(study: optuna.Study, config: SweepConfig, data: NodeData, store: Store) -> TrackedRun:
    current, is_new = identity(config, data), not study.get_trials(deepcopy=False)
    if is_new and _IDENTITY not in study.user_attrs:
        study.set_user_attr(_IDENTITY, {"id": uuid.uuid4().hex, "identity": current})
    stored = study.user_attrs.get(_IDENTITY, {})
    refuse_changes(study.study_name, stored.get("identity"), current)
    if found := store.search(f"tags.`{_STUDY_TAG}` = '{stored['id']}'", limit=1):
        parent = found[0]
    elif is_new:
        name = config.tracking.run_name or study.study_name
        parent = store.start_run(config.tracking.experiment, name, "study", tags={_STUDY_TAG: stored["id"]})
    else:
        raise UserError(
            f"The runs of the study {study.study_name} are not in {redacted(store.uri)}, or were deleted there. Set "
            "tracking.uri to the store that it started in, or start another study with sweep.name=NAME."
        )
    if records.FINGERPRINT_TAG not in parent.tags:
        space = {f"sweep.space.{key}": text for key, text in current["space"].items()}
        parent.log(params={"sweep.name": study.study_name, "sweep.metric": config.metric, **space})
        records.record_start(parent, config.base, data)
    # Tags, since these may change from one call to the next.
    parent.log(tags={f"sweep.{key}": getattr(config.sweep, key) for key in ("sampler", "pruner")})
    return parent
