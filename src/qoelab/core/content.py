"""The presentation of a result, independent of the output format. `qoelab.core.render` depends on this alone."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pandas as pd

from qoelab.core.identifiers import split_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FIGURE_SIZE_INCHES = (5.2, 3.7)
_FACET_SIZE_INCHES = (3.2, 2.4)
_MAX_KEY_NAME_LENGTH = 40


@dataclass(frozen=True)
class Headline:
    """A key figure, displayed directly after the conclusion."""

    label: str
    value: str
    detail: str = ""


@dataclass(frozen=True, eq=False)
class TableSpec:
    """A table of a result, and where it is displayed."""

    key: str  #: its name in JSON and in file names
    title: str
    frame: pd.DataFrame
    caption: str = ""
    headings: Mapping[str, str] | None = None  #: the displayed columns and their headings; by default all
    in_terminal: bool = True
    in_json: bool = True
    in_report: bool = True
    decimal_places: Mapping[str, int] = field(default_factory=dict)  #: by heading; by default three digits

    @property
    def display_frame(self) -> pd.DataFrame:
        """The displayed columns under their headings."""
        if self.headings is None:
            return self.frame
        columns = [name for name in self.headings if name in self.frame]
        return self.frame[columns].rename(columns=self.headings)


@dataclass(frozen=True)
class Plot:
    """A figure of a result. Consecutive facets with the same title share one panel and one caption."""

    key: str  #: its name in `Result.plot` and in file names
    title: str
    draw: Callable[[Axes], object]
    caption: str = ""
    size: tuple[float, float] = _FIGURE_SIZE_INCHES
    is_facet: bool = False

    @classmethod
    def create_facet(
        cls, key_prefix: str, number: int, name: str, title: str, draw: Callable[[Axes], object], caption: str
    ) -> Plot:
        """Create a facet for the user-supplied `name`, with a key that is safe as a file name."""
        safe_name = "_".join(split_name(name))[:_MAX_KEY_NAME_LENGTH]
        key = f"{key_prefix}_{number}_{safe_name}".rstrip("_")
        return cls(key, title, draw, caption, _FACET_SIZE_INCHES, is_facet=True)


@dataclass(frozen=True)
class Content:
    """Everything that is displayed for a result. The first of `tables` is the main table.

    A paragraph of `conclusion` or `method` that refers to a parameter is a `qoelab.core.messages.Message`.
    """

    title: str
    conclusion: Sequence[str]
    headlines: Sequence[Headline] = ()
    tables: Sequence[TableSpec] = ()
    plots: Sequence[Plot] = ()
    method: Sequence[str] = ()
    citations: Sequence[str] = ()
    data: Mapping[str, object] = field(default_factory=dict)  #: JSON members other than the tables


@dataclass(frozen=True)
class Document:
    """The `Content` of a result together with its notes, its provenance and the results that it contains."""

    content: Content
    notes: Sequence[str]
    command: str
    seed: int | None
    parts: Sequence[Document] = ()
