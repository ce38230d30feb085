"""The final round. The best score of many trials is partly luck, so the leaders run again on fresh seeds."""

import dataclasses
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

from optuna.trial import FrozenTrial

from lightning_graphs.errors import TrainingError
from lightning_graphs.experiments.results import FitResult
from lightning_graphs.experiments.seeds import fit_seeds
from lightning_graphs.experiments.study import sampling, scoring
from lightning_graphs.experiments.study.ledger import BASE_TRIAL, ERROR, outcome
from lightning_graphs.experiments.study.session import Session


@dataclass(frozen=True)
class Finalist:
    trial: FrozenTrial
    score: scoring.Score | None  # On the fresh seeds. None if it failed there.

    @property
    def may_win(self) -> bool:
        collapsed_in_search = self.trial.user_attrs.get(scoring.COLLAPSED)
        return self.score is not None and not self.score.collapsed and not collapsed_in_search


def fresh_seeds(session: Session) -> range:
    first = session.config.seed + session.config.runs
    return range(first, first + session.config.sweep.final_runs)


def pick_winner(session: Session) -> tuple[Finalist, list[Finalist]]:
    """The winner on validation, and all finalists. While none of them may win, the next best trials get their turn."""
    ranked, size = _distinct(session.ledger.ranked()), session.config.sweep.finalists
    if not ranked:
        raise TrainingError(_why_no_trial_wins(session))
    base = session.ledger.trial(BASE_TRIAL)
    finalists: list[Finalist] = []
    for start in range(0, len(ranked), size):
        batch = {trial.number: trial for trial in [base] * (base.value is not None) + ranked[start : start + size]}
        seen = {finalist.trial.number for finalist in finalists}
        finalists += _run_again(session, [trial for number, trial in batch.items() if number not in seen])
        if sound := [finalist for finalist in finalists if finalist.may_win]:
            best = min if session.config.minimizes else max
            return best(sound, key=lambda finalist: finalist.score.value), finalists  # type: ignore[union-attr]
    raise TrainingError(
        f"On fresh seeds, each of the {len(finalists)} best trials failed or its hierarchy collapsed, so the study "
        f"{session.name} has no winner. Raise sweep.trials, or search another space."
    )


def fit_finalist(session: Session, trial: FrozenTrial, role: str) -> FitResult:
    """The fresh seeds once more, as `fit` runs them: with the test split scored and the models kept."""
    seeds = fresh_seeds(session)
    config = sampling.config_at(session.config, trial.params)
    tracking = dataclasses.replace(config.tracking, run_name=f"{role}: trial {trial.number}")
    config = dataclasses.replace(config, seed=seeds.start, runs=len(seeds), tracking=tracking)
    key = f"fit of trial {trial.number}, {scoring.seed_names(seeds)}, test {config.test}"
    earlier = scoring.find_child(session.store, session.parent, key)
    if earlier is not None:
        earlier.log(tags={scoring.NAME_TAG: tracking.run_name})
    data = scoring.data_for(config, session.config, session.data)
    return fit_seeds(config, data, session.store, earlier, session.parent, {scoring.KEY_TAG: key}, session.workers)


def _run_again(session: Session, trials: Sequence[FrozenTrial]) -> list[Finalist]:
    seeds = fresh_seeds(session)
    tasks = {trial.number: session.task(f"finalist: trial {trial.number}", trial.params, seeds) for trial in trials}
    waiting, scores = iter(tasks.values()), dict[str, scoring.Score]()
    with closing(session.workers.outcomes(scoring.score, session.data, lambda: next(waiting, None))) as outcomes:
        for task, result in outcomes:
            if isinstance(result, Exception):
                what = f"failed ({session.record_failure(task, result)})"
            else:
                scores[task.name], what = result, f"{result.value:.4f}" + " (collapsed)" * result.collapsed
            print(f"{task.key}: {what}", file=sys.stderr)
    return [Finalist(trial, scores.get(tasks[trial.number].name)) for trial in trials]


def _distinct(trials: Sequence[FrozenTrial]) -> list[FrozenTrial]:
    """A sampler may draw one point twice."""
    first: dict[frozenset[object], FrozenTrial] = {}
    for trial in trials:
        first.setdefault(frozenset(trial.params.items()), trial)
    return list(first.values())


def _why_no_trial_wins(session: Session) -> str:
    counts = session.ledger.counts()
    errors = Counter(trial.user_attrs[ERROR] for trial in session.ledger.trials() if outcome(trial) == "failed")
    reasons = "".join(f"\n  {times} x {reason}" for reason, times in errors.most_common(3))
    if not counts["complete"] and not counts["pruned"]:
        return f"All {counts['failed']} trials of the study {session.name} failed:{reasons}"
    return (
        f"The study {session.name} has no winner: the hierarchy collapsed in {counts['complete']} trials, "
        f"{counts['pruned']} were pruned and {counts['failed']} failed. Raise sweep.trials, or search another space."
        f"{reasons}"
    )
