"""The portfolio for labels on nodes."""

from typing import Any

from lightning_graphs.data.node_data import NodeData
from lightning_graphs.data.profile import MANY_LABELS, Profile
from lightning_graphs.data.scaling import WIDE
from lightning_graphs.experiments.auto.portfolio import Family, Portfolio, trees
from lightning_graphs.prediction.tree_features import NARROW

Settings = dict[str, Any]

# What makes any network's config follow the graph, as the default does.
_SUITED: Settings = {
    "model.input_dropout": "auto",
    "optimizer.weight_decay": "auto",
    "early_stopping.monitor": "auto",
    "early_stopping.patience": 100,
}
_CONSISTENT: Settings = {"loss.consistency": "auto", "loss.node_dropout": 0.0, "loss.consistency_confidence": 0.7}
_WITH_LABELS: Settings = {"data.label_input": 0.5}
_TREE_NETWORK: Settings = {"model.normalization": ["symmetric", "row"], "model.feature_gates": [True, False]}
_FEW_COLUMNS: Settings = {"model.args.kept_features": 16, "model.args.components": 8}
_REDUCTION: Settings = {"model.args.kept_features": [16, 128, 384], "model.args.components": [8, 32, 96]}
# Where labels are noisy, hundreds of weak columns hide the few strong ones.
_STRUCTURE_ALONE: Settings = {
    "model.args.kept_features": 0,
    "model.args.components": 0,
    "model.args.num_leaves": 4,
    "model.args.feature_fraction": 0.6,
}
# Trees grow one tree a round for each class, and labels as input are a dense column for each.
_MOST_CLASSES = 100
# From this many labels times classes on, trees take longer steps, to need fewer rounds.
_SLOW_FOR_TREES = 100_000
# From this many nodes on, the quicker of two families goes first.
_LARGE = 10_000


