"""The picture of a hierarchy's level: its coarse graph, with each cluster as a pie of its classes."""

import networkx as nx
import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from lightning_graphs.reports.clusters import Partition
from lightning_graphs.reports.drawing import MUTED, Palette, drawn, panel
from lightning_graphs.reports.text import percent

MOST_CLUSTERS = 60
_LINKS_A_CLUSTER = 3
_SIDE = 5.6  # inches


@drawn
def coarse_graph_figure(levels: list[Partition], palette: Palette) -> Figure:
    """The levels one under the other, coarsest first."""
    figure = Figure((_SIDE * 1.35 + 2.3, (_SIDE + 0.4) * len(levels)))
    for row, level in enumerate(levels):
        axes = panel(figure, 0.1, 0.05 + row * (_SIDE + 0.4), _SIDE * 1.35, _SIDE)
        shown = level.used[:MOST_CLUSTERS]
        radii = np.sqrt(level.sizes[shown] / level.sizes[shown].sum()) * 0.42
        radii = np.clip(radii, 0.015, 0.25)
        links = _strongest(level.links[shown][:, shown].toarray())
        centres = _layout(links, radii)

        pairs = np.argwhere(np.triu(links))
        widths = 0.4 + 4 * links[*pairs.T] / (links.max() or 1)
        axes.add_collection(LineCollection(centres[pairs], linewidths=widths, color="#B8C0CA", zorder=1))  # type: ignore[arg-type]
        slices, colours = [], []
        for cluster, centre, radius in zip(shown, centres, radii, strict=True):
            counts = palette.grouped(level.predicted[cluster])
            ends = np.pi / 2 - 2 * np.pi * np.append(0, counts.cumsum()) / counts.sum()
            for group in np.flatnonzero(counts):
                angles = np.linspace(ends[group], ends[group + 1], 3 + int(48 * counts[group] / counts.sum()))
                slices.append(centre + radius * np.vstack([(0, 0), np.c_[np.cos(angles), np.sin(angles)]]))
                colours.append(palette.colours[group])
            axes.text(centre[0], centre[1] - radius - 0.012, str(cluster), size=8, color=MUTED, ha="center", va="top")
        axes.add_collection(PolyCollection(slices, facecolors=colours, linewidths=0, zorder=2))

        which = f"{len(shown)} clusters" if len(shown) > 1 else "a single cluster"
        if len(shown) < len(level.used):
            share = level.sizes[shown].sum() / level.sizes.sum()
            which = f"the {len(shown)} largest of {len(level.used):,} clusters, with {percent(share)} of the nodes"
        axes.set(title=f"Level {level.number}: {which}", xlim=(-1.35, 1.35), ylim=(-1, 1))
        axes.set_axis_off()
    palette.legend(axes)
    return figure


def _strongest(links: np.ndarray) -> np.ndarray:
    """Symmetric, with only the links that are among the strongest few at either end."""
    links = np.abs(links + links.T)
    np.fill_diagonal(links, 0)
    kept = np.zeros(links.shape, dtype=bool)
    np.put_along_axis(kept, np.argsort(-links, axis=1)[:, :_LINKS_A_CLUSTER], True, axis=1)
    return links * (kept | kept.T)


def _layout(links: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Springs pull linked clusters together, and then circles that overlap push each other apart."""
    # A weak spring between every pair keeps clusters with no links from drifting far off.
    springs = np.sqrt(links / (links.max() or 1)) + 0.3 / len(links)
    places = nx.spring_layout(nx.from_numpy_array(springs), iterations=100, seed=0)
    centres = np.array(list(places.values()))
    limits = np.array([1.33, 0.94]) - radii[:, None]
    centres *= limits / np.abs(centres).max(0).clip(1e-9)
    for _ in range(60):
        apart = centres[:, None] - centres
        gaps = np.linalg.norm(apart, axis=2).clip(1e-9)
        overlap = (radii[:, None] + radii + 0.075 - gaps).clip(0)
        centres = (centres + (apart * (overlap / gaps)[..., None]).sum(1) / 2).clip(-limits, limits)
    return centres
