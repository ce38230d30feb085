import json
import sys

import pytest

from benchmarks import epochs, framework


@pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")
def test_a_run_saves_each_cell_and_goes_on_past_a_missing_peer(tmp_path, capsys):
    (tmp_path / "unmatched.yaml").write_text("{extends: sage, model: {aggregator: max}}")
    cells = ["--models", "unmatched.yaml", "gcn", "--graphs", "synthetic:12"]
    epochs.main([*cells, "--peers", "expert", "--seconds", "0.02", "--out", "results.json"])
    unmatched, gcn = (cell["timings"] for cell in json.loads((tmp_path / "results.json").read_text())["cells"])
    assert "no peer" in unmatched["expert"]["error"]
    assert [name for name, timing in gcn.items() if timing["epochs"] and timing["ms"]] == ["fit", "step", "expert"]
    assert "| gcn | synthetic:12 |" in capsys.readouterr().out


def test_the_framework_benchmark_times_both_frameworks():
    times = framework.measure(epochs=3, rounds=1)
    assert [name for name, ms in times.items() if ms > 0] == ["ours", "stock Lightning", "the step alone"]
