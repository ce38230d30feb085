"""Which model to train next, until the time is spent."""

import math
import random
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution

from lightning_graphs.errors import TrainingError, UserError, is_disk_full
from lightning_graphs.experiments.auto.leaderboard import Leaderboard
from lightning_graphs.experiments.auto.portfolio import Family, Portfolio
from lightning_graphs.experiments.auto.trial import Entry, Trial, run_trial
from lightning_graphs.experiments.workers import Workers
from lightning_graphs.logs import log

MOST_TRIALS = 300
# This many families are tried before any is tuned. From then on, new families and tuning take turns.
_OPENING = 6
# A family's share of the time falls by a factor of e when its error is this much above the best one's.
_TOLERANCE = 0.03
_LEAST_SHARE = 0.02
# The part of the limit that one trial may take.
_LONGEST_TRIAL = 0.4
_MOST_FAILURES = 2
_CHANGED_AT_ONCE = 3


class Clock:
    """The time limit, in seconds.

    Args:
        started: as `time.time` gives it.
        earlier: the seconds that stopped attempts took.
        kept: the share of the limit that is kept for work after the search.
    """

    def __init__(self, limit: float, started: float, earlier: float = 0.0, kept: float = 0.0) -> None:
        self.limit, self.started, self.kept = limit, started - earlier, kept
        # Storing the result takes longer on a slow machine and for large data, as the start did.
        self._storing = 1 + 0.02 * limit + min(0.3 * (time.time() - started), 0.1 * limit)

    @property
    def used(self) -> float:
        return time.time() - self.started

    def end(self, seconds_to_predict: float) -> float:
        """When all training must end."""
        return self.started + self.limit - self._storing - min(seconds_to_predict, self.limit / 4)

    def deadline(self, seconds_to_predict: float) -> float:
        """When the search must end."""
        return self.end(seconds_to_predict) - self.kept * self.limit


class Search:
    """Each family gets one trial, in the portfolio's order. The rest of the time goes to those that validate best.

    Args:
        portfolio: its data has no test labels.
        board: holds the trials of earlier attempts too.
        monitor: the score to report.
        trials: if given, time is shared out by the count of trials. With one worker and no trial cut short, the
            search is then the same every time.
        on_trial: called after each.
    """

    def __init__(
        self,
        portfolio: Portfolio,
        board: Leaderboard,
        clock: Clock,
        monitor: str,
        trials: int | None,
        on_trial: Callable[[Entry], None],
    ) -> None:
        self.portfolio, self.board, self.clock, self.monitor = portfolio, board, clock, monitor
        self.trials, self.on_trial = trials, on_trial
        self.families = portfolio.families()
        self._running: dict[int, Family] = {}
        self._next = max((entry.number + 1 for entry in board.entries), default=0)

    def run(self, workers: Workers) -> None:
        errors = []
        with closing(workers.outcomes(run_trial, self.portfolio.data, self._draw)) as outcomes:
            for trial, outcome in outcomes:
                del self._running[trial.number]
                if isinstance(outcome, Exception):
                    # The first family suits any data, so its refusal is of the user's settings.
                    if is_disk_full(outcome) or (isinstance(outcome, UserError) and trial.number == 0):
                        raise outcome
                    errors.append(outcome)
                entry = self.board.add(trial, outcome)
                if entry.problem:
                    log.warning(f"{entry.name} failed, and the search goes on without it: {entry.problem}")
                self.on_trial(entry)
        if not self.board.ranked:
            raise errors[0] if errors else TrainingError(f"No model could be trained: {self.board.entries[0].problem}")

    def _draw(self) -> Trial | None:
        deadline = self.clock.deadline(self.board.seconds_to_predict())
        # However short the limit is, there is a model in the end.
        must = not self.board.ranked and not self._running
        count = len(self.board.entries) + len(self._running)
        if not must and (time.time() >= deadline or count >= (self.trials or MOST_TRIALS)):
            return None
        if (family := self._family(math.inf if must else deadline - time.time())) is None:
            return None
        number, self._next = self._next, self._next + 1
        self._running[number] = family
        base = self.portfolio.config
        # Far apart, so that the searches of neighbouring seeds share no model.
        seed = (1000 * base.seed + number) % 2**31
        changes = self._settings(family, seed) | {"seed": seed}
        config, most_seconds = family.member_config(base, changes), max(1.0, _LONGEST_TRIAL * self.clock.limit)
        deadline = max(deadline, time.time() + 1) if must else deadline
        return Trial(
            number, family, config, self.portfolio.split, self.monitor, deadline, most_seconds, self.portfolio.blends
        )

    def _family(self, seconds_left: float) -> Family | None:
        entries, ranked = self.board.entries, self.board.ranked
        counts = Counter([*(entry.family for entry in entries), *(family.name for family in self._running.values())])
        # A model that has hardly begun when the time is up would only delay the end.
        least = min((entry.overhead for entry in ranked), default=0) + 0.01 * self.clock.limit
        new = [family for family in self.families if not counts[family.name] and (seconds_left > least or not ranked)]
        # With few validation items, a small lead is chance.
        one_mistake = 2 / max(1, len(self.portfolio.data.splits[self.portfolio.split].val))
        tunable = []
        for family in self.families:
            own = [entry for entry in ranked if entry.family == family.name]
            failures = sum(entry.family == family.name for entry in entries) - len(own)
            if family.tuned and own and failures < _MOST_FAILURES and own[0].seconds < 1.5 * seconds_left:
                best, error = ranked[0].error or 0, own[0].error or 0
                gap = (error - best) / max(_TOLERANCE * best, one_mistake)
                cost = 1 if self.trials else sum(entry.seconds for entry in own) / len(own)
                tunable.append((cost * counts[family.name] / (math.exp(-gap) + _LEAST_SHARE), family))
        repeats = counts.total() - len(counts)
        if new and (not tunable or len(counts) - _OPENING <= repeats):
            return new[0]
        return min(tunable, key=lambda pair: pair[0])[1] if tunable else None

    def _settings(self, family: Family, seed: int) -> dict[str, Any]:
        """The family's best settings so far, with Optuna's proposal for a few. The first trial changes nothing.

        A family gets a handful of trials. Changing every setting at once would waste most of those.
        """
        own = [each for each in self.board.ranked if each.family == family.name]
        if not own:
            return {}
        space = family.space(own[0].values)
        study = optuna.create_study(sampler=optuna.samplers.TPESampler(n_startup_trials=1, seed=seed))
        points = [{key: value for key, value in each.values.items() if _holds(space.get(key), value)} for each in own]
        for entry, point in zip(own, points, strict=True):
            known = {key: space[key] for key in point}
            study.add_trial(optuna.trial.create_trial(params=point, distributions=known, value=entry.error))
        proposal = study.ask(space).params
        changed = random.Random(seed).sample(sorted(space), min(len(space), _CHANGED_AT_ONCE))
        return study.best_params | {key: proposal[key] for key in changed}


def _holds(distribution: Any, value: Any) -> bool:
    if isinstance(distribution, CategoricalDistribution):
        return value in distribution.choices
    return distribution is not None and distribution.low <= value <= distribution.high
