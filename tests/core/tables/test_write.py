"""Writing tables."""

import subprocess
import sys

import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from qoelab import InputError, read_table, write_table
from qoelab.core.io.files import write_atomically
from qoelab.core.tables.write import FORMATS

FRAME = pd.DataFrame(
    {
        "=name": ["=1+1", "+cmd", "@SUM(A1)", "-x", "{=A1}", 'a "b", c', "007"],
        "mos": [-1.5, 1.234, 2.0, None, 3.5, 1e-7, 4.0],
    }
)

#: The file size limit stands in for a full disk. The last workbook is assembled in temporary files.
FULL_DISK_SCRIPT = """
import gc, resource, numpy, pandas, qoelab, xlsxwriter
from qoelab.core.tables import write

frame = pandas.DataFrame(numpy.random.default_rng(0).normal(size=(2000, 3)))
resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
for index, suffix in enumerate([*write.FORMATS, ".xlsx"]):
    if index == len(write.FORMATS):
        write._MAX_IN_MEMORY_CELLS = 0
    try:
        qoelab.write_table(frame, "out" + suffix)
    except qoelab.InputError:
        print(suffix)
gc.collect()
"""


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".CSV", ".csv.gz", ".xlsx", ".parquet", ".json"])
def test_round_trip(tmp_path, suffix):
    write_table(FRAME, tmp_path / f"t{suffix}")
    assert_frame_equal(read_table(tmp_path / f"t{suffix}"), FRAME)


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    write_table(FRAME, tmp_path / "t.csv")
    written_frame = pd.read_csv(tmp_path / "t.csv")
    assert written_frame["'=name"].tolist()[:4] == ["'=1+1", "'+cmd", "'@SUM(A1)", "'-x"]
    assert written_frame["mos"][0] == -1.5
    write_table(FRAME, tmp_path / "t.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "t.xlsx").active
    assert {cell.data_type for cell in sheet["A"]} == {"s"}
    assert sheet["B2"].value == -1.5


def test_latex_escapes_user_text(tmp_path):
    write_table(pd.DataFrame({"loss_%": [r"\input{x} & $y$"]}), tmp_path / "t.tex")
    text = (tmp_path / "t.tex").read_text()
    assert r"loss\_\% \\" in text
    assert r"\textbackslash{}input\{x\} \& \$y\$ \\" in text


def test_interrupted_write_leaves_only_the_old_file(write_file):
    path = write_file("old")

    def write_until_interrupted():
        with write_atomically(path) as temporary_path:
            temporary_path.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_until_interrupted()
    assert [(file.name, file.read_text()) for file in path.parent.iterdir()] == [("table.csv", "old")]


def test_input_is_not_overwritten_through_a_link(write_file):
    path = write_file("original")
    link = path.with_name("link.csv")
    link.symlink_to(path)
    with pytest.raises(InputError, match="also an input"):
        write_table(FRAME, link, inputs=[path])
    assert path.read_text() == "original"


def test_full_disk_gives_an_input_error_and_no_file(tmp_path):
    pytest.importorskip("resource")
    command = [sys.executable, "-B", "-c", FULL_DISK_SCRIPT]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert process.stdout.split() == [*FORMATS, ".xlsx"]
    assert process.stderr == ""
    assert list(tmp_path.iterdir()) == []
