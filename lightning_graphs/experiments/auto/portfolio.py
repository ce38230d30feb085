"""The kinds of model that `auto` tries, and the settings that it varies in each."""

import dataclasses
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from lightning_graphs.config import Config, load_config, override
from lightning_graphs.config.auto import CHOSEN_DATA_KEYS, CHOSEN_SECTIONS, passed_on
from lightning_graphs.config.decision import DecisionConfig
from lightning_graphs.config.fields import flatten
from lightning_graphs.data.task_data import TaskData
from lightning_graphs.models import Output

# Each value of `task`, and its `Portfolio` in this package.
PORTFOLIOS = {
    "node": "nodes:NodePortfolio",
    "link": "links:LinkPortfolio",
    "graph": "whole:GraphPortfolio",
    "communities": "clusters:CommunityPortfolio",
}


def _times(down: float, up: float, most: float = float("inf")) -> Callable[[float], BaseDistribution | None]:
    return lambda value: FloatDistribution(value / down, min(value * up, most), log=True) if value > 0 else None


def _rate(value: float) -> BaseDistribution:
    return FloatDistribution(max(0, value - 0.25), max(value, min(value + 0.25, 0.9)))


_DEEPEST, _NARROWEST, _WIDEST, _MOST_LEAVES = 24, 8, 512, 512

# The settings that are searched wherever a model has them, each in a range around its best value so far.
_AROUND: dict[str, Callable[[Any], BaseDistribution | None]] = {
    "optimizer.lr": _times(3, 2, most=0.3),
    "optimizer.weight_decay": _times(5, 5),
    "model.dropout": _rate,
    "model.input_dropout": _rate,
    "model.depth": lambda value: IntDistribution(min(value, max(2, 2 * value // 3)), min(3 * value // 2 + 1, _DEEPEST)),
    "model.hidden": lambda value: CategoricalDistribution(
        sorted({max(_NARROWEST, value // 2), value, min(2 * value, _WIDEST)})
    ),
    "model.bypass": _times(3, 2),
    "model.graph_weight": _times(2, 2),
    "loss.consistency": _times(2, 2),
    "loss.consistency_confidence": _rate,
    "loss.consistency_temperature": _times(2, 2, most=1),
    "model.args.num_leaves": lambda value: IntDistribution(max(2, value // 4), min(8 * value, _MOST_LEAVES), log=True),
    "model.args.lambda_l2": _times(10, 10),
}


@dataclass(frozen=True)
class Family:
    """One kind of model.

    Args:
        name: as the leaderboard shows it.
        config: a shipped config, without its settings for any data set.
        settings: changes to that config.
        choices: further settings to search.
        uses_edges: whether it reads the graph at all.
        rescaling: a value of `data.normalize`, to apply on top of the data's own.
        corrected: whether labels may be propagated to correct its classes.
        tuned: whether further trials could change it.
    """

    name: str
    config: str
    settings: dict[str, Any] = field(default_factory=dict)
    choices: dict[str, list[Any]] = field(default_factory=dict)
    uses_edges: bool = True
    rescaling: str | None = None
    corrected: bool = False
    tuned: bool = True

    def member_config(self, base: Config, changes: Mapping[str, Any]) -> Config:
        """The user's `base` with this family's model. `changes` are a trial's."""
        own: Config = load_config(self.config, {"data.name": None, "task": base.task, **self.settings, **changes})
        data = dataclasses.replace(base.data, **{key: getattr(own.data, key) for key in CHOSEN_DATA_KEYS})
        sections = {name: getattr(own, name) for name in CHOSEN_SECTIONS}
        propagates = base.propagate_residuals if self.uses_edges else False
        # A threshold and a refit are for the ensemble.
        plain = {"test": False, "refit": None, "decision": DecisionConfig(), "workers": 1, "seed": own.seed}
        config = dataclasses.replace(base, data=data, propagate_residuals=propagates, **sections, **plain)  # type: ignore[arg-type]
        values, defaults = flatten(base.to_dict()), flatten(Config().to_dict())
        passed = {key: values[key] for key in passed_on(base.task) if values.get(key) != defaults.get(key)}
        others = {key: value for key, value in self.settings.items() if key.startswith("link.")}
        return override(config, others | passed | {"trainer.enable_progress_bar": False})

    def space(self, best: Mapping[str, Any]) -> dict[str, BaseDistribution]:
        """Around `best`, the `searched_values` of its best trial. So a model can grow, or shrink, step by step."""
        space = {key: _AROUND[key](value) for key, value in best.items() if key in _AROUND}
        space |= {key: CategoricalDistribution(values) for key, values in self.choices.items()}
        return {key: distribution for key, distribution in space.items() if distribution is not None}

    def searched_values(self, resolved: Config) -> dict[str, Any]:
        """The values that a trial has for the settings that are searched."""
        values = flatten(resolved.to_dict())
        return {key: values[key] for key in (*_AROUND, *self.choices) if values.get(key) is not None}


def trees(name: str, settings: Mapping[str, Any] = {}, more: Mapping[str, list[Any]] = {}, **options: Any) -> Family:
    """`more` are further choices."""
    start = {"model.args.num_leaves": 16, "model.args.lambda_l2": 5.0, "model.args.extra_trees": True}
    choices: dict[str, list[Any]] = {
        "model.args.extra_trees": [True, False],
        "model.args.feature_fraction": [0.15, 0.3, 0.6],
        "model.args.min_data_in_leaf": [5, 20, 60],
    }
    return Family(name, "trees", start | dict(settings), choices | dict(more), **options)


class Portfolio:
    """The families for one level. A subclass orders them by the data's profile, and never by its name.

    Args:
        config: the user's settings.
        data: with the test labels, which only `without_test_labels` may see.
        split: the number of the split.
    """

    # Whether its models' outputs can be added up. If not, the best one stands alone.
    blends = True
    # The share of the time limit that scoring the ensemble may take, beyond a prediction from each model.
    scoring_share = 0.0

    def __init__(self, config: Config, data: Any, split: int) -> None:
        self.config, self.split = config, split
        self.data = self.without_test_labels(data)

    @staticmethod
    def of(config: Config, data: TaskData, split: int) -> "Portfolio":
        return pkgutil.resolve_name(f"{__package__}.{PORTFOLIOS[config.task]}")(config, data, split)

    def without_test_labels(self, data: Any) -> Any:
        """What the search is given, so that nothing in it can depend on a test label."""
        rows = data.splits[self.split]
        y = torch.from_numpy(data.target.unlabelled(len(data.y))).to(data.y.dtype)
        y[rows.train], y[rows.val] = data.y[rows.train], data.y[rows.val]
        blind = dataclasses.replace(rows, test=rows.test[:0])
        return dataclasses.replace(data, y=y, splits=[blind] * len(data.splits))

    def families(self) -> list[Family]:
        """The likeliest first, since a short limit may end the search anywhere. The first must suit any data."""
        raise NotImplementedError

    def scoring_settings(self, output: Output, seconds: float) -> dict[str, Any]:
        """What must change so that the ensemble's `output` is scored within `seconds`."""
        return {}
