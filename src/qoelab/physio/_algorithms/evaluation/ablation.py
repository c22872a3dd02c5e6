"""The loss of macro-F1 when a model is trained without a subset of its inputs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from qoelab.core.errors import InputError
from qoelab.core.identifiers import parse_name_list
from qoelab.core.messages import Option
from qoelab.core.stats.inference import ALPHA, adjust_holm
from qoelab.core.validation import format_suggestion
from qoelab.physio._algorithms.electrodes import get_scalp_region, normalize_channel_name
from qoelab.physio._algorithms.evaluation.baselines import ModelEvaluation, compute_jackknife_scores
from qoelab.physio._algorithms.evaluation.cross_validation import CrossValidator, DataVariant
from qoelab.physio._algorithms.features.config import InputColumn
from qoelab.physio._options import Names

_SUBSET_KINDS = ("band", "electrode", "region", "signal", "set")


class InputSubset(NamedTuple):
    """The columns that one ablation removes."""

    kind: str
    name: str
    column_indices: frozenset[int]


def list_input_subsets(columns: Sequence[InputColumn], custom_sets: Mapping[str, Names]) -> list[InputSubset]:
    """List each band, electrode, region, signal and custom set whose removal leaves some of `columns`."""
    indices_by_key: dict[tuple[str, str], set[int]] = {}
    for index, column in enumerate(columns):
        for key in _iterate_subset_keys(column):
            indices_by_key.setdefault(key, set()).add(index)
    indices_by_name = {name: indices for (_, name), indices in indices_by_key.items()}
    for set_name, members in custom_sets.items():
        indices = _resolve_custom_set(set_name, members, indices_by_name)
        if not 0 < len(indices) < len(columns):
            raise InputError(t"{Option('sets')}: {set_name!r} must remove some inputs and leave others. Change it.")
        indices_by_key["set", set_name] = indices
    subsets = [InputSubset(kind, name, frozenset(indices)) for (kind, name), indices in indices_by_key.items()]
    proper_subsets = [subset for subset in subsets if len(subset.column_indices) < len(columns)]
    return sorted(proper_subsets, key=lambda subset: _SUBSET_KINDS.index(subset.kind))


def compute_ablation_losses(
    validator: CrossValidator,
    full_model: ModelEvaluation,
    subsets: Sequence[InputSubset],
    *,
    train_alone: bool,
    has_signal: bool,
) -> pd.DataFrame:
    """Retrain without each of `subsets`, and with `train_alone` also on each alone. Return a row for each subset."""
    all_columns = frozenset(range(validator.X.shape[2]))
    masks = [subset.column_indices for subset in subsets]
    if train_alone:
        masks += [all_columns - subset.column_indices for subset in subsets]
    predictions = validator.predict_out_of_fold([DataVariant(masked_columns=tuple(sorted(mask))) for mask in masks])
    scores = [compute_jackknife_scores(validator.task, probabilities.argmax(axis=1)) for probabilities in predictions]
    scores_without = scores[: len(subsets)]
    rows = [
        (validator.task.name, subset.kind, subset.name, ablated.f1, *full_model.scores.compare_f1(ablated))
        for subset, ablated in zip(subsets, scores_without, strict=True)
    ]
    losses = pd.DataFrame(rows, columns=["factor", "kind", "removed", "f1", "loss", "ci_low", "ci_high", "p"])
    if train_alone:
        estimates = [scores_alone.estimate_score("f1") for scores_alone in scores[len(subsets) :]]
        losses = losses.join(pd.DataFrame(estimates, columns=["alone", "alone_low", "alone_high"]))
    losses["p"] = losses.groupby("kind")["p"].transform(lambda p_values: adjust_holm(p_values.to_numpy()))
    losses["matters"] = (losses["p"] < ALPHA) & (losses["loss"] > 0) & has_signal
    return losses


def _iterate_subset_keys(column: InputColumn) -> Iterator[tuple[str, str]]:
    """Yield the kind and the name of each built-in subset that contains `column`."""
    if not column.band:
        yield "signal", column.channel
        yield "set", column.feature
        return
    yield "signal", "eeg"
    yield "band", column.band
    for electrode in column.sources:
        yield "electrode", electrode
        if region := get_scalp_region(electrode):
            yield "region", region


def _resolve_custom_set(set_name: str, members: Names, indices_by_name: Mapping[str, set[int]]) -> set[int]:
    indices_by_key = {normalize_channel_name(name): indices for name, indices in indices_by_name.items()}
    indices: set[int] = set()
    for member in parse_name_list(members):
        key = normalize_channel_name(member)
        if key not in indices_by_key:
            suggestion = format_suggestion(member, indices_by_name, "choices")
            raise InputError(t"{Option('sets')}: {set_name!r} has the unknown member {member!r}. {suggestion}")
        indices |= indices_by_key[key]
    return indices
