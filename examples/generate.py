"""Write nodes.csv and edges.csv beside this file: an invented town's businesses, and who recommends whom."""

import csv
from pathlib import Path

import numpy as np

NUM_NODES = 400
DISTRICTS = ("Harbour", "Old Town", "Riverside", "Station", "Uplands")
SHARED_WORDS = ("family", "friendly", "local", "modern", "new", "quiet", "small", "traditional", "weekend", "welcoming")
# Each type: its share of the town, its usual staff, and words that it tends to use.
TYPES = {
    "cafe": (0.35, 5, ("breakfast", "cake", "coffee", "lunch", "terrace")),
    "shop": (0.30, 3, ("books", "clothes", "delivery", "gifts", "toys")),
    "studio": (0.20, 2, ("classes", "dance", "design", "music", "yoga")),
    "workshop": (0.15, 8, ("bicycles", "furniture", "metal", "repairs", "tools")),
}


def main(folder: Path) -> None:
    rng = np.random.default_rng(0)
    types = rng.choice(list(TYPES), NUM_NODES, p=[share for share, _, _ in TYPES.values()])
    districts = rng.choice(DISTRICTS, NUM_NODES)
    ids = [f"B{number:03}" for number in range(1, NUM_NODES + 1)]

    nodes = [("id", "district", "staff", "rating", "opened", "description", "type")]
    for name, kind, district in zip(ids, types, districts, strict=True):
        # Half of them describe themselves as any type might, so that the edges have something to add.
        words = TYPES[kind if rng.random() < 0.5 else rng.choice(list(TYPES))][2]
        description = " ".join([*rng.choice(SHARED_WORDS, 2, replace=False), *rng.choice(words, 2, replace=False)])
        rating = f"{np.clip(rng.normal(4, 0.5), 1, 5):.1f}" if rng.random() < 0.9 else ""
        opened = np.datetime64("2005-01-01") + rng.integers(7_000)
        label = kind if rng.random() < 0.8 else ""
        nodes.append((name, district, 1 + rng.poisson(TYPES[kind][1]), rating, opened, description, label))

    edges = [("source", "target")]
    for node in range(NUM_NODES):
        pull = np.where(types == types[node], 12.0, 1.0) * np.where(districts == districts[node], 6.0, 1.0)
        pull[node] = 0
        others = rng.choice(NUM_NODES, 1 + rng.poisson(2), replace=False, p=pull / pull.sum())
        edges += [(ids[node], ids[other]) for other in sorted(others)]

    for name, rows in (("nodes.csv", nodes), ("edges.csv", edges)):
        with (folder / name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, lineterminator="\n").writerows(rows)


if __name__ == "__main__":
    main(Path(__file__).parent)
