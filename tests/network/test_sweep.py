"""Sweeps and their directories."""

import errno
import json
import os
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

import qoelab
from qoelab import InputError, network, read_table, video
from qoelab.core.notes import find_note
from qoelab.network._api import sweep as sweep_module
from qoelab.network._readers.received_clips import build_clip_paths

CLIP = Path(__file__).parents[2] / "examples/clips/simulated.mp4"
STORED_DIRECTORY = Path(__file__).parent / "stored"
GRID = {
    "clips": CLIP,
    "frames": 12,
    "bitrate_kbps": [400, 900],
    "gop": 6,
    "networks": ["besteffort", "diffserv"],
    "loss": [0, 0.1],
    "metrics": "psnr",
}
SMALL_GRID = {"clips": CLIP, "frames": 3, "loss": [0, 0.1], "metrics": "psnr"}


def test_interrupted_sweep_resumes(tmp_path, monkeypatch):
    expected = network.sweep(GRID, jobs=2).runs
    execute_run = sweep_module._execute_run
    started_runs = []

    def interrupt_fourth_run(run, rng):
        started_runs.append(run)
        if len(started_runs) == 4:
            raise KeyboardInterrupt
        return execute_run(run, rng)

    monkeypatch.setattr(sweep_module, "_execute_run", interrupt_fourth_run)
    with pytest.raises(KeyboardInterrupt):
        network.sweep(GRID, folder=tmp_path, jobs=1)
    with (tmp_path / "runs.jsonl").open("ab") as file:
        file.write(b'\n{"run": 3, "figu')
    monkeypatch.setattr(sweep_module, "_execute_encode", None)
    pd.testing.assert_frame_equal(network.sweep(GRID, folder=tmp_path, jobs=1).runs, expected)
    assert len(started_runs) == 9

    with pytest.raises(InputError, match="other loss") as error:
        network.sweep(GRID | {"loss": [0, 0.2]}, folder=tmp_path)
    assert "folder" in error.value.parameters
    delivery = network.send(CLIP, "diffserv", bitrate_kbps=900, gop=6, frames=12, loss=0.1, metrics="psnr")
    assert expected["psnr_y"].iloc[-1] == delivery.quality.metrics["psnr_y"]


def test_table_does_not_depend_on_the_process_count(qoe, write_file):
    grid = write_file('frames = 6\nloss = [0.1, 0.3]\nseeds = [1, 2, 3, 4, 5, 6, 7]\nmetrics = "psnr"', "g.toml")
    for jobs in (1, 2):
        qoe("network", "sweep", grid, "--clips", CLIP, "--jobs", jobs, "--out", f"{jobs}.csv", "--report", "r.html")
    assert Path("1.csv").read_text() == Path("2.csv").read_text()
    assert read_table("1.csv")["stimulus"].is_unique


def test_format_1_directory_resumes(tmp_path):
    """The stored sweep was interrupted after three runs. It must never be regenerated."""
    directory = shutil.copytree(STORED_DIRECTORY / "format_1.sweep", tmp_path / "old")
    stored_runs = pd.read_json(directory / "runs.jsonl", lines=True, precise_float=True)
    runs = network.sweep(GRID, clips=[STORED_DIRECTORY / "clip.mp4"], folder=directory).runs
    assert runs["psnr_y"].count() == 8
    assert runs["psnr_y"][:3].tolist() == stored_runs["figures"].str["psnr_y"].tolist()


@pytest.mark.parametrize("second_grid", [SMALL_GRID, SMALL_GRID | {"bitrate_kbps": 50}])
def test_second_sweep_is_refused_while_the_first_encodes(tmp_path, monkeypatch, second_grid):
    expected = network.sweep(SMALL_GRID, jobs=1).runs
    execute_encode = sweep_module._execute_encode

    def start_second_sweep(job, rng):
        monkeypatch.undo()
        with pytest.raises(InputError, match="in use") as error:
            network.sweep(second_grid, folder=tmp_path, jobs=1)
        assert "folder" in error.value.parameters
        return execute_encode(job, rng)

    monkeypatch.setattr(sweep_module, "_execute_encode", start_second_sweep)
    pd.testing.assert_frame_equal(network.sweep(SMALL_GRID, folder=tmp_path, jobs=1).runs, expected)


