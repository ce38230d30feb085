"""An ensemble for each of `runs`, with all that it stores in MLflow."""

import dataclasses
import json
import time

from lightning_graphs.experiments import records
from lightning_graphs.experiments.auto.learner import SECONDS_TAG, AutoLearner
from lightning_graphs.experiments.auto.result import AutoResult, leaderboard_rows
from lightning_graphs.experiments.auto.search import Clock
from lightning_graphs.experiments.auto.verdict import BestSingle, Verdict
from lightning_graphs.experiments.reporting import show_best
from lightning_graphs.experiments.seeds import children_by_seed, record_means
from lightning_graphs.experiments.single import complete_run
from lightning_graphs.logs import log
from lightning_graphs.tracking.run import TrackedRun
from lightning_graphs.tracking.store import Store
from lightning_graphs.tracking.tags import KIND_TAG

_LEADERBOARD_ARTIFACT, _VERDICT_ARTIFACT = "leaderboard.json", "verdict.json"


def one_ensemble(learner: AutoLearner, run: TrackedRun) -> AutoResult:
    """The caller holds `run.active()`, and discards the trials' weights once the run has finished."""
    fit = complete_run(learner, run)
    weights = {entry.number: weight for entry, weight in learner.blend}
    rows = leaderboard_rows(learner.board.entries, weights, learner.monitor)
    gaps = learner.verdict(), learner.best_single()
    result = AutoResult(run.id, run.name, [fit], run.uri, learner.monitor, rows, *gaps, learner.has_baseline)
    _record(run, result, "model")
    return result


def several_ensembles(first: AutoLearner, parent: TrackedRun) -> AutoResult:
    """A child run for each seed. They share the time evenly, and `first` holds the settings and the data."""
    settings, data, store = first.settings, first.data, Store(parent.uri)
    records.record_start(parent, dataclasses.replace(first.config, runs=settings.runs), data)
    earlier = children_by_seed(store, parent)
    finished = {seed: child for seed, child in earlier.items() if child.status == "FINISHED"}
    results = {seed: _stored_result(child, first) for seed, child in finished.items()}
    spent = sum(result.results[0].fit_seconds for result in results.values())
    begun = {seed: float(child.tags.get(SECONDS_TAG, 0)) for seed, child in earlier.items() if seed not in results}
    clock = Clock(60 * settings.minutes, first.started, spent + sum(begun.values()))
    for number, seed in enumerate(range(settings.seed, settings.seed + settings.runs), start=1):
        if seed in results:
            continue
        log.info(f"Ensemble {number} of {settings.runs}")
        seconds = max(0.0, clock.end(0) - time.time() + begun.get(seed, 0)) / (settings.runs - len(results))
        own = dataclasses.replace(settings, seed=seed, minutes=seconds / 60)
        learner, tags = AutoLearner(own, data, first.workers, time.time()), {records.SEED_TAG: seed}
        run = earlier.get(seed) or store.start_run(settings.tracking.experiment, f"seed {seed}", "auto", parent, tags)
        with run.active():
            results[seed] = one_ensemble(learner, run)
        learner.board.discard_weights()
        parent.log(tags={SECONDS_TAG: f"{clock.used:.1f}"})
    parts = [results[seed] for seed in sorted(results)]
    result = AutoResult.of_several(parent.id, parent.name, parts, disjoint=settings.runs <= (settings.data.folds or 0))
    record_means(parent, result)
    show_best(store, parent, data)
    _record(parent, result, "seeds")
    return result


def _record(run: TrackedRun, result: AutoResult, kind: str) -> None:
    run.write_text(_LEADERBOARD_ARTIFACT, json.dumps(result.leaderboard, indent=2))
    run.write_text(_VERDICT_ARTIFACT, json.dumps(result.gaps(), indent=2))
    run.write_text("leaderboard.md", f"{result.grid().markdown()}\n\n{result.conclusion()}\n")
    records.describe(run, result.summary())
    # From now on, every command treats it as it does a run of `fit`.
    run.log(tags={KIND_TAG: kind})


def _stored_result(run: TrackedRun, learner: AutoLearner) -> AutoResult:
    rows, stored = (json.loads(run.read_text(name)) for name in (_LEADERBOARD_ARTIFACT, _VERDICT_ARTIFACT))
    gaps = Verdict.from_dict(stored["verdict"]), BestSingle.from_dict(stored["best_single"])
    fits = [records.stored_result(run)]
    return AutoResult(run.id, run.name, fits, run.uri, learner.monitor, rows, *gaps, learner.has_baseline)
