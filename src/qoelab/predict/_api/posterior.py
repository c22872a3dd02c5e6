"""Queries of a Bayesian network: each row's posterior, and the inputs behind a poor outcome."""

from collections.abc import Mapping

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.messages import Option
from qoelab.core.result import Provenance
from qoelab.core.tables.missing import apply_missing_codes
from qoelab.core.tables.read import TableSource, open_table
from qoelab.core.tables.scales import format_scale
from qoelab.core.tables.table import Table
from qoelab.core.validation import check_seed, resolve_choice
from qoelab.predict import _notes
from qoelab.predict._algorithms import posterior
from qoelab.predict._algorithms.bands import resolve_bands
from qoelab.predict._algorithms.features import count_flagged_rows, find_extrapolated_cells
from qoelab.predict._algorithms.learners.bayes_network import BayesNetwork
from qoelab.predict._model import Model, ModelSource, format_model_source, resolve_model
from qoelab.predict._options import DEFAULT_LEVEL, DEFAULT_SEED, Bands, SettingValue, check_fraction
from qoelab.predict._readers.features import read_feature_matrix, read_numeric_column
from qoelab.predict._results import Diagnosis, Explanation

_MAX_SUB_SCORE_SD_COUNT = 6
_MIN_EFFECTIVE_ROW_COUNT = 20


def explain(
    model: ModelSource,
    table: TableSource,
    *,
    level: float = DEFAULT_LEVEL,
    bands: Bands | None = None,
    seed: int = DEFAULT_SEED,
) -> Explanation:
    """Compute each row's posterior, its probability of each satisfaction band, and the input that costs it most.

    Parameters
    ----------
    model : Model, Fit or path
        A ``bayes-net``.
    table : path, DataFrame or Table
        Any input or sub-score may be empty or have no column. An observed sub-score replaces its inputs.
    level : float, default 0.9
        The probability of the credible intervals.
    bands : dict, optional
        The names and lower limits of the bands; by default those of ITU-T G.107 on a five-point scale.
    seed : int, default 0
        The random seed.

    Returns
    -------
    Explanation
        A summary of each row's posterior, and the draws of the first rows.

    Examples
    --------
    >>> import pandas as pd
    >>> from qoelab import predict
    >>> fit = predict.fit(predict.simulate(contents=6), target="mos", features="vmaf,stall_s", model="bayes-net")
    >>> predict.explain(fit, pd.DataFrame({"vmaf": [90, 30], "stall_s": [8, 0]})).rows["costliest"].tolist()
    ['stall_s', 'vmaf']
    """
    check_seed(seed)
    check_fraction(level, "level")
    trained = resolve_model(model)
    network = _get_network(trained)
    band_limits = resolve_bands(trained.scale, bands)
    data = open_table(table)
    node_names = [*trained.feature_names, *network.names]
    if not any(data.find_column(name) for name in node_names):
        raise InputError(f"{data.source} has none of the network's nodes: {format_list(node_names, max_items=20)}.")
    data = apply_missing_codes(data, filter(None, map(data.find_column, (*network.names, trained.target))))
    notes = list(data.notes)
    X = read_feature_matrix(data, trained.features, allow_absent=True)
    sub_scores = _read_sub_scores(data, network, notes)
    if absent_features := [name for name in trained.feature_names if not data.find_column(name)]:
        notes.append(_notes.note_absent_features(features=absent_features))

    sampler = posterior.PredictiveSampler(network, trained.study.X, seed)
    costs = posterior.compute_node_costs(network, trained.study.X, X, sub_scores)
    rows = sampler.summarize_rows(X, sub_scores, trained.scale, level, band_limits)
    rows.insert(0, "row", data.rows)
    rows["costliest"] = np.where(costs.any(axis=1), np.array(node_names)[costs.argmax(axis=1)], "")
    rows["cost"] = costs.max(axis=1)
    rows["extrapolated"] = find_extrapolated_cells(trained.features, X, notes).any(axis=1)
    if target_column := data.find_column(trained.target):
        rows["actual"] = data.read_numbers(target_column)
    return Explanation(
        rows=rows,
        draws=sampler.tabulate_draws(X, sub_scores, data.rows.tolist()),
        model=trained,
        notes=tuple(notes),
        origin=Provenance.from_call(
            "predict.explain", format_model_source(model), trained.inputs + data.paths, table=data, seed=seed
        ),
    )


def diagnose(model: ModelSource, *, below: float, fix: Mapping[str, SettingValue] | None = None) -> Diagnosis:
    """Infer the distribution of the inputs, given a target of at most `below`.

    Parameters
    ----------
    model : Model, Fit or path
        A ``bayes-net``. Its training rows are the prior.
    below : float
        The upper limit of the outcome.
    fix : dict, optional
        The inputs whose values are known.

    Returns
    -------
    Diagnosis
        The probability of the outcome, and each input's cost and probable values.

    Examples
    --------
    >>> from qoelab import predict
    >>> fit = predict.fit(predict.simulate(contents=6), target="mos", features="vmaf,stall_s", model="bayes-net")
    >>> predict.diagnose(fit, below=2.5, fix={"stall_s": 0}).inputs["input"].tolist()
    ['vmaf', 'stall_s']
    """
    trained = resolve_model(model)
    network = _get_network(trained)
    if not trained.scale[0] <= below <= trained.scale[1]:
        raise InputError(t"{Option('below')} must be on the scale {format_scale(trained.scale)}, not {below:g}.")
    fixed_values = np.full(len(trained.features), np.nan)
    for name, value in (fix or {}).items():
        index = trained.feature_names.index(resolve_choice(name, trained.feature_names, "input"))
        fixed_values[index] = trained.features[index].parse_value(value)
    notes: list[str] = []
    find_extrapolated_cells(trained.features, fixed_values[None], notes)

    X = np.where(np.isnan(fixed_values), trained.study.X, fixed_values)
    weights, probability = posterior.compute_outcome_weights(network, X, below)
    if 1 / (weights @ weights) < _MIN_EFFECTIVE_ROW_COUNT:
        notes.append(_notes.note_rare_outcome())
    return Diagnosis(
        inputs=posterior.summarize_inputs(network, trained.features, trained.study.X, X, weights),
        chance=probability,
        below=below,
        model=trained,
        _X=X,
        _weights=weights,
        notes=tuple(notes),
        origin=Provenance.from_call(
            "predict.diagnose", format_model_source(model), trained.inputs, below=below, fix=fix
        ),
    )


def _get_network(model: Model) -> BayesNetwork:
    member = model.predictor.members[0]
    if not isinstance(member, BayesNetwork):
        raise InputError(
            t"This needs a Bayesian network, and the model is {model.name}. Fit one with "
            t"{Option('model', 'bayes-net', 'fit')}."
        )
    return member


def _read_sub_scores(table: Table, network: BayesNetwork, notes: list[str]) -> FloatArray:
    """Read the standardized sub-scores, with NaN for those that are empty or have no column."""
    sub_scores = np.full((len(table), len(network.names)), np.nan)
    observed_names = []
    for index, name in enumerate(network.names):
        if column := table.find_column(name):
            sub_scores[:, index] = (read_numeric_column(table, column) - network.means[index]) / network.sds[index]
            observed_names.append(name)
    if observed_names:
        notes.append(_notes.note_observed_sub_scores(columns=observed_names))
    if row_counts := count_flagged_rows(network.names, np.abs(sub_scores) > _MAX_SUB_SCORE_SD_COUNT):
        notes.append(_notes.note_extreme_sub_scores(row_counts=row_counts, sd_count=_MAX_SUB_SCORE_SD_COUNT))
    return sub_scores
