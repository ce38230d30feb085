import os
from pathlib import Path

import pandas as pd
import pytest
from python_calamine import CalamineWorkbook

from lightning_graphs.errors import UserError
from lightning_graphs.prediction import writers

PLAIN = ["007", "NA", "@alice", "@bob@example.org", "-5", "+1.5e3", "-", "a=b", 'say "hi", ok', "two\rlines", "张三"]
FORMULAS = ["=1+1", " =A1", "+A1", "-2+3", "-cmd|' /C calc'!A0", "@SUM(A1)", "-5\n=A1"]
TABLE = pd.DataFrame({"id": pd.array(PLAIN + FORMULAS, "string"), "p": -0.5, "label": pd.array([None] * 18, "string")})


def test_csv_escapes_formulas_and_nothing_else():
    assert writers.write_table(TABLE, Path("out.csv")) == len(FORMULAS)
    written = pd.read_csv("out.csv", dtype=str, keep_default_na=False)
    assert written["id"].tolist() == PLAIN + [f"'{cell}" for cell in FORMULAS]
    assert written.loc[0].tolist() == ["007", "-0.5", ""]


def test_parquet_and_excel_keep_text_exactly():
    assert [writers.write_table(TABLE, Path(name)) for name in ("new/out.parquet", "out.XLSX")] == [0, 0]
    pd.testing.assert_frame_equal(pd.read_parquet("new/out.parquet"), TABLE)
    rows = CalamineWorkbook.from_path("out.XLSX").get_sheet_by_index(0, load_merged_cells=False).to_python()
    assert rows == [["id", "p", "label"], *([cell, -0.5, ""] for cell in PLAIN + FORMULAS)]


def test_a_failed_write_leaves_the_old_file(monkeypatch):
    Path("out.xlsx").write_text("old")
    monkeypatch.setattr(writers, "_EXCEL_ROWS", 5)
    with pytest.raises(UserError, match=r"Write a \.csv"):
        writers.write_table(TABLE, Path("out.xlsx"))
    with pytest.raises(UserError, match="Cannot write"):
        writers.write_table(TABLE, Path("out.xlsx/inside.csv"))
    assert (os.listdir(), Path("out.xlsx").read_text()) == (["out.xlsx"], "old")
