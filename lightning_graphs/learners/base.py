"""What all learners share: one seed on one split, its scores, and the predictor that it ends in."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, cast

from torch import Tensor

from lightning_graphs.config import Config, override
from lightning_graphs.data.node_data import NodeData
from lightning_graphs.data.task_data import TaskData
from lightning_graphs.models import Output
from lightning_graphs.prediction.checkpoint import Checkpoint
from lightning_graphs.prediction.hierarchy import HierarchyStats
from lightning_graphs.prediction.predictor import Predictor
from lightning_graphs.prediction.residuals import ResidualPropagation
from lightning_graphs.tasks import Multiclass, Regression, Target, Task
from lightning_graphs.tasks.threshold import with_threshold
from lightning_graphs.tracking.run import MetricRow, TrackedRun


@dataclass(frozen=True)
class RunResult:
    run_id: str
    seed: int
    split: int
    epochs: int
    best_epoch: int | None  # None if the run never validated, and so kept its last weights.
    fit_seconds: float
    parameters: int
    metrics: dict[str, float]  # Of the best weights: val_accuracy, test_accuracy, ...
    hierarchy: list[HierarchyStats]
    propagation: dict[str, float] | None = None  # `alpha` and `weight`, where residuals are propagated.

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @staticmethod
    def from_dict(values: dict[str, Any]) -> "RunResult":
        return replace(RunResult(**values), hierarchy=[HierarchyStats(**level) for level in values["hierarchy"]])


@dataclass(frozen=True)
class Trained:
    """What a subclass's `train` gives back.

    Args:
        output: for every item of the data.
        state_dict, sizes: for the `Checkpoint`.
        curves: the values of each epoch, or of each round.
    """

    output: Output
    state_dict: dict[str, Any]
    sizes: dict[str, Any]
    curves: list[MetricRow]
    best_epoch: int | None
    seconds: float
    parameters: int


class Learner:
    """One seed of one config on one split. Building it checks every setting and writes nothing; `fit` trains.

    Args:
        config: its `runs` is not read.
        data: what the config's level loaded.
        callbacks: Lightning callbacks, for a learner that has epochs.
        split: its number. By default, seed s takes split s modulo their number.
    """

    # The value of `Checkpoint.predictor`.
    predictor_kind: ClassVar[str]
    # The processes that train together.
    world_size = 1
    trained: Trained
    propagation: ResidualPropagation | None = None
    # Of a refit: the learner that held labels out. Its calibration and its choices carry over.
    _scored: "Learner | None" = None

    def __init__(self, config: Config, data: TaskData, callbacks: Sequence[Any] = (), split: int | None = None) -> None:
        self.data, self.split = data, config.seed % len(data.splits) if split is None else split
        self.task = Task.for_split(config, data, data.splits[self.split])
        # What the run stores, and what a parent of runs on several splits stores. A subclass writes its defaults in.
        self.config = self.for_any_split = config
        # The keys that were set and have no effect, and what else the user should hear before training.
        self.idle_settings: list[str] = []
        self.notes: list[str] = []

    def train(self, run: TrackedRun | None) -> Trained:
        raise NotImplementedError

    def fit(self, run: TrackedRun | None = None) -> RunResult:
        """Train and score. With a `run`, it logs its curves there, and goes on from the state that is saved there."""
        self.trained = trained = self._with_propagated_residuals(self.train(run))
        level, split = self.task.level, self.data.splits[self.split]
        task = self.scoring_task()
        return RunResult(
            run_id="" if run is None else run.id,
            seed=self.config.seed,
            split=self.split,
            epochs=len(trained.curves),
            best_epoch=trained.best_epoch,
            fit_seconds=trained.seconds,
            parameters=trained.parameters,
            metrics=level.scores(task, self.config, trained.output, self.data, split),
            hierarchy=level.hierarchy(trained.output, self.data),
            propagation=self.propagation.summary() if self.propagation else None,
        )

    def scoring_task(self, other: Tensor | None = None) -> Task:
        """Scores are of the predictions that users get, which a threshold changes. `other`: another model's logits."""
        if not (self.config.decision.given or self.task.target.calibration_decides):
            return self.task
        return Task(self.task.level, self.calibrated_target if other is None else self._calibrated(other))

    def _with_propagated_residuals(self, trained: Trained) -> Trained:
        """Fit `propagation` where it applies, and correct the output with it."""
        wanted, task = self.config.propagate_residuals, self.task
        if wanted is False or not (task.level.propagates_residuals and task.target.is_numeric):
            return trained
        data, target, split = cast(NodeData, self.data), cast(Regression, task.target), self.data.splits[self.split]
        self.propagation = ResidualPropagation.fit(trained.output.logits, data, split, target, always=bool(wanted))
        if self.propagation is None:
            return trained
        return replace(trained, output=self.propagation.applied(trained.output, data, split))

    @cached_property
    def calibrated_target(self) -> Target:
        """After `fit`: the target with its uncertainty and any threshold, from the validation items."""
        return self._scored.calibrated_target if self._scored else self._calibrated(self.trained.output.logits)

    def _calibrated(self, logits: Tensor) -> Target:
        val = self.data.splits[self.split].val
        logits, y = logits[val], self.data.y[val]
        target = self.task.target.calibrated(logits, y)
        if not self.config.decision.given:
            return target
        return with_threshold(cast(Multiclass, target), self.config.decision, logits, y)

    def refit_config(self) -> Config:
        """After `fit`: settings that train for as long as was best, with no need of held-out labels."""
        best = self.trained.best_epoch
        changes = {"early_stopping.patience": None, "propagate_residuals": False}
        changes |= self.task.level.refit_settings(self.trained.state_dict)
        return override(self.config, changes | ({} if best is None else {"trainer.max_epochs": best + 1}))

    def for_deployment(self) -> "Learner":
        """After `fit`: the learner whose model is stored. With `refit`, that is a new one, trained on all labels."""
        if not self.config.refit:
            return self
        data = self.data.with_all_labels(self.split, keep_val=True)
        data = replace(data, encoding=replace(data.encoding, target=self.calibrated_target))
        final = self.refit_learner(data)
        final.trained, final._scored = final.train(None), self
        final.data = self.data.with_all_labels(self.split)
        if self.propagation is not None:
            output, target = final.trained.output, cast(Regression, self.task.target)
            graph, split = cast(NodeData, final.data), final.data.splits[self.split]
            alpha, weight = self.propagation.alpha, self.propagation.weight
            final.propagation = ResidualPropagation.of(alpha, weight, output.logits, graph, split, target)
            final.trained = replace(final.trained, output=final.propagation.applied(output, graph, split))
        return final

    def refit_learner(self, data: TaskData) -> "Learner":
        """An untrained learner like this one, for data whose validation items also train."""
        return type(self)(self.refit_config(), data, (), self.split)

    def predictor(self) -> Predictor:
        """After `fit`: the trained model, calibrated on the validation items."""
        trained, scored = self.trained, self._scored or self
        checkpoint = Checkpoint(
            config=scored.config.storable(),
            predictor=self.predictor_kind,
            state_dict=trained.state_dict,
            sizes=trained.sizes,
            encoding=replace(self.task.level.stored_encoding(self.data), target=self.calibrated_target),
            fingerprint=scored.data.fingerprint,
            split=self.split,
            propagation=self.propagation.to_dict() if self.propagation else None,
            refitted=self._scored is not None,
        )
        return Predictor.of(checkpoint)
