import pytest
import torch

from lightning_graphs import ops
from lightning_graphs.models import GTCN
from lightning_graphs.ops.masks import Mask

ROWS, COLUMNS = 2000, 100
# Five standard errors of a correlation, or of a share, over that many elements.
NOISE = 5 / (ROWS * COLUMNS) ** 0.5


def correlation(left, right):
    return float(torch.corrcoef(torch.stack([left.flatten(), right.flatten()]))[0, 1])


@pytest.mark.parametrize("rate", [0.05, 0.5, 0.9])
def test_the_rate_is_right_overall_and_in_every_row_and_column(rate):
    torch.manual_seed(0)
    values = ops.dropout(torch.ones(ROWS, COLUMNS), rate)
    assert values.unique().tolist() == pytest.approx([0, 1 / (1 - rate)])
    dropped = (values == 0).double()
    assert dropped.mean() == pytest.approx(rate, abs=NOISE / 2)
    # Independent elements give binomial row and column counts; a pattern would give more or less spread.
    assert dropped.mean(1).var() == pytest.approx(rate * (1 - rate) / COLUMNS, rel=0.15)
    assert dropped.mean(0).var() == pytest.approx(rate * (1 - rate) / ROWS, rel=0.5)


def test_masks_are_independent_across_draws_rows_and_columns():
    torch.manual_seed(1)
    masks = [ops.dropout(torch.ones(ROWS, COLUMNS), 0.5) for _ in range(6)]
    pairs = [(left, right) for index, left in enumerate(masks) for right in masks[:index]]
    pairs += [(masks[0], masks[0].roll(shift, axis)) for shift in (1, 2, 16) for axis in (0, 1)]
    assert max(abs(correlation(*pair)) for pair in pairs) < NOISE


def test_each_hop_and_each_step_draws_its_own_mask():
    torch.manual_seed(2)
    model = GTCN(1, 1, hidden=COLUMNS, depth=2, dropout=0.5)
    swap = torch.arange(ROWS)
    graph = ops.Graph.from_edge_index(torch.stack([swap, swap ^ 1]), ROWS)
    steps = [model.propagate(torch.ones(ROWS, COLUMNS), graph) for _ in range(2)]
    # The last mask shows as zeros; where it kept a value, the partner's first mask shows as 3 rather than 1.
    last, first = (steps[0] > 0), (steps[0] > 2)[swap ^ 1]
    seen = last[swap ^ 1]
    assert abs(correlation(last[seen].float(), first[seen].float())) < 2 * NOISE
    assert abs(correlation(*steps)) < NOISE


def test_no_rate_draws_nothing_and_a_full_one_is_refused():
    assert Mask.draw(0, torch.device("cpu")) is None
    with pytest.raises(ValueError, match="below 1"):
        Mask.draw(1, torch.device("cpu"))
