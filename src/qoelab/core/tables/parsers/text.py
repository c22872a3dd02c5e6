"""Parses a text file, in an export format whose content signature it has, or generically."""

import io
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from qoelab.core.io.files import decode_text, translate_read_errors
from qoelab.core.tables.formats.definition import HEAD_LENGTH, Preamble, TableFormat
from qoelab.core.tables.parsers.delimited import parse_delimited
from qoelab.core.tables.parsers.documents import convert_document, is_json_text, load_document
from qoelab.core.tables.parsers.frames import CORRUPT_FILE_ADVICE, from_frame
from qoelab.core.tables.parsers.layout import create_no_rows_error
from qoelab.core.tables.table import Table


def transcode_to_utf8(data: bytes, source: str, encoding: str | None) -> bytes:
    """Convert the content of a text file to UTF-8, which is what Arrow parses."""
    with translate_read_errors(source, "a table", CORRUPT_FILE_ADVICE):
        return decode_text(data, source, encoding).encode()


class TextContent:
    """The UTF-8 content of a text file, with the views of it that signatures and parsers need."""

    def __init__(self, data: bytes, source: str, suffix: str) -> None:
        self.data = data
        self.source = source
        self.head = data[:HEAD_LENGTH].decode(errors="ignore")
        self.is_json = is_json_text(suffix, self.head)

    @cached_property
    def document(self) -> object:
        """The parsed JSON."""
        return load_document(self.data.decode(), self.source)

    def parse_table(self, formats: Sequence[TableFormat]) -> tuple[Table, TableFormat | None]:
        """Parse the table, and return the first of `formats` that matched. Its declarations are not yet applied."""
        for table_format in formats:
            if self._matches_format(table_format):
                table = self._parse_in_format(table_format)
                if table_format.matches_columns(table):
                    return table, table_format
        return self._parse_generically(), None

    def _matches_format(self, table_format: TableFormat) -> bool:
        if not table_format.may_match_text(self.head, is_json=self.is_json):
            return False
        return table_format.matches_document is None or table_format.matches_document(self.document)

    def _parse_generically(self) -> Table:
        if self.is_json:
            return convert_document(self.document, self.source)
        return parse_delimited(self.data, self.source)

    def _parse_in_format(self, table_format: TableFormat) -> Table:
        preamble = None
        frame = None
        with translate_read_errors(self.source, f"an export of {table_format.name}", CORRUPT_FILE_ADVICE):
            if table_format.parse_preamble is not None:
                preamble = table_format.parse_preamble(self.head)
            elif table_format.parse_text is not None:
                frame = table_format.parse_text(self.data.decode(), self.source)
            elif table_format.parse_document is not None:
                frame = table_format.parse_document(self.document, self.source)
        if preamble is not None:
            return self._parse_below_preamble(preamble)
        if frame is not None:
            metadata = {str(key): value for key, value in frame.attrs.items()}
            return replace(from_frame(frame, self.source), metadata=metadata)
        return self._parse_generically()

    def _parse_below_preamble(self, preamble: Preamble) -> Table:
        head_lines = io.StringIO(self.head, newline="").readlines()
        body = self.data[len("".join(head_lines[: preamble.line_count]).encode()) :]
        if not body or body.isspace():
            raise create_no_rows_error(self.source)
        table = parse_delimited(
            body,
            self.source,
            separator=preamble.separator,
            titles=preamble.column_names,
            first_row_number=preamble.line_count + 1,
        )
        return replace(table, metadata=dict(preamble.metadata))
