"""Temperature scaling (Guo et al. 2017). It changes how sure a prediction is, never which class is predicted."""

import math

import torch
from torch import Tensor

COLDEST, HOTTEST = 0.01, 100.0


def probabilities(logits: Tensor, temperature: float, multi_label: bool) -> Tensor:
    scaled = logits.float() / temperature
    return scaled.sigmoid() if multi_label else scaled.softmax(dim=1)


def fit_temperature(logits: Tensor, y: Tensor) -> float:
    """The temperature at which the labels `y` are likeliest."""
    logits, multi_label = logits.detach().float(), y.dim() == 2
    targets = y if multi_label else torch.zeros_like(logits).scatter_(1, y[:, None], 1)
    # As in Platt scaling, n right answers are no proof of certainty: they leave a doubt of about 1 in n.
    doubt = 2 / (len(y) + 2)
    targets = (1 - doubt) * targets + doubt / (2 if multi_label else logits.shape[1])
    # The loss is convex in 1 / temperature, so the sign of its slope can be bisected.
    low, high = COLDEST, HOTTEST
    for _ in range(16):
        middle = math.sqrt(low * high)
        too_sure = ((probabilities(logits, middle, multi_label) - targets) * logits).sum() > 0
        low, high = (middle, high) if too_sure else (low, middle)
    return math.sqrt(low * high)
