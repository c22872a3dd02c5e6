"""The statement of the columns and the scale that an analysis read."""

from collections.abc import Sequence

from qoelab.core.formatting import format_list
from qoelab.core.tables.scales import format_scale
from qoelab.ratings._results import VoteAnalysis

_MAX_LISTED_COLUMNS = 5


def describe_layout(result: VoteAnalysis) -> str:
    """State which columns gave the votes, the stimuli and the subjects, and on which scale."""
    layout = result.layout
    stimuli = _format_columns(layout.stimulus_columns) or "the row numbers"
    subjects = "no column" if layout.subject_column is None else repr(layout.subject_column)
    if layout.row_unit == "stimulus":
        subjects = "those headings"
    elif layout.row_unit == "subject":
        stimuli = "those headings"
        subjects = "the rows" if layout.subject_column is None else subjects
    return (
        f"The votes are read from {_format_columns(layout.score_columns)} on the scale {format_scale(result.scale)}, "
        f"the stimuli from {stimuli}, and the subjects from {subjects}."
    )


def build_layout_data(result: VoteAnalysis) -> dict[str, object]:
    """Build the JSON members that correspond to `describe_layout`."""
    layout = result.layout
    columns = {
        "row": layout.row_unit,
        "score": list(layout.score_columns),
        "stimulus": list(layout.stimulus_columns),
        "subject": layout.subject_column,
    }
    return {"columns": columns, "scale": result.scale}


def _format_columns(columns: Sequence[str]) -> str:
    return format_list(map(repr, columns), max_items=_MAX_LISTED_COLUMNS)
