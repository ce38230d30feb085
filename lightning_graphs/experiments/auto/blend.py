"""The weights of an ensemble, from its candidates' outputs on the validation items."""

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from lightning_graphs.prediction.label_propagation import squared_errors
from lightning_graphs.tasks import Classification, Target

MOST_MEMBERS = 12
# What it costs to put all weight on one member, in units of the mean error of one validation item.
_PENALTY = 60.0
_UNSEEN_ERRORS = 4
_LEAST_WEIGHT = 0.02
_MOST_VALUES = 300_000


def blend_weights(logits: Tensor, y: Tensor, target: Target, class_weights: Tensor | None = None) -> list[float]:
    """Weights that add up to 1, most of them 0, for calibrated `logits` [candidates, items, width].

    They minimise the items' summed squared error plus a fixed penalty on the weights' squares. With few items the
    penalty keeps good members near equal, so chance cannot pick one. With many, the errors decide.
    """
    step = 1 + logits[0].numel() // _MOST_VALUES
    logits, y = logits[:, ::step].double(), y[::step]
    counts = torch.ones(len(y)) if class_weights is None or y.ndim > 1 else class_weights[y] / class_weights[y].mean()
    kept, weights = np.arange(len(logits)), _fitted(logits, y, target, counts)
    order = np.argsort(-weights, kind="stable")[:MOST_MEMBERS]
    kept = kept[order[weights[order] >= min(_LEAST_WEIGHT, weights.max())]]
    weights = np.zeros(len(logits))
    weights[kept] = _fitted(logits[kept], y, target, counts)
    weights[weights < min(_LEAST_WEIGHT / 4, weights.max())] = 0
    return (weights / weights.sum()).tolist()


def _fitted(logits: Tensor, y: Tensor, target: Target, counts: Tensor) -> np.ndarray:
    # A model that makes no mistake on a few items may well make some on others.
    unit = max(min(float(squared_errors(each, y, target).mean()) for each in logits), _UNSEEN_ERRORS / len(y))

    @torch.enable_grad()
    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        weights = torch.tensor(values, requires_grad=True)
        # For classes the weights' sum is an inverse temperature, and is fitted along with them. A penalty on their
        # shares could then be dodged, by giving a share to a model whose logits are all near 0.
        used = weights if isinstance(target, Classification) else weights / weights.sum().clamp_min(1e-12)
        errors = squared_errors(torch.tensordot(used, logits, 1), y, target)
        cost = (counts * errors).sum() / unit + _PENALTY * used.square().sum()
        cost.backward()
        return cost.item(), weights.grad.numpy()  # type: ignore[union-attr]

    start = np.full(len(logits), 1 / len(logits))
    found = minimize(
        objective, start, jac=True, method="L-BFGS-B", bounds=[(0, 10)] * len(start), options={"maxiter": 50}
    )
    return found.x / found.x.sum() if found.x.sum() > 0 else start
