"""The base class of all results, and the registry that connects each result type to its report."""

import importlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from qoelab.core.content import Content, Document, Plot, TableSpec
from qoelab.core.errors import InputError
from qoelab.core.io.files import FilePath, create_directory, write_atomically, write_text
from qoelab.core.messages import OptionFormatter, format_keyword, format_message
from qoelab.core.notes import merge_notes
from qoelab.core.validation import resolve_choice

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CONTENT_BUILDERS: dict[type, Callable[..., Content]] = {}


@dataclass(frozen=True)
class Provenance:
    """What is needed to reproduce a result."""

    command: str = ""
    seed: int | None = None
    inputs: tuple[Path, ...] = ()
    format_option: OptionFormatter = format_keyword  #: the syntax of the interface that made the call

    @classmethod
    def from_call(cls, function: str, source: object, inputs: tuple[Path, ...], /, **arguments: object) -> Provenance:
        """Record a call of ``qoelab.<function>`` on `source`. Keyword `arguments` that are None are omitted."""
        keywords = [f"{name}={_format_argument(value)}" for name, value in arguments.items() if value is not None]
        command = f"qoelab.{function}({', '.join([repr(source), *keywords])})"
        seed: Any = arguments.get("seed")
        return cls(command, seed, inputs)


def _format_argument(value: object) -> str:
    if isinstance(value, pd.DataFrame):
        return "<DataFrame>"
    if isinstance(value, Path):
        return repr(str(value))
    return repr(getattr(value, "source", None) or value)


def register_report[R: Result](result_type: type[R]) -> Callable[[Callable[[R], Content]], Callable[[R], Content]]:
    """Register the function that builds the `Content` of `result_type` and its subclasses.

    The function belongs in the `_report` module of the area that defines `result_type`, which is imported on demand.
    """

    def register(build_content: Callable[[R], Content]) -> Callable[[R], Content]:
        _CONTENT_BUILDERS[result_type] = build_content
        return build_content

    return register


