"""Prediction of new rows with a trained model."""

import itertools

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.internals import create_dataframe_from_blocks  # type: ignore[import-not-found]

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.result import Provenance
from qoelab.core.tables.cells import wrap_text
from qoelab.core.tables.join import open_joined
from qoelab.core.tables.read import TableSource
from qoelab.core.tables.table import format_flagged_names
from qoelab.predict import _notes
from qoelab.predict._algorithms.features import count_flagged_rows, find_extrapolated_cells
from qoelab.predict._model import Model, ModelSource, format_model_source, resolve_model
from qoelab.predict._options import DEFAULT_LEVEL, Names, check_fraction
from qoelab.predict._readers.features import read_feature_matrix
from qoelab.predict._readers.records import (
    FRAME_SOURCE,
    RowSource,
    convert_to_table_source,
    label_rows,
    read_plain_rows,
)
from qoelab.predict._results import Scores

_ROW_COLUMNS = pd.Index(["row", "prediction", "low", "high", "extrapolated", "outside", "missing"])
_BLOCK_COLUMN_INDICES = [np.array(indices) for indices in ([0], [1], [2, 3], [4], [5], [6])]


def score(
    model: ModelSource,
    table: RowSource,
    *,
    level: float = DEFAULT_LEVEL,
    join: TableSource | None = None,
    on: Names | None = None,
    jobs: int | None = None,
) -> Scores:
    """Predict each row of a table with an interval, and flag the rows outside the training range.

    Parameters
    ----------
    model : Model, Fit or path
        The trained model.
    table : path, DataFrame, Table, dict or list of dict
        It needs a column for each of the model's features. Cells may be empty. A dict has the scalars of one row, or
        columns.
    level : float, default 0.9
        The coverage of the intervals.
    join, on, jobs : optional
        As in `fit`.

    Returns
    -------
    Scores
        Each row's prediction, interval and flags.

    Examples
    --------
    >>> from qoelab import predict
    >>> model = predict.fit(predict.simulate(contents=6), target="mos", features="vmaf,stall_s").model
    >>> rows = predict.score(model, {"vmaf": [80, 80], "stall_s": [0, 600]}).rows
    >>> rows["outside"].tolist()
    ['', 'stall_s']
    """
    check_fraction(level, "level")
    trained = resolve_model(model)
    features = trained.features
    notes: list[str] = []
    paths = trained.inputs
    source_name = FRAME_SOURCE
    if join is None and on is None and (plain_rows := read_plain_rows(table, features)):
        X, source = plain_rows
        rows = _score_matrix(trained, X, np.arange(1, len(X) + 1), level, jobs, notes)
    else:
        source = data = open_joined(convert_to_table_source(table, features), join, on)
        notes += data.notes
        paths += data.paths
        source_name = data.source
        rows = _score_matrix(trained, read_feature_matrix(data, features), data.rows, level, jobs, notes)
    label_rows(rows, table)
    origin = Provenance.from_call(
        "predict.score", format_model_source(model), paths, table=source_name, level=level, join=join, on=on
    )
    return Scores(rows=rows, model=trained, level=level, _source=source, notes=tuple(notes), origin=origin)


def _score_matrix(
    model: Model, X: FloatArray, row_numbers: IntArray, level: float, jobs: int | None, notes: list[str]
) -> pd.DataFrame:
    """Compute `Scores.rows` from a feature matrix, and add the notes about its flags."""
    predictions, error_sds = model.predict_matrix(X, jobs=jobs, label="Scoring")
    limits = model.calibration.compute_interval(predictions, error_sds, level, model.scale)
    is_outside = find_extrapolated_cells(model.features, X, notes)
    is_missing = np.isnan(X)
    if row_counts := count_flagged_rows(model.feature_names, is_missing):
        notes.append(_notes.note_imputed_values(row_counts=row_counts))
    blocks = [
        row_numbers[None].copy(),
        predictions[None],
        limits,
        is_outside.any(axis=1)[None],
        _format_flags(is_outside, model.feature_names),
        _format_flags(is_missing, model.feature_names),
    ]
    # The usual constructor would take longer than the prediction of one row.
    frame: pd.DataFrame = create_dataframe_from_blocks(
        zip(blocks, _BLOCK_COLUMN_INDICES, strict=True), pd.RangeIndex(len(X)), _ROW_COLUMNS.copy()
    )
    return frame


def _format_flags(flags: BoolArray, names: list[str]) -> pd.api.extensions.ExtensionArray:
    if not flags.any():
        offsets = pa.py_buffer(np.zeros(len(flags) + 1, np.int64))
        return wrap_text(pa.LargeStringArray.from_buffers(len(flags), offsets, pa.py_buffer(b"")))
    if len(flags) == 1:
        return wrap_text(pa.array([", ".join(itertools.compress(names, flags[0]))], pa.large_string()))
    texts: pd.api.extensions.ExtensionArray = format_flagged_names(flags, names).array
    return texts
