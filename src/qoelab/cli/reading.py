"""The options that control how a command reads its tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Group, Parameter

from qoelab.core.errors import InputError
from qoelab.core.identifiers import parse_name_list

if TYPE_CHECKING:
    from qoelab.core.tables.formats import TableFormat
    from qoelab.core.tables.table import Table


@Parameter(name="*", group=Group("Reading the table", sort_key=1))
@dataclass(frozen=True)
class ReadOptions:
    """How to read a table.

    Parameters
    ----------
    join
        A second table, whose columns are added to the rows that match.
    on
        The columns that match rows, with commas between them; LEFT=RIGHT if their names differ.
    sheet
        The sheet of a workbook; by default the largest.
    decimal
        The decimal mark, when nothing in the table shows what 1,234 means.
    missing
        Missing-value codes of the answers or the target, with commas between them; COLUMN=CODE for one column.
    encoding
        Of a text file; detected by default.
    """

    join: Path | None = None
    on: str | None = None
    sheet: str | None = None
    decimal: Literal[".", ","] | None = None
    missing: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True, negative=())] = None
    encoding: str | None = None

    def parse_missing(self) -> list[str | dict[str, list[str]]]:
        """Convert ``--missing`` to the `missing` parameter of `open_table`."""
        return [item for text in self.missing or () for item in _parse_missing_flag(text)]

    def open(self, path: str, *, formats: Sequence[TableFormat] = ()) -> Table:
        """Open the table at `path`, and join the second table to it."""
        return self.open_all([path], formats=formats)

    def open_all(
        self, paths: Sequence[str | Path], *, file_column: str | None = None, formats: Sequence[TableFormat] = ()
    ) -> Table:
        """Open `paths` as one table, as `open_tables` does, and join the second table to it."""
        from qoelab.core.tables.concatenate import open_tables
        from qoelab.core.tables.join import open_joined
        from qoelab.core.tables.read import open_table

        table = open_tables(
            paths,
            file_column=file_column,
            sheet=self.sheet,
            decimal=self.decimal,
            encoding=self.encoding,
            formats=formats,
        )
        other_table = open_table(self.join, decimal=self.decimal, encoding=self.encoding) if self.join else None
        return open_table(open_joined(table, other_table, self.on), missing=self.parse_missing())


def _parse_missing_flag(text: str) -> list[str | dict[str, list[str]]]:
    """Parse ``99,age=-1,-9``: the codes after ``COLUMN=`` belong to that column."""
    bare_codes: list[str] = []
    codes_by_column: dict[str, list[str]] = {}
    current_codes = bare_codes
    for part in parse_name_list(text):
        column, equals_sign, code = (piece.strip() for piece in part.rpartition("="))
        if equals_sign:
            if not column or not code:
                raise InputError(f"--missing takes CODE or COLUMN=CODE, as in --missing age=99, not {text!r}.")
            current_codes = codes_by_column.setdefault(column, [])
        current_codes.append(code)
    return [*bare_codes, codes_by_column] if codes_by_column else [*bare_codes]
