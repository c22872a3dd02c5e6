"""The nodes that convert the inputs of a graph to a feature matrix, as `read_feature_matrix` does for a table."""

import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from qoelab.core.identifiers import normalize_label
from qoelab.core.tables.table import NEGATIVE_SENTINELS
from qoelab.predict._algorithms.features import MAX_MAGNITUDE, UNKNOWN_LEVEL, Feature
from qoelab.predict._algorithms.fitted_model import FittedModel
from qoelab.predict._algorithms.learners.bayes_network import BayesNetwork
from qoelab.predict._storage.graph import Tensor

#: What `str.strip` removes. No white space character lies beyond U+3000.
_PADDING = "[" + "".join(filter(str.isspace, map(chr, range(0x3001)))) + "]*"
#: A string tensor has no null, and onnxruntime converts Python's None, NaN and pandas' NA to these words.
_MISSING_PATTERN = f"{_PADDING}|None|nan|<NA>"
#: For each suffix that `normalize_label` may remove, an example and its pattern.
_SUFFIX_PATTERNS = {"": "", ".": r"\.", ".0": "[.,]0+"}
_FULL_WIDTH_FORMS = {code: code + 0xFEE0 for code in range(ord("!"), ord("~") + 1)}
_METACHARACTER = re.compile(r"[\\.+*?()|\[\]{}^$]")
#: RE2, the engine that ONNX specifies, limits the size of a compiled pattern.
_MAX_PATTERN_LABEL_COUNT = 100


def build_feature_matrix(model: FittedModel, inputs: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Build the feature matrix, and a column that flags the rows for which `score` raises an error."""
    graph = inputs[0].graph
    columns = [
        _build_level_indices(feature, _find_distinct_levels(model, index), values) if feature.levels else values
        for index, (feature, values) in enumerate(zip(model.features, inputs, strict=True))
    ]
    X = graph.concatenate_tensors([column.insert_axis(1) for column in columns])

    is_sentinel = X.insert_axis(2).apply_operator("Equal", NEGATIVE_SENTINELS).any(2, keepdims=False)
    is_nonnegative_feature = graph.convert_operand([feature.low >= 0 for feature in model.features])
    is_invalid = (abs(X) > MAX_MAGNITUDE) | (is_sentinel & is_nonnegative_feature)
    return is_invalid.select_elements(0, X), is_invalid.any(1)


def _find_distinct_levels(model: FittedModel, source: int) -> set[int]:
    """Find the levels of feature `source` that the model distinguishes. All others share one effect."""
    levels: set[int] = set()
    for column in model.predictor.encoder.columns:
        if column.source == source and column.level is not None:
            levels.update([column.level, *column.known])
    for member in model.predictor.members:
        if isinstance(member, BayesNetwork):
            levels.update(map(int, member.inputs[source].knots))
    return levels


def _build_level_indices(feature: Feature, distinct_levels: set[int], labels: Tensor) -> Tensor:
    graph = labels.graph
    # Each distinct label is matched once. The extra label keeps the tensor from being empty.
    padded_labels = graph.concatenate_tensors([np.array([""], dtype=object), labels], axis=0)
    distinct_labels, _, label_indices = graph.add_multi_output_node("Unique", 3, padded_labels, sorted=0)
    is_missing = graph.add_node("RegexFullMatch", distinct_labels, pattern=_MISSING_PATTERN)
    level_indices = is_missing.select_elements(np.nan, UNKNOWN_LEVEL)
    for level, pattern in _iterate_level_patterns(feature, distinct_levels):
        level_indices = graph.add_node("RegexFullMatch", distinct_labels, pattern=pattern).select_elements(
            level, level_indices
        )
    return level_indices.take(graph.add_node("Slice", label_indices, [1], [np.iinfo(np.int64).max]), axis=0)


def _iterate_level_patterns(feature: Feature, distinct_levels: set[int]) -> Iterator[tuple[int, str]]:
    """Yield a level with the pattern of its labels. Levels that share an effect share patterns and an index."""
    levels = [level for level, label in enumerate(feature.levels) if normalize_label(label)]
    labels = [[label, *aliases] for label, aliases in zip(feature.levels, feature.level_aliases, strict=True)]
    shared_levels = [level for level in levels if level not in distinct_levels]
    for batch in itertools.batched(shared_levels, _MAX_PATTERN_LABEL_COUNT, strict=False):
        yield batch[0], _build_pattern(label for level in batch for label in labels[level])
    for level in sorted(distinct_levels.intersection(levels)):
        yield level, _build_pattern(labels[level])


def _build_pattern(labels: Iterable[str]) -> str:
    """Build a pattern for the spellings that `normalize_label` equates with one of `labels`."""
    return f"(?i){_PADDING}(?:{'|'.join(map(_build_label_pattern, labels))}){_PADDING}"


def _build_label_pattern(label: str) -> str:
    key = normalize_label(label)
    forms = [key, key.translate(_FULL_WIDTH_FORMS), key.replace("ss", "ß"), label, label.removesuffix(".")]
    forms += [unicodedata.normalize(form, text) for form in ("NFC", "NFD") for text in (key, label)]
    alternatives = []
    for form in dict.fromkeys(forms):
        suffixes = [pattern for suffix, pattern in _SUFFIX_PATTERNS.items() if normalize_label(form + suffix) == key]
        if suffixes:
            # re.escape also escapes characters that RE2 does not allow after a backslash.
            alternatives.append(_METACHARACTER.sub(r"\\\g<0>", form) + f"(?:{'|'.join(suffixes)})")
    return "|".join(alternatives)
