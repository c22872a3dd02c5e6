"""Delimited text as people and their tools save it."""

import gzip
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from qoelab import InputError, open_table, read_table
from qoelab.core.notes import find_note
from qoelab.core.tables.parsers import delimited

CLEAN = "clip,region,kbps,mos\n007,NA,1500,3.25\n012,EU,750,2.5\n013,Café,12000,4.75\n020,NA,300,1.5\n"
EXPECTED = pd.DataFrame(
    {
        "clip": ["007", "012", "013", "020"],
        "region": ["NA", "EU", "Café", "NA"],
        "kbps": [1500, 750, 12000, 300],
        "mos": [3.25, 2.5, 4.75, 1.5],
    }
)
HEADER, BODY = CLEAN.split("\n", 1)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", "  "),
    "decimal comma": EUROPEAN,
    "decimal comma and tabs": EUROPEAN.replace(";", "\t"),
    "quoted decimal comma": "".join('"' + line.replace(";", '","') + '"\n' for line in EUROPEAN.splitlines()),
    "thousands points": EUROPEAN.replace("1500", "1.500").replace("12000", "12.000"),
    "thousands commas": CLEAN.replace("1500", '"1,500"').replace("12000", '"12,000"'),
    "thousands spaces": EUROPEAN.replace("12000", "12\u202f000"),
    "units": re.sub(r"0,(\d\.)", r"0 kbps,\1", CLEAN),
    "padded": CLEAN.replace(",", " , "),
    "space before quotes": CLEAN.replace(",EU", ', "EU"'),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.strip(),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "separator line": "sep=;\n" + EUROPEAN,
    "title": "Study 4, second round\n\n" + CLEAN,
    "padded title": "Study 4;;;\n;;;\n" + EUROPEAN,
    "export details": "Exported,2026-03-01\nRows,4\n\n" + CLEAN,
    "group names": "Stimulus,,Result,\n" + CLEAN,
    "units row": f"{HEADER}\n,,kbit/s,[1-5]\n{BODY}",
    "units row of dashes": f"{HEADER}\n,,-,-\n{BODY}",
    "empty rows": "\n" + CLEAN.replace("\n013", "\n\n,,,\n   \n013") + "\n\n",
    "formatted empty rows": CLEAN + ",,,\n" * 100_000,
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "totals": CLEAN + "Total,,14550,12\nMean,,3637.5,3\n",
    "statistics": CLEAN + "Average,,3637.5,3\nStDev,,5597,1.4\nMin,,300,1.5\n",
    "subtotals": CLEAN.replace("\n013", "\nfirst Total,,2250,5.75\n013") + "Grand Total,,14550,12\n",
    "unlabeled mean": CLEAN + ",,,3\n",
    "comment": CLEAN.replace("\n013", "\n# redone after lunch\n013"),
    "footnote": CLEAN + "\nSource: second round\n",
    "concatenated files": CLEAN.replace("\n013", f"\n{HEADER}\n013"),
    "code fence": f"```csv\n{CLEAN}```\n",
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variant_equals_clean_file(write_file, variant):
    assert_frame_equal(read_table(write_file(VARIANTS[variant])), EXPECTED)


@pytest.mark.parametrize(
    ("variant", "expected_rows"),
    [("units row", [2]), ("totals", [6, 7]), ("comment", [4]), ("footnote", [7]), ("concatenated files", [4])],
)
def test_skipped_rows_are_noted(write_file, variant, expected_rows):
    note = find_note(open_table(write_file(VARIANTS[variant])).notes, "tables.skipped_rows")
    assert note.values["rows"] == expected_rows


def test_header_below_title_is_noted(write_file):
    assert find_note(open_table(write_file(VARIANTS["title"])).notes, "tables.header_row").values["row"] == 3


@pytest.mark.parametrize("annotation", ['"Batch:11;Template:22;"', '"a|b|c|d"', '"a\tb\tc"', "Batch:11;Template:22;"])
def test_separator_inside_a_value_is_ignored(write_file, annotation):
    rows = "".join(f'"H{index}",{annotation},"{index}"\n' for index in range(6))
    table = open_table(write_file('"hit","annotation","vote","approve","reject"\n' + rows))
    assert table.columns == ["hit", "annotation", "vote", "approve", "reject"]
    assert table.read_numbers("vote").tolist() == list(range(6))


