"""LaTeX tables for a two-column page."""

import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from qoelab.core.content import TableSpec
from qoelab.core.render.latex import render_latex_table


def render_frame(frame):
    return render_latex_table(TableSpec("main_scores", "Scores", frame, "β ≤ 5 %."), "Test: details")


def build_frame(row_count, column_count):
    values = np.random.default_rng(0).normal(size=(row_count, column_count))
    frame = pd.DataFrame(values).add_prefix("mean_value_")
    frame.insert(0, "stimulus", [f"clip{index}" for index in range(row_count)])
    return frame


def test_small_table_has_a_caption_a_label_and_readable_headings():
    text = render_frame(pd.DataFrame({"item": ["a"], "ci_low": [-1.5], "p": [0.2], "720p": [1], "df": [3]}))
    assert r"\caption{Test: details. Scores}\label{tab:test-main-scores}" in text
    assert r"Item & CI low & p & 720p & df \\" in text
    assert "a & $-$1.50 & 0.200" in text


@pytest.mark.parametrize(("column_count", "environment"), [(3, "table"), (9, "table*")])
def test_wide_table_spans_the_page(column_count, environment):
    assert re.findall(r"\\begin\{(table\*?)\}", render_frame(build_frame(5, column_count))) == [environment]


def test_continued_table_keeps_every_cell_and_repeats_the_row_names():
    frame = build_frame(300, 20)
    text = render_frame(frame)
    rows = [line.removesuffix(r" \\").split(" & ") for line in text.splitlines() if line.startswith("clip")]
    assert [row[0] for row in rows] == 2 * frame["stimulus"].tolist()
    assert sum(len(row) - 1 for row in rows) == 300 * 20
    assert text.count(r"\label") == 1


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs TeX Live with IEEEtran")
def test_tables_fit_an_ieee_page(tmp_path):
    frames = [build_frame(120, column_count) for column_count in (1, 4, 5, 12, 30)]
    frames.append(pd.DataFrame({"text": ["WIDE MMM words " * 20, "[x] & {y}_" * 30] * 20, "flag": True}))
    body = "".join(map(render_frame, frames))
    preamble = r"\documentclass[conference]{IEEEtran}\usepackage{booktabs}"
    (tmp_path / "paper.tex").write_text(rf"{preamble}\begin{{document}}Text.{body}\end{{document}}", encoding="utf-8")
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, check=True, capture_output=True)
    assert not re.findall(r"Overfull .*|Float too large.*", (tmp_path / "paper.log").read_text(errors="replace"))
