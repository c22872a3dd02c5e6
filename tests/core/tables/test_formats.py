"""Export format definitions, chunks, and tables of several files."""

import gzip
import re

import numpy as np
import pandas as pd
import pytest

from qoelab import InputError, open_table
from qoelab.core.notes import find_note
from qoelab.core.tables import chunks
from qoelab.core.tables.concatenate import open_tables
from qoelab.core.tables.formats import Preamble, RowFilter, TableFormat
from qoelab.core.tables.roles import SUBJECT, resolve_role_column


def parse_device_preamble(head):
    sample_rate = int(re.search(r"rate=(\d+)", head)[1])
    return Preamble(2, column_names=["index", "signal"], metadata={"sample_rate": sample_rate})


def melt_votes(table):
    frame = table.to_frame().melt("worker", ["q1", "q2"], "stimulus", "score")
    return table.derive_table(frame, np.tile(np.arange(len(table)), 2))


DEVICE = TableFormat(name="Device", text_pattern=r"\A%device", parse_preamble=parse_device_preamble)
VOTE_LISTS = TableFormat(
    name="Vote lists",
    matches_document=lambda document: "votes" in document,
    parse_document=lambda document, _source: pd.DataFrame({"score": document["votes"]}),
)
BATCH = TableFormat(
    name="Batch",
    required_columns=("Worker", "phase"),
    row_filters=(RowFilter("training", lambda table: (table.read_text("phase") == "training").to_numpy()),),
    reshape=melt_votes,
    roles={"subject": "worker"},
)
FORMATS = (DEVICE, VOTE_LISTS, BATCH)
DEVICE_TEXT = "%device\n%rate=250\n" + "".join(f"{index},{index % 7},9\n" for index in range(400))


@pytest.mark.parametrize("is_opened_first", [False, True])
def test_preamble_gives_names_metadata_and_row_numbers(write_file, is_opened_first):
    path = write_file(DEVICE_TEXT)
    table = open_table(open_table(path, missing=[0]) if is_opened_first else path, formats=FORMATS)
    assert table.format_name == "Device"
    assert table.columns == ["index", "signal", "column_3"]
    assert table.metadata == {"sample_rate": 250}
    assert table.rows[[0, -1]].tolist() == [3, 402]
    assert table.missing_codes == (("0",) if is_opened_first else ())


def test_document_format_applies_to_an_opened_table(write_file):
    table = open_table(write_file('{"name": "test", "votes": [1, 5]}', "t.json"))
    assert open_table(table, formats=FORMATS).read_numbers("score").tolist() == [1, 5]
    assert open_table(write_file('[{"score": 2}]', "t.json"), formats=FORMATS).format_name is None


def test_filtered_and_reshaped_rows_keep_their_row_numbers(write_file):
    table = open_table(write_file("worker,phase,q1,q2\nw1,training,5,5\nw1,test,1,2\nw2,test,3,4\n"), formats=FORMATS)
    assert table.read_numbers("score").tolist() == [1, 3, 2, 4]
    assert table.rows.tolist() == [3, 4, 3, 4]
    assert find_note(table.notes, "tables.excluded_rows").values["rows"] == [2]
    assert open_table(table, formats=FORMATS) is table


@pytest.mark.parametrize("name", ["log.txt", "log.txt.gz"])
def test_chunks_match_whole_file(write_file, monkeypatch, name):
    path = write_file(gzip.compress(DEVICE_TEXT.encode()) if name.endswith(".gz") else DEVICE_TEXT, name)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 500)
    tables = list(chunks.read_table_chunks(path, formats=FORMATS))
    assert len(tables) > 3
    assert np.concatenate([table.read_numbers("index") for table in tables]).tolist() == list(range(400))
    assert np.concatenate([table.rows for table in tables]).tolist() == list(range(3, 403))


def test_small_file_is_read_once(write_file, monkeypatch):
    path = write_file("clip,mos\na,1\nb,2\n")
    read_blocks = chunks.read_line_blocks

    def read_blocks_and_delete(path):
        blocks = list(read_blocks(path))
        path.unlink()
        return iter(blocks)

    monkeypatch.setattr(chunks, "read_line_blocks", read_blocks_and_delete)
    assert [len(table) for table in chunks.read_table_chunks(path)] == [2]


def test_file_names_become_subjects(write_file):
    paths = [write_file("clip,score\na,1.5\nb,2\n", "p1.csv"), write_file("Score;Clip\n3,5;b\n4;a\n", "p2.csv")]
    table = open_tables(paths, file_column="subject")
    assert table.to_frame().to_dict("list") == {
        "clip": ["a", "b", "b", "a"],
        "score": [1.5, 2, 3.5, 4],
        "subject": ["p1", "p1", "p2", "p2"],
    }
    assert table.format_cell_location("score", 3).endswith("p2.csv, column 'score', row 3")


@pytest.mark.parametrize(("second_user", "expected_column"), [("u2", "user"), ("u1", "subject")])
def test_subject_column_is_used_if_it_varies(write_file, second_user, expected_column):
    paths = [write_file("user,score\nu1,1\n", "p1.csv"), write_file(f"user,score\n{second_user},2\n", "p2.csv")]
    assert resolve_role_column(open_tables(paths, file_column="subject"), SUBJECT) == expected_column


def test_repeated_or_unrelated_file_is_refused(write_file):
    path = write_file("clip,score\na,1\n", "p1.csv")
    with pytest.raises(InputError, match=r"p1\.csv is listed twice"):
        open_tables([path, path])
    with pytest.raises(InputError, match=r"other\.csv has the columns"):
        open_tables([path, write_file("time,kbps\n1,2\n", "other.csv")])
