import pytest
import torch

from lightning_graphs import ops
from lightning_graphs.ops.cpu import buffers, tape


def test_a_replay_follows_its_inputs_and_the_random_state():
    x, weight, left = torch.randn(50, 8), torch.randn(8, 40, requires_grad=True), {}

    def step():
        weight.grad = None
        h = ops.linear(x, weight, activation="relu", dropout=0.5)
        top = h[::2].T.topk(3).values + torch.rand(3)
        left["loss"] = torch.cat([top.flatten(), h.new_zeros(4).add_(h[0, :4])]).square().sum()
        left["loss"].backward()

    recorded = tape.record(step)
    loss, gradient = left["loss"], weight.grad
    for seed in range(3):
        x.normal_()
        torch.manual_seed(seed)
        step()
        state = torch.get_rng_state()
        torch.manual_seed(seed)
        recorded.replay()
        assert torch.equal(loss, left["loss"])
        assert torch.equal(gradient, weight.grad)
        assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    "reads",
    [
        lambda x: x * x.sum().item(),
        lambda x: x + 1 if x[0] > 0 else x,
        lambda x: x[x > 0],
        lambda x: x.nonzero(),
        lambda x: x.unique(),
        lambda x: torch.tensor(0.0).add_(x.sum()),
        lambda x: x.to_sparse(),
    ],
)
def test_a_step_that_depends_on_values_runs_once_and_gives_no_tape(reads):
    x, results = torch.randn(9), []
    assert tape.record(lambda: results.append(reads(x))) is None
    assert len(results) == 1


def test_buffers_are_reused_and_limited(monkeypatch):
    x = torch.ones(1000)
    monkeypatch.setattr(tape, "MOST_BYTES", 3 * x.nbytes)

    def chain():
        h = x
        for _ in range(20):
            h = h + 1
        x.copy_(h)

    tape.record(chain).replay()
    assert x.eq(41).all()
    assert tape.record(lambda: torch.stack([x + step for step in range(4)]).sum()) is None


def test_a_large_result_is_aligned_trains_and_is_not_recorded(monkeypatch):
    x, weight = torch.randn(300, 8), torch.randn(8, 40, requires_grad=True)
    expected = torch.autograd.grad(ops.linear(x, weight).mul_(2).square().sum(), weight)
    monkeypatch.setattr(buffers, "LARGE_BYTES", 1000)
    out = ops.linear(x, weight)
    assert out.data_ptr() % 64 == 0
    assert torch.equal(torch.autograd.grad(out.mul_(2).square().sum(), weight)[0], expected[0])
    assert tape.record(lambda: ops.linear(x, weight)) is None
