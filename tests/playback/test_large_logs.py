"""Logs that are streamed, spilled to disk and spread over a cluster, with the size limits scaled down."""

import gc
import gzip
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from qoelab import InputError, playback
from qoelab.core.tables import chunks
from qoelab.playback._readers import shuffle, sources


@pytest.fixture(scope="module")
def shuffled_log(variable_trace):
    log = playback.simulate(variable_trace, playbacks=40, seconds=80).log.sample(frac=1, random_state=0)
    return log.astype({"session": "str"}).assign(note='two\n"lines"', timestamp=pd.Timestamp("2025-03-31 14:00"))


def reduce_limits(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 30_000)
    for name, value in {"SAMPLE_BYTES": 9000, "CSV_BLOCK_BYTES": 2000, "PARQUET_BATCH_ROWS": 150}.items():
        monkeypatch.setattr(sources, name, value)
    for name, value in {"RUN_ROWS": 60, "MAX_ROWS_IN_MEMORY": 200, "PARTITION_ROWS": (200, 200)}.items():
        monkeypatch.setattr(shuffle, name, value)


def encode_log(log, name):
    if name.endswith(".parquet"):
        return log.to_parquet(index=False)
    if name.endswith(".jsonl"):
        return log.to_json(orient="records", lines=True, date_format="iso").encode()
    text = ("A title\n" if name.startswith("titled") else "") + log.to_csv(index=False)
    return gzip.compress(text.encode()) if name.endswith(".gz") else text.encode()


@pytest.mark.parametrize("name", ["log.csv", "titled.csv", "log.csv.gz", "log.parquet", "log.jsonl"])
def test_spilled_log_equals_log_in_memory(shuffled_log, write_file, tmp_path, monkeypatch, name):
    path = write_file(encode_log(shuffled_log if name != "log.csv" else shuffled_log.drop(columns="note"), name), name)
    expected = playback.score(path)
    reduce_limits(monkeypatch)
    actual = playback.score(path, temp_directory=tmp_path)
    assert_frame_equal(actual.sessions, expected.sessions)
    assert_frame_equal(playback.timeline(actual).events, playback.timeline(expected).events)
    assert len(list(tmp_path.glob("qoelab-*/*.arrow"))) > 1
    del actual
    gc.collect()
    assert not list(tmp_path.glob("qoelab-*"))


@pytest.mark.parametrize("late_row_count", [0, 3])
def test_consecutive_sessions_are_not_sorted_unless_one_returns(shuffled_log, write_file, monkeypatch, late_row_count):
    log = shuffled_log.sort_index()
    log = pd.concat([log[late_row_count:], log[:late_row_count]])
    path = write_file(log.to_parquet(index=False), "log.parquet")
    expected = playback.score(path).sessions
    reduce_limits(monkeypatch)
    assert_frame_equal(playback.score(path).sessions, expected)


def test_irregular_rows_far_into_a_file_are_read_and_located(shuffled_log, write_file, monkeypatch):
    lines = shuffled_log.drop(columns="note").to_csv(index=False).splitlines()
    expected = playback.features(write_file("\n".join(lines))).sessions
    reduce_limits(monkeypatch)
    assert_frame_equal(
        playback.features(write_file("\n".join([*lines[:500], "", lines[0], *lines[500:]]))).sessions, expected
    )
    for cell in ("soon", "-4"):
        with pytest.raises(InputError, match="'duration_s', row 601"):
            playback.features(
                write_file("\n".join([*lines[:600], lines[600].replace(",4.0,", f",{cell},"), *lines[601:]]))
            )


def test_parquet_batches_with_a_large_dictionary_equal_the_frame(write_file, monkeypatch):
    rows = np.arange(1800)
    log = pd.DataFrame({"session": rows // 3, "segment": rows % 3, "duration_s": 2, "bitrate_kbps": rows + 99})
    log = log.assign(session="s" + log["session"].astype("str"), cell="c" + log["session"].astype("str"))
    log.loc[300:599, "cell"] = None
    expected = playback.features(log).sessions
    monkeypatch.setattr(sources, "SAMPLE_BYTES", 9000)
    monkeypatch.setattr(sources, "PARQUET_BATCH_ROWS", 700)
    assert_frame_equal(playback.features(write_file(log.to_parquet(), "log.parquet")).sessions, expected)


def test_memory_does_not_grow_with_rows(tmp_path, monkeypatch):
    for name, value in {"RUN_ROWS": 20_000, "MAX_ROWS_IN_MEMORY": 0, "PARTITION_ROWS": (20_000, 20_000)}.items():
        monkeypatch.setattr(shuffle, name, value)
    monkeypatch.setattr(sources, "PARQUET_BATCH_ROWS", 20_000)
    peaks = []
    for row_count in (40_000, 400_000):
        rows = np.arange(row_count)
        log = pd.DataFrame({"session": rows // 500, "segment": rows % 500, "duration_s": 2, "bitrate_kbps": rows + 99})
        log.to_parquet(tmp_path / "log.parquet", index=False)
        tracemalloc.start()
        assert len(playback.features(tmp_path / "log.parquet").sessions) == row_count // 500
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def test_cluster_counts_playbacks_that_span_files_once(shuffled_log, qoe, tmp_path, monkeypatch):
    from distributed import LocalCluster

    (tmp_path / "logs").mkdir()
    for index in range(4):  # each file also repeats rows of the next
        shuffled_log[200 * index : 200 * index + 230].to_csv(f"logs/part{index}.csv", index=False)
    reduce_limits(monkeypatch)
    command = ["playback", "score", "logs", "--by", "trace", "--json"]
    expected = qoe(*command).json
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        local_directory=str(tmp_path),
    ) as cluster:
        actual = qoe(*command, "--cluster", cluster.scheduler_address, "--temp-directory", tmp_path).json
        finished_count = cluster.scheduler.n_tasks
    assert finished_count >= 8
    assert len(actual["sessions"]) == 40
    assert_frame_equal(pd.DataFrame(actual["sessions"]), pd.DataFrame(expected["sessions"]))
    assert actual["notes"] == expected["notes"]
