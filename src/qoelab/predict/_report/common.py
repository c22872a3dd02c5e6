"""Statements of the columns, the scale, the units and the folds that a result is based on."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from qoelab.core.formatting import format_count, format_list
from qoelab.core.tables.scales import format_scale
from qoelab.predict._algorithms.evaluation.grouping import count_groups
from qoelab.predict._algorithms.features import Feature

if TYPE_CHECKING:
    from qoelab.predict._readers.dataset import Dataset

_MAX_LISTED_FEATURE_COUNT = 50


def build_variable_data(target: str, features: Sequence[Feature], scale: tuple[float, float]) -> dict[str, object]:
    """Build the JSON members that state the target, the features, the scale and the units found in cells."""
    return {
        "target": target,
        "features": [feature.name for feature in features],
        "scale": scale,
        "units": {feature.name: feature.unit for feature in features if feature.unit},
    }


def format_variables(target: str, features: Sequence[Feature], scale: tuple[float, float]) -> str:
    """Format the content of `build_variable_data` as two sentences."""
    names = [f"{feature.name} (in {feature.unit})" if feature.unit else feature.name for feature in features]
    feature_list = format_list(names, max_items=_MAX_LISTED_FEATURE_COUNT)
    return f"Target: {target}, on the scale {format_scale(scale)}. Features used: {feature_list}."


def format_cross_validation(dataset: Dataset) -> str:
    """Describe the rows and how they were divided into folds."""
    fold_source = f" of the column {dataset.fold_column}" if dataset.fold_column else ""
    text = (
        f"Data: {format_count(len(dataset.table), 'row')} of {dataset.table.source}. The error is pooled over "
        f"{dataset.fold_count} folds{fold_source}, each predicted by a model that was trained without it."
    )
    grouping = dataset.grouping
    if grouping.kind == "none":
        return text
    subjects = {
        "column": f"rows of one {grouping.column}",
        "equal_features": "rows with equal or nearly equal features",
        "equal_rows": "equal rows",
    }
    groups = f"{subjects[grouping.kind]} ({format_count(count_groups(grouping.ids), 'group')})"
    if dataset.has_split_groups:
        return f"{text} The splits inside each fold keep together {groups}."
    return f"{text} These folds and every inner split keep together {groups}."
