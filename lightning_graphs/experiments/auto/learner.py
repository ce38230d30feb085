"""The search and its ensemble, as one learner."""

import copy
import dataclasses
import sys
import time
from typing import Any, TypeVar

import torch

from lightning_graphs.config import Config, override
from lightning_graphs.config.auto import AutoConfig
from lightning_graphs.config.fields import AUTO
from lightning_graphs.data.task_data import TaskData
from lightning_graphs.experiments.auto.blend import blend_weights
from lightning_graphs.experiments.auto.leaderboard import Leaderboard
from lightning_graphs.experiments.auto.portfolio import Portfolio
from lightning_graphs.experiments.auto.search import Clock, Search
from lightning_graphs.experiments.auto.trial import Entry, load_member, refit_member
from lightning_graphs.experiments.auto.verdict import BestSingle, Gap, Verdict
from lightning_graphs.experiments.grid import counted
from lightning_graphs.experiments.workers import Workers, progress_bar
from lightning_graphs.learners.base import Learner, Trained
from lightning_graphs.logs import log
from lightning_graphs.models import Output
from lightning_graphs.prediction.ensemble import Member, reads_labels, weighted_sum
from lightning_graphs.prediction.known_labels import remember_labels
from lightning_graphs.tasks import Classification, metric_named
from lightning_graphs.tracking.run import TrackedRun, now
from lightning_graphs.tracking.store import Store

SECONDS_TAG = "lightning_graphs.seconds_used"
_REFIT_SHARE = 0.35

Blend = list[tuple[Entry, float]]
AnyGap = TypeVar("AnyGap", bound=Gap)


