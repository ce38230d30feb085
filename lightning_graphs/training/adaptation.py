"""What a setting of `auto` comes to on a graph. docs/choosing.md gives the reasons."""

from lightning_graphs import assembly
from lightning_graphs.config import Config, override
from lightning_graphs.config.fields import AUTO, flatten
from lightning_graphs.data.node_data import NodeData
from lightning_graphs.data.profile import Profile
from lightning_graphs.data.task_data import Split

_PROFILED = ("model.", "loss.", "optimizer.", "data.graph_features")
# Where a linear model explains less than this share of the labels' variance, they are noisy, and count for less.
_CLEAN_SIGNAL = 0.4
# With more features than this, their means over the neighbours would only add to the overfitting.
_NARROW = 32
# Further features are a copy in memory, which a larger graph cannot spare.
_MOST_NODES_FOR_FEATURES = 1_000_000


def adapted(config: Config, data: NodeData, split: Split) -> tuple[Config, str | None]:
    """`config` with a number for each `auto`, and the lines that tell the user of them."""
    sized = assembly.sized(config, data.sizes)
    before, after = flatten(config.to_dict()), flatten(sized.to_dict())
    chosen = [f"{key}={value}".replace(" ", "") for key, value in after.items() if value not in (None, before.get(key))]
    suited, line = _suited_to_profile(sized, data, split)
    lines = [f"For {data.num_nodes:,} nodes: {' '.join(chosen)}" if chosen else None, line]
    return suited, "\n".join(filter(None, lines)) or None


def _suited_to_profile(config: Config, data: NodeData, split: Split) -> tuple[Config, str | None]:
    given = flatten(config.to_dict())
    # `data.normalize` and the Trainer have an `auto` of their own, which needs no look at the graph.
    if not any(value == AUTO and key.startswith(_PROFILED) for key, value in given.items()):
        return config, None
    graph = Profile.of(data, split)
    suited = _suited(graph) | {"data.graph_features": "none" if config.data.memory_map else _graph_features(graph)}
    chosen = {key: value for key, value in suited.items() if given[key] == AUTO}
    if not chosen:
        return config, None
    homophily = "" if graph.homophily is None else f", homophily {graph.homophily:.2f}"
    coverage = f" on {graph.coverage:.0%} of the nodes" if graph.coverage < 0.99 else ""
    features = f"{graph.features:,} features{coverage}"
    facts = f"{graph.labels:,} training labels, {features}, mean degree {graph.degree:.1f}{homophily}"
    shown = (f"{key}={value if isinstance(value, str) else format(value, 'g')}" for key, value in chosen.items())
    return override(config, chosen), f"For {facts}: {' '.join(shown)}"


def _graph_features(graph: Profile) -> str:
    if graph.feature_signal is None or graph.nodes > _MOST_NODES_FOR_FEATURES:
        return "none"
    structure = (graph.structure_signal or 0) > max(0.005, graph.feature_signal / 3)
    if graph.features <= _NARROW and not graph.uninformative_neighbours:
        return "all" if structure else "neighbours"
    return "structure" if structure else "none"


def _suited(graph: Profile) -> dict[str, float]:
    signal = max(graph.feature_signal or 0, graph.structure_signal or 0)
    worth = 1 if graph.feature_signal is None else _between(0.05, signal / _CLEAN_SIGNAL, 1) ** 1.5
    scarcity = graph.features / (graph.features + worth * graph.labels)
    heterophily = 0 if graph.homophily is None else _between(0, 2 * (0.7 - graph.homophily), 1)
    depth = round(_between(2, 40 / max(graph.degree, 1) * (1 - heterophily), 10))
    # Where most nodes have no features, the graph brings enough noise of its own.
    fullness = 0.3 + 0.7 * graph.coverage
    # A node on its own has no neighbours to average the noise away.
    alone = graph.uninformative_neighbours and heterophily > 0
    # Unlike neighbours cancel out. Their mean shrinks with the root of their number, and weight decay would drown it.
    lift = 1 if alone else 1 + heterophily * _between(0, graph.degree**0.5 / 2 - 1, 3)
    few_labels = graph.labels < graph.nodes / 4 and graph.coverage > 0.5
    values = {
        "model.input_dropout": (0.55 if alone else 0.85) * scarcity * fullness,
        "model.level_dropout": 0.45 * (1 + graph.coverage),
        "model.bypass": max(2 * heterophily * max(worth, 0.5), 1 - scarcity) / lift,
        "model.graph_weight": max(0.1, 0.3 * (1 - scarcity)) if alone else lift,
        "loss.consistency": (scarcity / 3 if alone else scarcity) if few_labels and not graph.numeric else 0,
        "optimizer.weight_decay": (0.04 if graph.featureless else 0.12 * fullness) / (worth * graph.labels),
    }
    whole = {"model.depth": depth, "model.smoothing": round(3 + 10 * (1 - graph.coverage))}
    return whole | {key: float(f"{value:.2g}") for key, value in values.items()}


def _between(low: float, value: float, high: float) -> float:
    return max(low, min(value, high))
