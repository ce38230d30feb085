"""The settings of `auto`: the data and a time limit. It chooses the models and their settings itself."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

from lightning_graphs.config.fields import flatten, setting
from lightning_graphs.config.loading import Overrides, config_to_fit, load_config, restore_config
from lightning_graphs.config.schema import Config

# The `model.name` of its result.
ENSEMBLE = "ensemble"
# The sections that it fills in for each model, and the keys in them that it passes on to every model.
CHOSEN_SECTIONS = ("model", "readout", "loss", "optimizer", "scheduler", "early_stopping", "trainer", "callbacks")
_PASSED_ON = (
    *("loss.class_weights", "early_stopping.monitor"),
    *("trainer.accelerator", "trainer.precision", "trainer.max_epochs", "trainer.enable_progress_bar"),
)
_OF_COMMUNITIES = ("model.clusters", "model.levels", "model.cluster_by")
CHOSEN_DATA_KEYS = ("label_input", "graph_features")
_OWN_KEYS = ("minutes", "trials")


def passed_on(task: str) -> tuple[str, ...]:
    return _PASSED_ON + (_OF_COMMUNITIES if task == "communities" else ())


@dataclass
class AutoConfig(Config):
    minutes: float = setting(10.0, "`auto`: the time limit of the whole command.", above=0)
    trials: int | None = setting(None, "`auto`: stop after this many models, if time is left. Default 300.", at_least=1)

    @property
    def base(self) -> Config:
        """What the run stores as its config."""
        values = {key: value for key, value in self.to_dict().items() if key not in _OWN_KEYS}
        return restore_config(values | {"model": values["model"] | {"name": ENSEMBLE}})

    def problems(self) -> list[str]:
        defaults, problems = flatten(Config().to_dict()), super().problems()
        given = {key: value for key, value in flatten(self.to_dict()).items() if value != defaults.get(key)}
        chosen = [
            key
            for key, value in given.items()
            if key.partition(".")[0] in CHOSEN_SECTIONS or key.removeprefix("data.") in CHOSEN_DATA_KEYS
            if key not in passed_on(self.task) and (key, value) != ("model.name", ENSEMBLE)
        ]
        if chosen:
            problems.append(
                f"auto chooses the models and their settings, so it does not take {', '.join(chosen)}. Remove that, "
                "or use `fit` or `sweep` to choose yourself."
            )
        return problems


def load_auto(source: str | Path | None, overrides: Overrides = ()) -> AutoConfig:
    """The data is read as the task's default config reads it, unless the settings say otherwise."""
    config = load_config(source, overrides, AutoConfig)
    usual: Config = load_config(config_to_fit(None, {"task": config.task}), {"task": config.task})
    data = dataclasses.replace(config.data, normalize=config.data.normalize or usual.data.normalize)
    return dataclasses.replace(config, data=data)
