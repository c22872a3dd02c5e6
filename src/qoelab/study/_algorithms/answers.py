"""What a participant's browser submits, and the rules that make an answer valid.

The database holds an `Answer` and a `Device` as JSON, so their field names are part of the database format.
"""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from qoelab.study._algorithms.design import Question, StudyDesign, Trial

MAX_TEXT_LENGTH = 2000

Count = Annotated[int, Field(ge=0, le=10**9)]
#: Milliseconds since 1970 by the participant's clock, or a duration.
Milliseconds = Annotated[float, Field(ge=0, le=1e14)]
PlatformId = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,128}$")]


class Submission(BaseModel):
    """A request body, in which no type is coerced and no unknown member is allowed."""

    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", allow_inf_nan=False)


class Device(Submission):
    """The outcome of the device check. Sizes are in device pixels."""

    is_suitable: bool
    screen_width: Count
    screen_height: Count
    pixel_ratio: Annotated[float, Field(gt=0, le=100)]
    refresh_hz: Annotated[float, Field(ge=0, le=10_000)]
    has_touch: bool


class Registration(Submission):
    """The request that starts a session."""

    consent_time_ms: Milliseconds
    device: Device
    worker_id: PlatformId | None = None
    assignment_id: PlatformId | None = None
    task_id: PlatformId | None = None


class Playback(Submission):
    """How one stimulus of a trial was presented."""

    is_complete: bool
    onset_ms: Milliseconds
    elapsed_ms: Milliseconds
    stall_count: Count = 0
    dropped_frame_count: Count = 0
    hidden_count: Count = 0
    failure_count: Count = 0
    display_scale: Annotated[float, Field(gt=0, le=1)] = 1.0  #: below 1 if it had to be shrunk to fit


class Answer(Submission):
    """The answer to one trial: one response, or one for each MUSHRA slider, and questionnaire items by name."""

    responses: list[int] = Field(default_factory=list)
    items: dict[str, int | Annotated[str, Field(max_length=MAX_TEXT_LENGTH)]] = Field(default_factory=dict)
    playbacks: list[Playback] = Field(default_factory=list)
    response_time_ms: Milliseconds


def count_responses(design: StudyDesign, trial: Trial) -> int:
    """Count the responses that `trial` takes besides its questionnaire items."""
    if design.method == "questionnaire" or not trial.has_response:
        return 0
    return len(trial.stimuli) - 1 if design.method == "mushra" else 1


def find_answer_fault(design: StudyDesign, trial: Trial, answer: Answer, response_values: range) -> str | None:
    """Return why `answer` is not valid for `trial`, or None if it is."""
    if len(answer.playbacks) != len(trial.stimuli) or not all(playback.is_complete for playback in answer.playbacks):
        return "Every stimulus must be presented completely."
    if len(answer.responses) != count_responses(design, trial):
        return f"This trial takes {count_responses(design, trial)} responses."
    if not all(response in response_values for response in answer.responses):
        return f"A response must be from {response_values[0]} to {response_values[-1]}."
    questions = [design.questions[index] for index in trial.questions]
    if answer.items.keys() - {question.name for question in questions}:
        return "An item is not part of this trial."
    for question in questions:
        if not _is_valid_item(question, answer.items.get(question.name)):
            return f"The item {question.name} has no valid answer."
    return None


def is_screened_out(design: StudyDesign, trial: Trial, answer: Answer) -> bool:
    """Test whether `answer` fails a qualifying question."""
    questions = (design.questions[index] for index in trial.questions)
    return any(
        question.accepted_values is not None and answer.items.get(question.name) not in question.accepted_values
        for question in questions
    )


def _is_valid_item(question: Question, value: int | str | None) -> bool:
    if value is None:
        return not question.is_required
    if question.type == "text":
        return isinstance(value, str) and bool(value.strip())
    return isinstance(value, int) and 1 <= value <= len(question.labels)
