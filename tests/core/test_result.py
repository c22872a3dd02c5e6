import base64
import re
from xml.etree import ElementTree

import pandas as pd
import pytest
from matplotlib.figure import Figure

import qoelab
from qoelab import predict
from qoelab.core.render.cells import format_rows

MARKUP_NAME = "<script>[bold]$x_{$\x1b[31m\u89c6\u9891"


@pytest.fixture(scope="module")
def validation(study_table):
    return predict.validate(
        study_table.rename(columns={"vmaf": MARKUP_NAME}), target="mos", scores=[MARKUP_NAME, "psnr"], seed=7
    )


def test_the_report_is_in_order_and_self_contained(validation):
    page = validation.to_html()
    markers = [
        'class="conclusion"',
        ">Figures<",
        ">Tables<",
        ">Method<",
        ">References<",
        "qoelab.predict.validate(",
        "Seed 7",
    ]
    assert [page.index(marker) for marker in markers] == sorted(page.index(marker) for marker in markers)
    assert f"qoelab {qoelab.__version__}" in page
    assert set(re.findall(r'(?:src|href)="(\w*)', page)) == {"data"}


def test_markup_in_a_name_stays_text_everywhere(validation):
    page = validation.to_html()
    assert "<script" not in page
    assert "&lt;script&gt;[bold]" in page
    assert "<script>[bold]$x_{$" in str(validation)
    assert "\x1b" not in str(validation) + page
    images = [ElementTree.fromstring(base64.b64decode(data)) for data in re.findall(r'src="[^,]*,([^"]*)"', page)]
    assert "<script>[bold]$x_{$" in "".join(images[0].itertext())
    assert validation.to_dict()["scores"][0]["name"] == MARKUP_NAME


@pytest.mark.parametrize(("file_format", "signature"), [("svg", b"<?xml"), ("pdf", b"%PDF"), ("png", b"\x89PNG")])
def test_figures_are_saved_under_safe_names(validation, tmp_path, file_format, signature):
    paths = validation.save_figures(tmp_path / "figures", file_format)
    assert [path.stem for path in paths] == validation.figures
    assert all(path.read_bytes().startswith(signature) and re.fullmatch(r"\w+", path.stem) for path in paths)


def test_latex_notebook_html_and_user_axes(validation, tmp_path):
    latex = validation.save_latex(tmp_path)[0].read_text()
    assert latex.startswith("\\begin{table")
    assert f"{validation.scores['rmse'][1]:.3f}" in latex
    assert "<html" not in validation._repr_html_()
    ax = Figure().add_subplot()
    assert validation.plot("ranking", ax) is ax
    assert ax.get_xlabel().startswith("RMSE")


def test_several_results_make_one_report(validation, study_fit):
    report = qoelab.Report("Both", [study_fit, validation], ["First words."])
    assert report.conclusion.startswith("First words. On content it has not seen")
    assert report.to_dict()["parts"][0]["cv"]["rmse"] == study_fit.cv.rmse
    assert {"1_predictions", "2_scores"} <= report.tables.keys()


def test_small_settings_stay_distinct_beside_large_ones():
    rows = format_rows(pd.DataFrame({"level": [0, 0.01, 0.05, 100, 200, 400, 800]}), {})
    assert [cell for (cell,) in rows] == ["0", "0.01", "0.05", "100", "200", "400", "800"]
