"""How held-out links rank among all candidates, and how they rank under rules that learn nothing."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from lightning_graphs.data.links.data import LinkData
from lightning_graphs.prediction.links.scoring import LinkInput

Scorer = Callable[[np.ndarray], np.ndarray]

RANKING_SCORES = ("mrr", "recall_at_20")
# The name of the trained model among the baselines. Its scores have no name in front.
MODEL = ""
FEWEST_SOURCES = 30
_PAIRS_AT_ONCE = 2**18


def baselines(inputs: LinkInput) -> dict[str, Scorer]:
    """Popularity, and common neighbours. Two sides share no neighbour, so they get item-to-item cosine for that."""
    graph, count = inputs.graph, inputs.features.path_counts
    links = graph.link_degrees()[1] + 1.0
    # That of the target, or where a link has no direction, of both ends.
    rules: dict[str, Scorer] = {
        "popularity": lambda pairs: links[pairs[1]] * (1 if graph.data.ordered else links[pairs[0]])
    }
    if graph.data.two_sided:
        roots = np.sqrt(np.maximum(graph.degrees, 1))
        return rules | {"item_cosine": lambda pairs: count(pairs)["paths_3_cosine"] / roots[pairs[1]]}
    return rules | {"common_neighbours": lambda pairs: count(pairs)["common_neighbours"]}


def link_matrix(data: LinkData, pairs: np.ndarray) -> sparse.csr_array:
    """Source by target. An unordered pair is there both ways."""
    pairs = pairs if data.ordered else np.concatenate([pairs, pairs[::-1]], axis=1)
    entries = np.ones(pairs.shape[1], bool), tuple(pairs.astype(np.int32))
    return sparse.coo_array(entries, shape=(data.num_nodes, data.num_nodes)).tocsr()


def open_pairs(sources: np.ndarray, candidates: np.ndarray, linked: sparse.csr_array) -> np.ndarray:
    """A mask [sources, candidates] of the pairs that are neither linked nor a node with itself."""
    return ~linked[sources][:, candidates].toarray() & (sources[:, None] != candidates)


@dataclass(frozen=True)
class Ranks:
    """For each held-out link of the sampled sources.

    Args:
        sources: its source.
        alone: its rank, from 1, among the source's candidates that are not linked to it in any known way.
        together: its rank among those and the source's other held-out links, as in a list of recommendations.
    """

    sources: np.ndarray
    alone: np.ndarray
    together: np.ndarray

    def only(self, keep: np.ndarray) -> "Ranks":
        return Ranks(self.sources[keep], self.alone[keep], self.together[keep])

    def recall_at(self, k: int) -> float:
        """The share of a source's held-out links that are in its first k, as a mean over the sources."""
        source = np.unique(self.sources, return_inverse=True)[1]
        return float((np.bincount(source, self.together <= k) / np.bincount(source)).mean())

    def scores(self) -> dict[str, float]:
        return {"mrr": float((1 / self.alone).mean()), "recall_at_20": self.recall_at(20)}


def rank_held_out(inputs: LinkInput, part: str, scorers: Mapping[str, Scorer], budget: int) -> dict[str, Ranks]:
    """Every candidate is scored, for as many sources as `budget` pairs allow. All models get the same sources."""
    data, pairs = inputs.data, inputs.data.pairs.numpy()
    held_out = link_matrix(data, pairs[:, data.links_among(getattr(inputs.split, part))])
    # Validation must not know the test links, even to pass over them.
    known = link_matrix(data, data.listed() if part == "test" else inputs.graph.pairs) > held_out
    candidates, hashes = np.flatnonzero(data.candidates.numpy()), data.node_hashes.numpy()
    sources = np.flatnonzero(np.diff(held_out.indptr))
    sources = np.sort(sources[np.argsort(hashes[sources])[: max(budget // len(candidates), FEWEST_SOURCES)]])
    # A tie goes to the more popular candidate, which only makes a baseline stronger, and then by chance.
    tie_order = np.lexsort((hashes[candidates], -inputs.graph.link_degrees()[1, candidates]))
    found: dict[str, list[np.ndarray]] = {name: [] for name in scorers}
    for block in np.array_split(sources, min(len(sources), -(-len(sources) * len(candidates) // _PAIRS_AT_ONCE))):
        is_open, is_link = open_pairs(block, candidates, known), held_out[block][:, candidates].toarray()
        rows, columns = np.nonzero(is_open)
        for name, scorer in scorers.items():
            scores = np.full(is_open.shape, -np.inf)
            scores[rows, columns] = scorer(np.stack([block[rows], candidates[columns]]))
            found[name] += map(_ranks_of_source, block, scores[:, tie_order], is_link[:, tie_order])
    return {name: Ranks(*np.concatenate(ranks, axis=1)) for name, ranks in found.items()}


def _ranks_of_source(source: int, scores: np.ndarray, is_link: np.ndarray) -> np.ndarray:
    """A tie goes to the earlier candidate."""
    links = np.flatnonzero(is_link)
    above = [np.count_nonzero(scores[:at] >= scores[at]) + np.count_nonzero(scores[at:] > scores[at]) for at in links]
    together = 1 + np.sort(above)
    return np.stack([np.full(len(links), source), together - np.arange(len(links)), together])
