"""Reads the rows of a table that a model is fitted to, with their subjects, conditions and groups."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_count
from qoelab.core.io.files import FilePath
from qoelab.core.messages import Option
from qoelab.core.tables.formats.surveys import QUESTIONNAIRE_FORMATS
from qoelab.core.tables.read import TableSource, open_table
from qoelab.core.tables.roles import (
    CONDITION,
    SUBJECT,
    factorize_required_column,
    find_columns_by_role,
    resolve_role_column,
    sort_levels,
)
from qoelab.core.tables.table import Table
from qoelab.sem import _notes
from qoelab.sem._algorithms.structure import Structure
from qoelab.sem._algorithms.structure_builder import build_structure
from qoelab.sem._algorithms.study import (
    MIN_ROW_COUNT,
    NO_SUBJECT,
    Covariate,
    Item,
    Study,
    renumber_repeating_subjects,
)
from qoelab.sem._options import MAX_CONDITION_COUNT, AnswerOptions
from qoelab.sem._readers.covariates import expand_covariates, read_covariate_values
from qoelab.sem._readers.items import read_items
from qoelab.sem._readers.names import resolve_model_names
from qoelab.sem._readers.syntax import get_model_paths, read_model

MAX_GROUP_COUNT = 30

#: A column with fewer rows per value is an identifier rather than a condition.
_MIN_ROWS_PER_CONDITION = 3


@dataclass(frozen=True)
class InputColumns:
    """The columns and scales that a result is based on."""

    items: tuple[Item, ...]
    covariates: tuple[Covariate, ...]
    subject: str | None
    condition: str | None
    group: str | None


@dataclass(frozen=True, eq=False)
class Questionnaire:
    """A `Study` with its model, its table and the columns that have a role."""

    study: Study
    structure: Structure
    table: Table
    subject: str | None
    condition: str | None
    group: str | None
    notes: tuple[str, ...]
    paths: tuple[Path, ...]

    @property
    def columns(self) -> InputColumns:
        """The columns and scales that were read."""
        return InputColumns(self.study.items, self.study.covariates, self.subject, self.condition, self.group)


def open_answers(source: TableSource) -> Table:
    """Open a table of answers, which may be the export of a survey tool."""
    return open_table(source, formats=QUESTIONNAIRE_FORMATS)


def read_questionnaire(
    table: Table,
    model: FilePath,
    options: AnswerOptions,
    structure_name: str | None = None,
    group: str | None = None,
    *,
    keep_definitions: bool = False,
) -> Questionnaire:
    """Read `model`, with its paths replaced by those of `structure_name` if that is set, and the columns it names."""
    parameter_table = resolve_model_names(read_model(model), table)
    structure = build_structure(parameter_table, structure_name, keep_definitions=keep_definitions)
    questionnaire = read_structure_columns(table, structure, options, group)
    return replace(questionnaire, paths=table.paths + get_model_paths(model))


def read_structure_columns(
    table: Table, structure: Structure, options: AnswerOptions, group: str | None = None
) -> Questionnaire:
    """Read the columns that `structure` names, and those of the subject and condition. `group` is a column."""
    notes = list(table.notes)
    names = [name for name in (*structure.items, *structure.covariates) if name not in structure.interactions]
    model_columns = [table.resolve_column(name) for name in names]
    items, answers = read_items(table, structure, options, notes)
    structure, covariates = expand_covariates(table, structure)
    covariate_values = read_covariate_values(table, covariates)
    row_indices = _select_usable_rows(table, answers, covariate_values, notes)
    usable_rows = table.take(row_indices)
    subject, subject_ids = _read_subjects(usable_rows, options.subject, notes)
    condition = _resolve_condition_column(usable_rows, options.condition, [*model_columns, group], notes)
    condition_ids, conditions = _read_conditions(usable_rows, condition)
    study = Study(
        items=items,
        covariates=covariates,
        answers=np.ascontiguousarray(answers[:, row_indices]),
        covariate_values=covariate_values[row_indices],
        subject_ids=subject_ids,
        condition_ids=condition_ids,
        conditions=conditions,
        row_indices=row_indices,
    )
    if len(conditions) == 1:
        condition = None
    return Questionnaire(study, structure, table, subject, condition, group, tuple(notes), table.paths)


def split_groups(questionnaire: Questionnaire, notes: list[str]) -> dict[str, Study]:
    """Split the study by its group column. Without one, the only group has an empty name. Append to `notes`."""
    column = questionnaire.group
    if column is None:
        return {"": questionnaire.study}
    table = questionnaire.table
    group_ids, names = table.take(questionnaire.study.row_indices).factorize_column(column)
    if not 2 <= len(names) <= MAX_GROUP_COUNT:
        raise InputError(
            t"{table.source}: {column!r} has {format_count(len(names), 'value')}, and {Option('group')} needs a column "
            t"with 2 to {MAX_GROUP_COUNT}."
        )
    if (group_ids < 0).any():
        notes.append(_notes.note_rows_without_group(row_count=int((group_ids < 0).sum()), column=column))
    studies = {name: questionnaire.study.select_rows(group_ids == index) for index, name in enumerate(names)}
    for name, study in studies.items():
        _check_group_estimable(study, f"{table.source}: {column} {name!r}")
    return studies


def _check_group_estimable(study: Study, location: str) -> None:
    if len(study) < MIN_ROW_COUNT:
        raise InputError(f"{location} has {format_count(len(study), 'row')}, and a group needs {MIN_ROW_COUNT}.")
    for item, codes in zip(study.items, study.answers, strict=True):
        min_distinct_count = 1 if item.values else 2
        if len(np.unique(codes[~np.isnan(codes)])) < min_distinct_count:
            raise InputError(f"{location} has too few answers to {item.name!r}. Remove the item from the model.")
    for covariate, values in zip(study.covariates, study.covariate_values.T, strict=True):
        if np.ptp(values) == 0 and not covariate.is_moderation:
            raise InputError(f"{location} has a constant covariate, {covariate.name!r}. Remove it from the model.")


def _select_usable_rows(table: Table, answers: FloatArray, covariate_values: FloatArray, notes: list[str]) -> IntArray:
    is_unanswered = np.isnan(answers).all(axis=0)
    lacks_covariate = np.isnan(covariate_values).any(axis=1) & ~is_unanswered
    if is_unanswered.any():
        notes.append(_notes.note_unanswered_rows(row_count=int(is_unanswered.sum())))
    if lacks_covariate.any():
        notes.append(_notes.note_rows_without_covariate(row_count=int(lacks_covariate.sum())))
    row_indices = np.flatnonzero(~is_unanswered & ~lacks_covariate)
    if len(row_indices) < MIN_ROW_COUNT:
        raise InputError(
            f"{table.source} has {format_count(len(row_indices), 'row')} with answers, and at least {MIN_ROW_COUNT} "
            "are needed."
        )
    return row_indices


def _read_subjects(table: Table, option: str | None, notes: list[str]) -> tuple[str | None, IntArray]:
    """Return the subject column and each row's id, or None and `NO_SUBJECT` if subjects are not modelled."""
    column = resolve_role_column(table, SUBJECT, option)
    if column is None:
        ignored_column = next(iter(find_columns_by_role(table, SUBJECT)), None)
        if ignored_column is not None and _has_repeats(table, ignored_column):
            notes.append(_notes.note_subject_ignored(column=ignored_column))
        return None, np.full(len(table), NO_SUBJECT)
    codes, _ = factorize_required_column(table, column, "subject")
    subject_ids = renumber_repeating_subjects(codes)
    if subject_ids[0] != NO_SUBJECT:
        return column, subject_ids
    if _has_repeats(table, column):
        notes.append(_notes.note_too_few_repeats(column=column))
    return None, subject_ids


