"""The whole of `auto`, for the command and for Python."""

import dataclasses
import hashlib
import json
import shlex
import time
from pathlib import Path
from typing import Any

import torch

from lightning_graphs.config import Config
from lightning_graphs.config.auto import AutoConfig, load_auto
from lightning_graphs.config.fields import flatten
from lightning_graphs.config.loading import Overrides, overrides_for
from lightning_graphs.data.task_data import TaskData
from lightning_graphs.errors import DiskFull, Interrupted, UserError
from lightning_graphs.experiments import naming, records
from lightning_graphs.experiments.auto.ensembles import one_ensemble, several_ensembles
from lightning_graphs.experiments.auto.learner import SECONDS_TAG, AutoLearner
from lightning_graphs.experiments.auto.result import AutoResult
from lightning_graphs.experiments.loading import load_task_data
from lightning_graphs.experiments.sweep.tune import quiet_optuna
from lightning_graphs.experiments.workers import Workers
from lightning_graphs.free_memory import free_memory
from lightning_graphs.logs import log
from lightning_graphs.redaction import redacted
from lightning_graphs.tracking.run import TrackedRun
from lightning_graphs.tracking.store import Store, default_uri
from lightning_graphs.tracking.tags import USER_TAG, user_name

_IDENTITY_TAG = "lightning_graphs.auto"
_GIVEN_TAG = "lightning_graphs.auto_settings"
# A worker takes seconds to start, and this much memory besides its share of the data.
_SECONDS_FOR_WORKERS, _WORKER_BYTES = 30, 2**30
# What training may take, as a multiple of the data's own bytes.
_TRAINING_FACTOR = 60


def auto(
    graph: object | None = None,
    config: str | Path | None = None,
    overrides: Overrides = (),
    *,
    minutes: float | None = None,
    resume: str | None = None,
) -> AutoResult:
    """Search a portfolio of models and store their ensemble, as the `auto` command does.

    It trains in this process, on all its threads. `workers=N` starts processes, and a script then needs the guard
    `if __name__ == "__main__":`.

    Args:
        graph: a PyTorch Geometric `Data`, or another graph in memory. None reads the data that the settings name.
        config: a YAML file of such settings.
        overrides: `{"data.label": "type"}`, or `["data.label=type"]`.
        minutes: the time limit; by default 10.
        resume: the id of a stopped run to continue. The same call continues it too.
    """
    limit = {} if minutes is None else {"minutes": minutes}
    return run_auto(graph, config, overrides_for(graph, overrides, AutoConfig) | limit, resume, time.time(), False)


def run_auto(
    graph: object | None,
    source: str | Path | None,
    overrides: Overrides,
    resume: str | None,
    started: float,
    may_spawn: bool,
) -> AutoResult:
    given, run = overrides_for(graph, overrides, AutoConfig), None
    settings = load_auto(source, given)
    if resume is not None:
        run, settings = _stopped_run(resume, settings, given, graph)
    data = load_task_data(settings, graph, tell=True)
    chosen = settings.workers > 1 or "workers" in given or not may_spawn
    learner = AutoLearner(settings, data, Workers(settings.workers if chosen else _workers(settings, data)), started)
    store = Store(settings.tracking.uri)
    identity = _identity(dataclasses.replace(learner.config, runs=settings.runs), data)
    if run is not None and run.tags[_IDENTITY_TAG] != identity:
        raise UserError(f"The data or the settings have changed since the run {run.id} started. Start a new run.")
    run = store.run(run.id) if run else _unfinished(store, settings, identity)
    if run is None:
        name = settings.tracking.run_name or f"auto on {naming.subject_title(settings, data)}"
        tags = {_IDENTITY_TAG: identity, **records.source_tags(graph)}
        run = store.start_run(settings.tracking.experiment, name, "auto", tags=tags)
    else:
        log.info(f"Continuing a stopped run, which has used {float(run.tags.get(SECONDS_TAG, 0)):.0f} s.")
    log.info(f"MLflow run {run.id}")
    try:
        with run.active(), learner.workers, quiet_optuna():
            own = {"minutes": settings.minutes, "trials": settings.trials}
            run.log(tags={_GIVEN_TAG: json.dumps(own | {"early_stopping.monitor": settings.early_stopping.monitor})})
            result = one_ensemble(learner, run) if settings.runs == 1 else several_ensembles(learner, run)
    except (Interrupted, KeyboardInterrupt, DiskFull) as stop:
        place = "" if run.uri == default_uri() else f" {shlex.quote(f'tracking.uri={redacted(run.uri)}')}"
        stop.add_note(f"To continue: lightning-graphs auto --resume {run.id}{place}")
        stop.add_note("Add minutes=0.01 to end at once, with an ensemble of the models so far.")
        raise
    if settings.runs == 1:
        learner.board.discard_weights()
    return result


def _stopped_run(
    run_id: str, settings: AutoConfig, given: dict[str, Any], graph: object | None
) -> tuple[TrackedRun, AutoConfig]:
    """The run, and its stored settings with those that are `given`."""
    experiment = settings.tracking.experiment if "tracking.experiment" in given else None
    run = Store(settings.tracking.uri, create=False).run(run_id, experiment)
    if _GIVEN_TAG not in run.tags:
        raise UserError(f"The run {run.id} was not started by auto. Give the id of one that was.")
    if run.status == "FINISHED":
        raise UserError(f"The run {run.id} has finished. Use it with `predict`, or start a new run.")
    if graph is None and records.IN_MEMORY_TAG in run.tags:
        raise UserError(f"The run {run.id} trained on a graph from Python. Resume it there: auto(graph, resume=...).")
    stored = flatten(records.stored_config(run).to_dict()) | json.loads(run.tags[_GIVEN_TAG])
    return run, load_auto(None, stored | {"tracking.uri": settings.tracking.uri} | given)


def _identity(config: Config, data: TaskData) -> str:
    """The same for all commands whose trials may be pooled."""
    free = (*records.PLACEMENT_KEYS, "tracking.run_name")
    values = {key: value for key, value in flatten(config.storable().to_dict()).items() if key not in free}
    return hashlib.sha256(json.dumps([data.fingerprint, values], sort_keys=True, default=str).encode()).hexdigest()


def _unfinished(store: Store, settings: AutoConfig, identity: str) -> TrackedRun | None:
    """The user's last run of the same command, if it was stopped."""
    runs = store.search(f"tags.`{_IDENTITY_TAG}` = '{identity}'", store.experiment_id(settings.tracking.experiment))
    run = next((run for run in runs if run.tags.get(USER_TAG) == user_name()), None)
    # A run that is training on another machine looks like one that was killed, so only a local store's is taken.
    killed = run and run.status == "RUNNING" and store.database is not None and not run.is_alive()
    return run if run and (killed or run.status in ("KILLED", "FAILED")) else None


def _workers(settings: AutoConfig, data: TaskData) -> int:
    """One for each GPU, or else for each core, as far as the memory goes."""
    if 60 * settings.minutes < _SECONDS_FOR_WORKERS:
        return 1
    on_gpus = settings.trainer.get("accelerator") != "cpu" and torch.cuda.device_count()
    size = sum(part.nbytes for part in data.contents() if isinstance(part, torch.Tensor))
    room = int(free_memory().size // (_WORKER_BYTES + _TRAINING_FACTOR * size))
    return max(1, min(on_gpus or torch.get_num_threads(), room, settings.trials or room))
