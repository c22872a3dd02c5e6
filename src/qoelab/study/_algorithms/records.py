"""What the database knows about one participant."""

from dataclasses import dataclass, field
from typing import Literal

from qoelab.study._algorithms.answers import Answer, Device
from qoelab.study._algorithms.design import Trial

type Status = Literal["active", "completed", "screened_out"]


@dataclass(frozen=True, slots=True)
class AnsweredTrial:
    """A trial, its answer, and the duration of the clips or sounds that it had to play."""

    number: int
    trial: Trial
    answer: Answer
    playback_duration_s: float


@dataclass(kw_only=True)
class Participant:
    """One session. Times are the server's, in seconds since 1970, except `consent_time_ms`."""

    id: int
    subject: str
    slot: int
    status: Status
    completion_code: str
    device: Device
    consent_time_ms: float
    started_at: float
    updated_at: float
    trials: list[Trial]
    answers: list[AnsweredTrial] = field(default_factory=list)

    @property
    def current_number(self) -> int:
        """The index in `trials` of the first trial without an answer."""
        return len(self.answers)
