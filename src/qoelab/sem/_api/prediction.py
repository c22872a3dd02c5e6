"""Prediction of hidden or missing answers from a fitted model."""

import numpy as np
import pandas as pd

from qoelab.core.arrays import BoolArray, FloatArray
from qoelab.core.identifiers import parse_name_list
from qoelab.core.io.archive import resolve_model
from qoelab.core.io.files import FilePath
from qoelab.core.result import Provenance
from qoelab.core.tables.answers import Labels
from qoelab.core.tables.read import TableSource
from qoelab.core.tables.roles import CONDITION, resolve_role_column
from qoelab.core.tables.table import Table
from qoelab.core.validation import resolve_choice
from qoelab.sem import _notes
from qoelab.sem._algorithms.imputation import UNKNOWN_CONDITION, NewRows, impute_answers
from qoelab.sem._model import Model, load
from qoelab.sem._options import Names
from qoelab.sem._readers.covariates import read_covariate_values
from qoelab.sem._readers.new_answers import encode_conditions, encode_new_answers, read_group_ids, read_new_answers
from qoelab.sem._readers.questionnaire import InputColumns, open_answers
from qoelab.sem._results import Fit, Prediction


def predict(
    model: Model | Fit | FilePath,
    answers: TableSource,
    *,
    hide: Names | None = None,
    labels: Labels | None = None,
    scale: tuple[float, float] | None = None,
    jobs: int | None = None,
) -> Prediction:
    """Predict each row's missing answers from its other answers, as for a new subject.

    Parameters
    ----------
    model : Model, Fit or path
        A fitted model, or its file.
    answers : path, DataFrame or Table
        Items may be empty or absent. For a condition that the model does not know, only the answers are used.
    hide : list of str, optional
        Items, or constructs, whose answers are predicted although they are present. The result then has their error.
    scale : tuple of float, optional
        The lowest and highest valid answer, if the scale is wider than the answers that the model was fitted to.
    labels, jobs
        As in `fit`.

    Returns
    -------
    Prediction

    Examples
    --------
    >>> from qoelab import sem
    >>> answers = "examples/simulated_answers.csv"
    >>> result = sem.fit(answers, model="Video =~ z1 + z2 + z3 + z4", chains=1, draws=50)
    >>> cells = sem.predict(result, answers, hide="z4").cells
    >>> bool(cells["prediction"].corr(cells["actual"]) > 0.6)
    True
    """
    fitted_model = resolve_model(model, Model, load)
    table = open_answers(answers)
    notes = list(table.notes)
    actual_answers = read_new_answers(table, fitted_model.items, labels, notes)
    related_mask = fitted_model.loading_mask @ fitted_model.loading_mask.T
    codes = encode_new_answers(table, fitted_model.items, actual_answers, related_mask, scale, notes)
    codes[:, _select_hidden_items(fitted_model, hide or ())] = np.nan
    condition = _find_condition_column(fitted_model, table)
    conditions = table.read_text(condition).fillna("") if condition else pd.Series("", index=range(len(table)))
    rows = _read_new_rows(fitted_model, table, codes, conditions, notes)

    predictions = impute_answers(fitted_model.items, fitted_model.groups, rows, jobs)
    is_predicted = np.isnan(codes)
    input_paths = fitted_model.inputs + table.paths
    return Prediction(
        filled=_fill_table(fitted_model, table, np.where(is_predicted, predictions[0], actual_answers)),
        cells=_build_cell_table(fitted_model, table, conditions, is_predicted, predictions, actual_answers),
        columns=InputColumns(fitted_model.items, fitted_model.covariates, None, condition, fitted_model.group),
        notes=tuple(notes),
        origin=Provenance.from_call(
            "sem.predict", "the model", input_paths, answers=table, hide=hide, labels=labels, scale=scale
        ),
    )


def _select_hidden_items(model: Model, hide: Names) -> BoolArray:
    item_names = [item.name for item in model.items]
    choices = [*model.constructs, *item_names]
    hidden_names = [resolve_choice(name, choices, "item or construct") for name in parse_name_list(hide)]
    has_hidden_construct = model.loading_mask[:, np.isin(model.constructs, hidden_names)].any(axis=1)
    return np.asarray(np.isin(item_names, hidden_names) | has_hidden_construct)


def _find_condition_column(model: Model, table: Table) -> str | None:
    column = None if model.condition is None else table.find_column(model.condition)
    return column or resolve_role_column(table, CONDITION)


def _read_new_rows(model: Model, table: Table, codes: FloatArray, conditions: pd.Series, notes: list[str]) -> NewRows:
    covariate_values = read_covariate_values(table, model.covariates)
    if np.isnan(covariate_values).any():
        notes.append(_notes.note_imputed_covariates())
    group_ids = read_group_ids(table, model.group, model.groups)
    condition_ids = encode_conditions(conditions, group_ids, model.groups)
    unknown_count = int((condition_ids == UNKNOWN_CONDITION).sum())
    if model.condition is not None and unknown_count:
        notes.append(_notes.note_unknown_conditions(row_count=unknown_count, column=model.condition))
    return NewRows(codes, np.nan_to_num(covariate_values), group_ids, condition_ids)


def _fill_table(model: Model, table: Table, answers: FloatArray) -> pd.DataFrame:
    """Copy `table` with `answers` in the item columns, and its other cells as they were typed."""
    frame = table.to_frame(as_typed=[column for column in table.columns if not table.is_plain_numeric(column)])
    item_columns = [table.find_column(item.name) or item.name for item in model.items]
    return frame.assign(**dict(zip(item_columns, answers.T, strict=True)))


def _build_cell_table(
    model: Model,
    table: Table,
    conditions: pd.Series,
    is_predicted: BoolArray,
    predictions: FloatArray,
    actual_answers: FloatArray,
) -> pd.DataFrame:
    row_indices, item_indices = np.nonzero(is_predicted)
    means, lower_limits, upper_limits = predictions[:, row_indices, item_indices]
    return pd.DataFrame(
        {
            "row": table.rows[row_indices],
            "item": np.array([item.name for item in model.items])[item_indices],
            "condition": conditions.to_numpy()[row_indices],
            "prediction": means,
            "low": lower_limits,
            "high": upper_limits,
            "actual": actual_answers[row_indices, item_indices],
        }
    )
