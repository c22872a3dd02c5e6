"""A simulated participant who uses the HTTP API as the browser does."""

import time
from contextlib import closing
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import orjson

from qoelab.study._algorithms.answers import Answer, Device, Playback, Registration, Submission
from qoelab.study._algorithms.design import Trial
from qoelab.study._algorithms.observers import SimulatedObserver
from qoelab.study._storage.database import Database
from qoelab.study._storage.preparation import PreparedStudy

SIMULATED_DEVICE = Device(
    is_suitable=True, screen_width=1920, screen_height=1080, pixel_ratio=1, refresh_hz=60, has_touch=False
)

_RESPONSE_TIME_MS = 2000
_RETRY_DELAY_S = 0.1


class SimulatedParticipant:
    """Completes one session. The API does not say what a trial presents, so that is looked up in `database`."""

    def __init__(self, url: str, study: PreparedStudy, database: Database, observer: SimulatedObserver) -> None:
        self._connection = HTTPConnection(urlsplit(url).netloc)
        self._study = study
        self._database = database
        self._observer = observer
        self._token = ""
        self._clock_ms = 1000 * time.time()

    def complete_session(self, worker_id: str, fetched_paths: set[Path]) -> None:
        """Register and answer every trial. Media in `fetched_paths` are not downloaded again."""
        registration = Registration(
            consent_time_ms=self._clock_ms, device=SIMULATED_DEVICE, worker_id=worker_id, assignment_id=worker_id
        )
        with closing(self._connection):
            session: Any = orjson.loads(self._send_request("POST", "/api/sessions", registration))
            self._token = session["token"]
            participant_id = self._database.read_next_participant_id() - 1  # participants are simulated one at a time
            while session["status"] == "active":
                number = session["number"]
                trial = self._database.read_trial(participant_id, number)
                for position, index in enumerate(trial.stimuli):
                    media = self._study.media[index]
                    if media is not None and media.path not in fetched_paths:
                        self._send_request("GET", f"/api/trials/{number}/media/{position}")
                        fetched_paths.add(media.path)
                answer = self._build_answer(trial, has_responses=session["trial"]["responseCount"] > 0)
                session = orjson.loads(self._send_request("PUT", f"/api/trials/{number}/answer", answer))

    def _build_answer(self, trial: Trial, *, has_responses: bool) -> Answer:
        playbacks = []
        for index in trial.stimuli:
            elapsed_ms = 1000 * self._study.durations_s[index] or _RESPONSE_TIME_MS
            self._clock_ms += 1000 * self._study.design.pause_s
            playbacks.append(Playback(is_complete=True, onset_ms=self._clock_ms, elapsed_ms=elapsed_ms))
            self._clock_ms += elapsed_ms
        self._clock_ms += _RESPONSE_TIME_MS
        return Answer(
            responses=self._observer.choose_responses(trial) if has_responses else [],
            items=self._observer.choose_items(trial),
            playbacks=playbacks,
            response_time_ms=_RESPONSE_TIME_MS,
        )

    def _send_request(self, method: str, path: str, body: Submission | None = None) -> bytes:
        headers = {"authorization": f"Bearer {self._token}", "content-type": "application/json"}
        encoded_body = None if body is None else body.model_dump_json().encode()
        while True:
            self._connection.request(method, path, encoded_body, headers)
            response = self._connection.getresponse()
            content = response.read()
            if response.status == HTTPStatus.OK:
                return content
            if response.status != HTTPStatus.TOO_MANY_REQUESTS:
                raise RuntimeError(f"{method} {path} failed with status {response.status}: {content!r}")
            time.sleep(_RETRY_DELAY_S)
