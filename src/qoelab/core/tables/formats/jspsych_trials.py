"""The rows of a jsPsych data file as trials, each with its subject, response and rated stimulus."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from qoelab.core.tables.formats.responses import find_first_column
from qoelab.core.tables.numbers import parse_number
from qoelab.core.tables.roles import SUBJECT, find_columns_by_role
from qoelab.core.tables.table import Table

#: Version 7 has one column for the response; version 6 has one for each family of plugins.
RESPONSE_COLUMNS = ("response", "responses", "button_pressed", "key_press")

_SUBJECT_COLUMNS = ("PROLIFIC_PID", "workerId", "run_id", "studyResultId")
_MEDIA_PLUGIN = re.compile(r"(video|audio|image)\b")
_EMBEDDED_MEDIA = re.compile(r"""<(?:video|audio|img|source)\b[^>]*?\bsrc=["']?([^"'\s>]+)""", re.IGNORECASE)
#: Version 6 records a key by its JavaScript code, which is 48 to 57 for the digits.
_ZERO_KEY_CODE = 48


@dataclass(frozen=True)
class Trial:
    """One row of the data file.

    Attributes
    ----------
    row_index : int
    subject : str
        Empty if the file holds one unnamed subject.
    plugin : str
        The ``trial_type``.
    stimulus : str
        The media file if there is one, and otherwise the HTML of the page.
    has_media : bool
        Whether `stimulus` is a media file, which this trial or the one before it presented.
    value : float or None
        The button index, slider position or digit key.
    answers : mapping or None
        The answers to a survey page, by question name.
    """

    row_index: int
    subject: str
    plugin: str
    stimulus: str
    has_media: bool
    value: float | None
    answers: Mapping[str, object] | None


def find_subject_column(table: Table) -> str | None:
    """Find the column that the study added to all rows to identify its subjects."""
    candidates = [*find_columns_by_role(table, SUBJECT), find_first_column(table, _SUBJECT_COLUMNS)]
    return next((column for column in candidates if column and table.read_text(column).notna().all()), None)


def read_trials(table: Table) -> list[Trial]:
    """Read the trials. A question that follows a presentation without a rating takes over its media file."""
    responses = [""] * len(table)
    for name in reversed(RESPONSE_COLUMNS):
        texts = _read_texts(table, name)
        texts = list(map(_decode_key, texts)) if name == "key_press" else texts
        responses = [text or response for text, response in zip(texts, responses, strict=True)]
    rows = zip(_read_subjects(table), _read_texts(table, "trial_type"), _read_texts(table, "stimulus"), strict=True)
    trials = [_parse_trial(index, *row, responses[index]) for index, row in enumerate(rows)]
    return _link_presentations(trials)


def _read_texts(table: Table, name: str) -> list[str]:
    column = find_first_column(table, [name])
    if column is None:
        return [""] * len(table)
    return [text if text != "null" else "" for text in table.read_text(column).fillna("").tolist()]


def _decode_key(text: str) -> str:
    if not text.isdecimal():
        return text
    digit = int(text) - _ZERO_KEY_CODE
    return str(digit) if 0 <= digit <= 9 else ""


def _read_subjects(table: Table) -> list[str]:
    """Read the subject column, or number the sessions, each of which restarts ``trial_index``."""
    if column := find_subject_column(table):
        return _read_texts(table, column)
    if index_column := find_first_column(table, ["trial_index"]):
        session_numbers = np.cumsum(np.diff(table.read_numbers(index_column), prepend=np.inf) <= 0)
        if session_numbers[-1] > 1:
            return [str(number) for number in session_numbers]
    return [""] * len(table)


def _parse_trial(row_index: int, subject: str, plugin: str, stimulus: str, response: str) -> Trial:
    media_file = _find_media_file(plugin, stimulus)
    number = parse_number(response)
    answers = _load_json(response) if response.startswith("{") else None
    return Trial(
        row_index=row_index,
        subject=subject,
        plugin=plugin,
        stimulus=media_file or stimulus,
        has_media=bool(media_file),
        value=None if number is None else number.value,
        answers=answers if isinstance(answers, dict) else None,
    )


def _find_media_file(plugin: str, stimulus: str) -> str | None:
    if _MEDIA_PLUGIN.match(plugin):
        # A video plugin lists the encodings of one clip.
        sources = _load_json(stimulus) if stimulus.startswith("[") else None
        return str(sources[0]) if isinstance(sources, list) and sources else stimulus
    match = _EMBEDDED_MEDIA.search(stimulus)
    return match[1] if match else None


def _load_json(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        return None


def _link_presentations(trials: list[Trial]) -> list[Trial]:
    """Give each question the media file of the unrated presentation before it."""
    values_by_plugin: dict[str, set[float]] = {}
    for trial in trials:
        if trial.has_media and trial.value is not None:
            values_by_plugin.setdefault(trial.plugin, set()).add(trial.value)

    linked_trials = []
    presentation = None
    for trial in trials:
        has_response = trial.value is not None or trial.answers is not None
        if trial.has_media:
            # A plugin whose response never varies has one button, to continue.
            is_rated = has_response and len(values_by_plugin.get(trial.plugin, ())) > 1
            presentation = None if is_rated else trial
        elif has_response and presentation is not None:
            if presentation.subject == trial.subject:
                linked_trials.append(replace(trial, stimulus=presentation.stimulus, has_media=True))
                presentation = None
                continue
            presentation = None
        linked_trials.append(trial)
    return linked_trials
