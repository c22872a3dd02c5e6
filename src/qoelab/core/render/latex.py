"""LaTeX output, in the booktabs style. Tables are laid out for a two-column page, such as that of IEEEtran."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched

import pandas as pd

from qoelab.core.content import TableSpec
from qoelab.core.formatting import sanitize_text, wrap_text
from qoelab.core.render.cells import format_rows, is_numeric
from qoelab.core.render.headings import format_column_name

#: The number of rows of one table that are typeset.
MAX_LATEX_ROWS = 2000

# The page, in points. IEEEtran's column has 252 and its text 516; the rest is a margin for the estimated widths.
_COLUMN_WIDTH = 244
_TEXT_WIDTH = 500
_CELL_PADDING = 8
_MAX_LINES_PER_FLOAT = 56
#: LaTeX holds few floats in its queue, so that is flushed after this many.
_MAX_QUEUED_FLOAT_COUNT = 12

# Upper bounds of the character widths at 8 points. Characters that are not listed have the width of a digit.
_DIGIT_WIDTH = 4.2
_CHARACTER_WIDTHS = {
    **dict.fromkeys(" .,:;()fijlrt", 3.0),
    **dict.fromkeys("ABCDEFGHKLNOPQRSTUVXYZmw%<>-+=&", 6.2),
    **dict.fromkeys("MW", 7.8),
}

_MIN_HEADING_LINE_LENGTH = 9
#: Text cells are wrapped at the first of these lengths with which the table fits the page.
_CELL_LINE_LENGTHS = (60, 40, 24)
_MAX_KEY_COLUMN_COUNT = 3
_MAX_KEY_WIDTH = 0.7 * _TEXT_WIDTH

#: A heading that starts with a symbol keeps its letter case.
_LEADING_SYMBOL = re.compile(r"(df|[a-z]|[^a-z]|[a-z]+[A-Z\d])(\b|(?<![a-z]))")

_MATH_SYMBOLS = {
    "\N{MINUS SIGN}": "-",
    "\N{LESS-THAN OR EQUAL TO}": r"\leq",
    "\N{GREATER-THAN OR EQUAL TO}": r"\geq",
    "\N{ALMOST EQUAL TO}": r"\approx",
    "\N{INFINITY}": r"\infty",
    "\N{LEFT RIGHT ARROW}": r"\leftrightarrow",
    # Omicron, and the capitals that look like Latin ones, have no command.
    **{letter: "\\" + unicodedata.name(letter).split()[-1].lower() for letter in "αβγδεζηθικμνξπρστυφχψω"},
    **{letter: "\\" + unicodedata.name(letter).split()[-1].title() for letter in "ΓΔΘΞΠΣΦΨΩ"},
    "\N{GREEK SMALL LETTER LAMDA}": r"\lambda",
}
_ESCAPES = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        **{character: "{" + character + "}" for character in "[]*"},  # after a line break they would be its options
        **{character: f"${command}$" for character, command in _MATH_SYMBOLS.items()},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


@dataclass(frozen=True)
class _Column:
    """A typeset column. Its heading and each of its cells are lists of lines."""

    alignment: str
    heading: list[str]
    cells: list[list[str]]
    width: float
    is_label: bool


def render_tabular(frame: pd.DataFrame) -> str:
    """Render `frame` as a ``tabular`` environment, under its own column names."""
    alignments = ["r" if is_numeric(column) else "l" for _, column in frame.items()]
    rows = [map(_escape_text, row) for row in format_rows(frame, {})]
    return _join_tabular(alignments, map(_escape_text, frame.columns), rows)


def render_latex_table(table: TableSpec, result_title: str) -> str:
    """Render `table` as floats with a caption and a label.

    A table spans the page if it is too wide for a column. It continues in further floats, under the same number, if it
    is too long or too wide for the page.
    """
    frame = table.display_frame.head(MAX_LATEX_ROWS)
    columns = _build_columns(frame, table.decimal_places)
    if not columns:
        return "% This table is empty.\n"
    title = _escape_text(_format_title(table.title, result_title))
    label = "-".join(re.findall(r"[a-z\d]+", f"{result_title.partition(':')[0]} {table.key}".lower()))
    truncation = f"The first {len(frame):,} of {len(table.frame):,} rows." if len(frame) < len(table.frame) else ""
    description = _escape_text(f"{table.caption} {truncation}".strip())

    floats: list[str] = []
    for column_group in _split_columns(columns):
        for row_indices in _split_rows(column_group):
            if floats:
                caption = rf"\addtocounter{{table}}{{-1}}\caption[]{{{title} (continued)}}"
            else:
                caption = rf"\caption{{{title}}}\label{{tab:{label}}}"
            floats.append(_render_float(column_group, row_indices, caption, "" if floats else description))
    return "\\clearpage\n".join("".join(batch) for batch in batched(floats, _MAX_QUEUED_FLOAT_COUNT, strict=False))


def _format_title(table_title: str, result_title: str) -> str:
    """Name the analysis too, since a title such as "Scores" is no caption outside its report."""
    return table_title if result_title in table_title else f"{result_title}. {table_title}"


def _format_heading(name: str) -> str:
    """Convert a column name such as ``ci_low`` to a heading such as ``CI low``."""
    heading = format_column_name(name)
    return heading if _LEADING_SYMBOL.match(heading) else heading[:1].upper() + heading[1:]


def _build_columns(frame: pd.DataFrame, decimal_places: Mapping[str, int]) -> list[_Column]:
    rows = format_rows(frame, decimal_places)
    texts_by_column = [(values, [row[index] for row in rows]) for index, (_, values) in enumerate(frame.items())]
    for line_length in _CELL_LINE_LENGTHS:
        columns = [_build_column(values, texts, line_length) for values, texts in texts_by_column]
        if _sum_widths(columns) <= _TEXT_WIDTH:
            break
    return columns


def _build_column(values: pd.Series, texts: Sequence[str], line_length: int) -> _Column:
    if is_numeric(values):
        cells = [[re.sub(r"^-", "\N{MINUS SIGN}", text)] for text in texts]
    else:
        cells = [wrap_text(text, line_length) for text in texts]
    lines = {line for cell in cells for line in cell}
    heading_length = max([_MIN_HEADING_LINE_LENGTH, *map(len, lines)])
    heading = wrap_text(_format_heading(str(values.name)), heading_length)
    width = max(map(_estimate_width, [*lines, *heading])) + _CELL_PADDING
    return _Column("r" if is_numeric(values) else "l", heading, cells, width, is_label=values.dtype.kind not in "fb")


def _estimate_width(text: str) -> float:
    return sum(_CHARACTER_WIDTHS.get(character, _DIGIT_WIDTH) for character in text)


def _split_columns(columns: Sequence[_Column]) -> list[list[_Column]]:
    """Split `columns` into groups that fit the page. Each group repeats the leading columns that name the rows."""
    key_columns = [columns[0]]
    for column in columns[1:_MAX_KEY_COLUMN_COUNT]:
        if not column.is_label or _sum_widths([*key_columns, column]) > _MAX_KEY_WIDTH:
            break
        key_columns.append(column)
    groups = [list(key_columns)]
    for column in columns[len(key_columns) :]:
        if _sum_widths([*groups[-1], column]) > _TEXT_WIDTH:
            groups.append(list(key_columns))
        groups[-1].append(column)
    return groups


def _sum_widths(columns: Iterable[_Column]) -> float:
    return sum(column.width for column in columns)


def _split_rows(columns: Sequence[_Column]) -> list[list[int]]:
    """Split the row indices into groups that fit the height of the page."""
    groups: list[list[int]] = [[]]
    line_count = 0
    for row_index, cells in enumerate(zip(*(column.cells for column in columns), strict=True)):
        row_height = max(map(len, cells))
        if groups[-1] and line_count + row_height > _MAX_LINES_PER_FLOAT:
            groups.append([])
            line_count = 0
        groups[-1].append(row_index)
        line_count += row_height
    return groups


def _render_float(columns: Sequence[_Column], row_indices: Sequence[int], caption: str, description: str) -> str:
    environment = "table" if _sum_widths(columns) <= _COLUMN_WIDTH else "table*"
    headings = [_stack_lines(column.heading, column.alignment, "b") for column in columns]
    rows = [[_stack_lines(column.cells[index], column.alignment, "t") for column in columns] for index in row_indices]
    tabular = _join_tabular([column.alignment for column in columns], headings, rows)
    footnote = f"\\par\\smallskip {description}\\par\n" if description else ""
    return (
        f"\\begin{{{environment}}}[!tp]\n{caption}\n"
        f"\\centering\\footnotesize\\setlength{{\\tabcolsep}}{{{_CELL_PADDING // 2}pt}}\n"
        f"{tabular}{footnote}\\end{{{environment}}}\n"
    )


def _stack_lines(lines: Sequence[str], alignment: str, baseline: str) -> str:
    content = r"\\".join(map(_escape_text, lines))
    if len(lines) == 1:
        return content
    return rf"\begin{{tabular}}[{baseline}]{{@{{}}{alignment}@{{}}}}{content}\end{{tabular}}"


def _join_tabular(alignments: Sequence[str], headings: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    lines = [
        rf"\begin{{tabular}}{{{''.join(alignments)}}}",
        r"\toprule",
        _join_row(headings),
        r"\midrule",
        *map(_join_row, rows),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _join_row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _escape_text(text: object) -> str:
    return sanitize_text(str(text)).translate(_ESCAPES)
