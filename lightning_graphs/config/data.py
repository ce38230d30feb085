"""The `data` section. A key that is null was not given, which is how a key that does not apply is caught."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lightning_graphs.config.fields import setting
from lightning_graphs.errors import suggest

BENCHMARKS = ("cora", "citeseer", "pubmed", "coauthor-cs", "amazon-photo", "ogbn-arxiv")

# Each kind of source: how a message calls it, and which of the keys that only some sources read it takes.
_SOURCES = {
    "benchmark": ("a benchmark set", {"root"}),
    "synthetic": (
        "the synthetic graph",
        {"num_nodes", "degree", "degree_exponent", "num_features", "num_classes", "homophily", "noise", "graph_seed"},
    ),
    "import": ("a PyTorch Geometric data set", {"root", "args", "directed"}),
    "pyg": ("a PyTorch Geometric graph", {"directed"}),
}
_PATHS = ("root", "split_file")
# Each way to split the nodes, as the keys that ask for it.
_SPLIT_METHODS = (("split_file",), ("train_per_class", "val_per_class"), ("train_fraction", "val_fraction"))


@dataclass
class DataConfig:
    name: str | None = setting(
        None, "A benchmark set, `synthetic`, or the import path of a PyTorch Geometric data set."
    )
    root: str | None = setting(None, "Where data sets live. Default: `$LIGHTNING_GRAPHS_DATA`, else the user's cache.")
    args: dict[str, Any] = setting({}, "Constructor arguments of a PyTorch Geometric data set.")
    directed: bool | None = setting(None, "true keeps each edge one way, from source to target. Default false.")
    normalize: str | None = setting(
        None,
        "How features are scaled. Default: a benchmark set's convention, else `none`.",
        choices=("none", "rows", "standardize", "binary"),
    )

    train_fraction: float | None = setting(
        None, "Share of the labelled nodes to train on. Default 0.6.", above=0, below=1
    )
    val_fraction: float | None = setting(None, "Share to validate on; the rest is test. Default 0.2.", above=0, below=1)
    train_per_class: int | None = setting(None, "Training nodes drawn from each class. Default 20.", at_least=1)
    val_per_class: int | None = setting(None, "Validation nodes a class; the rest is test. Default 30.", at_least=1)
    split_seed: int | None = setting(None, "Seed of drawn splits, apart from the run's seed. Default 0.", at_least=0)
    num_splits: int | None = setting(None, "Splits to draw. Default 3 on Coauthor-CS and Photo, else 1.", at_least=1)
    split_file: str | None = setting(None, "An `.npz` of node indices: `train_0`, `val_0`, `test_0`, `train_1`, ...")
    split_index: int | None = setting(None, "Keep only this split, counting from 0.", at_least=0)

    num_nodes: int | None = setting(None, "Synthetic: nodes. Default 1,000.", at_least=10)
    degree: float | None = setting(None, "Synthetic: mean number of neighbours. Default 8.", at_least=0)
    degree_exponent: float | None = setting(None, "Synthetic: gives power-law degrees; 2.5 is usual.", at_least=2)
    num_features: int | None = setting(None, "Synthetic: dense features. Default 32.", at_least=1)
    num_classes: int | None = setting(None, "Synthetic: classes, the coarsest communities. Default 4.", at_least=2)
    homophily: float | None = setting(
        None, "Synthetic: share of edges within a class. Default 0.85.", at_least=0, at_most=1
    )
    noise: float | None = setting(None, "Synthetic: standard deviation of the features' noise. Default 1.", at_least=0)
    graph_seed: int | None = setting(None, "Synthetic: the graph's seed. Default 0.", at_least=0)

    def settings_name(self) -> str | None:
        """Which entry of a config's `datasets:` section applies."""
        return self.name

    def source(self) -> str | None:
        """The kind of source that these settings name; None leaves it to a graph passed from Python."""
        if self.name is None:
            return None
        if self.name == "synthetic":
            return "synthetic"
        return "import" if "." in self.name else "benchmark"

    def given(self, *keys: str) -> list[str]:
        """Those of `keys` that were set."""
        return [key for key in keys if getattr(self, key) not in (None, {})]

    def with_absolute_paths(self) -> "DataConfig":
        """The same settings, valid from any folder."""
        paths: dict[str, Any] = {key: _absolute(getattr(self, key)) for key in self.given(*_PATHS)}
        return dataclasses.replace(self, **paths)

    def problems(self) -> list[str]:
        """Mistakes that take more than one key to see."""
        source = self.source()
        problems = [] if source is None else self.unused_by(source)
        if source == "benchmark" and self.name not in BENCHMARKS:
            return [f"data.name: there is no set {self.name}. {suggest(str(self.name), [*BENCHMARKS, 'synthetic'])}"]
        methods = [given[0] for keys in _SPLIT_METHODS if (given := self.given(*keys))]
        if len(methods) > 1:
            problems.append(f"data.{methods[0]} and data.{methods[1]} each choose how to split the nodes: keep one.")
        if sum(self.fractions()) > 1 + 1e-9:
            train, val = self.fractions()
            problems.append(f"data.train_fraction ({train}) and data.val_fraction ({val}) add up to more than 1.")
        return problems

    def unused_by(self, source: str) -> list[str]:
        """A complaint for each given key that this kind of source would ignore."""
        description, used = _SOURCES[source]
        others = set().union(*(keys for _, keys in _SOURCES.values())) - used
        return [f"data.{key} does not apply to {description}: remove it." for key in self.given(*sorted(others))]

    def fractions(self) -> tuple[float, float]:
        return self.train_fraction or 0.6, self.val_fraction or 0.2


def _absolute(path: str) -> str:
    return str(Path(path).expanduser().absolute())
