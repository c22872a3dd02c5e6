"""Converts stored answers to the tables that `ratings`, `scaling`, `sem` and `physio` read."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

import pandas as pd

from qoelab.study._algorithms.design import Stimulus, StudyDesign
from qoelab.study._algorithms.records import AnsweredTrial, Participant
from qoelab.study._options import CHOICE_METHODS

type Row = dict[str, object]


def tabulate_responses(design: StudyDesign, participants: Sequence[Participant]) -> pd.DataFrame:
    """Tabulate the responses to the test trials, with a row for each vote or comparison."""
    rows = [
        {"subject": participant.subject, "trial": answered.number + 1, **row, **_summarize_playback(answered)}
        for participant, answered in _iterate_test_trials(participants)
        for row in _convert_responses(design, answered)
    ]
    table = pd.DataFrame(rows)
    if "score" in table:  # the votes alone may not reach the ends of the scale
        table["scale_min"], table["scale_max"] = _get_vote_scale(design)
    return table


def _get_vote_scale(design: StudyDesign) -> tuple[int, int]:
    """Return the lowest and the highest vote of a rating method."""
    return {"ccr": (-3, 3), "mushra": (0, 100)}.get(design.method, (1, design.points))


def tabulate_questionnaire(design: StudyDesign, participants: Sequence[Participant]) -> pd.DataFrame:
    """Tabulate the questionnaire items: a row for each trial if any is asked there, and otherwise for each subject."""
    has_trial_questions = any(question.when == "trial" for question in design.questions)
    rows = []
    for participant in participants:
        session_items: Row = {}
        for answered in participant.answers:
            if not answered.trial.has_response:
                session_items |= _convert_items(design, answered)
        if not has_trial_questions and session_items:
            rows.append({"subject": participant.subject, **session_items})
        for _, answered in _iterate_test_trials([participant] if has_trial_questions else []):
            keys = {"subject": participant.subject, "trial": answered.number + 1}
            rows.append(keys | _describe_trial(design, answered) | _convert_items(design, answered) | session_items)
    return pd.DataFrame(rows)


def tabulate_onsets(design: StudyDesign, participants: Sequence[Participant]) -> pd.DataFrame:
    """Tabulate when each rated stimulus was presented, in seconds from the participant's consent and in UTC."""
    rows = []
    for participant, answered in _iterate_test_trials(participants):
        if design.method == "mushra":  # the listener switches freely, so a signal has no single onset
            continue
        is_comparison = design.method in CHOICE_METHODS
        positions = range(len(answered.trial.stimuli)) if is_comparison else [_find_rated_position(design, answered)]
        for position in positions:
            playback = answered.answer.playbacks[position]
            row: Row = {
                "subject": participant.subject,
                "onset": (playback.onset_ms - participant.consent_time_ms) / 1000,
                "duration": playback.elapsed_ms / 1000,
                "onset_utc": format_time(playback.onset_ms / 1000),
                **_describe_stimulus(design.stimuli[answered.trial.stimuli[position]]),
            }
            if answered.answer.responses and not is_comparison:
                row["score"] = _compute_score(design, answered)
            rows.append(row | _convert_items(design, answered))
    return pd.DataFrame(rows)


def format_time(seconds: float) -> str:
    """Format seconds since 1970 as an ISO 8601 time in UTC."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def _iterate_test_trials(participants: Sequence[Participant]) -> Iterator[tuple[Participant, AnsweredTrial]]:
    for participant in participants:
        for answered in participant.answers:
            if answered.trial.kind == "test":
                yield participant, answered


def _convert_responses(design: StudyDesign, answered: AnsweredTrial) -> list[Row]:
    responses = answered.answer.responses
    if design.method == "mushra":
        rated_stimuli = [design.stimuli[index] for index in answered.trial.stimuli[1:]]
        return [
            _describe_stimulus(stimulus) | {"is_reference": stimulus.is_reference, "method": "mushra", "score": score}
            for stimulus, score in zip(rated_stimuli, responses, strict=True)
        ]
    row = _describe_trial(design, answered)
    if design.method in CHOICE_METHODS:
        # In the tables of `scaling`, 1 means the first stimulus of a pair, but the second interval of a triad.
        response_column = "a_chosen" if design.method == "pairs" else "resp"
        row[response_column] = int(responses[0] == (2 if design.method == "mlds" else 1))
        row["adaptive"] = design.adaptive
        return [row]
    rated_position = _find_rated_position(design, answered)
    if design.method == "acr-hr":
        row["is_reference"] = design.stimuli[answered.trial.stimuli[rated_position]].is_reference
    elif design.method == "ccr":
        row["reference_first"] = rated_position == 1
    row["score"] = _compute_score(design, answered)
    return [row]


def _describe_trial(design: StudyDesign, answered: AnsweredTrial) -> Row:
    """Return the columns that say what a trial presented."""
    stimuli = [design.stimuli[index] for index in answered.trial.stimuli]
    row: Row = {"content": stimuli[0].content}
    if design.method == "pairs":
        row["a"], row["b"] = (stimulus.condition or stimulus.name for stimulus in stimuli)
    elif design.method == "mlds":
        row |= {f"s{number}": stimulus.levels[0] for number, stimulus in enumerate(stimuli, start=1)}
    elif design.method == "mlcm":
        for index, dimension in enumerate(design.dimensions):
            row |= {f"{dimension}_{number}": stimulus.levels[index] for number, stimulus in enumerate(stimuli, start=1)}
    elif design.method != "mushra":
        row = _describe_stimulus(stimuli[_find_rated_position(design, answered)])
    return row


def _describe_stimulus(stimulus: Stimulus) -> Row:
    row: Row = {"stimulus": stimulus.name, "content": stimulus.content}
    if stimulus.condition is not None:
        row["condition"] = stimulus.condition
    return row | stimulus.attributes


def _find_rated_position(design: StudyDesign, answered: AnsweredTrial) -> int:
    """Return the position of the test stimulus. It is the last, unless CCR presented the reference second."""
    stimuli = answered.trial.stimuli
    is_reversed = design.method == "ccr" and not design.stimuli[stimuli[0]].is_reference
    return 0 if is_reversed else len(stimuli) - 1


def _compute_score(design: StudyDesign, answered: AnsweredTrial) -> int:
    """Return the vote. For CCR it rates the test stimulus against the reference, whatever their order was."""
    is_reversed = design.method == "ccr" and _find_rated_position(design, answered) == 0
    return -answered.answer.responses[0] if is_reversed else answered.answer.responses[0]


def _convert_items(design: StudyDesign, answered: AnsweredTrial) -> Row:
    """Return the items in the order of the study file: numbers on a scale, and the label of a choice."""
    items: Row = {}
    for index in sorted(answered.trial.questions):
        question = design.questions[index]
        value = answered.answer.items.get(question.name)
        is_choice = question.type == "choice" and isinstance(value, int)
        items[question.name] = question.labels[int(value or 0) - 1] if is_choice else value
    return items


def _summarize_playback(answered: AnsweredTrial) -> Row:
    playbacks = answered.answer.playbacks
    return {
        "response_time_s": round(answered.answer.response_time_ms / 1000, 3),
        "stall_count": sum(playback.stall_count for playback in playbacks),
        "dropped_frame_count": sum(playback.dropped_frame_count for playback in playbacks),
        "hidden_count": sum(playback.hidden_count for playback in playbacks),
        "failure_count": sum(playback.failure_count for playback in playbacks),
        "display_scale": min(playback.display_scale for playback in playbacks),
    }
