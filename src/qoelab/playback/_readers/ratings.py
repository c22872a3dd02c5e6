"""Reads the user's ratings of some playbacks."""

import numpy as np
import pandas as pd

from qoelab.core.errors import InputError
from qoelab.core.tables.roles import Role, is_numeric_column, resolve_role_column
from qoelab.core.tables.table import Table
from qoelab.playback._readers.parsing import read_session_key
from qoelab.playback._readers.roles import find_session_columns

_MOS = Role("mos", ("mos", "rating", "score", "vote"), check=is_numeric_column)
#: The usual rating scales, the narrowest first.
_SCALES = ((1.0, 5.0), (0.0, 10.0), (0.0, 100.0))


def read_ratings(table: Table) -> tuple[pd.Series, tuple[float, float]]:
    """Return the mean rating of each session, and the narrowest usual scale that holds them."""
    session_columns = find_session_columns(table, None)
    mos_column = resolve_role_column(table, _MOS)
    if not session_columns or mos_column is None:
        raise InputError(f"{table.source}: a table of ratings needs the columns session and mos. Rename them.")
    values = table.read_numbers(mos_column)
    table.check_no_sentinel(mos_column, values)
    sessions = read_session_key(table, session_columns).to_pylist()
    ratings = pd.Series(values).groupby(sessions, sort=False).mean().dropna()
    fitting_scales = (scale for scale in _SCALES if ratings.between(*scale).all())
    return ratings, next(fitting_scales, (-np.inf, np.inf))
