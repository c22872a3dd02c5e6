"""JSON, workbooks, Parquet, SPSS and DataFrames."""

import json
import os

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import xlsxwriter
from pandas.testing import assert_frame_equal

from qoelab import InputError, open_table, read_table, write_table
from qoelab.core.notes import find_note
from qoelab.core.tables.chunks import read_table_chunks
from qoelab.core.tables.concatenate import open_tables

EXPECTED = pd.DataFrame(
    {
        "clip": ["007", "012", "013", "020"],
        "region": ["NA", "EU", "Café", "NA"],
        "kbps": [1500, 750, 12000, 300],
        "mos": [3.25, 2.5, 4.75, 1.5],
    }
)


@pytest.mark.parametrize(
    "text",
    [
        EXPECTED.to_json(orient="records"),
        EXPECTED.to_json(orient="records", lines=True),
        EXPECTED.to_json(orient="split"),
        EXPECTED.to_json(orient="columns"),
        EXPECTED[:2].to_json(orient="records") + "\n" + EXPECTED[2:].to_json(orient="records"),
        json.dumps(EXPECTED.to_dict("list")),
        json.dumps({"made": "today", "rows": EXPECTED.to_dict("records")}, indent=1),
    ],
)
def test_json_layouts(write_file, text):
    assert_frame_equal(read_table(write_file(text, "table.json")), EXPECTED)


def test_nested_values_become_json_text():
    frame = pd.DataFrame({"votes": [[1, None], {"a": "é"}, np.array([2.5])]})
    assert [json.loads(cell) for cell in read_table(frame)["votes"]] == [[1, None], {"a": "é"}, [2.5]]


def test_workbook_with_title_and_second_sheet(tmp_path):
    path = tmp_path / "book.xlsx"
    with xlsxwriter.Workbook(path) as workbook:
        workbook.add_worksheet("Read me").write_column(0, 0, ["remark", "first", "second"])
        sheet = workbook.add_worksheet("Data")
        sheet.write(1, 1, "Study 4")
        rows = [list(EXPECTED), *EXPECTED.to_numpy().tolist(), ["021", "EU", "fast", 1.234]]
        for row_index, row in enumerate(rows, start=3):
            sheet.write_row(row_index, 1, row)
    table = open_table(path)
    assert table.read_text("clip").tolist() == ["007", "012", "013", "020", "021"]
    assert table.read_numbers("mos").tolist() == [3.25, 2.5, 4.75, 1.5, 1.234]
    assert find_note(table.notes, "tables.sheet").values["other_sheets"] == ["Read me"]
    with pytest.raises(InputError, match=r"column 'kbps', row 9: 'fast' is not a number"):
        table.read_numbers("kbps")
    assert open_table(path, sheet="read me").columns == ["remark"]


def test_merged_value_fills_its_rows(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_column(0, 1, ["mos", 1.5, 2.5, 3.5])
        sheet.write_column(0, 0, ["content", "park"])
        sheet.merge_range(2, 0, 3, 0, "river")
    assert read_table(tmp_path / "book.xlsx")["content"].tolist() == ["park", "river", "river"]


def test_spss_keeps_codes_and_blanks_declared_missing_codes(tmp_path):
    path = str(tmp_path / "answers.sav")
    labels = {"agree": {1: "Strongly agree", 2: "Agree", 9: "No answer"}}
    frame = pd.DataFrame({"agree": [2.0, 1.0, 9.0]})
    pyreadstat.write_sav(frame, path, variable_value_labels=labels, missing_ranges={"agree": [9]})
    np.testing.assert_array_equal(read_table(path)["agree"], [2, 1, np.nan])


def test_parquet_keeps_named_index_and_categories(tmp_path):
    EXPECTED.astype({"region": "category"}).set_index("clip").to_parquet(tmp_path / "t.parquet")
    assert_frame_equal(read_table(tmp_path / "t.parquet"), EXPECTED)


def test_dataframe_is_not_modified_and_keeps_named_index():
    frame = EXPECTED.astype({"region": "category", "kbps": "Int64"}).set_index("clip")
    original = frame.copy()
    assert read_table(frame, missing=["300"])["clip"].tolist() == EXPECTED["clip"].tolist()
    assert_frame_equal(frame, original)


def test_durations_become_seconds():
    assert read_table(pd.DataFrame({"stall": pd.to_timedelta([1.5, 60], unit="s")}))["stall"].tolist() == [1.5, 60]
    durations = pd.DataFrame(dict.fromkeys(["stall_ms", "Delay (ms)", "rtt_min"], pd.to_timedelta([1.5, 60], unit="s")))
    assert read_table(durations).to_numpy().tolist() == [[1500, 1500, 1.5], [60_000, 60_000, 60]]


def test_mistyped_keyword_is_a_type_error():
    with pytest.raises(TypeError, match="shet"):
        read_table(EXPECTED, shet="Data")


@pytest.mark.parametrize("suffix", [".csv", ".csv.gz", ".xlsx", ".parquet", ".json"])
def test_path_that_is_not_utf8(tmp_path, suffix):
    name = os.fsdecode(b"caf\xe9")
    try:
        (tmp_path / name).mkdir()
    except OSError:
        pytest.skip("the file system accepts only UTF-8 names")
    paths = [tmp_path / name / f"{name}{number}{suffix}" for number in (1, 2)]
    for path in paths:
        write_table(pd.DataFrame({"clip": pd.Series([name, "b"], dtype=object), "mos": [1, 2]}), path)
    assert [chunk.read_text("clip")[0] for chunk in read_table_chunks(paths[0])] == ["caf\ufffd"]
    assert open_tables(paths, file_column="subject").get_distinct_texts("subject") == ["caf\ufffd1", "caf\ufffd2"]
