"""Serving a study to browsers, and piloting it with simulated participants."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import filelock
import numpy as np

from qoelab.core.errors import InputError
from qoelab.core.execution.progress import track_progress
from qoelab.core.io.files import FilePath, check_output_path
from qoelab.core.result import Provenance
from qoelab.core.validation import check_integer_range, check_seed
from qoelab.study._algorithms.observers import SimulatedObserver, invent_qualities
from qoelab.study._api.answers import build_answers
from qoelab.study._options import DEFAULT_HOST, DEFAULT_PORT
from qoelab.study._readers.study_file import StudyFile, read_study_file
from qoelab.study._results import Answers
from qoelab.study._server.app import create_app
from qoelab.study._server.client import SimulatedParticipant
from qoelab.study._server.coordinator import Coordinator
from qoelab.study._server.runner import create_server, format_url, open_socket, serve_in_background
from qoelab.study._storage.database import open_database
from qoelab.study._storage.preparation import prepare_study


def _print_urls(participant_url: str, experimenter_url: str) -> None:
    print(f"Participants: {participant_url}\nExperimenter: {experimenter_url}\nPress Ctrl-C to stop.", flush=True)


def serve_study(
    study: FilePath,
    *,
    host: str = DEFAULT_HOST,
    port: int = DEFAULT_PORT,
    jobs: int | None = None,
    on_ready: Callable[[str, str], object] = _print_urls,
) -> None:
    """Serve a study to browsers until the process is interrupted. The answers go to a database beside the study file.

    Parameters
    ----------
    study : path
        A study file, or the directory that contains ``study.toml``.
    host : str, default "127.0.0.1"
        The address to listen on. The default is reachable from this machine only.
    port : int, default 8000
        The port to listen on; 0 selects a free one.
    jobs : int, optional
        The number of media files that are prepared at a time; by default one for each core.
    on_ready : callable, optional
        Called with the participants' URL and the experimenter's secret URL once the server listens. By default it
        prints them.

    Returns
    -------
    None

    Examples
    --------
    >>> import sys
    >>> from qoelab import study
    >>> path = study.create_study("pairs", method="pairs")
    >>> study.serve_study(path, port=0, on_ready=lambda *urls: sys.exit())
    Traceback (most recent call last):
    SystemExit
    """
    check_integer_range(port, "port", 0, 65_535)
    with open_coordinator(read_study_file(study), jobs) as coordinator, open_socket(host, port) as listener:
        server = create_server(create_app(coordinator))
        url = format_url(listener)
        on_ready(url, f"{url}experimenter.html#{coordinator.database.read_secret()}")
        server.run([listener])


@contextmanager
def open_coordinator(study_file: StudyFile, jobs: int | None) -> Iterator[Coordinator]:
    """Lock the study's database against a second server, and prepare the study."""
    database_path = study_file.database_path
    check_output_path(database_path)
    lock = filelock.FileLock(f"{database_path}.lock", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"{study_file.path} is being served already. Stop that server first.") from None
    try:
        with open_database(database_path, create=True) as database:
            yield Coordinator(prepare_study(study_file, database, jobs, []), database)
    finally:
        lock.release()


def simulate_study(study: FilePath, *, subjects: int | None = None, seed: int = 0, jobs: int | None = None) -> Answers:
    """Pilot a study with simulated participants, through its HTTP API and into a temporary database.

    Parameters
    ----------
    study : path
        A study file, or the directory that contains ``study.toml``.
    subjects : int, optional
        The number of participants; by default the study's ``design.subjects``.
    seed : int, default 0
        The seed of their opinions.
    jobs : int, optional
        The number of media files that are prepared at a time; by default one for each core.

    Returns
    -------
    Answers
        The tables that `export_answers` would give.

    Examples
    --------
    >>> from qoelab import scaling, study
    >>> pilot = study.simulate_study(study.create_study("triads", method="mlds"), subjects=4)
    >>> len(scaling.difference(pilot.answers).scale)
    6
    """
    check_seed(seed)
    study_file = read_study_file(study)
    design_config = study_file.config.design
    subject_count = min(design_config.subjects, design_config.max_subjects) if subjects is None else subjects
    check_integer_range(subject_count, "subjects", 1, design_config.max_subjects)
    notes: list[str] = []
    prepared = prepare_study(study_file, None, jobs, notes)
    rng = np.random.default_rng(seed)
    qualities = invent_qualities(prepared.design, rng)
    fetched_paths: set[Path] = set()
    with tempfile.TemporaryDirectory() as directory:
        database_path = Path(directory) / "simulated.db"
        with open_database(database_path, create=True) as server_database, open_database(database_path) as database:
            app = create_app(Coordinator(prepared, server_database, is_simulated=True))
            with serve_in_background(app) as url:
                for number in track_progress(range(subject_count), subject_count, "Simulating"):
                    observer = SimulatedObserver(prepared.design, qualities, prepared.config.response_values, rng)
                    participant = SimulatedParticipant(url, prepared, database, observer)
                    participant.complete_session(f"simulated_{number}", fetched_paths)
            answers = build_answers(study_file, database, notes)
    inputs = (study_file.path, study_file.database_path)
    origin = Provenance.from_call("study.simulate_study", str(study), inputs, subjects=subject_count, seed=seed)
    return replace(answers, origin=origin)