def _find_content_builder(result_type: type) -> Callable[..., Content]:
    for base in result_type.__mro__:
        package, _, module = base.__module__.partition(".")
        area = module.partition(".")[0]
        if base not in _CONTENT_BUILDERS and package == "qoelab" and area != "core":
            importlib.import_module(f"qoelab.{area}._report")
        if base in _CONTENT_BUILDERS:
            return _CONTENT_BUILDERS[base]
    raise TypeError(f"No report is registered for {result_type.__name__}.")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result:
    """The base class of what every qoelab function returns. Print it, display it in a notebook, or save it.

    Attributes
    ----------
    notes : tuple of str
        What was excluded, assumed or found unreliable. Each also has a `code` and a dict of `values`.
    origin : Provenance
        The call or command, the seed and the input files.
    """

    notes: tuple[str, ...] = ()
    origin: Provenance = Provenance()

    def __post_init__(self) -> None:
        object.__setattr__(self, "notes", merge_notes(self.notes))

    @property
    def has_failures(self) -> bool:
        """Whether a gate failed or a batch has failed rows. The command then exits with status 1."""
        return False

    @property
    def conclusion(self) -> str:
        """The finding in plain words."""
        return " ".join(self.build_document().content.conclusion)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The tables by name, the main table first."""
        return {table.key: table.frame for table in self._collect_tables()}

    @property
    def figures(self) -> list[str]:
        """The figure names that `plot` accepts."""
        return [plot.key for plot in self._collect_plots()]

    def build_content(self) -> Content:
        """Build the conclusion, tables and figures with the function that `register_report` registered."""
        return _find_content_builder(type(self))(self)

    def build_document(self) -> Document:
        """Build the input of the renderers, with parameters spelled for the interface that made the call."""
        return _build_document(self, self.origin.format_option)

    def get_parts(self) -> Sequence[Result]:
        """Return the results that this one contains as chapters."""
        return ()

    def plot(self, name: str | None = None, ax: Axes | None = None) -> Axes:
        """Draw one of `figures`, by default the first, on `ax` or on new axes, and return the axes."""
        from qoelab.core.render.figures import draw_plot

        plots = {plot.key: plot for plot in self._collect_plots()}
        key = resolve_choice(name or next(iter(plots), ""), plots, "figure")
        return draw_plot(plots[key], ax)

    def to_json(self) -> str:
        """Serialize the result as one JSON object, with null for NaN and infinity."""
        from qoelab.core.render.data import build_json_object, serialize_json

        return serialize_json(build_json_object(self.build_document())).decode()

    def to_dict(self) -> dict[str, Any]:
        """Return the object of `to_json` as plain Python values."""
        import orjson

        json_object: dict[str, Any] = orjson.loads(self.to_json())
        return json_object

    def to_html(self) -> str:
        """Render the report as one page that loads no external resource."""
        from qoelab.core.render.html import render_html

        return render_html(self.build_document())

    def save_report(self, path: FilePath) -> None:
        """Write `to_html` to `path`, which must end in ``.html``."""
        check_report_name(path)
        write_text(path, self.to_html(), self.origin.inputs)

    def save_table(self, path: FilePath, name: str | None = None) -> None:
        """Write one of `tables`, by default the main table, in the format of the extension of `path`."""
        from qoelab.core.tables.write import write_table

        tables = self.tables
        key = resolve_choice(name or next(iter(tables)), tables, "table")
        write_table(tables[key], path, inputs=self.origin.inputs)

    def save_latex(self, folder: FilePath) -> list[Path]:
        """Write each table, as the report displays it, to ``folder/NAME.tex``, for the booktabs package."""
        from qoelab.core.render.latex import render_latex_table

        paths = []
        for prefix, content in _iterate_chapters(self.build_document()):
            for table in content.tables:
                path = create_directory(folder) / f"{prefix}{table.key}.tex"
                text = render_latex_table(replace(table, key=path.stem), content.title)
                write_text(path, text, self.origin.inputs)
                paths.append(path)
        return paths

    def save_figures(self, folder: FilePath, format: str = "svg") -> list[Path]:
        """Write each figure to ``folder/NAME.FORMAT``, where `format` is ``svg``, ``pdf`` or ``png``."""
        from qoelab.core.render.figures import FIGURE_FORMATS, render_plot

        file_format = resolve_choice(format, FIGURE_FORMATS, "figure format")
        paths = []
        for plot in self._collect_plots():
            path = create_directory(folder) / f"{plot.key}.{file_format}"
            with write_atomically(path, self.origin.inputs) as temporary_path:
                temporary_path.write_bytes(render_plot(plot, file_format))
            paths.append(path)
        return paths

    def __repr__(self) -> str:
        from qoelab.core.render.terminal import render_text

        return render_text(self.build_document())

    def _repr_html_(self) -> str:
        from qoelab.core.render.html import render_html

        return render_html(self.build_document(), is_page=False)

    def _collect_tables(self) -> list[TableSpec]:
        chapters = _iterate_chapters(self.build_document())
        return [replace(table, key=prefix + table.key) for prefix, content in chapters for table in content.tables]

    def _collect_plots(self) -> list[Plot]:
        chapters = _iterate_chapters(self.build_document())
        return [replace(plot, key=prefix + plot.key) for prefix, content in chapters for plot in content.plots]


def _build_document(result: Result, format_option: OptionFormatter) -> Document:
    def format_all(texts: Sequence[str]) -> list[str]:
        return [format_message(text, format_option) for text in texts]

    content = result.build_content()
    return Document(
        content=replace(content, conclusion=format_all(content.conclusion), method=format_all(content.method)),
        notes=format_all(result.notes),
        command=result.origin.command,
        seed=result.origin.seed,
        parts=[_build_document(part, format_option) for part in result.get_parts()],
    )


def _iterate_chapters(document: Document, key_prefix: str = "") -> Iterator[tuple[str, Content]]:
    """Yield the content of `document` and of its parts, each with the prefix that makes its keys unique."""
    yield key_prefix, document.content
    for number, part in enumerate(document.parts, start=1):
        yield from _iterate_chapters(part, f"{key_prefix}{number}_")


@dataclass(frozen=True, eq=False, repr=False)
class Report(Result):
    """Several results combined into one, with a chapter for each.

    Parameters
    ----------
    title : str
        The title of the report.
    parts : list of Result
        The chapters, in order.
    opening : list of str, optional
        Paragraphs that precede the first sentence of each part's conclusion.

    Examples
    --------
    >>> import qoelab
    >>> scores = qoelab.ratings.scores("examples/simulated_votes.csv")
    >>> qoelab.Report("Simulated study", [scores]).save_report("study.html")
    """

    title: str
    parts: Sequence[Result]
    opening: Sequence[str] = ()

    def get_parts(self) -> Sequence[Result]:
        return self.parts


@register_report(Report)
def _build_report_content(report: Report) -> Content:
    findings = [part.build_content().conclusion[0] for part in report.parts]
    return Content(report.title, [*report.opening, *findings])


def check_report_name(path: FilePath) -> None:
    """Raise `InputError` unless `path` has an extension that a browser opens."""
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: a report is a web page. Give it a name that ends in .html.")
