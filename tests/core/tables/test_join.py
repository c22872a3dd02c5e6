"""Joining a second table."""

import numpy as np
import pandas as pd
import pytest

from qoelab import InputError
from qoelab.core.notes import find_note
from qoelab.core.tables.join import open_joined

RATINGS = pd.DataFrame({"stimulus": ["a", "B", "007", "a"], "mos": [1, 2, 3, 4]})


def test_unmatched_rows_of_both_tables_are_noted(write_file):
    metrics_path = write_file("Stimulus;vmaf\nb;20,5\n7;70\nA;10\n", "metrics.csv")
    table = open_joined(RATINGS, metrics_path, "stimulus")
    np.testing.assert_array_equal(table.read_numbers("vmaf"), [10, 20.5, np.nan, 10])
    assert [(note.code, note.values["source"], note.values["keys"]) for note in table.notes] == [
        ("tables.unmatched_rows", "the table", {3: "'007'"}),
        ("tables.unmatched_rows", str(metrics_path), {3: "'7'"}),
    ]


def test_invalid_cell_is_located_in_its_own_file(write_file):
    table = open_joined(RATINGS, write_file("file,vmaf\nB,20\n007,30\na,high\n", "metrics.csv"), "stimulus=file")
    with pytest.raises(InputError, match=r"metrics.csv, column 'vmaf', row 4: 'high'"):
        table.read_numbers("vmaf")


def test_composite_key_and_shared_columns():
    left = pd.DataFrame({"content": ["x", "x"], "height": [360, 720], "fps": [30, 30], "mos": [1, 2]})
    right = pd.DataFrame({"content": ["x", "x"], "height": [720.0, 360.0], "fps": [30, 30], "mos": [5, 4]})
    table = open_joined(left, right, "content,height")
    assert table.columns == ["content", "height", "fps", "mos", "mos_joined"]
    assert table.read_numbers("mos_joined").tolist() == [4, 5]
    assert find_note(table.notes, "tables.join_conflict").values["column"] == "mos"


def test_letter_case_counts_if_second_table_depends_on_it():
    table = open_joined(pd.DataFrame({"id": ["aB", "Ab"]}), pd.DataFrame({"id": ["Ab", "aB"], "x": [1, 2]}), "id")
    assert table.read_numbers("x").tolist() == [2, 1]


def test_extension_may_be_in_one_table_only():
    metrics = pd.DataFrame({"stimulus": ["a.mp4", "b.mp4", "007.mp4"], "vmaf": [10, 20, 30]})
    assert open_joined(RATINGS, metrics, "stimulus").read_numbers("vmaf").tolist() == [10, 20, 30, 10]


@pytest.mark.parametrize(
    ("keys", "on", "expected_cause"),
    [
        (["a", "a"], "stimulus", "'a' stands in rows 1 and 2"),
        (["y", "z"], "stimulus", "No row"),
        (["a", "b"], None, "go together"),
    ],
)
def test_impossible_join_names_the_on_parameter(keys, on, expected_cause):
    with pytest.raises(InputError, match=expected_cause) as caught:
        open_joined(RATINGS, pd.DataFrame({"stimulus": keys, "vmaf": [1, 2]}), on)
    assert "on" in caught.value.parameters
