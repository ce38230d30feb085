"""A config's `runs`: one MLflow run, or a parent with a child for each seed."""

import dataclasses
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

from lightning_graphs.config import Config, override
from lightning_graphs.config.fields import flatten
from lightning_graphs.data.task_data import TaskData
from lightning_graphs.errors import DiskFull, Interrupted, UserError
from lightning_graphs.experiments import records
from lightning_graphs.experiments.loading import load_task_data
from lightning_graphs.experiments.reporting import show_best
from lightning_graphs.experiments.results import FitResult
from lightning_graphs.experiments.single import complete_run
from lightning_graphs.experiments.workers import Workers
from lightning_graphs.learners import RunResult, learner_for
from lightning_graphs.logs import log
from lightning_graphs.redaction import redacted
from lightning_graphs.tracking.run import TrackedRun
from lightning_graphs.tracking.store import Store, default_uri


def fit_seeds(
    config: Config,
    data: TaskData,
    store: Store | None = None,
    run: TrackedRun | None = None,
    parent: TrackedRun | None = None,
    tags: Mapping[str, Any] | None = None,
    workers: Workers | None = None,
) -> FitResult:
    """Train `config.runs` seeds. Given an earlier `run` of the same config, do only what it has left to do.

    A new run is made under `parent`, with `tags`. The seeds are spread over `config.workers` processes, or over
    `workers`, which a caller with several configs starts once for all of them. A run under a parent gets no report;
    see `show_best`.
    """
    pool = workers or Workers(min(config.workers, config.runs))
    pool.check(config)
    first = learner_for(dataclasses.replace(config, runs=1), data)
    if idle := first.idle_settings + (["workers"] if pool.count == 1 < config.workers else []):
        log.warning(f"Not used with these settings: {', '.join(idle)}.")
    for line in first.notes:
        log.info(line)
    store = store or Store(config.tracking.uri)
    config = dataclasses.replace(first.for_any_split, runs=config.runs)
    kind = "model" if config.runs == 1 else "seeds"
    run = run or store.start_run(config.tracking.experiment, records.run_name(config, data), kind, parent, tags)
    if run.status == "FINISHED":
        return stored_fit(store, run)
    with nullcontext() if parent else _resume_hint(run), run.active():
        if config.runs == 1:
            return FitResult(run.id, run.name, [complete_run(first, run)], store.uri)
        records.record_start(run, config, data)
        with nullcontext() if workers else pool:
            result = FitResult(run.id, run.name, _children(config, data, store, run, pool), store.uri)
        record_means(run, result)
        records.describe(run, result.summary())
        if parent is None:
            show_best(store, run, data)
        return result


def record_means(parent: TrackedRun, result: FitResult) -> None:
    deviations = {f"{key}_std": value for key, value in records.final_scores(result.std).items()}
    parent.log_scores(records.final_scores(result.metrics) | deviations | records.hierarchy_scores(result.hierarchy))


def children_by_seed(store: Store, parent: TrackedRun) -> dict[int, TrackedRun]:
    """A seed that was started again while the store was down has two runs, of which a finished one counts."""
    children = sorted(store.children(parent), key=lambda child: child.status == "FINISHED")
    return {int(child.tags[records.SEED_TAG]): child for child in children}


def _children(config: Config, data: TaskData, store: Store, parent: TrackedRun, pool: Workers) -> list[RunResult]:
    earlier = children_by_seed(store, parent)
    results = [records.stored_result(child) for child in earlier.values() if child.status == "FINISHED"]
    # Several workers' bars would overwrite each other, so the pool draws one.
    changes = {"runs": 1, "workers": 1} | ({"trainer.enable_progress_bar": False} if pool.count > 1 else {})
    tasks = [
        _Seed(override(config, {"seed": seed, **changes}), store.uri, parent.id, run.id if run else None)
        for seed in range(config.seed, config.seed + config.runs)
        if (run := earlier.get(seed)) is None or run.status != "FINISHED"
    ]
    try:
        results += pool.map(_train_seed, data, tasks, "seed")
    except BaseException:
        with suppress(Exception):  # The store itself may be at fault, and the first error says how.
            end_abandoned(store, parent)
        raise
    return sorted(results, key=lambda result: result.seed)


@dataclasses.dataclass(frozen=True)
class _Seed:
    config: Config
    store_uri: str = dataclasses.field(repr=False)  # It may hold a password.
    parent_id: str
    run_id: str | None  # An unfinished run to continue.


def _train_seed(data: TaskData, task: _Seed) -> RunResult:
    store, seed = Store(task.store_uri), task.config.seed
    learner = learner_for(task.config, data)
    if task.run_id is None:
        experiment, parent = task.config.tracking.experiment, store.run(task.parent_id)
        run = store.start_run(experiment, f"seed {seed}", "model", parent, {records.SEED_TAG: seed})
    else:
        run = store.run(task.run_id)
    with run.active():
        return complete_run(learner, run)


def end_abandoned(store: Store, parent: TrackedRun) -> None:
    """Mark as killed the runs below `parent` whose process died before it could."""
    for child in store.children(parent):
        if child.status == "RUNNING" and not child.is_alive():
            end_abandoned(store, child)
            child.end("KILLED")


def stored_fit(store: Store, run: TrackedRun) -> FitResult:
    """The result of a finished run of `fit_seeds`."""
    runs = [run] if run.kind == "model" else children_by_seed(store, run).values()
    results = [records.stored_result(child) for child in runs]
    return FitResult(run.id, run.name, sorted(results, key=lambda result: result.seed), store.uri)


def resume(run_id: str, store: Store, changes: Mapping[str, Any], graph: object | None = None) -> FitResult:
    """Continue a run with its stored settings. `changes` may only say where it runs, or repeat those settings."""
    run = store.run(run_id)
    if run.kind not in ("model", "seeds"):
        raise UserError(f"The run {run.id} is a {run.kind}, not a fit. Repeat the command that started it.")
    stored = records.stored_config(run)
    config = override(stored, changes)
    before, after = (flatten(each.storable().to_dict()) for each in (stored, config))
    if changed := [key for key in after if after[key] != before.get(key) and key not in records.PLACEMENT_KEYS]:
        raise UserError(
            f"A resumed run keeps its settings, but these differ: {', '.join(changed)}. Leave them out, or start a "
            "new run."
        )
    if run.status == "FINISHED":
        return stored_fit(store, run)
    if graph is None and records.IN_MEMORY_TAG in run.tags:
        raise UserError(f"The run {run.id} trained on a graph from Python. Resume it there: train(graph, resume=...).")
    data = load_task_data(config, graph)
    if data.fingerprint != run.tags[records.FINGERPRINT_TAG]:
        raise UserError(f"The data has changed since the run {run.id} started. Restore it, or start a new run.")
    return fit_seeds(config, data, store, run)


@contextmanager
def _resume_hint(run: TrackedRun) -> Iterator[None]:
    log.info(f"MLflow run {run.id}")
    try:
        yield
    except (Interrupted, KeyboardInterrupt, DiskFull) as stop:
        store = "" if run.uri == default_uri() else f" {shlex.quote(f'tracking.uri={redacted(run.uri)}')}"
        stop.add_note(f"To continue: lightning-graphs fit --resume {run.id}{store}")
        raise
