"""The dask back end, on a real scheduler and worker processes on 127.0.0.1."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import qoelab
from qoelab import InputError, network, physio, predict, scaling, sem, video
from qoelab.core.execution import cluster
from qoelab.core.execution.parallel import map_parallel, map_unordered

EXAMPLES = Path(__file__).parents[2] / "examples"
DASK_COMMAND = [sys.executable, "-m", "dask"]
LOOPBACK_ARGUMENTS = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def dask_cluster(tmp_path_factory):
    """Yield the scheduler's address and the worker processes, which have their own working directory."""
    directory = tmp_path_factory.mktemp("cluster")
    options = {
        "cwd": directory,
        "stderr": subprocess.DEVNULL,
        "env": os.environ | {"DASK_TEMPORARY_DIRECTORY": str(directory)},
    }
    scheduler = subprocess.Popen(
        [*DASK_COMMAND, "scheduler", *LOOPBACK_ARGUMENTS, "--port", "0", "--scheduler-file", "s.json"], **options
    )
    processes = [scheduler]
    try:
        while not ((directory / "s.json").exists() and (directory / "s.json").read_text().endswith("}")):
            assert scheduler.poll() is None
            time.sleep(0.1)
        address = json.loads((directory / "s.json").read_text())["address"]
        processes += [
            subprocess.Popen(
                [*DASK_COMMAND, "worker", address, *LOOPBACK_ARGUMENTS, "--nthreads", "1", "--no-nanny"], **options
            )
            for _ in "ab"
        ]
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_results_equal_the_local_ones_also_when_a_worker_is_killed(dask_cluster, qoe, study_table, monkeypatch):
    address, workers = dask_cluster
    shutil.copytree(EXAMPLES, "examples")
    trials = physio.simulate("eeg", subjects=4, clips=9, seconds=6, rate=100).trials
    jobs = [
        lambda: video.compare_many("examples/clips/pairs.csv", metrics="psnr").clips,
        lambda: predict.compare(study_table, target="mos", models="lm").models,
        lambda: scaling.bias(experiments=20, weight=[0.1, 0.5]).settings,
        lambda: sem.power(subjects=[10], conditions=[2], replicates=2, jobs=1).designs,
        lambda: (
            physio.evaluate(
                trials, target="quality", scale=(1, 9), model="trees", folds=2, shuffles=0, jobs=1
            ).predictions
        ),
    ]

    def raise_input_error(item, _):
        raise InputError(f"item {item} is bad")

    def get_process_id(item, _):
        time.sleep(0.05)
        return os.getpid()

    with qoelab.cluster(address):
        while set(map_parallel(get_process_id, range(8), remote=True)) != {worker.pid for worker in workers}:
            assert all(worker.poll() is None for worker in workers)
        remote_results = [job() for job in jobs]
        with pytest.raises(InputError, match="item 3 is bad"):
            map_parallel(raise_input_error, [3], remote=True)
        with pytest.raises(InputError, match=r"cannot see examples"):
            map_parallel(get_process_id, [0], remote=True, files=[Path("examples")])
    assert all(job().equals(result) for job, result in zip(jobs, remote_results, strict=True))

    def map_and_kill_worker(task, items, **options):
        for completed_count, result in enumerate(map_unordered(task, items, **options)):
            if options["label"] == "Sending" and completed_count == 2:
                workers[0].send_signal(signal.SIGKILL)
            yield result

    Path("grid.toml").write_text(
        'clips = "examples/clips/simulated.mp4"\nloss = [0, 0.1]\nseeds = [0, 1, 2, 3, 4, 5]\n'
        'metrics = "psnr"\nframes = 20\n'
    )
    local_runs = network.sweep("grid.toml", jobs=1).to_dict()["runs"]
    monkeypatch.setattr("qoelab.network._api.sweep.map_unordered", map_and_kill_worker)
    assert qoe("network", "sweep", "grid.toml", "--cluster", address, "--json").json["runs"] == local_runs
    assert (workers[0].wait(5), workers[1].poll()) == (-signal.SIGKILL, None)


@pytest.mark.parametrize(
    ("address", "message"), [("tcp://127.0.0.1:1", "No scheduler answers"), ("", "needs a scheduler's")]
)
def test_a_wrong_address_gets_one_message(qoe, monkeypatch, address, message):
    monkeypatch.setattr(cluster, "_CONNECT_TIMEOUT_S", 0.2)
    assert message in qoe("scale", "bias", "--cluster", address, status=2).err
