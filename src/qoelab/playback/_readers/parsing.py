"""What the parsers of all kinds of log share: their output, playback keys and descriptive columns."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

import numpy as np
import pyarrow as pa

from qoelab.core.arrays import IntArray
from qoelab.core.errors import InputError
from qoelab.core.identifiers import split_name
from qoelab.core.messages import Option
from qoelab.core.tables.table import Table
from qoelab.playback._algorithms.rows import AnyArray
from qoelab.playback._notes import NoteCounts
from qoelab.playback._readers.labels import get_codes, join_labels, read_labels
from qoelab.playback._readers.sources import ColumnTypes

type LogKind = Literal["segments", "events", "cmcd"]
type Trait = Literal[
    "fractional_times", "times_of_day", "playing_events", "starvation_keys", "http_status", "stalls", "no_stalls"
]
type ParsedColumns = dict[str, AnyArray | pa.Array]

#: Distinguishes the user's descriptive columns from the parsed ones.
DESCRIPTOR_PREFIX = "label:"

#: Columns with one of these words describe a playback even if they change within it, as on a handover.
_DESCRIPTIVE_WORDS = {"cell", "cdn", "device", "network", "rat", "site", "isp", "asn", "pop", "region", "operator"}
_MAX_SAMPLE_ROWS = 100_000


@dataclass
class Findings:
    """What the parsers observe besides the rows."""

    notes: list[str] = field(default_factory=list)
    counts: NoteCounts = field(default_factory=Counter)
    traits: set[Trait] = field(default_factory=set)  #: the properties that any file of the log has

    def update(self, other: Findings) -> None:
        """Add the findings of `other`."""
        self.notes += other.notes
        self.counts.update(other.counts)
        self.traits |= other.traits


class Parser(Protocol):
    """Converts the tables of one file to columns in the units of the algorithms."""

    kind: LogKind
    descriptors: list[str]
    stall_column: str

    def get_column_types(self) -> ColumnTypes:
        """Return the columns that `parse` reads."""

    def read_sessions(self, table: Table) -> pa.DictionaryArray:
        """Read the playback of each row."""

    def parse(self, table: Table) -> tuple[ParsedColumns, AnyArray | None]:
        """Return the columns, and the indices or mask of the rows to keep; None for all."""


def read_session_key(table: Table, columns: Sequence[str]) -> pa.DictionaryArray:
    """Read the labels of the `columns` that identify a playback. Letter case counts, since machines make them."""
    parts = [read_labels(table, column) for column in columns]
    for column, labels in zip(columns, parts, strict=True):
        if labels.null_count:
            location = table.format_cell_location(column, int(np.argmin(get_codes(labels))))
            raise InputError(
                t"{location}: the cell is empty, and every row needs one. Fill it in, or set {Option('session')} to "
                t"another column or to none."
            )
    return join_labels(parts)


def read_descriptors(table: Table, columns: Collection[str]) -> ParsedColumns:
    """Read those of the descriptive `columns` that `table` has."""
    return {DESCRIPTOR_PREFIX + column: read_labels(table, column) for column in columns if column in table.columns}


def find_varying_columns(sample: Table, session_codes: IntArray, columns: Sequence[str]) -> list[str]:
    """Find the `columns` that change within most playbacks, and so describe none."""
    rows = np.flatnonzero(session_codes >= 0)[:_MAX_SAMPLE_ROWS]
    varying = []
    for column in columns:
        if _DESCRIPTIVE_WORDS.isdisjoint(split_name(column)):
            cells = sample.cells[column].iloc[rows]
            playbacks = (cells.str.lower() if cells.dtype == "str" else cells).groupby(session_codes[rows])
            if playbacks.nunique()[playbacks.count() > 1].gt(1).mean() > 0.5:
                varying.append(column)
    return varying
