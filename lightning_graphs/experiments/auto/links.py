"""The portfolio for `task=link`."""

import dataclasses
import time
from typing import Any

import numpy as np

from lightning_graphs.data.links.data import LinkData
from lightning_graphs.errors import UserError
from lightning_graphs.experiments.auto.portfolio import Family, Portfolio, trees
from lightning_graphs.logs import log
from lightning_graphs.models import Output
from lightning_graphs.prediction.links.ranking import FEWEST_SOURCES, MODEL, RANKING_SCORES, baselines
from lightning_graphs.prediction.links.scoring import LinkOutput

# The rank among all candidates takes seconds, so only the ensemble gets it.
_QUICK = {"link.ranked_pairs": 0}
_PAIRS_TIMED = 2**15


class LinkPortfolio(Portfolio):
    data: LinkData
    scoring_share = 0.1

    def without_test_labels(self, data: LinkData) -> LinkData:
        """No model sees a held-out link in any case. Without the test pairs, none can score them either."""
        rows = data.splits[self.split]
        return dataclasses.replace(data, splits=[dataclasses.replace(rows, test=rows.test[:0])] * len(data.splits))

    def families(self) -> list[Family]:
        if (monitor := str(self.config.early_stopping.monitor)).removeprefix("val_") in RANKING_SCORES:
            raise UserError(f"{monitor} takes too long for each model of auto. Remove early_stopping.monitor.")

        def network(name: str, settings: dict[str, object]) -> Family:
            return Family(name, "default_link", _QUICK | settings)

        others = {"model.hop_dropout": None}
        plain = trees("trees without edges", _QUICK | {"data.graph_features": "none"}, uses_edges=False)
        return [
            network("gtcn", {}),
            trees("trees", _QUICK | {"optimizer.lr": 0.1, "model.args.extra_trees": False}),
            *([plain] if self.data.has_features else []),
            network("sage", others | {"model.name": "sage"}),
            network("gtcn, deep", {"model.depth": 4}),
            network("pair features and mlp", others | {"model.name": "mlp"}),
        ]

    def scoring_settings(self, output: Output, seconds: float) -> dict[str, Any]:
        """An ensemble is slow on millions of pairs, so it ranks the candidates of fewer nodes if it must."""
        assert isinstance(output, LinkOutput)
        if self.config.link.ranked_pairs is not None:
            return {}
        usual = self.config.link.with_defaults()["ranked_pairs"]
        sources, candidates = np.flatnonzero(self.data.sources.numpy()), np.flatnonzero(self.data.candidates.numpy())
        # A few sources with all their candidates show how long a pair takes.
        timed = sources[np.linspace(0, len(sources) - 1, 1 + _PAIRS_TIMED // len(candidates), dtype=int)]
        pairs = np.stack(np.meshgrid(timed, candidates[:_PAIRS_TIMED], indexing="ij")).reshape(2, -1)
        scorers = baselines(output.scorer.inputs) | {MODEL: output.scorer}
        started = time.perf_counter()
        for scorer in scorers.values():
            scorer(pairs)
        parts = 2 if self.config.test else 1
        fitting = int(seconds / (time.perf_counter() - started) * pairs.shape[1] / parts)
        fewest = FEWEST_SOURCES * len(candidates)
        if fitting >= max(fewest, min(usual, len(candidates) * len(sources))):
            return {}
        fitting = fitting if fitting >= fewest else 0
        done = f"are measured on {fitting:,} pairs" if fitting else "are left out"
        log.info(f"To keep the time limit, ranks among all candidates {done}. For more, set link.ranked_pairs={usual}.")
        return {"link.ranked_pairs": fitting}
