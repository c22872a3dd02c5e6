"""HTML output: a self-contained page, or a fragment for a notebook."""

import base64
import itertools
import platform
import re
from dataclasses import dataclass
from importlib.metadata import version

import jinja2

from qoelab._version import __version__
from qoelab.core.content import Content, Document, Plot, TableSpec
from qoelab.core.formatting import sanitize_text
from qoelab.core.render.cells import MAX_PAGE_ROWS, format_rows, is_numeric
from qoelab.core.render.figures import render_plot

_REPORTED_LIBRARIES = ("numpy", "scipy", "pandas", "numba", "scikit-learn", "matplotlib")


@dataclass(frozen=True)
class _Image:
    name: str
    url: str


@dataclass(frozen=True)
class _Panel:
    """One figure, or the facets that share the title and caption of `first_plot`."""

    first_plot: Plot
    images: list[_Image]


@dataclass(frozen=True)
class _Table:
    spec: TableSpec
    total_row_count: int
    headings: list[str]
    is_numeric: list[bool]
    rows: list[tuple[str, ...]]


@dataclass(frozen=True)
class _Chapter:
    content: Content
    notes: list[str]
    panels: list[_Panel]
    tables: list[_Table]


def render_html(document: Document, *, is_page: bool = True) -> str:
    """Render the conclusion, figures, tables, method, citations and provenance."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("qoelab.core.render", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=_finalize_value,
    )
    citations = {citation for chapter in (document, *document.parts) for citation in chapter.content.citations}
    versions = [f"qoelab {__version__}", f"Python {platform.python_version()}"]
    versions += [f"{library} {version(library)}" for library in _REPORTED_LIBRARIES]
    return environment.get_template("report.html").render(
        page=is_page,
        top=_build_chapter(document),
        parts=[_build_chapter(part) for part in document.parts],
        citations=sorted(citations),
        document=document,
        versions=", ".join(versions),
    )


def _finalize_value(value: object) -> object:
    """Sanitize text, and prevent a line break between a number and its per cent sign."""
    if not isinstance(value, str) or hasattr(value, "__html__"):
        return value
    return re.sub(r"(?<=\d) %", "\xa0%", sanitize_text(value))


def _build_chapter(document: Document) -> _Chapter:
    content = document.content
    panels = []
    for _, group in itertools.groupby(content.plots, lambda plot: plot.title if plot.is_facet else plot.key):
        plots = list(group)
        panels.append(_Panel(plots[0], [_build_image(plot) for plot in plots]))
    tables = [_build_table(table) for table in content.tables if table.in_report and len(table.frame)]
    return _Chapter(content, list(document.notes), panels, tables)


def _build_image(plot: Plot) -> _Image:
    encoded_svg = base64.b64encode(render_plot(plot, "svg")).decode()
    return _Image(plot.key, f"data:image/svg+xml;base64,{encoded_svg}")


def _build_table(spec: TableSpec) -> _Table:
    frame = spec.display_frame.head(MAX_PAGE_ROWS)
    return _Table(
        spec=spec,
        total_row_count=len(spec.frame),
        headings=list(frame.columns),
        is_numeric=[is_numeric(column) for _, column in frame.items()],
        rows=format_rows(frame, spec.decimal_places),
    )
