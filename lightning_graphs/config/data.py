"""The `data` section."""

from dataclasses import dataclass

from lightning_graphs.config.fields import setting


@dataclass
class DataConfig:
    name: str | None = setting(
        None, "A benchmark set, `synthetic`, or the import path of a PyTorch Geometric data set."
    )
    root: str | None = setting(None, "Where data sets live. Default: `$LIGHTNING_GRAPHS_DATA`, else the user's cache.")

    def settings_name(self) -> str | None:
        """Which entry of a config's `datasets:` section applies."""
        return self.name

    def problems(self) -> list[str]:
        """Mistakes that take more than one key to see."""
        return []
