"""Write docs/commands.md, the command reference, from the help text of every command. `make docs` runs this."""

import io
from pathlib import Path

from rich.console import Console

from qoelab.cli import app, iterate_commands


def render_command_reference():
    sections = ["# Commands\n"]
    for words in iterate_commands():
        buffer = io.StringIO()
        app.help_print(words, console=Console(file=buffer, width=100))
        sections.append(f"## qoe {' '.join(words)}\n\n```text\n{buffer.getvalue().strip()}\n```\n")
    return "\n".join(sections)


if __name__ == "__main__":
    (Path(__file__).parents[1] / "docs/commands.md").write_text(render_command_reference(), encoding="utf-8")