def test_directory_without_runs_serves_another_sweep(tmp_path):
    network.sweep(SMALL_GRID, folder=tmp_path)
    (tmp_path / "runs.jsonl").write_bytes(b"")
    other_grid = SMALL_GRID | {"bitrate_kbps": 50}
    pd.testing.assert_frame_equal(network.sweep(other_grid, folder=tmp_path).runs, network.sweep(other_grid).runs)


def test_directory_with_other_files_is_left_untouched(tmp_path):
    (tmp_path / "thesis.txt").write_text("text")
    with pytest.raises(InputError) as error:
        network.sweep(SMALL_GRID, folder=tmp_path)
    assert "folder" in error.value.parameters
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


def test_full_disk_is_one_error_and_the_sweep_resumes(tmp_path):
    resource = pytest.importorskip("resource")
    expected = network.sweep(SMALL_GRID, folder=tmp_path).runs
    runs_path = tmp_path / "runs.jsonl"
    size_limit = runs_path.stat().st_size - 100
    runs_path.write_bytes(b"")
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, original_limits[1]))
    try:
        with pytest.raises(InputError, match=r"runs\.jsonl") as error:
            network.sweep(SMALL_GRID, folder=tmp_path, jobs=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)
    assert error.value.__cause__.errno == errno.EFBIG
    pd.testing.assert_frame_equal(network.sweep(SMALL_GRID, folder=tmp_path).runs, expected)


