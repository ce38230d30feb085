import pytest
import torch

from lightning_graphs.ops import fused
from lightning_graphs.ops.cpu import runtime

# Triton's interpreter is slow, so it runs only these of the seeded cases. A GPU runs them all.
INTERPRETED_CASES = {0, 1, 3}


@pytest.fixture(params=["numba", "numba-threads", "triton"])
def kernel_device(request, monkeypatch):
    """The device whose kernels a test runs."""
    if request.param == "triton":
        yield request.getfixturevalue("triton_device")
        return
    threads = torch.get_num_threads()
    if request.param == "numba-threads":
        monkeypatch.setattr(runtime, "_PARALLEL_WORK", 0)
        torch.set_num_threads(2)
    yield torch.device("cpu")
    torch.set_num_threads(threads)


@pytest.fixture
def triton_device(request, monkeypatch):
    """The GPU; or with none, the CPU, whose tensors then go to the Triton kernels in Triton's interpreter."""
    triton = pytest.importorskip("triton")
    if not triton.knobs.runtime.interpret:
        if not torch.cuda.is_available():
            pytest.skip("PyTorch cannot use this machine's GPU; set TRITON_INTERPRET=1")
        return torch.device("cuda")
    if hasattr(request.node, "callspec") and request.node.callspec.params.get("case", 0) not in INTERPRETED_CASES:
        pytest.skip("this case needs a GPU")
    from lightning_graphs.ops import gpu

    monkeypatch.setattr(fused, "kernels_for", lambda device_type: gpu)
    return torch.device("cpu")
