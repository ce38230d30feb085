"""A process's peak memory, on Linux or on a CUDA device."""

import ctypes
import gc
import re
import resource
from pathlib import Path

import psutil
import torch


def _status(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])


class HostMemory:
    """Resident memory over what the process held when this was made. The graph counts; the libraries do not."""

    def __init__(self) -> None:
        self.release()
        self._floor = _status("VmRSS")

    def release(self) -> None:
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)

    def start(self) -> None:
        Path("/proc/self/clear_refs").write_text("5")  # Resets VmHWM.
        # An allocation that does not fit then raises an error, and the kernel need not pick a process to kill.
        limit = _status("VmData") + int(0.95 * psutil.virtual_memory().available)
        resource.setrlimit(resource.RLIMIT_DATA, (limit, resource.getrlimit(resource.RLIMIT_DATA)[1]))

    def peak(self) -> int:
        return max(_status("VmHWM") - self._floor, 0)


class DeviceMemory:
    """Bytes of tensors on the device, over those that the last `release` left, such as cuBLAS's workspaces."""

    def __init__(self) -> None:
        self.release()

    def release(self) -> None:
        gc.collect()
        torch.cuda.empty_cache()
        self._floor = torch.cuda.memory_allocated()

    def start(self) -> None:
        torch.cuda.reset_peak_memory_stats()

    def peak(self) -> int:
        return torch.cuda.max_memory_allocated() - self._floor
