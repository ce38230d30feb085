"""How well GRAHIES's two coarse levels match the synthetic graph's planted classes and the communities inside them."""

import argparse
import statistics
import tempfile
from pathlib import Path

from sklearn.metrics import normalized_mutual_info_score

import lightning_graphs
from benchmarks.harness.ours import store_uri
from lightning_graphs.config import load_config
from lightning_graphs.data.synthetic import planted_communities


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=(300, 310), metavar=("FIRST", "END"))
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    arguments = parser.parse_args()
    scores: dict[int, list[float]] = {2: [], 3: []}
    with tempfile.TemporaryDirectory() as folder:
        store = f"tracking.uri={store_uri(Path(folder))}"
        for seed in range(*arguments.seeds):
            settings = ["data.name=synthetic", f"data.graph_seed={seed}", *arguments.overrides]
            classes, communities, *_ = planted_communities(load_config(None, settings).data)
            levels = ["model.levels=3", f"model.clusters=[{communities.max() + 1},{classes.max() + 1}]"]
            run = lightning_graphs.train(
                None, "grahies_gcn", [*levels, f"seed={seed}", store, "tracking.report=false", *settings]
            )
            table = lightning_graphs.predictions(run.run_id, overrides=[store], clusters=True)
            for level, planted in ((2, communities), (3, classes)):
                scores[level].append(normalized_mutual_info_score(planted, table[f"cluster_level_{level}"]))
    for level, values in scores.items():
        print(f"level {level}: NMI {statistics.fmean(values):.2f}, lowest {min(values):.2f}")


if __name__ == "__main__":
    main()
