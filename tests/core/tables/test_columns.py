"""Reading a column as numbers, labels or times."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qoelab import InputError, open_table
from qoelab.core.tables.times import parse_time_column

#: 2026-03-01 12:00:00 UTC, as a Unix time and as a spreadsheet's day number.
NOON_UNIX = 1_772_366_400
NOON_DAY = 46_082.5


def test_names_and_labels_ignore_case_and_spacing(write_file):
    table = open_table(write_file("Bitrate Kbps ,CODEC\n1,H264\n2,h264.\n3,\n4,AV1\n"))
    assert table.resolve_column("bitrate_kbps") == "Bitrate Kbps"
    codes, labels = table.factorize_column(table.resolve_column("codec"))
    assert codes.tolist() == [0, 0, -1, 1]
    assert labels == ["H264", "AV1"]
    with pytest.raises(InputError, match=r"'bitrat_kbs'.*'Bitrate Kbps'\?"):
        table.resolve_column("bitrat_kbs")


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("\u22122.5", -2.5),
        ("(2.5)", -2.5),
        ("2.5-", -2.5),
        ("2.5E3", 2500),
        ("\uff12", 2),
        ("1'200.5", 1200.5),
        (".5", 0.5),
    ],
)
def test_number_spellings(cell, expected):
    assert open_table(pd.DataFrame({"x": [cell, "1"]})).read_numbers("x").tolist() == [expected, 1]


def test_ambiguous_comma_requires_decimal_option(write_file):
    path = write_file("clip\tx\na\t1,234\nb\t12\n")
    with pytest.raises(InputError, match="row 2: '1,234'") as caught:
        open_table(path).read_numbers("x")
    assert "decimal" in caught.value.parameters
    assert open_table(path, decimal=",").read_numbers("x").tolist() == [1.234, 12]
    assert open_table(path, decimal=".").read_numbers("x").tolist() == [1234, 12]


def describe_column(table, column):
    try:
        values = np.nan_to_num(table.read_numbers(column), nan=-1).tolist()
    except InputError as error:
        values = str(error)
    return table.get_column_kind(column), values


CELLS = st.sampled_from([None, "NA", "1", "-3", "0", "2.5", "3,5", "1.234", "007", "5 %", "good", "1e3", "inf"])


@given(cells=st.lists(CELLS, min_size=4, max_size=4))
def test_wide_table_block_matches_single_column_parser(cells):
    narrow_frame = pd.DataFrame({"x": pd.array(cells, dtype="str"), "count": [1, 2, 3, 4]})
    padding = pd.DataFrame(np.ones((4, 70), dtype=int)).add_prefix("user")
    wide_table = open_table(pd.concat([narrow_frame, padding], axis=1))
    assert describe_column(wide_table, "x") == describe_column(open_table(narrow_frame), "x")


@pytest.mark.parametrize("column_count", [100, 600])
def test_wide_file_keeps_numbers_and_text(write_file, column_count):
    votes = np.random.default_rng(0).integers(-3, 4, (5, column_count)).astype(float)
    votes[2, 7] = np.nan
    votes[3, 9] = 1.5
    frame = pd.DataFrame(votes).add_prefix("user")
    clips = ["01", "02", "3", "4", "5"]
    table = open_table(write_file(frame.assign(clip=clips).to_csv(index=False, float_format="%g")))
    np.testing.assert_array_equal(table.read_number_block(table.columns[:-1]), votes)
    assert table.read_text("clip").tolist() == clips
    assert table.get_column_kinds(["user7", "clip"]) == ["number", "text"]


@pytest.mark.parametrize(
    ("name", "step_s", "decimals"),
    [("timestamp", 4, 10), ("timestamp", 4, 5), ("time", 7_001, 10), ("start date", 86_400, 1)],
)
def test_spreadsheet_day_numbers_are_dates(name, step_s, decimals):
    offsets_s = step_s * np.arange(40)
    table = open_table(pd.DataFrame({name: np.round(NOON_DAY + offsets_s / 86_400, decimals)}))
    tolerance_s = 0.5 if decimals == 5 else 1e-3  # five decimals of a day resolve 0.86 s
    np.testing.assert_allclose(parse_time_column(table, name), NOON_UNIX + offsets_s, rtol=0, atol=tolerance_s)


@pytest.mark.parametrize(
    ("name", "seconds"),
    [
        ("timestamp", 45_000 + np.arange(512) / 128),
        ("timestamp", 45_000.7310219 + np.arange(900) / 300),
        ("time", 45_000 + 2.5 * np.arange(9)),
        ("time_s", 45_000 + np.arange(9) / 100),
        ("time", 10_000.0 * np.arange(6)),
    ],
)
def test_clock_in_range_of_day_numbers_stays_in_seconds(name, seconds):
    np.testing.assert_array_equal(parse_time_column(open_table(pd.DataFrame({name: seconds})), name), seconds)


@pytest.mark.parametrize("cell", ["2026-03-01T13:00:00+01:00", "01.03.2026 12:00:00", str(NOON_UNIX * 1000)])
def test_date_spellings(cell):
    assert parse_time_column(open_table(pd.DataFrame({"time": [cell]})), "time").tolist() == [NOON_UNIX]


@pytest.mark.parametrize("cells", [[1, pd.NA, 3], [1.0, pd.NA, 3], [1.0, None, 3.0]])
def test_an_object_column_of_numbers_may_have_missing_cells(cells):
    table = open_table(pd.DataFrame({"value": pd.Series(cells, dtype=object)}))
    np.testing.assert_array_equal(table.read_numbers("value"), [1, np.nan, 3])


@pytest.mark.parametrize("row_count", [3, 100, 700])
@pytest.mark.parametrize(("last_cell", "expected"), [("2.5", 1.234), ("2.500", 1234)])
def test_late_cell_proves_the_decimal_mark_of_its_column(write_file, row_count, last_cell, expected):
    lines = ["a;b", *["1.234;0,5"] * row_count, f"{last_cell};0,5"]
    assert open_table(write_file("\n".join(lines))).read_numbers("a")[0] == expected


def test_table_shares_no_mutable_state_with_frames():
    source = pd.DataFrame({"label": ["a", "b"], "value": [1.5, 2.5]})
    expected = source.copy()
    table = open_table(source)
    for frame in (source, table.to_frame(), table.to_frame(["label", "value"])):
        frame.loc[0] = ["c", 9.0]
        frame.columns = ["x", "y"]
    text = table.read_text("label")
    text[0] = "d"
    pd.testing.assert_frame_equal(table.to_frame(["label", "value"]), expected)


def test_frame_cells_are_stripped_and_empty_strings_are_missing():
    table = open_table(pd.DataFrame({"padded": ["a", "b\xa0"], "empty": ["a", ""]}))
    assert table.get_distinct_texts("padded") == ["a", "b"]
    assert table.get_distinct_texts("empty") == ["a"]
