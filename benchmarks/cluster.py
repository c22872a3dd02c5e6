"""The overhead of dask, with a scheduler and two worker processes on the loopback address."""

import tempfile
from functools import partial
from pathlib import Path

from distributed import LocalCluster
from measure import measure_wall_time, print_table

import qoelab
from qoelab.core.execution.parallel import map_parallel

CLIP = Path(__file__).parents[1] / "examples/clips/simulated.mp4"
GRID = {"clips": [CLIP], "loss": [0, 0.01, 0.05], "networks": ["besteffort", "diffserv"], "seeds": list(range(20))}


def run_empty_tasks(task_count):
    map_parallel(lambda item, _: item, range(task_count), remote=True)


def main():
    with (
        tempfile.TemporaryDirectory() as directory,
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            local_directory=directory,
        ) as local_cluster,
    ):
        with qoelab.cluster(local_cluster.scheduler_address):
            run_empty_tasks(20)  # lets the workers import qoelab
            for task_count in (300, 3000):
                task_ms = 1000 * measure_wall_time(partial(run_empty_tasks, task_count)) / task_count
                print_table([{"empty tasks": task_count, "ms each": task_ms}])
            cluster_s = measure_wall_time(partial(qoelab.network.sweep, GRID), 2)
        local_s = measure_wall_time(partial(qoelab.network.sweep, GRID, jobs=2), 2)
    print_table([{"runs": 120, "local s": local_s, "cluster over local": cluster_s / local_s}])


if __name__ == "__main__":
    main()
