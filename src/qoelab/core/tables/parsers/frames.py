"""Converts a DataFrame to a table."""

from dataclasses import replace

import numpy as np
import pandas as pd

from qoelab.core.errors import InputError
from qoelab.core.tables.cells import convert_frame, select_duration_unit
from qoelab.core.tables.limits import check_size
from qoelab.core.tables.table import Table

#: The advice in an error about a file that its parser rejects.
CORRUPT_FILE_ADVICE = "Save or export it again, as CSV if in doubt."


def from_frame(frame: pd.DataFrame, source: str) -> Table:
    """Create a table from `frame`, with its named index levels as columns and its rows numbered from 1."""
    if frame.empty:
        raise InputError(f"{source} has no rows. Give a table with data in it.")
    check_size(source, *frame.shape)
    table = Table.from_cells(convert_frame(frame), source, np.arange(1, len(frame) + 1))
    names = [str(name) for name, dtype in frame.dtypes.items() if dtype.kind == "m"]
    return replace(table, duration_units={name: select_duration_unit(name) for name in names}) if names else table
