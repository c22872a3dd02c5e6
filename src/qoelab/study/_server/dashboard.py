"""The JSON of the experimenter's page: progress, screening and the current scores."""

import time
from pathlib import Path

import pandas as pd

from qoelab.core.errors import InputError
from qoelab.core.render.cells import format_rows
from qoelab.core.render.data import serialize_json
from qoelab.study._algorithms.analysis import analyze_responses, summarize_items
from qoelab.study._algorithms.design import StudyDesign
from qoelab.study._algorithms.export import tabulate_questionnaire, tabulate_responses
from qoelab.study._algorithms.participants import tabulate_participants
from qoelab.study._algorithms.records import Participant
from qoelab.study._storage.database import open_database
from qoelab.study._storage.preparation import PreparedStudy

_MAX_TABLE_ROW_COUNT = 1000


def render_dashboard(study: PreparedStudy, database_path: Path) -> bytes:
    """Read the database through a new connection, so that this can run in a worker thread, and summarize it."""
    with open_database(database_path) as database:
        participants = database.read_participants()
    design = study.design
    table = tabulate_participants(participants, design, study.config, time.time())
    table["current stimuli"] = [_name_current_stimuli(design, participant) for participant in participants]
    is_usable = table["screening"].isna()
    usable_participants = [participant for participant, keep in zip(participants, is_usable, strict=True) if keep]
    conclusion, scores = _compute_scores(design, usable_participants)
    columns = ["subject", "status", "screening", "answered", "trial_count", "minutes", "screen", "current stimuli"]
    return serialize_json(
        {
            "title": study.config.title,
            "planned": study.config.design.subjects,
            "usable": int((is_usable & (table["status"] == "completed")).sum()),
            "active": int((table["status"] == "active").sum()),
            "abandoned": int((table["status"] == "abandoned").sum()),
            "excluded": int((~is_usable).sum()),
            "conclusion": conclusion,
            "scores": _format_table(scores),
            "participants": _format_table(table[columns][::-1].rename(columns={"trial_count": "trials"})),
        }
    )


def _name_current_stimuli(design: StudyDesign, participant: Participant) -> str:
    """Name what an active participant is due to judge. For a live task, that is the condition to set up."""
    if participant.status != "active":
        return ""
    return ", ".join(design.stimuli[index].name for index in participant.trials[participant.current_number].stimuli)


def _compute_scores(design: StudyDesign, participants: list[Participant]) -> tuple[str, pd.DataFrame]:
    if design.method == "questionnaire":
        return "", summarize_items(design, tabulate_questionnaire(design, participants))
    try:
        content = analyze_responses(design, tabulate_responses(design, participants)).build_content()
    except InputError:
        return "There are too few answers for scores yet.", pd.DataFrame()
    return content.conclusion[0], content.tables[0].display_frame


def _format_table(table: pd.DataFrame) -> dict[str, object]:
    return {"headings": list(table.columns), "rows": format_rows(table.head(_MAX_TABLE_ROW_COUNT), {})}