def _has_repeats(table: Table, column: str) -> bool:
    return bool(table.read_text(column).dropna().duplicated().any())


def _resolve_condition_column(
    table: Table, option: str | None, reserved_columns: Collection[str | None], notes: list[str]
) -> str | None:
    column = resolve_role_column(table, CONDITION, option)
    if column is None or column not in reserved_columns:
        return column
    if option is not None:
        raise InputError(
            t"{column!r} is in the model or is the group, so it cannot be the condition too. Remove it there, or set "
            t"{Option('condition', 'none')}."
        )
    notes.append(_notes.note_condition_has_other_role(column=column))
    return None


def _read_conditions(table: Table, column: str | None) -> tuple[IntArray, tuple[str, ...]]:
    """Return each row's condition id and the names of the conditions, with numbers in ascending order."""
    if column is None:
        return np.zeros(len(table), np.int64), ("",)
    codes, names = factorize_required_column(table, column, "condition")
    if len(names) > min(MAX_CONDITION_COUNT, len(table) / _MIN_ROWS_PER_CONDITION):
        raise InputError(
            t"{table.source}: {column!r} has {len(names):,} values in {len(table):,} rows, which is too many for "
            t"conditions. Name another column, or set {Option('condition', 'none')}."
        )
    codes, names = sort_levels(table, column, codes, names)
    return codes, tuple(names)
