"""Files that are too large, or far larger than their content."""

import gzip

import pyarrow as pa
import pytest
import xlsxwriter
from pyarrow import parquet

from qoelab import InputError, open_table, read_table
from qoelab.core.notes import find_note
from qoelab.core.tables import limits
from qoelab.core.tables.parsers import files

VOTES = "clip,mos,kbps\na,1,100\nb,2,200\nc,3,300\n"


def write_workbook(path, stray_cell, *, on_second_sheet=False, stray_value="x"):
    with xlsxwriter.Workbook(path) as workbook:
        sheet = workbook.add_worksheet("Votes")
        for row_index, row in enumerate([["clip", "mos"], ["a", 1], ["b", 2], ["c", 3]]):
            sheet.write_row(row_index, 0, row)
        if on_second_sheet:
            sheet = workbook.add_worksheet("Notes")
            sheet.write("A1", "x")
        sheet.write(stray_cell, stray_value, workbook.add_format({"bold": True}))
    return path


def test_byte_and_column_limits(write_file, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 10_000)
    with pytest.raises(InputError, match="once unpacked"):
        open_table(write_file(gzip.compress(b"a,b\n" + b"1,2\n" * 10_000)))
    monkeypatch.setattr(limits, "MAX_COLUMNS", 2)
    with pytest.raises(InputError, match="the limits are 2 columns"):
        open_table(write_file(VOTES))


def test_gzip_of_empty_lines_is_refused_by_its_ratio(write_file, monkeypatch):
    monkeypatch.setattr(files, "EXEMPT_GZIP_BYTES", 2**20)
    with pytest.raises(InputError, match="500 times"):
        open_table(write_file(gzip.compress(VOTES.encode() + b"\n" * 2**22), "t.csv.gz"))


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_empty_lines_below_wide_header_take_no_cells(write_file, newline):
    header = ",".join(f"user{index}" for index in range(2000))
    row = ",".join(["3"] * 2000)
    table = open_table(write_file(newline.join([header, row, *[""] * 200_000, row])))
    assert table.rows.tolist() == [2, 200_003]


def test_millions_of_empty_lines_between_rows_are_refused(write_file):
    with pytest.raises(InputError, match="empty rows"):
        open_table(write_file(VOTES + "\n" * 5_000_000 + "d,4,400\n"))


def test_one_very_wide_row_is_refused(write_file):
    with pytest.raises(InputError, match="row 1005: it has 15,001 cells"):
        open_table(write_file(VOTES + "d,4,400\n" * 1000 + "," * 15_000 + "x\n"))


def test_parquet_that_repeats_a_long_text_is_refused(tmp_path):
    cells = pa.DictionaryArray.from_arrays(pa.array([0] * 100_000), pa.array(["x" * 100_000]))
    parquet.write_table(pa.table({"clip": cells}), tmp_path / "t.parquet", store_schema=False)
    with pytest.raises(InputError, match="10,000,000,000"):
        open_table(tmp_path / "t.parquet")


def test_distant_stray_cell_is_refused_with_its_location(tmp_path):
    with pytest.raises(InputError, match=r"'Votes'.*1048576.*Z"):
        open_table(write_workbook(tmp_path / "t.xlsx", "Z1048576"))


def test_nearby_stray_cell_is_skipped(tmp_path):
    table = open_table(write_workbook(tmp_path / "t.xlsx", "Z2000"))
    assert table.cells.shape == (3, 2)
    assert find_note(table.notes, "tables.skipped_rows").values["rows"] == [2000]


@pytest.mark.parametrize("options", [{"on_second_sheet": True}, {"stray_value": None}])
def test_stray_cell_outside_the_data_is_harmless(tmp_path, options):
    assert read_table(write_workbook(tmp_path / "t.xlsx", "XFD1048576", **options))["mos"].tolist() == [1, 2, 3]
