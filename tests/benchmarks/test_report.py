import json

from benchmarks import epochs
from benchmarks.harness.report import render

MACHINE = {"name": "CPU", "threads": 2, "torch": "2"}


def cell(model, graph, **times):
    timings = {
        name: {"error": ms} if isinstance(ms, str) else {"ms": ms, "peak_bytes": 1e6 * ms} for name, ms in times.items()
    }
    return {"model": model, "graph": graph, "timings": timings}


def saved(*cells, device="cpu"):
    return {"device": device, "machine": MACHINE, "cells": cells}


def test_the_step_is_judged_only_where_the_target_is_under_six_milliseconds():
    text = render(saved(cell("gcn", "cora", fit=8, step=4, stock=90, expert=20)))
    assert "| 5.00x step (2.5x fit), met 4x | 11.25x, **missed** 15x |" in text


def test_targets_depend_on_the_model_the_graph_and_the_device():
    times = {"fit": 100, "step": 90, "stock": 1100, "expert": 350}
    assert "| 3.50x, met 3x | 11.00x, met 10x |" in render(saved(cell("gcn", "arxiv-sized", **times)))
    assert "| 3.50x, **missed** 4x | 11.00x, **missed** 15x |" in render(saved(cell("gcn", "pubmed", **times)))
    assert "| 3.50x, met 2x | 11.00x, met 3x |" in render(saved(cell("gcn", "pubmed", **times), device="cuda"))
    assert "| 3.50x, met 1x | 11.0x |" in render(saved(cell("mlp", "pubmed", **times)))


def test_a_peer_that_does_not_fit_has_no_ratio():
    text = render(saved(cell("grahies_gcn", "arxiv-sized", fit=100, step=90, stock="does not fit", expert=200)))
    assert "| 2.00x, **missed** 3x | - |" in text
    assert "- grahies_gcn on arxiv-sized, stock: does not fit" in text


def test_memory_and_ten_times_the_edges():
    large = cell("gcn", "arxiv-sized", fit=130, step=90, stock=200)
    text = render(saved(cell("gcn", "arxiv-tenth", fit=10, step=9), large))
    assert "| 130 | 200 | 0.65, **missed** 0.5 |" in text
    assert "| 13.0x, **missed** 12x | 13.0x, **missed** 12x |" in text


def test_a_later_file_replaces_a_cell(tmp_path, capsys):
    (tmp_path / "a").write_text(json.dumps(saved(cell("gcn", "cora", fit=71), cell("gat", "cora", fit=72))))
    (tmp_path / "b").write_text(json.dumps(saved(cell("gcn", "cora", fit=73))))
    epochs.main(["--render", "a", "b"])
    text = capsys.readouterr().out
    assert [number in text for number in ("71", "72", "73")] == [False, True, True]