def test_notes_of_many_runs_merge_by_code(tmp_path):
    grid = SMALL_GRID | {"loss": 0, "bitrate_kbps": [1e5, 2e5, 3e5, 4e5, 5e5], "codec": "H264"}
    for _ in range(2):  # the second call reads the notes from the directory
        assert [note.code for note in network.sweep(grid, folder=tmp_path).notes] == ["network.missed_bitrate"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems reject such file names")
def test_clip_name_need_not_be_utf8(tmp_path):
    clip_path = shutil.copy(CLIP, tmp_path / os.fsdecode(b"caf\xe9.mp4"))
    runs = network.sweep(SMALL_GRID, clips=[clip_path]).to_dict()["runs"]
    assert runs[0]["content"] == "caf\ufffd"


def test_directory_without_vmaf_settings_resumes_at_the_native_size(tmp_path):
    grid = SMALL_GRID | {"metrics": "vmaf"}
    expected = network.sweep(grid, folder=tmp_path, display="native", jobs=1).runs
    manifest = json.loads((tmp_path / "sweep.json").read_text())
    del manifest["sweep"]["vmaf_model"], manifest["sweep"]["display"]
    (tmp_path / "sweep.json").write_text(json.dumps(manifest))
    first_run = json.loads((tmp_path / "runs.jsonl").read_text().splitlines()[1])
    del first_run["figures"]["vmaf_model"], first_run["figures"]["vmaf_display"], first_run["note_codes"]
    (tmp_path / "runs.jsonl").write_text(json.dumps(first_run))

    for options in ({"display": "640x360"}, {"vmaf_model": "neg"}):
        with pytest.raises(InputError, match=f"other .*{next(iter(options))}"):
            network.sweep(grid, folder=tmp_path, **options)
    resumed = network.sweep(grid, folder=tmp_path)
    pd.testing.assert_frame_equal(resumed.runs, expected)
    assert find_note(resumed.notes, "network.native_vmaf")
    pd.testing.assert_frame_equal(network.sweep(grid, folder=tmp_path, display="Native").runs, expected)


def test_vmaf_settings_cannot_change_within_a_directory(qoe, write_file):
    grid = write_file('frames = 2\nmetrics = "vmaf"\ndisplay = "640x360"\nvmaf_model = "neg"', "g.toml")
    arguments = ["network", "sweep", grid, "--clips", CLIP, "--json"]
    (run,) = qoe(*arguments).json["runs"]
    assert run["vmaf_model"] == "vmaf_v0.6.1neg"
    assert run["vmaf_display"].endswith("x360")
    assert qoe(*arguments, "--display", "640X360").json["runs"] == [run]
    qoe(*arguments, "--display", "native", status=2)
    qoe(*arguments, "--vmaf-model", "phone", status=2)


def assert_clips_match_rows(runs, source, frame_count, directory=Path()):
    for row in runs.itertuples():
        quality = video.compare(source, directory / row.file, metrics="psnr", frames=frame_count, offset=0)
        assert quality.metrics["psnr_y"] == pytest.approx(row.psnr_y, abs=1e-9)


def test_received_clips_resolve_from_the_table(qoe, write_file):
    grid = write_file('frames = 3\nloss = [0, 0.3]\nmetrics = "psnr"', "g.toml")
    Path("tables").mkdir()
    qoe("network", "sweep", grid, "--clips", CLIP, "--out", "tables/runs.csv", "--received", "media/clips")
    runs = pd.read_csv("tables/runs.csv")
    assert runs["file"].tolist() == ["../media/clips/simulated_0.mp4", "../media/clips/simulated_0.3.mp4"]
    assert_clips_match_rows(runs, CLIP, 3, Path("tables"))


def test_resumed_sweep_writes_only_missing_and_changed_clips(tmp_path, monkeypatch):
    grid = SMALL_GRID | {"loss": [0, 0.2, 0.4]}
    expected = network.sweep(grid, folder=tmp_path / "sweep").runs
    monkeypatch.setattr(sweep_module, "_score_run", None)
    options = {"folder": tmp_path / "sweep", "received": tmp_path / "clips"}
    runs = network.sweep(grid, **options).runs
    pd.testing.assert_frame_equal(runs.drop(columns="file"), expected)

    intact_path, replaced_path, deleted_path = map(Path, runs["file"])
    intact_inode = intact_path.stat().st_ino
    shutil.copy(intact_path, replaced_path)
    deleted_path.unlink()
    pd.testing.assert_frame_equal(network.sweep(grid, **options).runs, runs)
    assert intact_path.stat().st_ino == intact_inode
    assert_clips_match_rows(runs, CLIP, 3)
    pd.testing.assert_frame_equal(network.sweep(grid, folder=tmp_path / "sweep").runs, expected)


def test_format_1_directory_yields_the_clips_of_its_stored_runs(tmp_path):
    directory = shutil.copytree(STORED_DIRECTORY / "format_1.sweep", tmp_path / "old")
    source = STORED_DIRECTORY / "clip.mp4"
    runs = network.sweep(GRID, clips=[source], folder=directory, received=tmp_path / "clips").runs
    assert_clips_match_rows(runs[:4], source, 12)


def test_received_clip_never_replaces_a_source(tmp_path):
    clips = [shutil.copy(CLIP, tmp_path / name) for name in ("a.mp4", "a_0.mp4")]
    with pytest.raises(InputError, match=r"a_0\.mp4"):
        network.sweep(SMALL_GRID, clips=clips, received=tmp_path)
    assert clips[1].read_bytes() == CLIP.read_bytes()


def test_clip_names_are_safe_and_distinct(tmp_path):
    paths = build_clip_paths(tmp_path, ["../a b", "-a:b", "A_b", "a?b", "é" * 300, "é" * 301])
    assert [path.stem for path in paths] == ["_._a_b", "_a_b", "A_b", "a_b_4", "é" * 100, "é" * 100 + "_6"]


def test_cluster_workers_write_the_received_clips(tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None, "processes": False}
    with (
        distributed.LocalCluster(n_workers=1, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, **options) as dask,
        qoelab.cluster(dask.scheduler_address),
    ):
        runs = network.sweep(SMALL_GRID, received=tmp_path).runs
    assert_clips_match_rows(runs, CLIP, 3)
