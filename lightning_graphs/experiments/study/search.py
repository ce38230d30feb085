"""The search: hand trials to the workers until the budget is spent, and say how it goes."""

import sys
import time
from contextlib import closing

from optuna.trial import FrozenTrial
from tqdm import tqdm

from lightning_graphs.errors import TrainingError, UserError
from lightning_graphs.experiments.study import scoring
from lightning_graphs.experiments.study.ledger import DEATHS
from lightning_graphs.experiments.study.session import POLL_SECONDS, Session
from lightning_graphs.experiments.workers import WorkerDied

# A process may be killed for reasons of its own, but a trial that takes down this many is at fault.
MAX_DEATHS = 3
MAX_IMPOSSIBLE_IN_A_ROW = 200


class Search:
    def __init__(self, session: Session) -> None:
        self.session, self.ledger, self.config = session, session.ledger, session.config
        self._started, self._done_at_start = time.monotonic(), self._done()
        self._impossible_in_a_row = 0

    def run(self) -> None:
        """Returns when every trial has ended, those of other machines too: any of them may die and leave work."""
        session = self.session
        try:
            while True:
                with closing(session.workers.outcomes(scoring.score, session.data, self._draw)) as outcomes:
                    for task, outcome in outcomes:
                        self._settle(task, outcome)
                if not self.ledger.counts()["unfinished"] and self._done() >= self.ledger.budget():
                    return
                time.sleep(POLL_SECONDS)
        finally:
            self.ledger.release()

    def _draw(self) -> scoring.Task | None:
        with self.ledger.storage.lock():
            for trial in self.ledger.abandoned():
                # The worker of a killed command lives on until it has saved its epoch.
                run = scoring.find_child(self.session.store, self.session.parent, self._task(trial).key)
                if run is None or not run.is_alive():
                    self._recover(trial)
        claimed = self.ledger.claim()
        return None if claimed is None else self._task(claimed)

    def _task(self, trial: FrozenTrial) -> scoring.Task:
        seeds = range(self.config.seed, self.config.seed + self.config.runs)
        return self.session.task(f"trial {trial.number}", trial.params, seeds, trial.number)

    def _recover(self, trial: FrozenTrial) -> None:
        deaths = trial.user_attrs.get(DEATHS, 0) + 1
        if deaths < MAX_DEATHS:
            self.ledger.requeue(trial.number, deaths)
            print(f"The process of trial {trial.number} died. The trial will be taken up again.", file=sys.stderr)
        else:
            error = TrainingError(f"Its process was killed {deaths} times, as happens when memory runs out.")
            self._fail(trial.number, self._task(trial), error)

    def _settle(self, task: scoring.Task, outcome: scoring.Score | Exception) -> None:
        assert task.trial is not None
        number = task.trial[-1]
        with self.ledger.storage.lock():
            if not self.ledger.owns(number):
                return
            if isinstance(outcome, scoring.Impossible):
                self._skip(number, str(outcome))
                return
            self._impossible_in_a_row = 0
            if isinstance(outcome, WorkerDied):
                self._recover(self.ledger.trial(number))
            elif isinstance(outcome, Exception):
                self._fail(number, task, outcome)
            else:
                self.ledger.record_score(number, outcome)
                note = " (pruned)" if outcome.pruned else " (collapsed)" if outcome.collapsed else ""
                self._report(number, f"{outcome.value:.4f}{note}")

    def _skip(self, number: int, reason: str) -> None:
        self.ledger.record_impossible(number, reason)
        self._impossible_in_a_row += 1
        if self._impossible_in_a_row >= MAX_IMPOSSIBLE_IN_A_ROW and not self.config.is_grid:
            raise UserError(
                f"{MAX_IMPOSSIBLE_IN_A_ROW} points in a row were impossible. Narrow sweep.space, under another "
                f"sweep.name. The last: {reason}"
            )

    def _fail(self, number: int, task: scoring.Task, error: Exception) -> None:
        # MLflow first: if it is the store that has failed, the study stops here with the trial unspent.
        reason = self.session.record_failure(task, error)
        self.ledger.record_failure(number, reason)
        self._report(number, f"failed ({reason.splitlines()[0][:200]})")

    def _done(self) -> int:
        counts = self.ledger.counts()
        return counts["complete"] + counts["pruned"] + counts["failed"]

    def _report(self, number: int, what: str) -> None:
        done, budget = self._done(), self.ledger.budget()
        line = f"[{done}/{budget}] trial {number}: {what}"
        for best in self.ledger.ranked()[:1]:
            line += f"; best {best.values[0]:.4f} (trial {best.number})"
        if done < budget:
            pace = (time.monotonic() - self._started) / (done - self._done_at_start)
            line += f"; {tqdm.format_interval(pace * (budget - done))} left"
        print(line, file=sys.stderr)