class NodePortfolio(Portfolio):
    data: NodeData

    def families(self) -> list[Family]:
        graph = Profile.of(self.data, self.data.splits[self.split])
        layers = {"model.input_layers": [1, 2]} if graph.labels >= MANY_LABELS else {}
        default = Family("gtcn", "default", choices=_TREE_NETWORK | layers, corrected=True)
        reduction = _REDUCTION if graph.features > NARROW else {}
        pace = {"optimizer.lr": 0.1} if graph.labels * self.data.target.width > _SLOW_FOR_TREES else {}
        boosted = trees("trees", pace, reduction, corrected=True)
        with_labels = trees("trees with labels", pace | {"data.label_input": 0.8}, reduction)
        plain = trees("trees without edges", pace | {"data.graph_features": "none"}, reduction, uses_edges=False)
        mlp = Family("mlp", "mlp", _SUITED, uses_edges=False)
        propagation = Family("label propagation", "label_propagation", tuned=False)
        shape = dict.fromkeys(("model.depth", "model.bypass", "model.graph_weight"), "auto")
        gtan = Family("gtan", "gtan", _SUITED | _CONSISTENT | shape)
        grahies = Family("grahies", "grahies_gcn")

        if self.data.num_items < self.data.num_nodes:
            equal = Family("gtcn, equal relations", "default", {"model.relation_weights": "equal"}, corrected=True)
            labelled = Family("gtcn with labels", "default", _WITH_LABELS)
            order = [default, equal, plain, labelled, with_labels, Family("rgcn", "rgcn"), propagation, gtan]
        elif graph.labels < max(MANY_LABELS, graph.nodes / 10):
            gcn = Family("gcn", "gcn", _SUITED | _CONSISTENT)
            order = [default, mlp, *self._semi_supervised(graph), gcn, boosted, gtan, grahies, plain, propagation]
            order += [trees("trees on few columns", _FEW_COLUMNS, reduction, corrected=True)] if reduction else []
            order += _stacks(graph)[:2] if graph.labels >= MANY_LABELS else []
        else:
            first, second, *rest = _stacks(graph)
            # Where linked nodes are alike, tree networks beat the classic ones, and in less time.
            early, late = ([gtan], []) if _alike(graph) else ([], [gtan])
            order = [default, boosted, mlp, first, with_labels, *early, plain, second, propagation, *rest, *late]
            order.append(grahies)
            if reduction:
                tells_much = (graph.structure_signal or 0) > (graph.feature_signal or 0) / 2
                order.insert(2 if tells_much else -1, trees("trees on structure", _STRUCTURE_ALONE, corrected=True))
        return [family for family in order if self._can_train(family, graph)]

    def _can_train(self, family: Family, graph: Profile) -> bool:
        if family.config == "trees" or "data.label_input" in family.settings:
            has_input = family.uses_edges or not graph.featureless
            return has_input and self.data.target.width <= _MOST_CLASSES and not self.config.data.memory_map
        if family.config == "label_propagation":
            return not (graph.numeric and self.config.propagate_residuals is False)
        return True

    def _semi_supervised(self, graph: Profile) -> list[Family]:
        """Where labels are few and linked nodes alike, deep tree networks learn most from the unlabelled nodes."""
        if graph.numeric or (graph.homophily is not None and graph.homophily < 0.5):
            return []
        depth = max(2, min(13, round(55 / max(graph.degree, 1))))
        scarcity = graph.features / (graph.features + graph.labels)

        def settings(input_dropout: float, decay: float, weight: float, confidence: float, sharpen: float) -> Settings:
            return {
                "model.depth": depth,
                "model.bypass": 0.0,
                "model.graph_weight": None,
                "model.input_dropout": round(input_dropout * scarcity, 2),
                "optimizer.weight_decay": decay / graph.labels,
                "loss.consistency": weight,
                "loss.consistency_confidence": confidence,
                "loss.consistency_temperature": sharpen,
                "early_stopping.patience": 200,
            }

        deep = settings(0.93, 0.125, 1.0, 0.5, 0.6) | {"model.dropout": 0.6, "optimizer.lr": 0.005}
        sharp = settings(0.62, 0.35, 1.5, 0.7, 0.1)
        sharp |= {"model.dropout": 0.2, "model.feature_gates": False, "loss.node_dropout": 0.25}
        narrow = settings(0.45, 0.32, 1.0, 0.7, 0.2) | {"loss.consistency_distance": "squared", "optimizer.lr": 0.02}
        narrow |= {"model.hidden": 16, "model.depth": depth // 2 + 1, "model.dropout": 0.0}
        narrow |= {"model.normalization": "row"}
        words = graph.features >= WIDE and self.data.x.is_sparse_csr and not graph.featureless
        families = [
            Family("gtcn, deep", "default", deep, _TREE_NETWORK),
            Family("gtcn, sharpened", "default", sharp, _TREE_NETWORK),
            Family("gtcn, narrow", "default", narrow, _TREE_NETWORK, rescaling="spread" if words else None),
        ]
        return families if graph.nodes < _LARGE else families[::-1]


def _alike(graph: Profile) -> bool:
    return graph.homophily is not None and graph.homophily >= 0.7


def _stacks(graph: Profile) -> list[Family]:
    """Classic networks with norms and residuals, which win where labels are many (Luo et al. 2024)."""

    def stack(name: str, depth: int, hidden: int, norm: str, dropout: float, more: Settings) -> Family:
        config = name.replace(",", " ").split()[0]
        settings = {"model.depth": depth, "model.hidden": hidden, "model.norm": norm, "model.dropout": dropout}
        # GraphSAGE has a weight for the node itself already.
        settings |= {"model.residual": None if config == "sage" else True, "data.graph_features": "auto"}
        settings |= {"trainer.max_epochs": 2500}
        return Family(name, config, _SUITED | settings | more, corrected="data.label_input" not in more)

    long = {"early_stopping.patience": 200, "data.graph_features": "none"}
    deep_with_labels = stack("sage, deep, with labels", 10, 32, "batch", 0.1, long | _WITH_LABELS)
    deep = stack("sage, deep", 10, 32, "batch", 0.1, long)
    with_labels = stack("sage with labels", 3, 64, "layer", 0.3, _WITH_LABELS)
    wide = stack("sage, wide", 2, 256, "layer", 0.5, {"optimizer.lr": 0.003})
    plain = stack("sage", 4, 64, "layer", 0.3, {"optimizer.lr": 0.003})
    gcn = stack("gcn, residual", 4, 128, "batch", 0.5, {})
    gat = stack("gat", 3, 32, "layer", 0.3, {"model.heads": 2, "model.attention_dropout": 0.1, "optimizer.lr": 0.005})
    # Few features leave more to work out from afar, and many leave more to read in each node.
    if graph.features < WIDE:
        return [deep_with_labels, with_labels, deep, plain, gcn, gat, wide]
    if _alike(graph):
        return [with_labels, wide, plain, gcn, gat, deep_with_labels]
    deep = stack("sage, deep", 8, 64, "batch", 0.3, long)
    return [with_labels, deep, wide, gcn, plain, gat, deep_with_labels]
