"""The out-of-fold predictions of a cross-validation."""

from typing import TYPE_CHECKING

import pandas as pd

from lightning_graphs.errors import UserError
from lightning_graphs.experiments import records
from lightning_graphs.tracking.run import TrackedRun
from lightning_graphs.tracking.store import Store
from lightning_graphs.tracking.tags import PARENT_TAG

if TYPE_CHECKING:
    from lightning_graphs.learners import Learner

FOLD_ARTIFACT = "fold.parquet"


def store_fold(run: TrackedRun, learner: "Learner") -> None:
    """The predictions for the fold that `learner` has not seen."""
    table = learner.task.level.table(learner.predictor(), learner.trained.output, learner.data)
    fold = learner.config.data.split_index or learner.split
    with run.writing(FOLD_ARTIFACT) as path:
        table[table["split"].isin(["test"])].drop(columns="split").assign(fold=fold).to_parquet(path, index=True)


def out_of_fold_table(run: TrackedRun) -> pd.DataFrame:
    """Of the cross-validation that `run` is a part of: a row for each labelled item, from the first run to test it."""
    store = Store(run.uri, create=False)
    parent = store.run(run.tags.get(PARENT_TAG, run.id))
    if parent.kind == "auto":
        raise UserError(f"The run {parent.id} is unfinished. Continue it: lightning-graphs auto --resume {parent.id}")
    folds = records.stored_config(parent).data.folds if parent.kind in ("model", "seeds") else None
    if not folds:
        raise UserError(f"--out-of-fold: the run {parent.id} is no cross-validation. Train one with data.folds=5.")
    children = [child for child in store.children(parent) if child.status == "FINISHED"]
    tables: dict[int, pd.DataFrame] = {}
    for child in sorted(children, key=lambda child: int(child.tags[records.SEED_TAG])):
        with child.reading(FOLD_ARTIFACT) as path:
            table = pd.read_parquet(path)
        tables.setdefault(table["fold"].iloc[0], table)
    if len(tables) < folds:
        way = (
            f"Train with runs={folds}." if parent.status == "FINISHED" else f"lightning-graphs fit --resume {parent.id}"
        )
        raise UserError(f"--out-of-fold: the run {parent.id} has {len(tables)} of its {folds} folds below it. {way}")
    return pd.concat(tables.values()).sort_index().reset_index(drop=True)
