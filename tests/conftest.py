import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

import qoelab
from qoelab import cli, predict

settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
os.environ["MPLBACKEND"] = "agg"


@pytest.fixture(scope="session")
def shared():
    """The directory of real data and outside references."""
    if not os.environ.get("QOELAB_SHARED"):
        pytest.skip("set QOELAB_SHARED to the directory of reference data")
    return Path(os.environ["QOELAB_SHARED"])


@pytest.fixture(scope="session")
def study_table():
    return predict.simulate(contents=12, conditions=16, seed=3)


@pytest.fixture(scope="session")
def study_fit(study_table):
    return predict.fit(study_table, target="mos")


@pytest.fixture(scope="session")
def study_files(study_table, study_fit, tmp_path_factory):
    """The study and its model on disk."""
    directory = tmp_path_factory.mktemp("study")
    qoelab.write_table(study_table, directory / "study.csv")
    study_fit.save(directory / "model.qoe")
    return SimpleNamespace(table=directory / "study.csv", model=directory / "model.qoe")


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes text or bytes to a file, and returns its path."""

    def write_content(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write_content


@pytest.fixture
def qoe(capsys, tmp_path, monkeypatch):
    """Return a function that runs the command in this process, in an empty directory, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def reject_constant(constant):
        raise AssertionError(f"{constant} in JSON")

    def run_command(*arguments, status=0):
        exit_status = cli.run([str(argument) for argument in arguments])
        stdout, stderr = capsys.readouterr()
        assert exit_status == status, stderr
        data = json.loads(stdout, parse_constant=reject_constant) if "--json" in arguments and not status else None
        return SimpleNamespace(out=stdout, err=stderr, json=data)

    return run_command
