"""The table that boosted trees read: a row for each item, and a name for each column."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from lightning_graphs.config import Config
from lightning_graphs.data.graph_features import Columns, Neighbourhoods, feature_names
from lightning_graphs.data.label_input import shown_labels
from lightning_graphs.data.limits import require_memory
from lightning_graphs.data.matrices import dense
from lightning_graphs.data.node_data import NodeData, as_array
from lightning_graphs.data.raw import FeatureArray
from lightning_graphs.data.scaling import fit_scaling, scale
from lightning_graphs.data.task_data import Split
from lightning_graphs.errors import UserError
from lightning_graphs.models import Output
from lightning_graphs.prediction.known_labels import remember_labels, with_known_labels
from lightning_graphs.prediction.label_propagation import diffused
from lightning_graphs.tasks import Target

# Each value of `task`, and its `TreeFeatures` in this package.
TREE_FEATURES = {
    "node": "tree_features:NodeTreeFeatures",
    "link": "pair_trees:PairTreeFeatures",
    "graph": "pooled_trees:GraphTreeFeatures",
}
# From a table to its logits.
Scorer = Callable[[np.ndarray], Tensor]

# Up to this many features are used as they are.
NARROW = 64
# Of the features that are kept of more, this many are also averaged over a node's neighbours.
_AVERAGED = 16
_ROWS_FITTED = 20_000


@dataclass(frozen=True)
class Examples:
    """Rows of a table, with their labels. Any `offsets` [rows] are added to the trees' output."""

    table: np.ndarray
    y: Tensor
    offsets: np.ndarray | None = None


class TreeFeatures:
    """One subclass for each level. Most implement only `columns`.

    Args:
        config: its `data.graph_features` says what is read of the edges, and `none` reads nothing of them.
        target: fitted to the training labels.
    """

    # The settings that it reads, besides `data.graph_features`.
    settings: tuple[str, ...] = ()
    # The counts that it reads from `model.args`, with their defaults.
    arguments: ClassVar[dict[str, int]] = {}

    def __init__(self, config: Config, target: Target) -> None:
        self.config, self.target = config, target
        kind = config.data.graph_features
        self.reads_structure, self.reads_neighbours = kind in ("structure", "all"), kind in ("neighbours", "all")
        self._latest: tuple[Any, np.ndarray, list[str]] | None = None

    @staticmethod
    def of(config: Config, target: Target) -> "TreeFeatures":
        if (path := TREE_FEATURES.get(config.task)) is None:
            raise UserError(f"Boosted trees do not serve task={config.task}. Choose another config.")
        return pkgutil.resolve_name(f"{__package__}.{path}")(config, target)

    def fit(self, data: Any, split: Split) -> dict[str, Any]:
        """What `columns` must know of the training data, as plain containers and tensors."""
        return {}

    def columns(self, data: Any, split: Split, state: dict[str, Any]) -> list[tuple[str, np.ndarray]]:
        """Each has a value for each item. That of a training item must not give its own label away."""
        raise NotImplementedError

    def table(self, data: Any, split: Split, state: dict[str, Any]) -> tuple[np.ndarray, list[str]]:
        """float32 [items, columns], and the columns' names."""
        if self._latest is None or self._latest[0] is not data:
            if not (columns := self.columns(data, split, state)):
                raise UserError("The data has no features for the trees to read. Remove data.graph_features.")
            table = np.stack([values for _, values in columns], 1, dtype=np.float32)
            self._latest = data, table, [name for name, _ in columns]
        return self._latest[1:]

    def examples(self, data: Any, split: Split, state: dict[str, Any]) -> tuple[Examples, Examples]:
        """To train on, and to validate on."""
        table, _ = self.table(data, split, state)
        train, val = (Examples(table[rows.numpy()], data.y[rows]) for rows in (split.train, split.val))
        return train, val

    def output(self, data: Any, split: Split, state: dict[str, Any], score: Scorer) -> Output:
        return Output(score(self.table(data, split, state)[0]))


