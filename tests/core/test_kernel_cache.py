"""The kernel decorators and their disk cache, in new processes."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import qoelab
from qoelab.compilation._workloads import FURTHER_WORKLOADS, WORKLOADS
from qoelab.core.execution import jit
from qoelab.core.kernels.normal import compute_normal_cdf_pdf

KERNEL_MODULE = """
import numpy as np
from qoelab.core.execution.jit import defer_compilation, kernel

@kernel
def compute_square(value):
    return value * value

@kernel
def sum_squares(values):
    total = 0
    for value in values:
        total += compute_square(value)
    return total * (np.cumsum(values)[-1] > 0) + np.argmin(values)

deferred_sum_squares = defer_compilation(sum_squares, element_time_s=0.01)
"""


@pytest.fixture
def start_script(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNEL_MODULE)

    def start_process(script):
        command = [sys.executable, "-c", f"import sys; from kernels import *\n{script}"]
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True)

    return start_process


def test_concurrent_processes_compile_each_signature_once(start_script):
    script = (
        "results = [sum_squares(np.arange(4, dtype=dtype)) for dtype in {}]\n"
        "print(*map(float, results), len(sum_squares.get_dispatcher().stats.cache_misses))"
    )
    processes = [start_script(script.format(dtypes)) for dtypes in (("i8", "f8"), ("f8", "i8"))]
    outputs = [process.communicate()[0].split() for process in processes]
    assert [output[:2] for output in outputs] == [["14.0", "14.0"]] * 2
    assert sum(int(output[2]) for output in outputs) == 2

    script = script.format(("i8", "f8")) + "\nprint('numba.np.linalg' in sys.modules)"
    assert start_script(script).communicate()[0].split() == ["14.0", "14.0", "0", "False"]


def test_numba_is_imported_once_deferred_calls_exceed_its_load_time(start_script):
    script = "for _ in range(3): print(deferred_sum_squares(np.arange(10)), 'numba' in sys.modules)"
    assert start_script(script).communicate()[0].split() == ["285", "False", "285", "False", "285", "True"]


def test_kernel_is_pickled_by_name():
    assert isinstance(compute_normal_cdf_pdf, jit.Kernel)
    assert pickle.loads(pickle.dumps(compute_normal_cdf_pdf)) is compute_normal_cdf_pdf


def test_interpreted_sequence_extension_equals_the_compiled_one():
    from qoelab.network._kernels.sequence import _extend_sequence_numbers

    interpreted = jit.create_interpreted_function(_extend_sequence_numbers)
    rng = np.random.default_rng(0)
    for _ in range(20):
        steps = rng.choice([1, 0, -2, 150, 40_000], 200, p=[0.9, 0.03, 0.03, 0.02, 0.02])
        media_s = np.cumsum(rng.choice([0.02, -3.0, 900.0], 200, p=[0.96, 0.02, 0.02]))
        arguments = (np.cumsum(steps) % 2**16, media_s, np.maximum.accumulate(media_s), 50.0, 10)
        np.testing.assert_equal(interpreted(*arguments), _extend_sequence_numbers(*arguments))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_numpy_squared_errors_equal_the_compiled_ones(dtype):
    from qoelab.video._kernels import squared_error

    reference, distorted = np.random.default_rng(0).integers(np.iinfo(dtype).max + 1, size=(2, 300, 500), dtype=dtype)
    jit.load_backend()
    expected = squared_error.sum_squared_errors(reference, distorted, 490)
    assert squared_error._sum_squared_errors_numpy(reference, distorted, 490) == expected


def test_compile_command_fills_the_cache(qoe, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    assert qoe("compile", "Playback,playback").err == "Compiled playback.\n"
    command = [sys.executable, "-m", "qoelab", "playback", "simulate", "700", "2500"]
    assert "Compiling" not in subprocess.run(command, capture_output=True, text=True, check=True).stderr
    with pytest.raises(qoelab.InputError, match="ratings"):
        qoelab.compile_kernels("rating")


@pytest.mark.parametrize("run_workload", [*WORKLOADS.values(), *FURTHER_WORKLOADS.values()])
def test_workload_runs_and_leaves_no_file(run_workload, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_workload()
    assert not list(tmp_path.iterdir())
