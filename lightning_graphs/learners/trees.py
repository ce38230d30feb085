"""Gradient-boosted trees on a table of features, structure and neighbours' aggregates."""

import datetime
import math
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

import lightgbm
import numpy as np
import torch

from lightning_graphs.config import Config, override
from lightning_graphs.config.fields import AUTO
from lightning_graphs.data.task_data import TaskData
from lightning_graphs.errors import UserError, suggest
from lightning_graphs.learners.base import Learner, Trained
from lightning_graphs.learners.settings import idle_settings
from lightning_graphs.prediction.links.ranking import RANKING_SCORES
from lightning_graphs.prediction.tree_features import Examples, TreeFeatures
from lightning_graphs.prediction.trees import tree_logits
from lightning_graphs.tasks import Classification, metric_named
from lightning_graphs.tasks.targets import Multiclass
from lightning_graphs.tracking.run import MetricRow, TrackedRun, now

# The parameters of LightGBM that `model.args` may set, with our defaults.
PARAMETERS: dict[str, Any] = {
    "num_leaves": 16,
    "max_depth": -1,
    "min_data_in_leaf": 20,
    "min_gain_to_split": 0.0,
    "feature_fraction": 0.3,
    "bagging_fraction": 0.8,
    "lambda_l1": 0.0,
    "lambda_l2": 5.0,
    "extra_trees": True,
    "max_bin": 63,
}
_READ = ("model.args", "optimizer.lr", "early_stopping", "trainer.max_epochs", "trainer.max_time", "loss.class_weights")
_MAX_ROUNDS = 3000
# Each tree may choose among at least this many columns.
_FEWEST_COLUMNS = 8


