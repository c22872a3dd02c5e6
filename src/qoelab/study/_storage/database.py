"""The SQLite database of a study. Every write is one transaction that is on disk when its method returns.

Changing the schema, or the JSON fields of `StudyDesign`, `Trial`, `Answer` or `Device`, requires a new
`FORMAT_VERSION` and a migration.
"""

import os
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from pydantic import TypeAdapter

from qoelab.core.errors import InputError
from qoelab.core.io.files import translate_read_errors, translate_write_errors
from qoelab.study._algorithms.answers import Answer, Device, Registration
from qoelab.study._algorithms.design import StudyDesign, Trial
from qoelab.study._algorithms.records import AnsweredTrial, Participant

FORMAT_VERSION = 1

_APPLICATION_ID = int.from_bytes(b"QoEs")
_BUSY_TIMEOUT_S = 10
_READ_ADVICE = "Restore it from a backup, or set database in the study file to a new name."
_SCHEMA = f"""
BEGIN;
CREATE TABLE study (secret TEXT NOT NULL, design TEXT NOT NULL) STRICT;
CREATE TABLE participants (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    subject TEXT NOT NULL,
    token_hash TEXT NOT NULL UNIQUE,
    slot INTEGER NOT NULL,
    status TEXT NOT NULL,
    completion_code TEXT NOT NULL,
    device TEXT NOT NULL,
    consent_time_ms REAL NOT NULL,
    started_at REAL NOT NULL
) STRICT;
CREATE TABLE platform_ids (
    participant_id INTEGER PRIMARY KEY REFERENCES participants ON DELETE CASCADE,
    worker_id TEXT NOT NULL UNIQUE,
    assignment_id TEXT,
    task_id TEXT
) STRICT;
CREATE TABLE trials (
    participant_id INTEGER NOT NULL REFERENCES participants ON DELETE CASCADE,
    number INTEGER NOT NULL,
    trial TEXT NOT NULL,
    PRIMARY KEY (participant_id, number)
) STRICT, WITHOUT ROWID;
CREATE TABLE answers (
    participant_id INTEGER NOT NULL REFERENCES participants ON DELETE CASCADE,
    number INTEGER NOT NULL,
    answer TEXT NOT NULL,
    playback_duration_s REAL NOT NULL,
    answered_at REAL NOT NULL,
    PRIMARY KEY (participant_id, number)
) STRICT, WITHOUT ROWID;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""

_DESIGN_ADAPTER = TypeAdapter(StudyDesign)
_TRIAL_ADAPTER = TypeAdapter(Trial)


@contextmanager
def open_database(path: Path, *, create: bool = False) -> Iterator[Database]:
    """Open the database at `path`. With `create`, make it, readable by its owner alone, if it does not exist."""
    if create:
        with translate_write_errors(path):
            os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
    elif not path.exists():
        raise InputError(f"{path} does not exist, so the study has no answers yet. Serve or simulate it first.")
    with translate_read_errors(path, "a study database", _READ_ADVICE):
        # The server creates the connection in one thread, and then uses it only in the thread of its event loop.
        connection = sqlite3.connect(path, timeout=_BUSY_TIMEOUT_S, check_same_thread=False)
    with closing(connection):
        with translate_read_errors(path, "a study database", _READ_ADVICE):
            _initialize_connection(connection, path)
        yield Database(connection, path)


def _initialize_connection(connection: sqlite3.Connection, path: Path) -> None:
    (table_count,) = connection.execute("SELECT count(*) FROM sqlite_schema").fetchone()
    if table_count == 0:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.executescript(_SCHEMA)
    (application_id,) = connection.execute("PRAGMA application_id").fetchone()
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if application_id != _APPLICATION_ID:
        raise InputError(f"{path} is the database of another program. Set database in the study file to a new name.")
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format {version}, and this qoelab reads up to {FORMAT_VERSION}. Upgrade qoelab.")
    for pragma in ("synchronous = FULL", "foreign_keys = ON", "secure_delete = ON", "trusted_schema = OFF"):
        connection.execute(f"PRAGMA {pragma}")


class Database:
    """An open study database."""

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self.path = path
        self._connection = connection

    def read_design(self) -> StudyDesign | None:
        """Return the stored design; None if the study was never served."""
        with translate_read_errors(self.path, "a study database", _READ_ADVICE):
            row = self._connection.execute("SELECT design FROM study").fetchone()
            return None if row is None else _DESIGN_ADAPTER.validate_json(row[0])

    def read_secret(self) -> str:
        """Return the secret of the experimenter's page."""
        return str(self._connection.execute("SELECT secret FROM study").fetchone()[0])

    def read_data_version(self) -> int:
        """Return a number that changes when another connection commits."""
        return int(self._connection.execute("PRAGMA data_version").fetchone()[0])

    def has_answers(self) -> bool:
        """Test whether any answer is stored."""
        return self._connection.execute("SELECT 1 FROM answers LIMIT 1").fetchone() is not None

    def replace_design(self, design: StudyDesign) -> None:
        """Store `design`, and drop the sessions that were planned for another. There must be no answers."""
        encoded_design = _DESIGN_ADAPTER.dump_json(design).decode()
        with self._connection:
            self._connection.execute("DELETE FROM participants")
            if self._connection.execute("UPDATE study SET design = ?", (encoded_design,)).rowcount == 0:
                self._connection.execute("INSERT INTO study VALUES (?, ?)", (secrets.token_urlsafe(24), encoded_design))

    def read_next_participant_id(self) -> int:
        """Return an id that no participant has had, not even a deleted one."""
        row = self._connection.execute("SELECT seq FROM sqlite_sequence WHERE name = 'participants'").fetchone()
        return 1 if row is None else int(row[0]) + 1

    def insert_participant(self, participant: Participant, token_hash: str, registration: Registration) -> None:
        """Store a new participant with their trials, and their platform ids in a separate table."""
        row = (
            participant.id,
            participant.subject,
            token_hash,
            participant.slot,
            participant.status,
            participant.completion_code,
            participant.device.model_dump_json(),
            participant.consent_time_ms,
            participant.started_at,
        )
        trial_rows = [(participant.id, number, _encode_trial(trial)) for number, trial in enumerate(participant.trials)]
        with self._connection:
            self._connection.execute("INSERT INTO participants VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
            self._connection.executemany("INSERT INTO trials VALUES (?, ?, ?)", trial_rows)
            if registration.worker_id is not None:
                ids = (participant.id, registration.worker_id, registration.assignment_id, registration.task_id)
                self._connection.execute("INSERT INTO platform_ids VALUES (?, ?, ?, ?)", ids)

    def update_token(self, participant_id: int, token_hash: str) -> None:
        """Replace the token of a participant who resumes in another browser."""
        with self._connection:
            self._connection.execute(
                "UPDATE participants SET token_hash = ? WHERE id = ?", (token_hash, participant_id)
            )

    def update_trial(self, participant_id: int, number: int, trial: Trial) -> None:
        """Store the stimuli that were chosen for an adaptive trial."""
        statement = "UPDATE trials SET trial = ? WHERE participant_id = ? AND number = ?"
        with self._connection:
            self._connection.execute(statement, (_encode_trial(trial), participant_id, number))

    def insert_answer(self, participant_id: int, answered: AnsweredTrial, answered_at: float, status: str) -> None:
        """Store an answer together with the participant's resulting `status`."""
        encoded_answer = answered.answer.model_dump_json(exclude_defaults=True)
        row = (participant_id, answered.number, encoded_answer, answered.playback_duration_s, answered_at)
        with self._connection:
            self._connection.execute("INSERT INTO answers VALUES (?, ?, ?, ?, ?)", row)
            if status != "active":
                self._connection.execute("UPDATE participants SET status = ? WHERE id = ?", (status, participant_id))

    def delete_participant(self, participant_id: int) -> None:
        """Delete a participant's rows, and overwrite them in the database file and its write-ahead log."""
        with self._connection:
            self._connection.execute("DELETE FROM participants WHERE id = ?", (participant_id,))
        self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def find_by_token(self, token_hash: str) -> int | None:
        """Return the id of the participant with this token."""
        row = self._connection.execute("SELECT id FROM participants WHERE token_hash = ?", (token_hash,)).fetchone()
        return None if row is None else int(row[0])

    def find_by_name(self, name: str) -> int | None:
        """Return the id of the participant with this subject name or platform id."""
        statement = (
            "SELECT id FROM participants WHERE subject = :name "
            "UNION ALL SELECT participant_id FROM platform_ids WHERE worker_id = :name"
        )
        row = self._connection.execute(statement, {"name": name}).fetchone()
        return None if row is None else int(row[0])

    def find_by_worker(self, worker_id: str) -> tuple[int, str | None] | None:
        """Return the participant id and the assignment id of a crowd worker."""
        statement = "SELECT participant_id, assignment_id FROM platform_ids WHERE worker_id = ?"
        row: tuple[int, str | None] | None = self._connection.execute(statement, (worker_id,)).fetchone()
        return row

    def read_platform_ids(self) -> dict[int, tuple[str, str | None, str | None]]:
        """Map each participant id to the worker, assignment and task id of their platform."""
        return {row[0]: row[1:] for row in self._connection.execute("SELECT * FROM platform_ids")}

    def read_trial(self, participant_id: int, number: int) -> Trial:
        """Read one trial of a participant."""
        statement = "SELECT trial FROM trials WHERE participant_id = ? AND number = ?"
        return _TRIAL_ADAPTER.validate_json(self._connection.execute(statement, (participant_id, number)).fetchone()[0])

    def read_participant(self, participant_id: int) -> Participant:
        """Read one participant with all their trials and answers."""
        return self._read_participants(participant_id, participant_id)[0]

    def read_participants(self) -> list[Participant]:
        """Read all participants, in the order in which they joined."""
        return self._read_participants(0, 2**62)

    def _read_participants(self, first_id: int, last_id: int) -> list[Participant]:
        id_range = (first_id, last_id)
        trial_statement = (
            "SELECT participant_id, number, trial, answer, playback_duration_s, answered_at "
            "FROM trials LEFT JOIN answers USING (participant_id, number) "
            "WHERE participant_id BETWEEN ? AND ? ORDER BY participant_id, number"
        )
        participants: dict[int, Participant] = {}
        with translate_read_errors(self.path, "a study database", _READ_ADVICE), self._connection:
            self._connection.execute("BEGIN")  # both queries must see the same snapshot
            for row in self._connection.execute("SELECT * FROM participants WHERE id BETWEEN ? AND ?", id_range):
                participant_id, subject, _, slot, status, completion_code, device, consent_time_ms, started_at = row
                participants[participant_id] = Participant(
                    id=participant_id,
                    subject=subject,
                    slot=slot,
                    status=status,
                    completion_code=completion_code,
                    device=Device.model_validate_json(device),
                    consent_time_ms=consent_time_ms,
                    started_at=started_at,
                    updated_at=started_at,
                    trials=[],
                )
            for row in self._connection.execute(trial_statement, id_range):
                participant_id, number, encoded_trial, encoded_answer, playback_duration_s, answered_at = row
                participant = participants[participant_id]
                trial = _TRIAL_ADAPTER.validate_json(encoded_trial)
                participant.trials.append(trial)
                if encoded_answer is not None:
                    answer = Answer.model_validate_json(encoded_answer)
                    participant.answers.append(AnsweredTrial(number, trial, answer, playback_duration_s))
                    participant.updated_at = answered_at
        return list(participants.values())


def _encode_trial(trial: Trial) -> str:
    return _TRIAL_ADAPTER.dump_json(trial, exclude_defaults=True).decode()
