import pytest
import torch

from lightning_graphs.ops.cpu import runtime


@pytest.fixture(params=["numba", "numba-threads"])
def kernel_device(request, monkeypatch):
    """The device whose kernels a test runs."""
    threads = torch.get_num_threads()
    if request.param == "numba-threads":
        monkeypatch.setattr(runtime, "_PARALLEL_WORK", 0)
        torch.set_num_threads(2)
    yield torch.device("cpu")
    torch.set_num_threads(threads)
