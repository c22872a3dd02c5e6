"""Timing and printing for every benchmark."""

import importlib
import os
import subprocess
import sys
import time
from typing import NamedTuple

import pandas as pd
from threadpoolctl import threadpool_limits

#: A process inherits its parent's peak memory, so this small process in between takes the measurements.
USAGE_PROBE = """
import resource, subprocess, sys, time
start_s = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
wall_s = time.perf_counter() - start_s
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, wall_s, usage.ru_maxrss / 2 ** (20 if sys.platform == "darwin" else 10))
"""


class Usage(NamedTuple):
    cpu_s: float  #: with that of the process's children
    wall_s: float
    peak_mb: float


def limit_threads():
    """Return a context manager in which linear algebra uses one thread."""
    importlib.import_module("scipy.linalg")  # the limit applies only to libraries that are loaded
    return threadpool_limits(1)


def measure_cpu_time(function, repeats=1):
    """Call `function` repeatedly. Return its result and its lowest CPU time in seconds."""
    return _measure_lowest_time(function, repeats, time.process_time)


def measure_wall_time(function, repeats=1):
    """Call `function` repeatedly. Return its lowest wall time in seconds."""
    return _measure_lowest_time(function, repeats, time.perf_counter)[1]


def _measure_lowest_time(function, repeats, read_clock):
    durations_s = []
    for _ in range(repeats):
        start_s = read_clock()
        result = function()
        durations_s.append(read_clock() - start_s)
    return result, min(durations_s)


def measure_process(*command, **environment):
    """Run `command`, and return its `Usage`."""
    probe_command = [sys.executable, "-c", USAGE_PROBE, *map(str, command)]
    output = subprocess.check_output(probe_command, env=os.environ | environment, stderr=subprocess.DEVNULL)
    return Usage(*map(float, output.split()))


def measure_command(*arguments, **environment):
    """Run Python with `arguments`. Return its wall time in seconds and its peak memory in MB."""
    usage = measure_process(sys.executable, *arguments, **environment)
    return usage.wall_s, usage.peak_mb


def print_table(rows):
    """Print a list of dicts as a table."""
    print(pd.DataFrame(rows).to_string(index=False, float_format="{:.3f}".format), flush=True)
