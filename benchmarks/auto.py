"""Test scores of `auto`, the default and the trees, for docs/auto.md and docs/choosing.md.

Each line of output is one run of the real command, with the CPU-seconds that it got. A busy machine buys fewer of
those within the same time limit. The data sets that are not benchmarks are read from `$LIGHTNING_GRAPHS_DATA`.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_MANY_LABELS = ["data.train_fraction=0.6", "data.num_splits=3"]


def graphs(root: Path) -> dict[str, tuple[str, list[str]]]:
    """Each graph's score, and the settings that name it."""

    def tables(folder: str, nodes: str, edges: str, label: str) -> list[str]:
        return [f"data.nodes={root / folder / nodes}", f"data.edges={root / folder / edges}", f"data.label={label}"]

    def folds(name: str) -> list[str]:
        return ["task=graph", f"data.path={root}/tu/{name}.zip", f"data.split_file={root}/tu/{name}_splits.json"]

    def molecules(name: str, label: str) -> list[str]:
        split = ["data.train_fraction=0.8", "data.val_fraction=0.1", "data.num_splits=5"]
        return ["task=graph", f"data.graphs={root}/molecules/{name}.csv", f"data.label={label}", *split]

    def twitch(country: str) -> list[str]:
        return [*tables(f"twitch/{country}", "target.csv", "edges.csv", "mature"), "data.num_splits=5"]

    counties = [*tables("us_counties", "nodes.csv", "edges.csv", "election"), "data.num_splits=10"]
    facebook = tables("facebook_pages", "facebook_target.csv", "facebook_edges.csv", "page_type")
    ratings = [f"data.edges={root}/movielens/ratings.csv", "data.source=userId", "data.target=movieId"]
    return {
        "minesweeper": ("roc_auc", [f"data.path={root / 'heterophilous/minesweeper.npz'}"]),
        "squirrel_filtered": ("accuracy", [f"data.path={root / 'heterophilous/squirrel_filtered.npz'}"]),
        "photo": ("accuracy", ["data.name=amazon-photo", *_MANY_LABELS]),
        "coauthor-cs": ("accuracy", ["data.name=coauthor-cs", *_MANY_LABELS]),
        **{name: ("accuracy", [f"data.name={name}"]) for name in ("cora", "citeseer", "pubmed")},
        "twitch": ("roc_auc", [*twitch("DE"), f"data.features={root}/twitch/DE/features.json"]),
        "twitch-engb": ("roc_auc", twitch("ENGB")),
        "counties": ("r2", counties),
        "facebook": ("accuracy", [*facebook, f"data.features={root}/facebook_pages/facebook_features.json"]),
        "acm": ("accuracy", [f"data.path={root}/hgb/ACM.zip"]),
        "imdb": ("micro_f1", [f"data.path={root}/hgb/IMDB.zip"]),
        **{name.lower(): ("accuracy", folds(name)) for name in ("PROTEINS", "NCI1", "IMDB-BINARY")},
        "mutag": ("accuracy", ["task=graph", f"data.path={root}/tu/MUTAG.zip", "data.num_splits=5"]),
        "esol": ("r2", molecules("esol", "logSolubility")),
        "bbbp": ("roc_auc", molecules("bbbp", "p_np")),
        "cora-links": ("roc_auc", ["task=link", "data.name=cora"]),
        "movielens": ("roc_auc", ["task=link", *ratings, "data.bipartite=true"]),
    }


def measure(arguments: list[str]) -> tuple[dict, float, float]:
    """The command's reply, its seconds, and the CPU-seconds of all its processes (0 on Windows)."""
    before, started = os.times(), time.perf_counter()
    with tempfile.TemporaryDirectory() as store:
        line = [sys.executable, "-m", "lightning_graphs", *arguments, f"tracking.uri={store}", "--json"]
        done = subprocess.run(line, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    after = os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return json.loads(done.stdout), time.perf_counter() - started, cpu


def main() -> None:
    known = graphs(Path(os.environ.get("LIGHTNING_GRAPHS_DATA", ".")))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="*", metavar="key=value", help="such as minutes=1")
    parser.add_argument("--graphs", nargs="+", choices=known, default=list(known)[:7])
    parser.add_argument("--config", help="measure `fit` with this config, in place of `auto`")
    parser.add_argument("--seeds", type=int, default=3, help="seed s takes split s, where there are several")
    parser.add_argument("--replies", type=Path, help="a folder in which to keep each run's JSON")
    options = parser.parse_intermixed_args()
    command = ["fit", "--config", options.config] if options.config else ["auto"]
    for name in options.graphs:
        (metric, data), scores = known[name], []
        for seed in range(options.seeds):
            reply, seconds, cpu = measure([*command, *data, *options.settings, f"seed={seed}"])
            if options.replies:
                options.replies.mkdir(parents=True, exist_ok=True)
                (options.replies / f"{name}-{seed}.json").write_text(json.dumps(reply))
            key = f"test_{metric}" if f"test_{metric}" in reply["metrics"] else f"val_{metric}"
            scores.append(100 * reply["metrics"][key])
            took = f"{seconds:.0f} s, {cpu:.0f} CPU-s"
            print(f"  {name}, seed {seed}: {scores[-1]:.2f} in {took}{_search(reply)}", flush=True)
        print(f"{name}: {key} {statistics.fmean(scores):.1f}", flush=True)


def _search(reply: dict) -> str:
    """What `auto` tried, and the ensemble's score beside that of its best single model."""
    if not (single := reply.get("best_single")):
        return ""
    failed = sum(bool(row["error"]) for row in reply["leaderboard"])
    return (
        f", {len(reply['leaderboard'])} trials ({failed} failed); {single['metric']} {single['score']:.4f} against "
        f"{single['other_score']:.4f} ± {single['standard_error']:.4f} for {', '.join(single['others'])}"
    )


if __name__ == "__main__":
    main()
