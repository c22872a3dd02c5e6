"""The state of a running study: who holds which playlist, and what each participant may do next.

The database is the source of truth. Memory changes only after the corresponding transaction has been committed.
"""

import hashlib
import secrets
import time
from dataclasses import replace
from http import HTTPStatus

import numpy as np

from qoelab.study._algorithms.adaptive import AdaptiveSelector
from qoelab.study._algorithms.answers import Answer, Registration, find_answer_fault, is_screened_out
from qoelab.study._algorithms.design import Trial
from qoelab.study._algorithms.records import AnsweredTrial, Participant, Status
from qoelab.study._algorithms.screening import find_exclusion
from qoelab.study._options.config import MAX_PARTICIPANT_COUNT
from qoelab.study._storage.database import Database
from qoelab.study._storage.preparation import PreparedStudy

#: An answer is accepted only after this fraction of its clips' duration has passed on the server's clock.
_MIN_ELAPSED_FRACTION = 0.9
#: Without 0, O, 1 and I, which are easily confused.
_CODE_ALPHABET = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"
_CODE_LENGTH = 10


class RequestError(Exception):
    """A request that is refused. `code` lets the browser choose a translated message."""

    def __init__(self, status: HTTPStatus, code: str, detail: str = "") -> None:
        super().__init__(detail or code)
        self.status = status
        self.code = code


