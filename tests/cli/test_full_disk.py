"""A full disk ends in a result or in one message."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and RLIMIT_FSIZE")


@pytest.mark.parametrize("arguments", ["--help", "scale design --levels 4", "scale design --levels 4 --json"])
def test_full_standard_output_gives_one_message(arguments):
    with Path("/dev/full").open("w") as device:
        command = [sys.executable, "-m", "qoelab", *arguments.split()]
        process = subprocess.run(command, stdout=device, stderr=subprocess.PIPE, text=True, check=False)
    assert process.returncode == 2
    assert process.stderr.splitlines()[-1].startswith("Error: Standard output cannot be written")
    assert "Traceback" not in process.stderr


def test_kernel_runs_when_its_cache_cannot_be_written(tmp_path):
    script = (
        "import resource; from qoelab.core.kernels.normal import compute_normal_cdf_pdf;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)); print(compute_normal_cdf_pdf(0.0)[0])"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-B", "-c", script], env=environment, text=True) == "0.5\n"
    assert not list(tmp_path.rglob("*.nbc"))
