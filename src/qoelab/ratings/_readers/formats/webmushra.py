"""The result files of webMUSHRA, with a row per rating.

The columns between ``session_test_id`` and ``trial_id`` are the final questionnaire and, in recent versions,
``session_uuid``. The server appends the rows of each session in one block.
"""

from dataclasses import replace

import numpy as np

from qoelab.core.arrays import BoolArray, IntArray
from qoelab.core.tables.formats import RowFilter, TableFormat
from qoelab.core.tables.roles import SUBJECT, find_columns_by_role
from qoelab.core.tables.table import Table

#: The tool has no training mode; a training page is an ordinary trial that the experimenter names as such.
_TRAINING_TRIAL = "training|practice|familiari[sz]|warm.?up"
#: Columns that identify a listener, the most reliable first.
_LISTENER_COLUMNS = ("session_uuid", "email", "participant_email", "name")


def _select_training_rows(table: Table) -> BoolArray:
    trial_names = table.read_text(table.resolve_column("trial_id"))
    return trial_names.str.contains(_TRAINING_TRIAL, case=False).to_numpy(dtype=bool)


def _declare_listeners(table: Table) -> Table:
    """Declare the column that identifies the listeners, or add one that numbers the sessions."""
    leading_columns = table.columns[: table.columns.index(table.resolve_column("trial_id"))]
    questionnaire_columns = [name for name in leading_columns if not name.casefold().startswith(("rating", "stimuli"))]
    candidates = [*find_columns_by_role(table, SUBJECT), *filter(None, map(table.find_column, _LISTENER_COLUMNS))]
    is_rating = table.read_text(table.resolve_column("trial_id")).notna()
    subject_column = next((column for column in candidates if table.read_text(column)[is_rating].notna().all()), None)
    if subject_column is None:
        subject_column = "listener_session"
        labels = [f"session {number}" for number in _number_sessions(table, questionnaire_columns)]
        table = table.derive_table(table.cells.assign(**{subject_column: labels}), np.arange(len(table)))
    return replace(
        table,
        roles={**table.roles, "subject": subject_column},
        metadata_columns=table.metadata_columns | set(questionnaire_columns) - {subject_column},
    )


def _number_sessions(table: Table, questionnaire_columns: list[str]) -> IntArray:
    """Start a session wherever the questionnaire changes or a stimulus of a trial is rated again."""
    stimulus_column = table.find_column("rating_stimulus") or table.resolve_column("stimuli")
    columns = [table.resolve_column("trial_id"), stimulus_column, *questionnaire_columns]
    rows = np.column_stack([table.factorize_column(column)[0] for column in columns]).tolist()
    is_session_start = np.zeros(len(table), dtype=bool)
    rated_stimuli: set[tuple[int, int]] = set()
    previous_questionnaire = None
    for index, (trial, stimulus, *questionnaire) in enumerate(rows):
        if questionnaire != previous_questionnaire or (trial, stimulus) in rated_stimuli:
            is_session_start[index] = True
            rated_stimuli.clear()
        rated_stimuli.add((trial, stimulus))
        previous_questionnaire = questionnaire
    return np.cumsum(is_session_start)


WEBMUSHRA_MUSHRA = TableFormat(
    name="webMUSHRA",
    required_columns=("trial_id", "rating_stimulus", "rating_score"),
    row_filters=(RowFilter("training trials", _select_training_rows),),
    reshape=_declare_listeners,
    metadata_columns=("rating_time", "rating_comment"),
    roles={"score": "rating_score", "content": "trial_id", "condition": "rating_stimulus"},
    metadata={"row_unit": "trial", "scale": (0, 100)},
)
WEBMUSHRA_LIKERT = replace(
    WEBMUSHRA_MUSHRA,
    name="webMUSHRA Likert test",
    required_columns=("trial_id", "stimuli", "stimuli_rating"),
    roles={"score": "stimuli_rating", "content": "trial_id", "condition": "stimuli"},
    metadata={"row_unit": "trial"},
)
