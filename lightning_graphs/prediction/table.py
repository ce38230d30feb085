"""The table of predictions, in the user's ids and class names."""

import numpy as np
import pandas as pd
import torch

from lightning_graphs.data.node_data import UNLABELLED, NodeData, Split
from lightning_graphs.errors import UserError
from lightning_graphs.models import NodeModel, Output
from lightning_graphs.prediction.calibration import probabilities
from lightning_graphs.training.checkpoint import Checkpoint
from lightning_graphs.training.inference import chunked_output, needs_chunks

PARTS = ("train", "val", "test")


def model_output(model: NodeModel, data: NodeData) -> Output:
    if needs_chunks(model, data):
        return chunked_output(model, data)
    with torch.no_grad():
        return model(data.x, data.edge_index, data.edge_weight)


def node_ids(data: NodeData) -> pd.Index:
    return pd.Index(np.arange(data.num_nodes) if data.node_ids is None else data.node_ids).astype("string")


def prediction_table(output: Output, data: NodeData, split: Split, checkpoint: Checkpoint) -> pd.DataFrame:
    chances = probabilities(output.logits, checkpoint.temperature, data.multi_label).numpy()
    if data.multi_label:
        separator = checkpoint.config.data.label_separator or "|"
        prediction = _joined((output.logits > 0).numpy(), data.class_names, separator)
        # The chance that the whole set of labels is right, were they independent.
        confidence = np.maximum(chances, 1 - chances).prod(axis=1)
        label = _joined((data.y == 1).numpy(), data.class_names, separator)
        label[(data.y[:, 0] == UNLABELLED).numpy()] = None
    else:
        names = np.array([*data.class_names, None], dtype=object)  # UNLABELLED, being -1, picks the last
        prediction, confidence, label = names[output.logits.argmax(1).numpy()], chances.max(1), names[data.y.numpy()]
    parts = np.full(data.num_nodes, None, dtype=object)
    for part in PARTS:
        parts[getattr(split, part).numpy()] = part
    columns = {"id": node_ids(data), "prediction": pd.array(prediction, "string"), "confidence": confidence}
    columns |= {f"p_{name}": column for name, column in zip(data.class_names, chances.T, strict=True)}
    return pd.DataFrame(columns | {"label": pd.array(label, "string"), "split": pd.array(parts, "string")})


def embedding_columns(output: Output, model_name: str) -> pd.DataFrame:
    if output.embedding is None:
        raise UserError(f"The model {model_name} gives no embeddings. Leave out --embeddings.")
    return pd.DataFrame(output.embedding.float().numpy()).add_prefix("embedding_")


def cluster_columns(output: Output, model_name: str) -> pd.DataFrame:
    """Level 1 is the graph itself."""
    if not output.hierarchy:
        raise UserError(f"The model {model_name} has no clusters. Leave out --clusters, or train a GRAHIES config.")
    levels = enumerate(output.hierarchy, start=2)
    return pd.DataFrame({f"cluster_level_{number}": level.likeliest()[1].numpy() for number, level in levels})


def _joined(chosen: np.ndarray, names: list[str], separator: str) -> np.ndarray:
    return np.array([separator.join(names[k] for k in np.flatnonzero(row)) for row in chosen], dtype=object)
