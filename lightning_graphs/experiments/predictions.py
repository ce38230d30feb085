"""A trained run's predictions, for the command and for Python."""

import pandas as pd

from lightning_graphs.config.loading import Overrides
from lightning_graphs.experiments.trained import Trained, load_trained
from lightning_graphs.prediction.table import cluster_columns, embedding_columns, model_output, prediction_table


def predictions(
    run_id: str,
    graph: object | None = None,
    overrides: Overrides = (),
    *,
    embeddings: bool = False,
    clusters: bool = False,
) -> pd.DataFrame:
    """A row for each node, as the `predict` command writes.

    Args:
        run_id: a run's id, or `latest`. A parent run stands for its best child on validation.
        graph: a graph in memory, which may have changed since training. None reads the run's own data.
        overrides: `data` keys that name changed files, and `tracking.uri`.
        embeddings: add what the prediction layer reads.
        clusters: add each node's cluster at each coarse level.
    """
    return table_of(load_trained(run_id, overrides, graph), embeddings, clusters)


def table_of(trained: Trained, embeddings: bool, clusters: bool) -> pd.DataFrame:
    output, name = model_output(trained.model, trained.data), trained.checkpoint.config.model.name
    pieces = [prediction_table(output, trained.data, trained.split, trained.checkpoint)]
    pieces += [cluster_columns(output, name)] if clusters else []
    pieces += [embedding_columns(output, name)] if embeddings else []
    return pd.concat(pieces, axis=1)