class Coordinator:
    """Registers participants, serves their trials in order and stores their answers."""

    def __init__(self, study: PreparedStudy, database: Database, *, is_simulated: bool = False) -> None:
        self.study = study
        self.database = database
        self._is_simulated = is_simulated
        if database.read_design() != study.design:
            database.replace_design(study.design)
        self._load_state()

    def register_participant(self, registration: Registration) -> tuple[str, Participant]:
        """Start a session, or resume that of a returning crowd worker. Return its token and its participant."""
        self._reload_if_changed()
        token = secrets.token_urlsafe(24)
        crowd = self.study.config.crowd
        if crowd is None or crowd.platform == "open":
            registration = registration.model_copy(update={"worker_id": None})
        elif registration.worker_id is None or registration.assignment_id is None:
            raise RequestError(HTTPStatus.BAD_REQUEST, "invalid_link")
        elif previous := self.database.find_by_worker(registration.worker_id):
            return token, self._resume_worker(*previous, registration, token)

        self._release_abandoned_sessions()
        if self._slot_loads.sum() >= self.study.config.design.max_subjects or self._is_database_full():
            raise RequestError(HTTPStatus.FORBIDDEN, "closed")
        participant = self._create_participant(registration)
        self.database.insert_participant(participant, _hash_token(token), registration)
        if participant.status == "active":
            self._activate_session(participant)
        return token, participant

    def find_participant(self, token: str) -> Participant:
        """Return the participant who holds `token`. An abandoned session becomes active again."""
        self._reload_if_changed()
        participant_id = self.database.find_by_token(_hash_token(token))
        if participant_id is None:
            raise RequestError(HTTPStatus.UNAUTHORIZED, "unknown_session")
        return self._load_participant(participant_id)

    def get_open_trial(self, participant: Participant, number: int) -> Trial | None:
        """Return the current trial or the next one, whose media may be fetched ahead; None for any other."""
        is_open = participant.status == "active" and 0 <= number - participant.current_number <= 1
        if not is_open or number >= len(participant.trials):
            return None
        trial = participant.trials[number]
        if self._selector is not None and trial.content is not None and not trial.stimuli:
            trial = replace(trial, stimuli=self._selector.choose_stimuli(trial.content))
            self.database.update_trial(participant.id, number, trial)
            participant.trials[number] = trial
        return trial

    def store_answer(self, participant: Participant, number: int, answer: Answer) -> None:
        """Validate and commit the answer to trial `number`. A repeated submission changes nothing."""
        if number < participant.current_number:
            return
        trial = self.get_open_trial(participant, number)
        if trial is None or number != participant.current_number:
            raise RequestError(HTTPStatus.CONFLICT, "wrong_trial")
        design = self.study.design
        if fault := find_answer_fault(design, trial, answer, self.study.config.response_values):
            raise RequestError(HTTPStatus.UNPROCESSABLE_CONTENT, "invalid_answer", fault)
        now = time.time()
        is_self_paced = design.method == "mushra" and trial.has_response
        duration_s = 0.0 if is_self_paced else sum(self.study.durations_s[index] for index in trial.stimuli)
        if 0 <= now - participant.updated_at < _MIN_ELAPSED_FRACTION * duration_s and not self._is_simulated:
            raise RequestError(HTTPStatus.CONFLICT, "too_early", "The stimuli cannot have been played yet.")

        status: Status = "completed" if number == len(participant.trials) - 1 else "active"
        if is_screened_out(design, trial, answer):
            status = "screened_out"
        answered = AnsweredTrial(number, trial, answer, duration_s)
        self.database.insert_answer(participant.id, answered, now, status)
        participant.answers.append(answered)
        participant.updated_at = now
        participant.status = status
        self._record_responses([answered])
        if status != "active":
            self._finish_session(participant)

    def _load_state(self) -> None:
        self._data_version = self.database.read_data_version()
        self._active_participants: dict[int, Participant] = {}
        #: The number of active and of usable completed sessions in each slot.
        self._slot_loads = np.zeros(self.study.schedule.slot_count, dtype=np.int64)
        rng = np.random.default_rng([self.study.config.design.seed, self.database.read_next_participant_id()])
        self._selector = AdaptiveSelector(self.study.design, rng) if self.study.design.adaptive else None
        for participant in self.database.read_participants():
            self._record_responses(participant.answers)
            self._activate_session(participant)
            if participant.status != "active":
                self._finish_session(participant)

    def _reload_if_changed(self) -> None:
        """Discard the state in memory if another process, such as one that deletes a participant, has written."""
        if self.database.read_data_version() != self._data_version:
            self._load_state()

    def _is_database_full(self) -> bool:
        return self.database.read_next_participant_id() > MAX_PARTICIPANT_COUNT

    def _load_participant(self, participant_id: int) -> Participant:
        participant = self._active_participants.get(participant_id)
        if participant is None:
            participant = self.database.read_participant(participant_id)
            if participant.status == "active":
                self._activate_session(participant)
        return participant

    def _resume_worker(
        self, participant_id: int, assignment_id: str | None, registration: Registration, token: str
    ) -> Participant:
        """Give a returning worker a new token. A worker id is not secret, so the assignment id must match too."""
        if not secrets.compare_digest(assignment_id or "", registration.assignment_id or ""):
            raise RequestError(HTTPStatus.FORBIDDEN, "already_participated")
        if not registration.device.is_suitable and self.database.read_participant(participant_id).status == "active":
            raise RequestError(HTTPStatus.FORBIDDEN, "unsuitable_device")
        self.database.update_token(participant_id, _hash_token(token))
        return self._load_participant(participant_id)

    def _create_participant(self, registration: Registration) -> Participant:
        """Plan a session on the playlist that has the fewest sessions."""
        participant_id = self.database.read_next_participant_id()
        slot = int(self._slot_loads.argmin())
        rng = np.random.default_rng([self.study.config.design.seed, participant_id, slot])
        is_suitable = registration.device.is_suitable
        now = time.time()
        return Participant(
            id=participant_id,
            subject=f"{'simulated_' if self._is_simulated else 's'}{participant_id:03}",
            slot=slot,
            status="active" if is_suitable else "screened_out",
            completion_code="".join(secrets.choice(_CODE_ALPHABET) for _ in range(_CODE_LENGTH)),
            device=registration.device,
            consent_time_ms=registration.consent_time_ms,
            started_at=now,
            updated_at=now,
            trials=self.study.schedule.build_session(slot, self.study.break_interval, rng) if is_suitable else [],
        )

    def _activate_session(self, participant: Participant) -> None:
        self._active_participants[participant.id] = participant
        self._slot_loads[participant.slot % len(self._slot_loads)] += 1
        if self._selector is not None:
            for trial in _list_pending_trials(participant):
                self._selector.add_pending_stimuli(trial.stimuli)

    def _release_session(self, participant: Participant) -> None:
        """Make the participant's playlist and pending comparisons available to others."""
        del self._active_participants[participant.id]
        self._slot_loads[participant.slot % len(self._slot_loads)] -= 1
        if self._selector is not None:
            for trial in _list_pending_trials(participant):
                self._selector.cancel_stimuli(trial.stimuli)

    def _finish_session(self, participant: Participant) -> None:
        if find_exclusion(participant, self.study.design, self.study.config.crowd) is None:
            del self._active_participants[participant.id]
        else:
            self._release_session(participant)
            self._record_responses(participant.answers, weight=-1)

    def _release_abandoned_sessions(self) -> None:
        cutoff_time = time.time() - 60 * self.study.config.design.abandon_after_minutes
        for participant in list(self._active_participants.values()):
            if participant.updated_at < cutoff_time:
                self._release_session(participant)

    def _record_responses(self, answers: list[AnsweredTrial], weight: int = 1) -> None:
        if self._selector is not None:
            for answered in answers:
                if answered.trial.kind == "test":
                    self._selector.record_response(answered.trial.stimuli, answered.answer.responses[0], weight)


def _list_pending_trials(participant: Participant) -> list[Trial]:
    open_trials = participant.trials[participant.current_number : participant.current_number + 2]
    return [trial for trial in open_trials if trial.content is not None and trial.stimuli]


def _hash_token(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
