"""Columns of measured metrics, for MOS bands and for rate-quality curves."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from qoelab.core.arrays import BoolArray, FloatArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.messages import Option, join_messages
from qoelab.core.tables.read import open_table
from qoelab.core.tables.roles import CONTENT, Role, factorize_required_column, resolve_role_column
from qoelab.core.tables.table import Table
from qoelab.video._notes import note_cut_short_rows, note_incomplete_rows

PSNR_COLUMNS = ("psnr_y", "psnr", "psnr_db")
SSIM_COLUMNS = ("ssim_y", "ssim", "float_ssim")

_QUALITY_COLUMNS = ("vmaf", "psnr_y", "psnr", "ssim_y", "ssim", "mos", "score")
_RESOLUTION_COLUMNS = ("distorted_height", "height", "resolution", "distorted_width", "width")
_ENCODING = Role("encoding", ("codec", "encoder", "encoding", "preset", "config"), parameter="by")
_RATE = Role("rate", ("bitrate kbps measured", "bitrate kbps", "bitrate", "kbps", "rate", "bitrate mbps", "bpp"))
_TRUE_WORDS = ("true", "yes", "1", "1.0")
_FALSE_WORDS = ("false", "no", "0", "0.0")
_MAX_LISTED_COLUMNS = 20


def select_column(table: Table, option: str | None, default_names: tuple[str, ...]) -> str | None:
    """Return the column that `option` names, or else the first of `default_names` that exists."""
    if option:
        return table.resolve_column(option)
    return next(filter(None, map(table.find_column, default_names)), None)


def read_metric_values(table: Table, column: str) -> FloatArray:
    """Read a column of numbers in which ``inf`` is valid."""
    is_infinite = table.read_text(column).str.fullmatch("inf(inity)?", case=False).to_numpy(bool)
    if is_infinite.any():
        table = open_table(table, missing={column: ["inf", "infinity"]})
    return np.where(is_infinite, np.inf, table.read_numbers(column))


def read_metric_rows(table: Table) -> pd.DataFrame:
    """Read a user's table with the spelling of its cells, or a log as numbers, of which ``inf`` is one."""
    if not table.format_name:
        return table.to_frame(as_typed=table.columns)
    rows = table.to_frame()
    for column, cells in rows.select_dtypes(exclude="number").items():
        numbers = pd.to_numeric(cells, errors="coerce")
        if numbers.count() == cells.count():
            rows[column] = numbers
    return rows


def read_psnr_values(table: Table, column: str) -> FloatArray:
    """Read PSNR, and restore the infinite values that a batch leaves empty for identical clips."""
    values = read_metric_values(table, column)
    if table.find_column("identical_frames") and table.find_column("frames"):
        identical_counts = table.read_numbers(table.resolve_column("identical_frames"))
        values[identical_counts == table.read_numbers(table.resolve_column("frames"))] = np.inf
    return values


def read_ssim_values(table: Table, column: str) -> FloatArray:
    """Read SSIM, and refuse values outside its range."""
    values = read_metric_values(table, column)
    is_invalid = np.abs(values) > 1
    if is_invalid.any():
        location = table.format_cell_location(column, int(is_invalid.argmax()))
        raise InputError(f"{location}: SSIM is at most 1, not {values[is_invalid][0]:g}. Correct the column.")
    return values


@dataclass(frozen=True, eq=False)
class RatePoints:
    """The points of rate-quality curves, and the columns that they were read from."""

    points: pd.DataFrame  #: ``content``, ``encoding``, ``rate``, ``quality`` and ``row``
    resolutions: list[str] | None  #: of each point, if the table has them
    encodings: list[str]  #: in order of first occurrence
    encoding_column: str
    rate_column: str
    metric_column: str
    notes: list[str]


def read_rate_points(
    table: Table, *, by: str | None, rate: str | None, metric: str | None, content: str | None
) -> RatePoints:
    """Read the rows that have a rate and a quality and are not cut short. The keywords name columns."""
    encoding_column, rate_column, metric_column = _resolve_curve_columns(table, by, rate, metric)
    rates = table.read_numbers(rate_column)
    if (rates <= 0).any():
        location = table.format_cell_location(rate_column, int(np.argmax(rates <= 0)))
        raise InputError(f"{location}: a bit rate must be above 0. Correct the cell.")
    qualities = table.read_numbers(metric_column)
    is_incomplete = np.isnan(rates + qualities)
    is_cut_short = _find_cut_short_rows(table) & ~is_incomplete
    notes = list(table.notes)
    if is_incomplete.any():
        rows = table.rows[is_incomplete].tolist()
        notes.append(note_incomplete_rows(rows=rows, rate_column=rate_column, metric_column=metric_column))
    if is_cut_short.any():
        notes.append(note_cut_short_rows(rows=table.rows[is_cut_short].tolist()))
    is_usable = ~is_incomplete & ~is_cut_short
    table = table.take(is_usable)

    encoding_codes, encodings = factorize_required_column(table, encoding_column, "by")
    if len(encodings) < 2:
        raise InputError(f"{table.source}, column {encoding_column!r}: BD-rate needs two encodings that have values.")
    points = pd.DataFrame(
        {
            "content": _read_contents(table, content),
            "encoding": np.array(encodings)[encoding_codes],
            "rate": rates[is_usable],
            "quality": qualities[is_usable],
            "row": table.rows,
        }
    )
    resolution_column = select_column(table, None, _RESOLUTION_COLUMNS)
    resolutions = table.read_text(resolution_column).fillna("").tolist() if resolution_column else None
    return RatePoints(points, resolutions, encodings, encoding_column, rate_column, metric_column, notes)


def _resolve_curve_columns(table: Table, by: str | None, rate: str | None, metric: str | None) -> list[str]:
    columns = {
        "by": resolve_role_column(table, _ENCODING, by),
        "rate": resolve_role_column(table, _RATE, rate),
        "metric": select_column(table, metric, _QUALITY_COLUMNS),
    }
    unresolved = [t"{Option(parameter)}" for parameter, column in columns.items() if column is None]
    if unresolved:
        raise InputError(
            t"{table.source}: name a column with {join_messages(unresolved, ' and ')}. "
            t"The columns are {format_list(table.columns, max_items=_MAX_LISTED_COLUMNS)}."
        )
    return [column for column in columns.values() if column is not None]


def _find_cut_short_rows(table: Table) -> BoolArray:
    column = select_column(table, None, ("cut_short_measured", "cut_short"))
    if column is None:
        return np.zeros(len(table), bool)
    cells = table.read_text(column).fillna("false").str.lower()
    is_unknown = ~cells.isin(_TRUE_WORDS + _FALSE_WORDS).to_numpy(bool)
    if is_unknown.any():
        index = int(is_unknown.argmax())
        location = table.format_cell_location(column, index)
        raise InputError(f"{location}: {cells.iloc[index]!r} is neither true nor false. Correct the cell.")
    return cells.isin(_TRUE_WORDS).to_numpy(bool)


def _read_contents(table: Table, option: str | None) -> list[str]:
    column = resolve_role_column(table, CONTENT, option)
    if column is None:
        return ["all"] * len(table)
    codes, labels = factorize_required_column(table, column, "content")
    return [labels[code] for code in codes]
