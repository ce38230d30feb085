"""The typed settings and their loading. Nothing here imports torch, so a mistake is answered at once."""

from lightning_graphs.config.loading import find_config, load_config, override, restore_config
from lightning_graphs.config.schema import Config

__all__ = ["Config", "find_config", "load_config", "override", "restore_config"]
