"""Terminal output."""

import io

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from qoelab.core.content import Content, Document, TableSpec
from qoelab.core.formatting import sanitize_text
from qoelab.core.render.cells import format_rows, is_numeric

_MAX_TABLE_ROWS = 25
_MAX_TEXT_WIDTH = 110


def print_content(content: Content, console: Console) -> None:
    """Print the conclusion, the headlines and the tables that are marked `in_terminal`."""
    width = min(console.width, _MAX_TEXT_WIDTH)
    console.print(_create_literal_text(content.title, "bold"), width=width)
    for paragraph in content.conclusion:
        console.print(Text("\n") + _create_literal_text(paragraph), width=width)
    if content.headlines:
        grid = Table.grid(padding=(0, 2))
        for headline in content.headlines:
            grid.add_row(
                _create_literal_text(headline.label),
                _create_literal_text(headline.value, "bold"),
                _create_literal_text(headline.detail, "dim"),
            )
        console.print()
        console.print(grid)
    for table in content.tables:
        if table.in_terminal and len(table.frame):
            _print_table(table, console)


def render_text(document: Document) -> str:
    """Render the output of `print_content` and the notes as plain text."""
    buffer = io.StringIO()
    console = Console(file=buffer, width=_MAX_TEXT_WIDTH, force_jupyter=False, force_terminal=False)
    print_content(document.content, console)
    lines = [line.rstrip() for line in buffer.getvalue().splitlines()]
    lines += [f"\nNote: {sanitize_text(note)}" for note in document.notes]
    return "\n".join(lines)


def _print_table(table: TableSpec, console: Console) -> None:
    frame = table.display_frame.head(_MAX_TABLE_ROWS)
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name, column in frame.items():
        grid.add_column(_create_literal_text(name), justify="right" if is_numeric(column) else "left", overflow="fold")
    for row in format_rows(frame, table.decimal_places):
        grid.add_row(*map(_create_literal_text, row))
    console.print(Text("\n") + _create_literal_text(table.title, "bold"))
    console.print(grid)
    if len(table.frame) > _MAX_TABLE_ROWS:
        footer = f"The first {_MAX_TABLE_ROWS} of {len(table.frame):,} rows; the JSON output has them all."
        console.print(_create_literal_text(footer, "dim"))


def _create_literal_text(value: object, style: str = "") -> Text:
    """Wrap `value` so that rich does not interpret markup in it."""
    return Text(sanitize_text(str(value)), style=style)