class TreeLearner(Learner):
    """LightGBM (Ke et al. 2017). An epoch is a round of boosting, and by default `val_loss` picks the best one."""

    predictor_kind = "trees"

    def __init__(self, config: Config, data: TaskData, callbacks: Sequence[Any] = (), split: int | None = None) -> None:
        super().__init__(config, data, callbacks, split)
        rows, target = data.splits[self.split], self.task.target
        if config.loss.class_weights == "balanced" and not isinstance(target, Classification):
            raise UserError(f"loss.class_weights needs classes, and the label is {target.kind}. Remove it.")
        if self.task.monitor(config.early_stopping.monitor).removeprefix("val_") in RANKING_SCORES:
            raise UserError(f"The trees cannot watch {config.early_stopping.monitor}. Remove early_stopping.monitor.")
        kind = "all" if config.data.graph_features in (None, AUTO) else config.data.graph_features
        monitor = config.early_stopping.monitor or "val_loss"
        config = override(config, {"early_stopping.monitor": monitor, "data.graph_features": kind})
        monitor = self.task.checked_monitor(config, data, rows)
        self.config = self.for_any_split = override(config, {"early_stopping.monitor": monitor})
        self.features = TreeFeatures.of(self.config, target)
        known = PARAMETERS | self.features.arguments
        for key, value in config.model.args.items():
            if key not in known:
                raise UserError(f"model.args.{key} is not a setting of the trees. {suggest(key, known)}")
            if key not in PARAMETERS and (type(value) is not int or value < 0):
                raise UserError(f"model.args.{key} must be a whole number of at least 0, not {value!r}.")
        self.idle_settings = idle_settings(config, (*_READ, "data.graph_features", *self.features.settings))
        self.seconds_allowed = _seconds(config.trainer.get("max_time"))
        self.rounds = config.trainer.get("max_epochs", _MAX_ROUNDS)
        if type(self.rounds) is not int or self.rounds < 1:
            raise UserError(f"trainer.max_epochs must be a whole number of at least 1, not {self.rounds!r}.")

    def train(self, run: TrackedRun | None) -> Trained:
        started, data, split = time.perf_counter(), self.data, self.data.splits[self.split]
        state = self.features.fit(data, split)
        train, val = self.features.examples(data, split, state)
        prepared = time.perf_counter()
        try:
            curves, best, texts = self._boost(self._boosters(train), val, started)
        except lightgbm.basic.LightGBMError as error:
            raise UserError(f"LightGBM rejected its settings (model.args={self.config.model.args}): {error}") from None
        # As for a network, making the input and predicting are not counted.
        seconds = time.perf_counter() - prepared
        if run is not None and not run.logged_steps("val_loss"):
            run.log(curves)
        boosters = [lightgbm.Booster(model_str=text) for text in texts]
        return Trained(
            output=self.features.output(
                data, split, state, partial(tree_logits, boosters, width=self.task.target.width)
            ),
            state_dict={"boosters": texts, "features": state},
            sizes=data.sizes,
            curves=curves,
            best_epoch=best,
            seconds=seconds,
            parameters=sum(int(line[11:]) for text in texts for line in text.split() if line.startswith("num_leaves=")),
        )

    def _boosters(self, train: Examples) -> list[lightgbm.Booster]:
        """Untrained. With several labels there is one for each, and they share the table's bins."""
        config, target, table, y = self.config, self.task.target, train.table, train.y
        scaled = {
            "min_data_in_leaf": int(np.clip(len(table) // 40, 1, PARAMETERS["min_data_in_leaf"])),
            "feature_fraction": float(np.clip(_FEWEST_COLUMNS / table.shape[1], PARAMETERS["feature_fraction"], 1)),
            "bagging_fraction": PARAMETERS["bagging_fraction"] if len(table) >= 10 else 1.0,
        }
        parameters = PARAMETERS | scaled | {key: value for key, value in config.model.args.items() if key in PARAMETERS}
        parameters |= {"learning_rate": config.optimizer.lr, "seed": config.seed, "bagging_freq": 1, "metric": "none"}
        parameters |= {"num_threads": torch.get_num_threads(), "deterministic": True, "force_col_wise": True}
        parameters |= {"verbosity": -1, "objective": "regression" if target.is_numeric else "binary"}
        balanced = target.balanced_weights(y) if config.loss.class_weights == "balanced" else None  # type: ignore[attr-defined]
        if isinstance(target, Multiclass):
            parameters |= {"objective": "multiclass", "num_class": target.width} if target.width > 2 else {}
            labels, weights = y[:, None], None if balanced is None else balanced[y, None]
        else:
            labels = target.as_features(y) if target.is_numeric else y.reshape(len(y), -1)
            weights = None if balanced is None else torch.where(labels > 0, balanced, 1.0)
            if getattr(target, "has_gaps", False):
                labels, weights = labels.clamp_min(0), (labels >= 0) * (1.0 if weights is None else weights)
        binned = lightgbm.Dataset(table, init_score=train.offsets, params=parameters).construct()
        boosters = []
        for column in range(labels.shape[1]):
            rows = binned.subset(list(range(len(table)))).construct() if labels.shape[1] > 1 else binned
            rows.set_label(labels[:, column].float().contiguous().numpy())
            rows.set_weight(None if weights is None else weights[:, column].float().contiguous().numpy())
            boosters.append(lightgbm.Booster(parameters, rows))
        return boosters

    def _boost(
        self, boosters: list[lightgbm.Booster], val: Examples, started: float
    ) -> tuple[list[MetricRow], int, list[str]]:
        """The validation scores of each round, the best round, and the boosters of that round as text."""
        target, settings, table, y = self.task.target, self.config.early_stopping, val.table, val.y
        monitor, sign = str(settings.monitor), metric_named(str(settings.monitor)).sign
        names = list(dict.fromkeys(["loss", target.main_metric, monitor.removeprefix("val_")]))
        logits, best, best_rank = torch.zeros(len(y), target.width), 0, (-math.inf, -math.inf)
        logits += 0 if val.offsets is None else torch.from_numpy(val.offsets)[:, None]
        curves: list[MetricRow] = []
        kept, validating = [1] * len(boosters), 0.0
        for number in range(self.rounds):
            for column, booster in enumerate(boosters):
                before = booster.current_iteration()
                booster.update()
                grown = time.perf_counter()
                if booster.current_iteration() > before:  # It adds no tree where it finds no split.
                    columns = slice(None) if len(boosters) == 1 else slice(column, column + 1)
                    logits[:, columns] += tree_logits(
                        [booster], table, logits[:, columns].shape[1], start_iteration=before
                    )
                validating += time.perf_counter() - grown
            scores = {name: float(value) for name, value in self.task.scores(logits, y, "val", names).items()}
            curves.append((number, now(), scores))
            if (rank := (sign * scores[monitor], -scores["val_loss"])) > best_rank:
                best, best_rank, kept = number, rank, [booster.current_iteration() for booster in boosters]
            # Predicting for all items can take as long as growing the trees did, so it counts towards the limit.
            needed = time.perf_counter() - started + validating * len(self.data.y) / len(y)
            if number - best >= (settings.patience or math.inf) or needed > self.seconds_allowed:
                break
        return curves, best, [each.model_to_string(rounds) for each, rounds in zip(boosters, kept, strict=True)]


def _seconds(max_time: Any) -> float:
    """`trainer.max_time`, in the forms that Lightning takes."""
    try:
        if isinstance(max_time, str):
            max_time = dict(zip(("days", "hours", "minutes", "seconds"), map(int, max_time.split(":")), strict=True))
        return datetime.timedelta(**max_time).total_seconds() if max_time else math.inf
    except (TypeError, ValueError):
        raise UserError(f"trainer.max_time must be DD:HH:MM:SS, or as in {{minutes: 5}}, not {max_time!r}.") from None
