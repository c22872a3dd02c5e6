"""Declarative definitions of the export formats of other tools, applied by the one table reader."""

from qoelab.core.tables.formats.definition import Preamble, RowFilter, TableFormat

__all__ = ["Preamble", "RowFilter", "TableFormat"]