def test_non_numeric_cell_is_located_by_spreadsheet_row(write_file):
    table = open_table(write_file('Title\n\nclip,mos\n"two\nlines",3\n\nb,n/a\nc,good\nd,4\ne,2\n'))
    with pytest.raises(InputError, match=r"table.csv, column 'mos', row 7: 'good'"):
        table.read_numbers("mos")


def test_word_in_first_data_row_is_not_a_header(write_file):
    table = open_table(write_file("clip,mos\na,good\nb,3\nc,4\nd,2\n"))
    with pytest.raises(InputError, match="row 2: 'good'"):
        table.read_numbers("mos")


def test_single_column_of_decimal_commas(write_file):
    assert read_table(write_file("mos\n3,5\n4\n2,25\n"))["mos"].tolist() == [3.5, 4, 2.25]


@pytest.mark.parametrize("separator", [" ", "\t", ","])
def test_row_names_written_by_r(write_file, separator):
    frame = read_table(write_file('"kbps" "mos"\n"1" 100 2.5\n"2" 200 3\n"3" 400 4\n'.replace(" ", separator)))
    assert frame[["kbps", "mos"]].to_numpy().tolist() == [[100, 2.5], [200, 3], [400, 4]]


@pytest.mark.parametrize(
    "text",
    ['"clip","mos"\n"a",3,5\n"b",4,25\n', '"clip","kbps"\n"a",1.200,5\n"b",800,5\n', "clip,mos\na,3,5\nb,4,5\n"],
)
def test_extra_cell_in_every_row_is_not_taken_for_a_row_name(write_file, text):
    with pytest.raises(InputError, match="row 2: it has 3 cells"):
        read_table(write_file(text))


@pytest.mark.parametrize("columns", [["mos"], ["kbps", "mos"], list(EXPECTED)])
def test_index_written_by_pandas(write_file, columns):
    assert_frame_equal(read_table(write_file(EXPECTED[columns].to_csv()))[columns], EXPECTED[columns])


def test_quoted_cell_that_contains_a_row_is_noted(write_file):
    table = open_table(write_file('screen,a,b\nx,1,1\n"5 inch,1,2\n27",2,3\ny,4,4\n'))
    assert find_note(table.notes, "tables.multiline_cell").values["row"] == 3


def test_matrix_without_header_loses_no_row(write_file):
    table = open_table(write_file("5,nan,4\n1,3,5\n"))
    assert table.cells.shape == (2, 3)
    assert find_note(table.notes, "tables.no_header")


def test_label_named_average_is_not_a_summary_row(write_file):
    assert len(read_table(write_file("motion,mos\nlow,4\naverage,3\nhigh,2\naverage,3\n"))) == 4


