"""Lines of text with one sample each, as a live source prints them."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence

from qoelab.core.tables.numbers import is_missing, parse_number

#: In order of precedence: a line with tabs or semicolons may also have decimal commas.
_SEPARATORS = "\t;,"
_COMMENT_PREFIXES = ("#", "%")
_CELL_PADDING = ' "'


def iterate_data_lines(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Yield the number and the text of each line that is neither empty nor a comment."""
    for line_number, raw_line in enumerate(lines, start=1):
        line = raw_line.lstrip("\ufeff").rstrip("\r\n")
        if line.strip(f" {_SEPARATORS}") and not line.startswith(_COMMENT_PREFIXES):
            yield line_number, line


class SampleLineParser:
    """A parser for lines with the separator of `first_line`, or white space if it has none."""

    def __init__(self, first_line: str) -> None:
        self._separator = next((separator for separator in _SEPARATORS if separator in first_line), None)

    def parse_header(self, line: str) -> list[str] | None:
        """Return the channel names in `line`, or None if it is a sample."""
        cells = [cell.strip(_CELL_PADDING) for cell in self._split_cells(line)]
        has_name = any(re.search("[a-z]", cell, re.IGNORECASE) and not is_missing(cell) for cell in cells)
        if not has_name or any(map(parse_number, cells)):
            return None
        return [cell or "unnamed" for cell in cells]

    def parse_sample(self, line: str, used_columns: Sequence[int], column_count: int) -> list[float] | None:
        """Return the values of `line`, with NaN outside `used_columns`, or None if the line is damaged."""
        cells = self._split_cells(line)
        if len(cells) != column_count:
            return None
        sample = [math.nan] * column_count
        for column in used_columns:
            try:
                sample[column] = float(cells[column].strip(_CELL_PADDING))
            except ValueError:
                if not is_missing(cells[column].strip()):
                    return None
        return sample

    def _split_cells(self, line: str) -> list[str]:
        dotted_line = line if self._separator == "," else line.replace(",", ".")
        return dotted_line.split(self._separator)
