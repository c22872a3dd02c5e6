"""The parts that several reports share."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from qoelab.core.content import Content, TableSpec
from qoelab.core.formatting import format_list, format_number
from qoelab.core.render.charts import plot_series
from qoelab.sem._algorithms.study import Item
from qoelab.sem._readers.questionnaire import InputColumns

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: More lines in one figure cannot be told apart by colour.
MAX_SERIES_COUNT = 9

_MAX_LISTED_ITEM_COUNT = 4
_MAX_LISTED_SCALE_COUNT = 4


def add_input_columns(content: Content, columns: InputColumns) -> Content:
    """State the columns and scales that a result is based on: in the conclusion, in a table and in the JSON."""
    items = pd.DataFrame([(item.name, _format_scale(item)) for item in columns.items], columns=["item", "scale"])
    covariates = list(dict.fromkeys(covariate.column for covariate in columns.covariates))
    roles = {"subject": columns.subject, "condition": columns.condition, "group": columns.group}
    descriptions = [f"items {_describe_items(columns.items)}"]
    if covariates:
        descriptions.append(f"covariates {format_list(covariates)}")
    descriptions += [f"{role} {column!r}" for role, column in roles.items() if column is not None]
    return replace(
        content,
        conclusion=[*content.conclusion, f"Columns used: {'; '.join(descriptions)}."],
        tables=[*content.tables, TableSpec("items", "Items", items, in_terminal=False)],
        data={**content.data, **roles, "covariates": covariates},
    )


def create_condition_chart(table: pd.DataFrame, series: str, value: str, label: str) -> Callable[[Axes], object]:
    """Create a function that plots the column `value` against the condition, with a line for each `series`."""
    return partial(plot_series, table=table, x="condition", series=series, value=value, label=label)


def _format_scale(item: Item) -> str:
    return " < ".join(item.words) or _format_range(item)


def _format_range(item: Item) -> str:
    return f"{format_number(item.values[0])} to {format_number(item.values[-1])}" if item.values else "continuous"


def _describe_items(items: tuple[Item, ...]) -> str:
    names_by_range: dict[str, list[str]] = {}
    for item in items:
        names_by_range.setdefault(_format_range(item), []).append(item.name)
    descriptions = [
        f"{format_list(names, max_items=_MAX_LISTED_ITEM_COUNT)} ({scale})" for scale, names in names_by_range.items()
    ]
    if len(descriptions) > _MAX_LISTED_SCALE_COUNT:
        descriptions[_MAX_LISTED_SCALE_COUNT:] = ["others in the table of items"]
    return ", ".join(descriptions)
