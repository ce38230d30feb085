"""What is said about a user's own graph before training."""

import numpy as np
from scipy import sparse

from lightning_graphs.data.raw import RawGraph

_CLASSES_SHOWN = 12


def describe_edges(listed: np.ndarray, links: sparse.csr_array, directed: bool) -> str:
    loops = np.count_nonzero(listed[0] == listed[1])
    kept = links.nnz if directed else links.nnz // 2
    isolated = np.count_nonzero(np.diff(links.indptr) + np.bincount(links.indices, minlength=links.shape[0]) == 0)
    facts = {
        "self-loops dropped": loops,
        "merged as repeats, or dropped at weight 0": listed.shape[1] - loops - kept,
        "isolated nodes": isolated,
    }
    details = "".join(f"; {count:,} {fact}" for fact, count in facts.items() if count)
    return f"{listed.shape[1]:,} listed edges give {kept:,} {'directed' if directed else 'undirected'} ones{details}."


def describe_labels(graph: RawGraph) -> list[str]:
    known = graph.y[graph.labelled]
    counts = known.sum(axis=0).astype(int) if known.ndim == 2 else np.bincount(known, minlength=len(graph.class_names))
    order = np.argsort(-counts, kind="stable")
    shares = [f"{graph.class_names[k]} {counts[k]:,} ({counts[k] / len(known):.0%})" for k in order[:_CLASSES_SHOWN]]
    more = f" and {len(order) - _CLASSES_SHOWN:,} more" if len(order) > _CLASSES_SHOWN else ""
    lines = [f"{len(known):,} of {graph.num_nodes:,} nodes are labelled: {', '.join(shares)}{more}."]
    trained = graph.y[graph.splits[0].train]
    seen = trained.any(axis=0) if trained.ndim == 2 else np.bincount(trained, minlength=len(counts)) > 0
    for scarce, complaint in (((counts > 0) & ~seen, "no training node"), (seen & (counts < 3), "under 3 nodes")):
        if scarce.any():
            names = ", ".join(graph.class_names[k] for k in np.flatnonzero(scarce)[:_CLASSES_SHOWN])
            lines.append(f"Warning: classes with {complaint}: {names}.")
    if counts.max() > 10 * counts[counts > 0].min(initial=counts.max()):
        lines.append("The classes are imbalanced: loss.class_weights=balanced gives the rare ones more weight.")
    return lines
