"""Lists of clip pairs, from a table or from paths."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.identifiers import normalize_name, parse_name_list
from qoelab.core.io.files import FilePath
from qoelab.core.messages import Option
from qoelab.core.tables.read import TableSource, open_table
from qoelab.core.tables.roles import CONTENT, STIMULUS, Role, find_columns_by_role, find_key_columns
from qoelab.core.tables.table import Table
from qoelab.video._options import MeasurementConfig, check_offset, parse_frame_rate, parse_frame_size
from qoelab.video._readers.names import escape_undecodable, shorten_paths
from qoelab.video._readers.raw import is_raw_file

_REFERENCE_FILE = Role(
    "reference file",
    ("reference", "ref", "reference file", "reference path", "ref file", "ref path", "original", "source", "src"),
)
_DISTORTED_FILE = Role(
    "distorted file",
    (
        *("distorted", "dist", "dis", "distorted file", "distorted path", "dist file", "dist path", "dis path"),
        *("encoded", "received", "test", "pvs", "file", "path", "video", "clip", "stimulus"),
    ),
)
_MAX_LISTED_COLUMNS = 20


@dataclass(frozen=True)
class ClipPair:
    """Two paths, and the options that their row states. A path is None where its cell is empty."""

    location: str
    reference: Path | None
    distorted: Path | None
    offset: float | None = None
    size: str | None = None
    pixel_format: str | None = None
    fps: str | None = None

    def make_absolute(self) -> ClipPair:
        """Return the pair with absolute paths, for a worker that has another working directory."""
        reference, distorted = (path.absolute() if path else None for path in (self.reference, self.distorted))
        return replace(self, reference=reference, distorted=distorted)

    def override_config(self, config: MeasurementConfig) -> MeasurementConfig:
        """Return `config` with the options of this row. The format options apply only to a raw distorted file."""
        if self.offset is not None:
            check_offset(int(self.offset) if self.offset.is_integer() else self.offset)
            config = replace(config, offset=int(self.offset))
        if not is_raw_file(self.distorted):
            return config
        raw_format = replace(
            config.raw,
            size=parse_frame_size(self.size, "size") if self.size else config.raw.size,
            pixel_format=self.pixel_format or config.raw.pixel_format,
            fps=parse_frame_rate(self.fps) if self.fps else config.raw.fps,
        )
        return replace(config, raw=raw_format)


@dataclass(frozen=True, eq=False)
class PairList:
    """Clip pairs, with a row of `columns` for each: ``stimulus``, ``content``, and the columns of the table."""

    pairs: list[ClipPair]
    columns: pd.DataFrame
    table: Table


def list_path_pairs(reference: FilePath, distorted: Sequence[FilePath]) -> PairList:
    """Pair one reference with each of the `distorted` files."""
    if not distorted:
        raise InputError(t"{Option('distorted')} is empty. Name at least one file.")
    names = {"reference": escape_undecodable(reference), "distorted": list(map(escape_undecodable, distorted))}
    table = open_table(pd.DataFrame(names))
    pairs = [ClipPair(escape_undecodable(path), Path(reference), Path(path)) for path in distorted]
    return PairList(pairs, _build_output_columns(table, list(names)), table)


def read_pair_table(source: TableSource, columns: str | Sequence[str] | None) -> PairList:
    """Read a table that has a reference path and a distorted path in each row."""
    table = open_table(source)
    path_columns = _resolve_path_columns(table, columns)
    directory = table.paths[0].parent if table.paths else Path()
    references, distorted = (_read_cells(table, column) for column in path_columns)
    offset_column = table.find_column("offset")
    offsets = table.read_numbers(offset_column).tolist() if offset_column else [None] * len(table)
    sizes = _read_sizes(table)
    pixel_formats = _read_cells(table, "pix_fmt", "pixel_format")
    frame_rates = _read_cells(table, "fps")
    pairs = [
        ClipPair(
            location=f"{table.source}, row {table.rows[index]}",
            reference=_locate_file(references[index], directory),
            distorted=_locate_file(distorted[index], directory),
            offset=None if pd.isna(offsets[index]) else offsets[index],
            size=sizes[index],
            pixel_format=pixel_formats[index],
            fps=frame_rates[index],
        )
        for index in range(len(table))
    ]
    return PairList(pairs, _build_output_columns(table, path_columns), table)


def _resolve_path_columns(table: Table, columns: str | Sequence[str] | None) -> list[str]:
    if columns:
        path_columns = [table.resolve_column(name) for name in parse_name_list(columns)]
    else:
        roles = (_REFERENCE_FILE, _DISTORTED_FILE)
        path_columns = [column for role in roles for column in find_columns_by_role(table, role)[:1]]
    if len(path_columns) != 2 or path_columns[0] == path_columns[1]:
        raise InputError(
            t"{table.source}: name the two columns of paths, as in {Option('columns', ['reference', 'distorted'])}. "
            t"The columns are {format_list(map(repr, table.columns), max_items=_MAX_LISTED_COLUMNS)}."
        )
    return path_columns


def _read_cells(table: Table, *names: str) -> list[str]:
    """Read the first of the columns `names` that exists. Empty cells, or all cells without such a column, are ""."""
    for name in names:
        if column := table.find_column(name):
            return table.read_text(column).fillna("").tolist()
    return [""] * len(table)


def _read_sizes(table: Table) -> list[str]:
    if table.find_column("width") and table.find_column("height"):
        sides = zip(_read_cells(table, "width"), _read_cells(table, "height"), strict=True)
        return [f"{width}x{height}" if width and height else "" for width, height in sides]
    # A size without an x is a number of bytes.
    return [size if "x" in size else "" for size in _read_cells(table, "resolution", "size")]


def _locate_file(name: str, table_directory: Path) -> Path | None:
    """Look for a file beside the table, then in the working directory, then with Windows separators converted."""
    if not name:
        return None
    candidates = [table_directory / name, Path(name), table_directory / name.replace("\\", "/")]
    return next(filter(os.path.exists, candidates), candidates[0])


def _build_output_columns(table: Table, path_columns: Sequence[str]) -> pd.DataFrame:
    """Put ``stimulus`` and ``content`` before the table's columns. They default to the short file names."""
    table_columns = table.to_frame(as_typed=[*find_key_columns(table), *path_columns])
    keys = {}
    for role, path_column in ((STIMULUS, path_columns[1]), (CONTENT, path_columns[0])):
        labels = pd.Series(shorten_paths(_read_cells(table, path_column)))
        key_columns = [column for column in find_columns_by_role(table, role) if column not in path_columns]
        if key_columns:
            labels = table_columns[key_columns[0]].fillna(labels)
            if normalize_name(key_columns[0]) == role.name:
                del table_columns[key_columns[0]]
        keys[role.name] = labels
    return pd.concat([pd.DataFrame(keys), table_columns], axis=1)
