import os
import shutil
import subprocess
import sys
from pathlib import Path

import lightning_graphs

SCRIPT = """
import numba, torch
from lightning_graphs import ops
from lightning_graphs.ops.cpu import hops, runtime

torch.set_num_threads(2)
assert ops.finish(torch.full((5000, 100), -1.0), torch.full((100,), 3.0), "relu").eq(2).all()
print(torch.get_num_threads(), numba.get_num_threads(), hops._finish_kernel(64, 0)._compiled.cache_hits)
"""


def test_kernels_keep_the_thread_count_and_are_cached_outside_a_read_only_install(tmp_path):
    package = tmp_path / "site" / "lightning_graphs"
    shutil.copytree(Path(lightning_graphs.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    # A file in the cache folder's place stops even root, whom permissions do not.
    (package / "ops" / "cpu" / "__pycache__").touch()
    environment = os.environ | {"PYTHONPATH": str(package.parent), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    environment |= {"NUMBA_NUM_THREADS": "4", "OMP_WAIT_POLICY": "passive"}
    environment.pop("NUMBA_CACHE_DIR", None)
    outputs = [subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment, text=True) for _ in range(2)]
    assert [output.split() for output in outputs] == [["2", "2", "0"], ["2", "2", "1"]]