class AutoLearner(Learner):
    """It logs each trial as a child of the run that it is given, and goes on from the children that are there."""

    predictor_kind = "ensemble"
    board: Leaderboard
    blend: Blend
    clock: Clock

    def __init__(self, settings: AutoConfig, data: TaskData, workers: Workers, started: float) -> None:
        super().__init__(dataclasses.replace(settings.base, runs=1), data)
        self.settings, self.workers, self.started = settings, workers, started
        self._outputs: dict[str, Output] = {}
        self.portfolio = Portfolio.of(self.config, data, self.split)
        families = self.portfolio.families()
        self.has_baseline = not all(family.uses_edges for family in families)
        self.monitor = self._shown_score(families[0].member_config(self.config, {}))
        self.config = self.for_any_split = override(self.config, {"early_stopping.monitor": self.monitor})

    def _shown_score(self, first: Config) -> str:
        """The user's monitor, or else the target's usual score, even where the models watch their loss."""
        split, target = self.data.splits[self.split], self.task.target
        if self.config.early_stopping.monitor not in (None, AUTO):
            return self.task.checked_monitor(first, self.data, split)
        if target.kind == "multilabel":
            return "val_micro_f1"
        both_classes = len(self.data.y[split.val].unique()) > 1
        return self.task.monitor(AUTO if both_classes else None)

    def train(self, run: TrackedRun | None) -> Trained:
        assert run is not None
        earlier = float(run.tags.get(SECONDS_TAG, 0))
        kept = self.portfolio.scoring_share + (_REFIT_SHARE if self.config.refit else 0)
        self.clock = Clock(60 * self.settings.minutes, self.started, earlier, kept)
        self.board = Leaderboard(Store(run.uri), run, self.config, self.data, self.split)
        self._search(run, self.clock)
        # If a stop comes while the result is stored, the next attempt stores the same one, and has its time to do so.
        run.log(tags={SECONDS_TAG: (1 - kept) * self.clock.limit})
        self.blend = self._blend(self.board.candidates)
        trained = self._ensemble([self.board.member(entry) for entry, _ in self.blend])
        seconds = max(self.clock.end(0) - time.time(), self.portfolio.scoring_share * self.clock.limit / 2)
        self.config = override(self.config, self.portfolio.scoring_settings(trained.output, seconds))
        return trained

    def _ensemble(self, members: list[Member]) -> Trained:
        weights = [weight for _, weight in self.blend]
        state: dict[str, Any] = {"members": [member.to_dict() for member in members], "weights": weights}
        if reads_labels(members, self.data):
            state["known"] = remember_labels(self.data, self.data.splits[self.split])  # type: ignore[arg-type]
        output, parameters = self._output(members, self.blend), sum(entry.parameters for entry, _ in self.blend)
        return Trained(output, state, self.data.sizes, [], None, self.clock.used, parameters)

    def for_deployment(self) -> Learner:
        """With `refit`, each member trains again on all labels, and keeps its weight."""
        if not self.config.refit:
            return self
        deadline = self.clock.end(self.board.seconds_to_predict())
        tasks = [(self.board.saved(entry), entry, deadline) for entry, _ in self.blend]
        saved = self.workers.map(refit_member, self.data, tasks, "model")
        members = [load_member(each)[0] for each in saved]
        if late := [member.name for member in members if not member.checkpoint.refitted]:
            log.warning(f"No time was left to refit {', '.join(late)}. Raise minutes to refit every model.")
        final = copy.copy(self)
        final.data, final._scored, final._outputs = self.data.with_all_labels(self.split), self, {}
        final.trained = final._ensemble(members)
        return final

    def _with_propagated_residuals(self, trained: Trained) -> Trained:
        return trained  # Each member has done so already.

    def _search(self, run: TrackedRun, clock: Clock) -> None:
        hidden = not self.config.trainer.get("enable_progress_bar", True)
        layout = "auto: {percentage:3.0f}% |{bar}| {n:.0f}/{total:.0f} s{postfix}"
        bar = progress_bar(round(clock.limit) or 1, "s", disable=hidden or not sys.stderr.isatty(), bar_format=layout)

        def on_trial(entry: Entry) -> None:
            best = self._best(self.board.ranked)
            rows = [(entry.number, now(), {f"leading_{self.monitor}": best.metrics[self.monitor]})] if best else []
            run.log(rows, tags={SECONDS_TAG: f"{clock.used:.1f}"})
            if self.monitor in entry.metrics and not hidden:
                bar.clear()
                mark = ", the best so far" if entry is best else ""
                log.info(f"{clock.used:4.0f} s  {entry.name}: {self.monitor} {entry.metrics[self.monitor]:.4f}{mark}")
                bar.n = min(clock.used, bar.total)
                bar.refresh()

        kinds, workers = counted(len(self.portfolio.families()), "kind"), counted(self.workers.count, "worker")
        log.info(f"Trying {kinds} of model on {workers}, for up to {max(0, clock.limit - clock.used):.0f} s more.")
        with bar:
            Search(self.portfolio, self.board, clock, self.monitor, self.settings.trials, on_trial).run(self.workers)

    def _blend(self, candidates: list[Entry]) -> Blend:
        """The heaviest first."""
        if not self.portfolio.blends:
            return [(candidates[0], 1.0)]
        data, target = self.portfolio.data, self.task.target
        split, class_weights = data.splits[self.split], None
        if self.config.loss.class_weights == "balanced" and isinstance(target, Classification):
            class_weights = target.balanced_weights(data.y[split.train])
        logits = torch.stack([self.board.logits(entry) for entry in candidates])
        weights = blend_weights(logits, data.y[split.val], target, class_weights)
        return sorted((pair for pair in zip(candidates, weights, strict=True) if pair[1]), key=lambda pair: -pair[1])

    def _output(self, members: list[Member], blend: Blend) -> Output:
        pairs = zip(members, blend, strict=True)
        return weighted_sum((self._predicted(member), weight / member.temperature) for member, (_, weight) in pairs)

    def _predicted(self, member: Member) -> Output:
        """Once for each, since the comparisons at the end use the ensemble's own models again."""
        if (output := self._outputs.get(member.name)) is None:
            output = member.output(member.predictor(self.data.encoding), self.data)
            self._outputs[member.name] = dataclasses.replace(output, embedding=None)
        return output

    def verdict(self) -> Verdict | None:
        """After `fit`. None if no model without edges was trained."""
        plain = [entry for entry in self.board.candidates if not entry.uses_edges]
        return self._against(Verdict, self._blend(plain)) if plain else None

    def best_single(self) -> BestSingle | None:
        """After `fit`. None where models are not blended."""
        best = self._best(self.board.candidates)
        return self._against(BestSingle, [(best, 1.0)]) if best and self.portfolio.blends else None

    def _best(self, entries: list[Entry]) -> Entry | None:
        sign, scored = metric_named(self.monitor).sign, (each for each in entries if self.monitor in each.metrics)
        return max(scored, key=lambda each: sign * each.metrics[self.monitor], default=None)

    def _against(self, kind: type[AnyGap], blend: Blend) -> AnyGap | None:
        """On the test items if they are scored, since nothing was chosen on those."""
        split = self.data.splits[self.split]
        part, rows = ("test", split.test) if self.config.test and len(split.test) else ("val", split.val)
        other = self._output([self.board.member(entry) for entry, _ in blend], blend)
        ours = self.scoring_task(), self.trained.output.logits[rows]
        theirs = self.scoring_task(other.logits), other.logits[rows]
        families = list(dict.fromkeys(entry.family for entry, _ in blend))
        return kind.of(self.monitor.replace("val", part, 1), ours, theirs, self.data.y[rows], families)
