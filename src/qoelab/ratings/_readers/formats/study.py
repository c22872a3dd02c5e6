"""The table of votes that ``qoe study export`` writes, which states the ends of its scale in every row."""

from dataclasses import replace

import numpy as np

from qoelab.core.tables.formats import TableFormat
from qoelab.core.tables.table import Table

_SCALE_COLUMNS = ("scale_min", "scale_max")


def _declare_scale(table: Table) -> Table:
    """Add the scale to the metadata, if all rows state the same one."""
    lows, highs = (np.unique(table.read_numbers(table.resolve_column(column))) for column in _SCALE_COLUMNS)
    if len(lows) != 1 or len(highs) != 1 or not lows[0] < highs[0]:
        return table
    return replace(table, metadata={**table.metadata, "scale": (float(lows[0]), float(highs[0]))})


STUDY_EXPORT = TableFormat(
    name="qoe study",
    required_columns=("subject", "stimulus", "score", *_SCALE_COLUMNS),
    reshape=_declare_scale,
    metadata_columns=_SCALE_COLUMNS,
    roles={role: role for role in ("subject", "stimulus", "content", "condition", "score")},
    metadata={"row_unit": "trial"},
)
