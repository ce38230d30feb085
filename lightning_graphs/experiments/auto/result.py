"""What `auto` returns: the ensemble's scores as `fit` gives them, the leaderboard, and the verdict."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lightning_graphs.experiments.auto.trial import Entry
from lightning_graphs.experiments.auto.verdict import BestSingle, Verdict
from lightning_graphs.experiments.grid import Grid, counted
from lightning_graphs.experiments.results import FitResult
from lightning_graphs.tasks import metric_named


@dataclass(frozen=True)
class AutoResult(FitResult):
    """
    Args:
        monitor: the validation score that ranks the leaderboard.
        leaderboard: a row of plain values for each trial, the best first.
        verdict: None if no model without edges was trained.
        best_single: None where models are not blended.
    """

    monitor: str
    leaderboard: list[dict[str, Any]]
    verdict: Verdict | None
    best_single: BestSingle | None
    has_baseline: bool  # Whether the portfolio has a model without edges.

    @staticmethod
    def of_several(run_id: str, name: str, parts: Sequence["AutoResult"], disjoint: bool) -> "AutoResult":
        """The mean of several ensembles. Their test items are `disjoint` in a cross-validation."""
        first = parts[0]
        rows = [
            row | {"seed": part.results[0].seed, "weight": row["weight"] / len(parts)}
            for part in parts
            for row in part.leaderboard
        ]
        return AutoResult(
            run_id,
            name,
            [part.results[0] for part in parts],
            first.tracking_uri,
            first.monitor,
            _ranked(rows, first.monitor),
            Verdict.mean([part.verdict for part in parts], disjoint),
            BestSingle.mean([part.best_single for part in parts], disjoint),
            first.has_baseline,
        )

    def to_dict(self) -> dict[str, Any]:
        epochs = sum(row["epochs"] for row in self.leaderboard)
        return super().to_dict() | {"epochs": epochs, "leaderboard": self.leaderboard} | self.gaps()

    def gaps(self) -> dict[str, Any]:
        gaps = {"verdict": self.verdict, "best_single": self.best_single}
        return {name: gap and gap.to_dict() for name, gap in gaps.items()}

    def grid(self) -> Grid:
        """Each family's best trial, and its share of the ensemble. Of several ensembles, these are means."""
        rows, sign = [], metric_named(self.monitor).sign
        for family in dict.fromkeys(row["model"] for row in self.leaderboard):
            own = [row for row in self.leaderboard if row["model"] == family]
            # The rows are ranked, so going backwards leaves each seed's best.
            scored = (row for row in own[::-1] if self.monitor in row["metrics"])
            best = {row.get("seed"): row["metrics"][self.monitor] for row in scored}
            score = statistics.fmean(best.values()) if best else None
            seconds, weight = f"{sum(row['seconds'] for row in own):.0f}", sum(row["weight"] for row in own)
            shown = f"{score:.4f}" if score is not None else "failed" if own[0]["error"] else ""
            cells = [family, shown, str(len(own)), seconds, f"{weight:.0%}" if weight else ""]
            rows.append((math.inf if score is None else -sign * score, cells))
        headings = ["model", f"best {self.monitor}", "trials", "seconds", "weight"]
        return Grid("Leaderboard", headings, [cells for _, cells in sorted(rows, key=lambda pair: pair[0])])

    def summary(self) -> str:
        made = counted(sum(row["weight"] > 0 for row in self.leaderboard), "model")
        made = made if len(self.results) == 1 else f"{len(self.results)} ensembles with {made} in all"
        trials, seconds = counted(len(self.leaderboard), "trial"), sum(each.fit_seconds for each in self.results)
        scores = super().summary().splitlines()[1:]
        lines = [self.grid().text(), "", f"{self.name}: {made}, from {trials} in {seconds:.0f} s", *scores]
        return "\n".join([*lines, *([str(self.best_single)] if self.best_single else []), self.conclusion()])

    def conclusion(self) -> str:
        if self.verdict is not None:
            return str(self.verdict)
        unknown = "Whether the graph helped is not known, as no model without edges could be scored in this time."
        return unknown if self.has_baseline else "Every model here needs the edges, so there is none to compare with."


def leaderboard_rows(entries: list[Entry], weights: dict[int, float], monitor: str) -> list[dict[str, Any]]:
    rows = [
        {
            "model": entry.family,
            "trial": entry.number,
            "run_id": entry.run_id,
            "metrics": entry.metrics,
            "weight": weights.get(entry.number, 0.0),
            "uses_edges": entry.uses_edges,
            "seconds": entry.seconds,
            "epochs": entry.epochs,
            "settings": entry.values,
            "error": entry.problem,
        }
        for entry in entries
    ]
    return _ranked(rows, monitor)


def _ranked(rows: list[dict[str, Any]], monitor: str) -> list[dict[str, Any]]:
    sign = metric_named(monitor).sign
    return sorted(rows, key=lambda row: -sign * row["metrics"].get(monitor, -sign * math.inf))