@pytest.mark.parametrize(
    ("content", "name", "expected_cause"),
    [
        ("", "t.csv", "is empty"),
        ("\n\n", "t.csv", "is empty"),
        ("clip,mos\n", "t.csv", "a header and no rows"),
        ("clip,mos\na,3\nb,3,5\nc,4\n", "t.csv", "row 3: it has 3 cells, and the header names 2"),
        ('clip,mos\na,3\n"b,4\nc,5\n', "t.csv", "row 3: a quote opens and does not close"),
        ("kbps,mos\n500 kbps,3\n2 Mbps,4\n", "t.csv", "row 3: '2 Mbps' is not written like the others"),
        ("kbps,mos\n500,3\n2 Mbps,4\n800,4\n", "t.csv", "row 3: '2 Mbps' is not written like the others"),
        ("kbps,mos\n720,3\n4K,4\n1080,4\n", "t.csv", "row 3: '4K' is not a number"),
        ("kbps;mos\n1.500;2\n750;4\n", "t.csv", "row 2: '1.500' may have a decimal mark or a thousands mark"),
        ("kbps,kbps\n1,2\n3,4\n", "t.csv", "several different columns called 'kbps'"),
        ("kbps,mos\n1,2\ninf,4\n3,3\n", "t.csv", "row 3: 'inf' is not a number"),
        (gzip.compress(CLEAN.encode())[:-9], "t.csv.gz", "cannot be read as a table"),
        (b"PK\x03\x04 cut short", "t.xlsx", "cannot be read as a table"),
        ("not parquet", "t.parquet", "cannot be read as a table"),
        (bytes(range(256)) * 4, "t.csv", "is not text"),
        ('[{"kbps": 1},\n{"kbps": }]', "t.json", "line 2: this is not valid JSON"),
        ('{"kbps": 1}\n{"kbps": 1}\n{"kbps": }\n', "t.jsonl", "line 3: this is not valid JSON"),
        ("[" * 100_000, "t.json", "nested too deeply"),
        ("[1, 2]", "t.json", "not a table"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_invalid_file_error_names_file_and_cause(write_file, content, name, expected_cause):
    def read_bitrates():
        table = open_table(write_file(content, name))
        return table.read_numbers(table.resolve_column("kbps"))

    with pytest.raises(InputError, match=f"{name}.*{expected_cause}"):
        read_bitrates()


@given(
    rows=st.lists(st.tuples(st.integers(-(10**9), 10**9), st.integers(-(10**6), 10**6)), min_size=1, max_size=8),
    dialect=st.sampled_from([(",", "."), (";", ","), ("\t", ","), ("\t", "."), (";", ".")]),
    title=st.sampled_from(["", "Results\n", "Results, final\n\n"]),
)
def test_numbers_round_trip_in_any_dialect(tmp_path_factory, rows, dialect, title):
    separator, decimal_mark = dialect
    lines = [["clip", "a", "b"]]
    for index, (integer, hundredths) in enumerate(rows):
        lines.append([f"c{index}", str(integer), f"{hundredths / 100:.2f}".replace(".", decimal_mark)])
    path = tmp_path_factory.getbasetemp() / "dialect.csv"
    path.write_text(title + "".join(separator.join(line) + "\n" for line in lines))
    expected = [[integer, hundredths / 100] for integer, hundredths in rows]
    assert read_table(path)[["a", "b"]].to_numpy().tolist() == expected


@given(text=st.text(alphabet='ab1.,;\t\n\r "#-', max_size=40))
def test_any_text_gives_a_table_or_a_specific_error(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text(text, newline="")
    try:
        is_handled = len(read_table(path)) > 0
    except InputError as error:
        is_handled = error.__cause__ is None
    assert is_handled


CELLS = st.sampled_from(["", "a", "1.5", '"x,y"', '"q""r"', '"l\nm"'])


@given(rows=st.lists(st.lists(CELLS, min_size=3, max_size=3), min_size=1))
def test_uniform_splitter_matches_ragged_splitter(rows):
    text = "".join(",".join(row) + "\n" for row in rows)
    uniform_columns = delimited.split_uniform_rows(text.encode(), text, ",", "t")
    ragged_columns, _, _ = delimited.split_ragged_rows(text, ",", "t")
    expected = [column.to_pylist() for column in ragged_columns]
    assert [column.fill_null("").to_pylist() for column in uniform_columns] == expected


def test_long_table_matches_pandas(tmp_path):
    rng = np.random.default_rng(0)
    row_count = 100_000
    frame = pd.DataFrame({"clip": rng.choice(["a", "b"], row_count), "kbps": rng.integers(0, 9999, row_count)})
    frame["mos"] = rng.uniform(1, 5, row_count).round(3)
    frame.to_csv(tmp_path / "long.csv", index=False)
    assert_frame_equal(read_table(tmp_path / "long.csv"), pd.read_csv(tmp_path / "long.csv"))


def test_published_semicolon_file_matches_its_tidy_copy(shared):
    original = read_table(shared / "data/predict/as_saved/lissi_QoEcontrolledLab.csv").sort_values("id")
    tidy = pd.read_csv(shared / "data/predict/lissi_lab.csv").sort_values("record")
    np.testing.assert_allclose(
        original[["complexity", "bitrate_video", "mos"]], tidy[["complexity", "bitrate_kbps", "mos"]]
    )


def test_real_tables_match_pandas(shared):
    for path in (shared / "data/predict").glob("*.csv*"):
        assert_frame_equal(read_table(path), pd.read_csv(path), check_dtype=False)


@pytest.mark.parametrize("name", ["Qualität", "qualité", "durée", "résolution", "Störung"])
def test_one_accented_letter_in_a_windows_header_is_decoded(write_file, name):
    rows = "".join(f"{index};{index % 5},5;{index * 100}\r\n" for index in range(40))
    assert read_table(write_file(f"{name};mos;kbps\r\n{rows}".encode("cp1252"))).columns[0] == name
