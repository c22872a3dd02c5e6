"""Reading the values of the vote columns, and finding their scale."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.messages import Option
from qoelab.core.tables.answers import infer_label_scales, read_answer_block, read_answer_values
from qoelab.core.tables.missing import apply_missing_codes
from qoelab.core.tables.scales import Scale, is_standard_scale, resolve_scale
from qoelab.core.tables.table import Table
from qoelab.ratings import _notes
from qoelab.ratings._algorithms.column_scales import find_columns_on_other_scale

#: The highest index of the usual numbers of buttons, for a tool that numbers its buttons from 0.
_LAST_BUTTON_INDICES = (4, 6, 8, 10)
#: Category scales that lie inside a standard one. They are inferred if each end has this many votes, since the next
#: category of the standard scale would then have some too.
_INNER_SCALES = ((1.0, 6.0), (1.0, 10.0), (-2.0, 2.0), (-1.0, 1.0))
_MIN_END_VOTE_COUNT = 10


@dataclass(frozen=True, eq=False)
class VoteCells:
    """The cells of a table that hold a vote, in row-major order."""

    columns: list[str]
    row_indices: IntArray
    column_indices: IntArray  #: into `columns`
    values: FloatArray
    label_scale: Scale | None  #: the ends of the scale of labels, if the votes are words


def read_vote_cells(
    table: Table,
    columns: list[str],
    label_values: Mapping[str, float],
    notes: list[str],
    *,
    rows_are_subjects: bool,
    has_stated_scale: bool,
) -> VoteCells:
    """Read the non-empty cells of `columns` as numbers, which must share one scale unless it is stated."""
    matrix, label_scale = _read_vote_matrix(apply_missing_codes(table, columns), columns, label_values, notes)
    values = matrix.ravel()
    cell_indices = np.arange(len(values), dtype=np.int32)[~np.isnan(values)]
    if not cell_indices.size:
        raise InputError(
            t"{table.source}: there is no vote in {format_list(map(repr, columns))}. Set {Option('score')} to other "
            t"columns."
        )
    if len(columns) > 1 and not has_stated_scale:
        _check_common_scale(table, columns, matrix, columns_are_subjects=not rows_are_subjects)
    row_indices, column_indices = np.divmod(cell_indices, len(columns))
    if len(cell_indices) < len(values):
        values = values[cell_indices]
    return VoteCells(columns, row_indices, column_indices, values, label_scale)


def _read_vote_matrix(
    table: Table, columns: list[str], label_values: Mapping[str, float], notes: list[str]
) -> tuple[FloatArray, Scale | None]:
    """Read `columns` with their labels translated. Also return the ends of a known scale of labels."""
    kinds = table.get_column_kinds(columns)
    text_columns = [column for column, kind in zip(columns, kinds, strict=True) if kind == "text"]
    if not text_columns:
        return read_answer_block(table, columns, label_values) if label_values else table.read_number_block(
            columns
        ), None
    label_scales = infer_label_scales(table, text_columns, dict(label_values), notes)
    matrix = np.column_stack(
        [read_answer_values(table, column, label_scales.get(column, label_values)) for column in columns]
    )
    steps = list(next(iter(label_scales.values()), {}).values())
    return matrix, (min(steps), max(steps)) if len(steps) > 1 else None


def _check_common_scale(table: Table, columns: list[str], matrix: FloatArray, *, columns_are_subjects: bool) -> None:
    is_deviant = find_columns_on_other_scale(matrix, columns_are_subjects=columns_are_subjects)
    if not is_deviant.any() or is_deviant.all():
        return
    deviant_columns = [repr(columns[index]) for index in np.flatnonzero(is_deviant)]
    deviant_values = matrix[:, is_deviant]
    other_values = matrix[:, ~is_deviant]
    raise InputError(
        t"{table.source}: the values of {format_list(deviant_columns)} run from {np.nanmin(deviant_values):g} to "
        t"{np.nanmax(deviant_values):g}, and those of the other vote columns from {np.nanmin(other_values):g} to "
        t"{np.nanmax(other_values):g}. Set {Option('score')} to columns that share one scale, or set {Option('scale')} "
        t"if these do."
    )


def resolve_vote_scale(
    table: Table, cells: VoteCells, stimulus_ids: IntArray, stated_scale: Scale | None, notes: list[str]
) -> Scale:
    """Return the scale of the option, the labels or the export format, or else infer it from the votes."""
    known_scale = stated_scale if stated_scale is not None else cells.label_scale or _get_format_scale(table, cells)
    locations = (cells.row_indices, cells.column_indices)
    scale = resolve_scale(table, cells.columns, cells.values, known_scale, cells=locations, group_ids=stimulus_ids)
    if known_scale is not None:
        return scale
    if inner_scale := _find_inner_scale(cells.values):
        return inner_scale
    if is_standard_scale(scale):
        return scale
    low = float(cells.values.min())
    high = max(float(cells.values.max()), low + 1)
    notes.append(_notes.note_nonstandard_scale(low=low, high=high))
    return low, high


def _find_inner_scale(values: FloatArray) -> Scale | None:
    """Return the range of `values` if it is one of `_INNER_SCALES` and both its ends are in use."""
    ends = (float(values.min()), float(values.max()))
    if ends in _INNER_SCALES and all(np.count_nonzero(values == end) >= _MIN_END_VOTE_COUNT for end in ends):
        return ends
    return None


def _get_format_scale(table: Table, cells: VoteCells) -> Scale | None:
    """Return the scale that the export format implies."""
    if "scale" in table.metadata and cells.columns == [table.roles.get("score")]:
        low, high = table.metadata["scale"]
        return low, high
    if table.metadata.get("is_zero_based") and cells.values.min() >= 0:
        return next(((0, index) for index in _LAST_BUTTON_INDICES if cells.values.max() <= index), None)
    return None
