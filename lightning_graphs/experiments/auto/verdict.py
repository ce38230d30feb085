"""What the ensemble gained: over the models that ignore the edges, and over its best single model."""

import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from lightning_graphs.tasks import Task, metric_named

_RESAMPLES, _MOST_ITEMS = 100, 20_000
# Standard errors from which a difference counts. It is a test at about 1%, since the other side had fewer models.
_CLEAR = 2.5

# A model's logits, and the task whose target turns those into its predictions.
Scored = tuple[Task, Tensor]


@dataclass(frozen=True)
class Gap:
    """The ensemble's score beside another's, on the same items.

    Args:
        metric: such as `test_accuracy`.
        score, other_score: the ensemble's, and the other's.
        standard_error: of their difference, from resampling the items.
        others: the models that the other is made of.
    """

    metric: str
    score: float
    other_score: float
    standard_error: float
    others: list[str]

    @classmethod
    def of(cls, metric: str, ours: Scored, theirs: Scored, y: Tensor, others: list[str]) -> Self | None:
        """None if the score does not exist on these items."""
        part, _, name = metric.partition("_")

        def scores(rows: Tensor | slice) -> list[float]:
            return [float(task.scores(logits[rows], y[rows], part, [name])[metric]) for task, logits in (ours, theirs)]

        score, other_score = scores(slice(None))
        if not np.isfinite([score, other_score]).all():
            return None
        size, generator = min(len(y), _MOST_ITEMS), torch.Generator().manual_seed(0)
        samples = np.array([scores(torch.randint(len(y), (size,), generator=generator)) for _ in range(_RESAMPLES)])
        differences = samples[:, 0] - samples[:, 1]
        differences = differences[np.isfinite(differences)]
        error = float(differences.std() * (size / len(y)) ** 0.5) if len(differences) else 0.0
        return cls(metric, score, other_score, error, others)

    @classmethod
    def mean(cls, gaps: Sequence[Self | None], disjoint: bool) -> Self | None:
        """Over several ensembles. The error falls only if they were scored on `disjoint` items."""
        known = [gap for gap in gaps if gap is not None]
        if len(known) < len(gaps):
            return None
        error = statistics.fmean(gap.standard_error for gap in known)
        return replace(
            known[0],
            score=statistics.fmean(gap.score for gap in known),
            other_score=statistics.fmean(gap.other_score for gap in known),
            standard_error=error / len(known) ** 0.5 if disjoint else error,
            others=list(dict.fromkeys(name for gap in known for name in gap.others)),
        )

    @property
    def gain(self) -> float:
        return metric_named(self.metric).sign * (self.score - self.other_score)

    @property
    def chance(self) -> float:
        """The largest gap that may be chance."""
        return _CLEAR * self.standard_error

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"text": str(self)}

    @classmethod
    def from_dict(cls, values: dict[str, Any] | None) -> Self | None:
        return None if values is None else cls(*(values[field.name] for field in fields(cls)))


class Verdict(Gap):
    """Whether the graph helped. The other is a blend of the models that ignore the edges."""

    @property
    def helped(self) -> bool:
        return self.gain > self.chance

    def to_dict(self) -> dict[str, Any]:
        return {"helped": self.helped} | super().to_dict()

    def __str__(self) -> str:
        scores = (
            f"{self.metric} is {self.score:.4f} with the edges, and {self.other_score:.4f} for the best model "
            f"that ignores them ({' + '.join(self.others)})."
        )
        if self.helped:
            bias = " Both were chosen on these labels, which flatters the graph."
            return f"The graph helped: {scores}{bias if self.metric.startswith('val_') else ''}"
        if self.gain <= 0:
            return f"The graph did not help: {scores}"
        return f"The graph did not clearly help: {scores} A gap of up to {self.chance:.4f} may be chance."


class BestSingle(Gap):
    """Whether one model would have done. The other is the one with the best validation score."""

    def __str__(self) -> str:
        model = f"The best single model on validation ({', '.join(self.others)})"
        text = f"{model} has {self.metric} {self.other_score:.4f}"
        if abs(self.gain) <= self.chance:
            return f"{text}, which is within chance of the ensemble's."
        return f"{text}, which is clearly {'behind' if self.gain > 0 else 'ahead of'} the ensemble."