class NodeTreeFeatures(TreeFeatures):
    """A node's features and structure, and the mean, two-hop mean and sum of those over its neighbours."""

    settings = ("data.label_input",)
    arguments: ClassVar[dict[str, int]] = {"kept_features": 128, "components": 32}

    def _features(self, data: NodeData) -> FeatureArray:
        """A typed graph's features include counts of edges."""
        return as_array(data.x) if self.reads_structure or self.reads_neighbours else data.given_features()

    def fit(self, data: NodeData, split: Split) -> dict[str, Any]:
        x, labels = self._features(data), self.target.as_features(data.y[split.train]).numpy()
        kept, components = (self.config.model.args.get(key, default) for key, default in self.arguments.items())
        if not data.encoding.featureless:
            state = _fit_reduction(x, split.train.numpy(), labels, kept, components)
        elif self.reads_structure:
            # Each node has a feature of its own, so these components are an embedding of the nodes.
            linked = Neighbourhoods.of(data).adjacency @ sparse.csr_array(x)
            scaling = {"method": "length"}
            state = {"kept": [], "scaling": scaling, "basis": _basis(scale(linked, scaling), components)}
        else:
            state = {"kept": []}
        return state | ({"known": remember_labels(data, split)} if self.config.data.label_input else {})

    def columns(self, data: NodeData, split: Split, state: dict[str, Any]) -> list[tuple[str, np.ndarray]]:
        averaged = _AVERAGED + state["basis"].shape[1] if "basis" in state else len(state["kept"])
        width = len(state["kept"]) + 5 * averaged + 50
        require_memory(12 * data.num_nodes * width, "The table for the trees", "Train a network in mini-batches.")
        own, shared = _reduced(self._features(data), feature_names(data), state)
        around = Neighbourhoods.of(data)
        if self.reads_structure:
            structure = [("log degree", np.log1p(around.degrees)), ("clustering", around.clustering)]
            if self.config.data.directed:
                structure.append(("log out-degree", np.log1p((around.adjacency != 0).sum(axis=0, dtype=np.float32))))
            own += [*structure, *((name, values) for name, values in around.counts.items() if name != "degree")]
            own += around.centralities.items()
            shared += structure
        if self.reads_neighbours and shared:
            values = np.stack([column for _, column in shared], 1)
            blocks = {"neighbours' mean": around.mean(values), "neighbours' sum": around.sum(values)}
            blocks["two-hop mean"] = around.mean(blocks["neighbours' mean"])
            if self.config.data.directed:
                blocks["successors' mean"] = Neighbourhoods(data.edge_index.flip(0).numpy(), len(values)).mean(values)
            for place, block in blocks.items():
                own += [(f"{place} of {name}", column) for (name, _), column in zip(shared, block.T, strict=True)]
        if self.config.data.label_input:
            own += self._label_columns(with_known_labels(data, split, state["known"]), split).items()
        return own

    def _label_columns(self, data: NodeData, split: Split) -> Columns:
        """The training labels around each node. A training node sees none of its own fold's."""
        nodes, labels = shown_labels(data, split, self.target)
        shown = np.column_stack([labels, np.zeros(len(labels), np.float32)])
        shown[nodes, -1] = 1
        around, folds = Neighbourhoods.of(data), min(max(2, round(1 / (1 - self.config.data.label_input))), 10)  # type: ignore[operator]

        def means(shown: np.ndarray) -> np.ndarray:
            near = around.mean(shown)
            sums = np.stack([near, around.mean(near), diffused(around, shown, 0.7)])
            return np.divide(
                sums[..., :-1], sums[..., -1:], np.full_like(sums[..., 1:], np.nan), where=sums[..., -1:] > 0
            )

        blocks = means(shown)
        for fold in np.array_split(np.random.default_rng(0).permutation(nodes), folds):
            others = shown.copy()
            others[fold] = 0
            blocks[:, fold] = means(others)[:, fold]
        places = ("neighbours", "nodes at two hops", "nearby nodes")
        return {
            f"label={name} among {place}": column
            for place, block in zip(places, blocks, strict=True)
            for name, column in zip(self.target.names, block.T, strict=True)
        }


def _fit_reduction(x: FeatureArray, train: np.ndarray, labels: np.ndarray, kept: int, components: int) -> dict:
    """For `_reduced`. Trees learn little from thousands of rare words, so those give way to their components.

    The features that are kept are those that go most closely with `labels`, which are those of the rows `train`.
    """
    if x.shape[1] <= NARROW:
        return {"kept": list(range(x.shape[1]))}
    some = x[:: 1 + x.shape[0] // _ROWS_FITTED]
    scaling = fit_scaling(some, "auto")
    rows, labels = x[train].astype(np.float64), labels - labels.mean(0)
    variances = (rows * rows).mean(axis=0) - rows.mean(axis=0) ** 2
    closeness = np.square(rows.T @ labels).sum(1) / np.where(variances > 1e-12, variances, np.inf)
    return {
        "kept": np.argsort(-closeness, kind="stable")[:kept].tolist(),
        "scaling": scaling,
        "basis": _basis(scale(some, scaling), components),
        # How long a text or a list is can tell much, and neither single words nor components show it.
        "counted": bool(np.ptp((some != 0).sum(axis=1))),
    }


def _reduced(x: FeatureArray, names: list[str], state: dict[str, Any]) -> tuple[list[Any], list[Any]]:
    """Named columns for each row itself, and the fewer that are worth averaging over other rows."""
    kept = list(zip([names[index] for index in state["kept"]], dense(x[:, state["kept"]]).T, strict=True))
    if "basis" not in state:
        return kept, list(kept)
    basis = state["basis"].numpy()
    summaries = [
        # Named after the features that it mostly stands for.
        (f"component {number} ({', '.join(names[index] for index in np.argsort(-np.abs(weights))[:2])})", values)
        for number, (weights, values) in enumerate(zip(basis.T, (scale(x, state["scaling"]) @ basis).T, strict=True), 1)
    ]
    if state.get("counted"):
        summaries.append(("log count of features", np.log1p((x != 0).sum(axis=1), dtype=np.float32)))
    return kept + summaries, kept[:_AVERAGED] + summaries


def _basis(x: FeatureArray, components: int) -> torch.Tensor:
    from sklearn.utils.extmath import randomized_svd

    if not components:
        return torch.zeros(x.shape[1], 0)
    rows = randomized_svd(x.astype(np.float32), min(components, *x.shape), n_iter=4, random_state=0)[2]
    return torch.from_numpy(np.ascontiguousarray(rows.T))
