"""Lightning's Trainer, from the `trainer` and `callbacks` sections."""

import inspect
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.strategies import SingleDeviceStrategy
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from lightning_graphs.config.schema import Config
from lightning_graphs.errors import UserError, suggest
from lightning_graphs.importing import construct, import_class

DEFAULT_MAX_EPOCHS = 1000
_PARAMETERS = inspect.signature(pl.Trainer).parameters


def build_trainer(config: Config, callbacks: Sequence[pl.Callback]) -> pl.Trainer:
    """`callbacks` are ours. They come first, and stand in for Lightning's logger, checkpoints and progress bar."""
    _check_settings(config.trainer)
    extra = [_callback(name, entry) for name, entry in config.callbacks.items() if entry is not None]
    defaults = {
        "max_epochs": DEFAULT_MAX_EPOCHS,
        # Other accelerators have no kernels of ours, and are slower than the CPU that has.
        "accelerator": "cuda" if torch.cuda.is_available() else "cpu",
        "devices": 1,
        "logger": False,
        "enable_checkpointing": any(isinstance(callback, pl.callbacks.Checkpoint) for callback in extra),
        "enable_model_summary": False,
        "num_sanity_val_steps": 0,
    }
    lightning_bar = any(isinstance(callback, pl.callbacks.ProgressBar) for callback in extra)
    try:
        trainer = pl.Trainer(
            **defaults | config.trainer | {"enable_progress_bar": lightning_bar}, callbacks=[*callbacks, *extra]
        )
    except (MisconfigurationException, ValueError, TypeError, RuntimeError, ImportError) as error:
        given = ", ".join(f"trainer.{key}={value}" for key, value in config.trainer.items())
        raise UserError(f"Lightning's Trainer rejected its settings ({given}): {error}") from None
    if not isinstance(trainer.strategy, SingleDeviceStrategy):
        raise UserError(f"trainer.strategy: {type(trainer.strategy).__name__} is not served. Use trainer.devices=1.")
    return trainer


def _check_settings(settings: dict[str, Any]) -> None:
    problems = []
    for key, value in settings.items():
        if key == "callbacks":
            problems.append("trainer.callbacks: name them in the callbacks section, as callbacks.NAME.name=PATH.")
        elif key not in _PARAMETERS:
            problems.append(f"trainer.{key} is not a setting. {suggest(f'trainer.{key}', _trainer_keys())}")
        elif not isinstance(value, _scalar_types(key)):
            problems.append(f"trainer.{key} cannot be {value!r}: it takes {_PARAMETERS[key].annotation}.")
    if problems:
        raise UserError("\n".join(problems))


def _trainer_keys() -> list[str]:
    return [f"trainer.{key}" for key in _PARAMETERS]


def _scalar_types(key: str) -> tuple[type, ...]:
    """The types that a flag or number takes. Lightning checks few of them: it reads `inference_mode=maybe` as true."""
    annotation = _PARAMETERS[key].annotation
    kinds = getattr(annotation, "__args__", (annotation,))
    if not set(kinds) <= {bool, int, float, type(None)}:
        return (object,)
    return (*kinds, int) if float in kinds else tuple(kinds)


def _callback(name: str, entry: Any) -> pl.Callback:
    entry = {"name": entry} if isinstance(entry, str) else entry
    if not isinstance(entry, dict) or "name" not in entry or entry.keys() - {"name", "args"}:
        raise UserError(f"callbacks.{name} takes `name`, a class or import path, and optionally `args`.")
    kind = import_class(f"callbacks.{name}.name", str(entry["name"]), pl.Callback, pl.callbacks)
    try:
        return construct(f"callbacks.{name}.args", kind, arguments=entry.get("args", {}))
    except MisconfigurationException as error:
        raise UserError(f"callbacks.{name}.args: {error}") from None


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Leave out Lightning's banners, and its advice on loaders and checkpoints that we do not use."""
    loggers = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*(LeafSpec|GPU available but not used|is smaller than the logging).*")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
