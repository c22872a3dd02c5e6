"""Builds the fields that the results of all three designs share."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TypedDict

import numpy as np
import pandas as pd

from qoelab.core.result import Provenance
from qoelab.core.tables.table import Table
from qoelab.scaling import _notes
from qoelab.scaling._algorithms.diagnostics import ResidualDiagnostics, find_influential_trials, simulate_residuals
from qoelab.scaling._algorithms.estimation import ScaleEstimate
from qoelab.scaling._options import FitOptions, ResponseOptions

#: With fewer observers, a note explains why the intervals are wide.
_MIN_TYPICAL_OBSERVER_COUNT = 5


@dataclass(frozen=True, eq=False)
class LabeledScale:
    """An estimate with a row of `labels` for each value. `name` is empty unless a result can have several scales."""

    name: str
    labels: pd.DataFrame
    estimate: ScaleEstimate


class ScalingFields(TypedDict):
    """The fields of `Scaling` that do not depend on the design."""

    scale: pd.DataFrame
    fits: pd.DataFrame
    observers: pd.DataFrame
    dominating: pd.DataFrame
    options: FitOptions
    observer_count: int
    is_averaged: bool
    diagnostics: Mapping[str, ResidualDiagnostics]


def build_scaling_fields(scales: Sequence[LabeledScale], notes: list[str]) -> ScalingFields:
    """Tabulate `scales`, run the requested diagnostics, and append the notes about their estimation."""
    first_estimate = scales[0].estimate
    options = first_estimate.model.options
    observer_count = len(first_estimate.model.responses.subject_names)
    value_tables = []
    influential_tables = []
    fit_rows = []
    diagnostics = {}
    for scale in scales:
        influential_trials, values_without_influential = find_influential_trials(scale.estimate)
        influential_tables.append(influential_trials)
        value_table = _tabulate_values(scale)
        if values_without_influential is not None and not scale.estimate.is_averaged:
            value_table["without_dominating"] = values_without_influential
        value_tables.append(value_table)
        fit_row = _summarize_fit(scale)
        if options.diagnostics:
            diagnostics[scale.name] = simulate_residuals(scale.estimate)
            fit_row |= diagnostics[scale.name].summarize_runs_test()
        fit_rows.append(fit_row)
        notes += _collect_estimation_notes(scale)
    if 1 < observer_count < _MIN_TYPICAL_OBSERVER_COUNT:
        notes.append(_notes.note_few_observers(observer_count=observer_count))
    observer_tables = [_tabulate_observers(scale) for scale in scales if scale.estimate.observer_fits]
    return ScalingFields(
        scale=pd.concat(value_tables, ignore_index=True),
        fits=pd.DataFrame(fit_rows),
        observers=pd.concat(observer_tables, ignore_index=True) if observer_tables else pd.DataFrame(),
        dominating=pd.concat(influential_tables, ignore_index=True),
        options=options,
        observer_count=observer_count,
        is_averaged=first_estimate.is_averaged,
        diagnostics=diagnostics,
    )


def record_provenance(
    function: str, table: Table, response_options: ResponseOptions, fit_options: FitOptions, **arguments: object
) -> Provenance:
    """Record the call of `function` with its design-specific `arguments`, and the options that are not defaults."""
    defaults = asdict(FitOptions(estimator="likelihood"))
    changed_options = {name: value for name, value in asdict(fit_options).items() if value != defaults[name]}
    changed_options.pop("jobs", None)
    if fit_options.bootstrap or fit_options.diagnostics:
        changed_options["seed"] = fit_options.seed
    all_arguments = arguments | asdict(response_options) | changed_options
    return Provenance.from_call(f"scaling.{function}", table.source, table.paths, **all_arguments)


def _tabulate_values(scale: LabeledScale) -> pd.DataFrame:
    estimate = scale.estimate
    is_bias_reduced = estimate.pooled_fit.is_bias_reduced or estimate.is_averaged
    columns = estimate.summarize_values() | {"bias_reduced": np.full(len(scale.labels), is_bias_reduced)}
    return pd.concat([scale.labels, pd.DataFrame(columns, copy=False)], axis=1)


def _tabulate_observers(scale: LabeledScale) -> pd.DataFrame:
    model = scale.estimate.model
    fits = scale.estimate.observer_fits
    value_count = len(scale.labels)
    table = scale.labels.iloc[np.tile(np.arange(value_count), len(fits))].reset_index(drop=True)
    subject_names = [model.responses.subject_names[subject_id] for subject_id in fits]
    table.insert(0, "subject", np.repeat(subject_names, value_count))
    table["value"] = np.concatenate([model.expand_parameters(fit.beta) for fit in fits.values()])
    table["se"] = np.sqrt(np.concatenate([model.expand_parameters(fit.covariance.diagonal()) for fit in fits.values()]))
    return table


def _summarize_fit(scale: LabeledScale) -> dict[str, object]:
    estimate = scale.estimate
    fit = estimate.pooled_fit
    options = estimate.model.options
    row: dict[str, object] = {"content": scale.name} if scale.name else {}
    row["trials"] = fit.trial_count
    row["parameters"] = fit.parameter_count
    row["deviance"] = fit.deviance
    row["separated"] = bool(fit.is_separated)
    if options.lapse or estimate.model.uses_posterior:
        row["lapse"] = fit.lapse
    if options.position_bias:
        (standard_error,), (half_width,) = estimate.compute_errors(lambda covariance: covariance[-1, -1:])
        position_bias = estimate.beta[-1]
        row["position_bias"] = position_bias
        row["position_bias_se"] = standard_error
        row["position_bias_low"] = position_bias - half_width
        row["position_bias_high"] = position_bias + half_width
    if options.bootstrap:
        row["separated_replicates"] = estimate.separated_replicate_count
    return row


def _collect_estimation_notes(scale: LabeledScale) -> list[str]:
    estimate = scale.estimate
    model = estimate.model
    subject_names = model.responses.subject_names
    notes: list[str] = []
    if estimate.is_averaged:
        excluded_ids = [subject for subject in model.observer_subject_ids if subject not in estimate.observer_fits]
        if excluded_ids:
            notes.append(_notes.note_excluded_observers(subjects=[subject_names[subject] for subject in excluded_ids]))
    elif estimate.observer_covariance is None:
        if len(subject_names) > 1:
            notes.append(_notes.note_single_observer(scales=[scale.name]))
    elif not scale.name and not model.uses_posterior:  # the named scales of paired comparisons are always pooled
        notes.append(_notes.note_pooled_observers())
    if not estimate.pooled_fit.has_converged:
        notes.append(_notes.note_not_converged(scales=[scale.name]))
    if estimate.has_biased_bootstrap():
        notes.append(_notes.note_biased_bootstrap(scales=[scale.name]))
    if estimate.separated_replicate_count:
        notes.append(
            _notes.note_separated_replicates(
                scale=scale.name,
                separated_count=estimate.separated_replicate_count,
                replicate_count=model.options.bootstrap,
            )
        )
    return notes
