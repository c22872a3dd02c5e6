"""Infers the dialect of delimited text from its first lines."""

import contextlib
import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator

from qoelab.core.tables.numbers import parse_number
from qoelab.core.tables.parsers.layout import SAMPLE_ROWS

#: On a tie the earlier one wins, since it is less likely to occur inside a value.
_SEPARATORS = "\t;|,"
#: A quoted field under any of the separators.
_QUOTED_FIELD = re.compile(r'"(?<![^\t;|, \r\n]")(?:[^"]++|"")*+"(?![^\t;|, \r\n])')
#: Two unquoted fields that may be one number with a decimal comma, as in ``3,5`` and ``1.234,5``.
_SPLIT_NUMBER = re.compile(r",-?\d+(?:\.\d{3})*,\d+(?![\d.])")


def iterate_rows(text: str, separator: str, *, strict: bool = False) -> Iterator[list[str]]:
    """Iterate over the rows of `text`. With `strict`, malformed quotes raise `csv.Error`."""
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict)


def read_sample_rows(sample: str, separator: str, max_count: int = SAMPLE_ROWS) -> list[list[str]]:
    """Read the first rows of `sample`, up to any malformed one, which the full parse reports."""
    rows: list[list[str]] = []
    with contextlib.suppress(csv.Error):
        rows.extend(itertools.islice(iterate_rows(sample, separator), max_count))
    return rows


def infer_separator(sample: str) -> str:
    """Infer the separator that, outside quotes, gives the most rows one width."""
    unquoted_sample = _QUOTED_FIELD.sub('""', sample) if '"' in sample else sample
    head_lines = unquoted_sample.split("\n", SAMPLE_ROWS)[:SAMPLE_ROWS]
    head = "\n".join(head_lines)
    unquoted_lines = head.splitlines()[:SAMPLE_ROWS]
    lines = [line for line in unquoted_lines if line.strip()]

    def score_separator(separator: str) -> tuple[int, int]:
        if separator not in head:
            return 0, 0
        width_counts = Counter(count for line in unquoted_lines if (count := line.count(separator)))
        return max(width_counts.values(), default=0), width_counts.total()

    scores = {separator: score_separator(separator) for separator in _SEPARATORS}
    separator = max(scores, key=scores.__getitem__)
    if separator == "," and _is_decimal_comma_column(lines):
        return ";"
    if 2 * scores[separator][0] < len(lines) and _is_space_separated(sample, lines):
        return " "
    return separator


def _is_decimal_comma_column(lines: list[str]) -> bool:
    return len(lines) > 1 and "," not in lines[0] and all(parse_number(line.strip()) for line in lines[1:])


def _is_space_separated(sample: str, lines: list[str]) -> bool:
    """Return whether spaces give all `lines` one width, apart from a quoted header that R writes one cell short."""
    width_counts = Counter(len(row) for row in read_sample_rows(sample, " ") if len(row) > 1)
    required_count = max(2, len(lines) - lines[0].lstrip().startswith('"'))
    return max(width_counts.values(), default=0) >= required_count


def lacks_corner_cell(sample: str, separator: str) -> bool:
    """Return whether the header is one cell short of every row, as R writes a table with row names."""
    header, *body = read_sample_rows(sample, separator) or [[]]
    rows = [row for row in body if row]
    if len(header) < 2 or {len(row) for row in rows} != {len(header) + 1}:
        return False
    if separator == "," and not _is_r_csv(sample):
        return False
    has_unique_row_names = len({row[0] for row in rows}) == len(rows)
    return has_unique_row_names and all(row[-1] for row in rows)


def _is_r_csv(sample: str) -> bool:
    """Return whether `sample` quotes column and row names, and a decimal comma cannot explain each row's extra cell."""
    header, *lines = _QUOTED_FIELD.sub('""', sample).strip().splitlines()[:SAMPLE_ROWS]
    rows = list(filter(None, lines))
    if set(header.split(",")) != {'""'} or not all(row.startswith('"",') for row in rows):
        return False
    return not all(map(_SPLIT_NUMBER.search, rows))
