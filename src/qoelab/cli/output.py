"""The output options of every command: where a result is printed and written."""

import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Protocol, cast

from cyclopts import Group, Parameter

import qoelab
from qoelab.cli.flags import Invocation
from qoelab.cli.process import defer_numpy_tools
from qoelab.core.errors import InputError
from qoelab.core.formatting import sanitize_text
from qoelab.core.io.files import FilePath, check_output_directory, check_output_path, translate_write_errors
from qoelab.core.messages import format_message

if TYPE_CHECKING:
    from qoelab.core.result import Result

_OUTPUT_GROUP = Group("Output", sort_key=2)
_PIPED_OUTPUT_WIDTH = 120


class FailedResultError(Exception):
    """Raised after a result with `Result.has_failures` has been written, to exit with status 1."""


class _ModelResult(Protocol):
    def save(self, path: FilePath) -> None: ...


def print_stderr(message: str) -> None:
    """Print one sanitized line to standard error."""
    print(sanitize_text(message), file=sys.stderr)


@Parameter(name="*", group=_OUTPUT_GROUP)
@dataclass(frozen=True)
class OutputOptions:
    """Where a result is printed and written.

    Parameters
    ----------
    json
        Print one JSON object and nothing else.
    out
        Write the main table: .csv, .tsv, .xlsx, .parquet, .json or .tex.
    report
        Write a self-contained HTML report.
    figures
        Write every figure into this directory.
    figure_format
        The format of those figures.
    latex
        Write every table as LaTeX into this directory.
    """

    json: Annotated[bool, Parameter(show_default=False)] = False
    out: Path | None = None
    report: Path | None = None
    figures: Path | None = None
    figure_format: Literal["svg", "pdf", "png"] = "svg"
    latex: Path | None = None
    invocation: Annotated[object, Parameter(parse=False)] = None  # an Invocation, set by qoelab.cli.run

    def run_and_write[R: Result](
        self,
        compute_result: Callable[[], R],
        inputs: Iterable[str | Path | None],
        save: Path | None = None,
        tables: Mapping[str, Path] | None = None,
        quiet: bool = False,
    ) -> R:
        """Check every output path, then compute the result, write its files and print it.

        Parameters
        ----------
        inputs
            The input files, which no output may replace. None is ignored.
        save
            Where to save the result's model.
        tables
            Where to write tables other than the main one, by their key.
        quiet
            Print the result only as JSON, for a computation that prints as it runs.
        """
        tables = tables or {}
        input_paths = [Path("/dev/stdin" if source == "-" else source) for source in inputs if source]
        table_paths = [path for path in (self.out, *tables.values()) if path]
        self._check_paths(input_paths, save, table_paths)
        defer_numpy_tools()
        with self._open_execution_context():
            result = compute_result()

        invocation = cast("Invocation", self.invocation)
        origin = replace(result.origin, command=invocation.command_line, format_option=invocation.format_flag)
        result = replace(result, origin=origin)
        self._write_files(result, save, tables)
        if self.json or not quiet:
            self._print_result(result)
        for note in result.notes:
            print_stderr(f"Note: {format_message(note, invocation.format_flag)}")
        written_paths = [str(path) for path in (save, *table_paths, self.report, self.figures, self.latex) if path]
        if written_paths:
            print_stderr(f"Wrote {', '.join(dict.fromkeys(written_paths))}")
        if result.has_failures:
            raise FailedResultError
        return result

    def _open_execution_context(self) -> AbstractContextManager[None]:
        return nullcontext()

    def _check_paths(self, input_paths: list[Path], model_path: Path | None, table_paths: list[Path]) -> None:
        files = [path for path in (model_path, *table_paths, self.report) if path]
        directories = [path for path in (self.figures, self.latex) if path]
        for index, path in enumerate(files):
            check_output_path(path, input_paths)
            if path.resolve() in [other.resolve() for other in files[:index] + directories]:
                raise InputError(f"{path} is named for two outputs. Give each its own name.")
        if model_path and model_path.suffix.lower() != ".qoe" and model_path.exists() and model_path.stat().st_size:
            raise InputError(
                f"{model_path} exists and would be overwritten by a model. Give --save a name that ends in .qoe."
            )
        for directory in directories:
            check_output_directory(directory)
        if table_paths:
            from qoelab.core.tables.write import get_table_format

            for path in table_paths:
                get_table_format(path)
        if self.report:
            from qoelab.core.result import check_report_name

            check_report_name(self.report)

    def _write_files(self, result: Result, model_path: Path | None, tables: Mapping[str, Path]) -> None:
        if model_path:
            cast("_ModelResult", result).save(model_path)
        if self.out:
            result.save_table(self.out)
        for key, path in tables.items():
            result.save_table(path, key)
        if self.report:
            result.save_report(self.report)
        if self.figures:
            result.save_figures(self.figures, self.figure_format)
        if self.latex:
            result.save_latex(self.latex)

    def _print_result(self, result: Result) -> None:
        if self.json:
            json_bytes = result.to_json().encode()
            with translate_write_errors("Standard output"):
                sys.stdout.buffer.write(json_bytes + b"\n")
                sys.stdout.flush()
            return
        from rich.console import Console

        from qoelab.core.render.terminal import print_content

        content = result.build_document().content
        with translate_write_errors("Standard output"):
            print_content(content, Console(width=None if sys.stdout.isatty() else _PIPED_OUTPUT_WIDTH))
            sys.stdout.flush()


@Parameter(name="*", group=_OUTPUT_GROUP)
@dataclass(frozen=True)
class ClusterOutputOptions(OutputOptions):
    """The output options of a command that can run on a cluster."""

    cluster: Annotated[
        str | None,
        Parameter(group="Parameters", help="Run on the dask scheduler at this address, as in tcp://10.0.0.5:8786."),
    ] = None

    def _open_execution_context(self) -> AbstractContextManager[None]:
        return nullcontext() if self.cluster is None else qoelab.cluster(self.cluster)
