"""One model of the search, as a worker trains it. It writes nothing, and sees no test label."""

import dataclasses
import gc
import io
import time
from dataclasses import dataclass, field
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor

from lightning_graphs.config import Config, override
from lightning_graphs.config.model import OTHER_LEARNERS
from lightning_graphs.data.encoding import Encoding
from lightning_graphs.data.graph_features import rescaled
from lightning_graphs.data.node_data import as_array
from lightning_graphs.data.scaling import fit_scaling
from lightning_graphs.errors import TrainingError
from lightning_graphs.experiments.auto.portfolio import Family
from lightning_graphs.learners import Learner, learner_for
from lightning_graphs.learners.base import Trained
from lightning_graphs.models import Output
from lightning_graphs.prediction.ensemble import Member
from lightning_graphs.prediction.label_propagation import LabelPropagation, squared_errors
from lightning_graphs.tasks import Classification

# Standard errors by which propagated labels must lower the validation error.
_CLEAR_GAIN = 2.0


@dataclass(frozen=True)
class Trial:
    number: int
    family: Family
    config: Config
    split: int
    monitor: str  # The score by which the leaderboard ranks.
    deadline: float  # As `time.time` gives it.
    most_seconds: float
    blends: bool  # As `Portfolio.blends`.


@dataclass(frozen=True)
class Entry:
    """A row of the leaderboard, in plain values.

    Args:
        number: the trial's, counting from 0.
        family: its family's name.
        metrics: its validation scores. Empty if it failed.
        error: its mean `squared_errors` on the validation items, which steers the search. None if it failed.
        seconds: all that it took.
        overhead: the part of that which was not training, and which predicting with it takes again at most.
        values: those of the settings that are searched.
        problem: why it failed, if it did.
    """

    number: int
    family: str
    uses_edges: bool
    metrics: dict[str, float] = field(default_factory=dict)
    error: float | None = None
    seconds: float = 0.0
    overhead: float = 0.0
    epochs: int = 0
    best_epoch: int | None = None
    parameters: int = 0
    values: dict[str, Any] = field(default_factory=dict)
    problem: str | None = None
    run_id: str = ""

    @property
    def name(self) -> str:
        return f"{self.family} #{self.number}"


@dataclass(frozen=True)
class Finished:
    entry: Entry
    config: Config  # With a value for each `auto`.
    logits: Tensor  # Of the validation items, calibrated.
    saved: bytes  # What `load_member` reads.


class _Deadline(pl.Callback):
    """Ends training before a step that would end too late. Lightning's `max_time` does not count what comes before."""

    def __init__(self, deadline: float) -> None:
        self.deadline = deadline
        self._last: float | None = None

    def on_train_batch_end(self, trainer: pl.Trainer, *_: Any, **__: Any) -> None:
        now = time.time()
        trainer.should_stop |= now + (now - (self._last or now)) > self.deadline
        self._last = now


def _learner(trial: Trial, data: Any, deadline: float) -> Learner:
    config = trial.config
    if config.model.name in OTHER_LEARNERS:
        config = override(config, {"trainer.max_time": {"seconds": max(0.1, deadline - time.time())}})
    return learner_for(config, data, [_Deadline(deadline)], trial.split)


def run_trial(data: Any, trial: Trial) -> Finished:
    gc.collect()  # A Trainer is full of cycles, which would keep earlier trials' tensors for a long time.
    started, family, split = time.time(), trial.family, data.splits[trial.split]
    scaling = family.rescaling and fit_scaling(as_array(data.x), family.rescaling)
    inputs = rescaled(data, scaling) if scaling else data
    learner = _learner(trial, inputs, min(started + trial.most_seconds, trial.deadline))
    result = learner.fit()
    checkpoint = learner.predictor().checkpoint
    logits, y, target = learner.trained.output.logits.float(), data.y[split.val], checkpoint.encoding.target
    if not logits[split.val].isfinite().all():
        raise TrainingError("Its output is not a number.")
    correction, calibrated = None, target
    if family.corrected and isinstance(target, Classification):
        step, gain = LabelPropagation.fit(logits, data, split, target)
        if gain > _CLEAR_GAIN:
            correction, logits = step, step.applied(logits, data, split, target)
            calibrated = target.calibrated(logits[split.val], y)
    temperature = calibrated.temperature if isinstance(calibrated, Classification) else 1.0
    output = dataclasses.replace(learner.trained.output, logits=logits / temperature)
    config = _without_time_limit(checkpoint.config)
    scored = override(config, {"early_stopping.monitor": trial.monitor})
    metrics = learner.task.level.scores(learner.task, scored, output, data, split)
    # Where outputs cannot be added up, the score itself steers the search.
    error = squared_errors(logits[split.val], y, calibrated).mean() if trial.blends else 1 - metrics[trial.monitor]
    entry = Entry(
        number=trial.number,
        family=family.name,
        uses_edges=family.uses_edges,
        metrics=metrics,
        error=float(error),
        best_epoch=result.best_epoch,
        seconds=time.time() - started,
        overhead=(time.time() - started - result.fit_seconds) + result.fit_seconds / (1 + result.epochs),
        epochs=result.epochs,
        parameters=result.parameters,
        values=family.searched_values(config),
    )
    checkpoint = dataclasses.replace(checkpoint, config=config, encoding=Encoding(target))
    member, val = Member(entry.name, checkpoint, temperature, scaling or None, correction), output.logits[split.val]
    return Finished(entry, config, val, _saved(member, val))


def refit_member(data: Any, task: tuple[bytes, Entry, float]) -> bytes:
    """A saved member, trained again on all labels. It stays as it is if that would not end by the deadline."""
    saved, entry, deadline = task
    share = 1 if entry.best_epoch is None else (entry.best_epoch + 1) / entry.epochs
    if time.time() + entry.overhead + 1.3 * share * entry.seconds > deadline:
        return saved
    member, logits = load_member(saved)
    old = member.checkpoint
    config = override(old.config, {"refit": True, "trainer.enable_progress_bar": False})
    learner = learner_for(config, member.model_data(data), split=old.split)
    # What the learner would hold after `fit`.
    learner.trained = Trained(Output(logits), old.state_dict, old.sizes, [], entry.best_epoch, 0.0, entry.parameters)
    learner.calibrated_target, learner.propagation = old.encoding.target, member.predictor(data.encoding).propagation
    new = learner.for_deployment().predictor().checkpoint
    return _saved(dataclasses.replace(member, checkpoint=dataclasses.replace(new, encoding=old.encoding)), logits)


def _saved(member: Member, logits: Tensor) -> bytes:
    content = io.BytesIO()
    torch.save({"member": member.to_dict(), "logits": logits}, content)
    return content.getvalue()


def load_member(saved: bytes) -> tuple[Member, Tensor]:
    """The member, and its logits of the validation items."""
    values = torch.load(io.BytesIO(saved), weights_only=True)
    return Member.from_dict(values["member"]), values["logits"]


def _without_time_limit(config: Config) -> Config:
    own = ("max_time", "enable_progress_bar")
    return dataclasses.replace(config, trainer={key: value for key, value in config.trainer.items() if key not in own})
