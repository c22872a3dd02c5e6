"""Evaluation of metrics and models against ratings, according to ITU-T P.1401."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray
from qoelab.core.result import Provenance
from qoelab.core.stats.inference import adjust_holm, compute_pearson, compute_spearman
from qoelab.core.tables.join import open_joined
from qoelab.core.tables.read import TableSource
from qoelab.core.tables.scales import resolve_scale
from qoelab.core.tables.table import Table
from qoelab.core.validation import check_seed, resolve_choice
from qoelab.predict import _notes
from qoelab.predict._algorithms.evaluation import p1401
from qoelab.predict._algorithms.evaluation.mappings import PARAMETER_COUNTS, MappingCurve, fit_mapping
from qoelab.predict._algorithms.evaluation.metrics import RmseBootstrap
from qoelab.predict._options import DEFAULT_MAPPING, DEFAULT_SEED, MappingKind, Names
from qoelab.predict._readers.dataset import read_target
from qoelab.predict._readers.features import read_feature_matrix
from qoelab.predict._readers.groups import find_group_column
from qoelab.predict._readers.units import read_unit
from qoelab.predict._readers.validation import (
    ValidationData,
    read_contents,
    read_half_widths,
    read_scores,
    select_complete_rows,
)
from qoelab.predict._results import Validation

if TYPE_CHECKING:
    from qoelab.predict._model import ModelSource

_MIN_ROW_COUNT = 5
#: As a fraction of the RMSE.
_MIN_REPORTED_BIAS = 0.5


def validate(
    table: TableSource,
    *,
    target: str,
    scores: Names | None = None,
    model: "ModelSource | None" = None,  # noqa: UP037  # inspect.signature would evaluate the deferred import
    ci: str | None = None,
    group: str | None = None,
    content: str | None = None,
    subject: str | None = None,
    mapping: MappingKind | None = None,
    scale: tuple[float, float] | None = None,
    join: TableSource | None = None,
    on: Names | None = None,
    seed: int = DEFAULT_SEED,
) -> Validation:
    """Measure how well each metric or model agrees with the ratings, and test which is better.

    Parameters
    ----------
    table : path, DataFrame or Table
        One row for each stimulus.
    target : str
        The column of mean opinion scores (MOS).
    scores : list of str, optional
        The columns of metrics or predictions, for which lower may be better. By default, if there is no `model`, every
        numeric column that could be one.
    model : Model, Fit or path, optional
        A trained model, whose predictions are evaluated like another score.
    ci : str, optional
        The column with the half-width of each MOS's 95 % confidence interval, for RMSE* and the outlier ratio. By
        default it is found by name, or computed from ``ci_low`` and ``ci_high`` or from ``sd`` and ``n``.
    group, content, subject : str, optional
        The column whose groups the bootstrap resamples: `group`, else the content, else the subject.
    mapping : {"cubic", "logistic", "linear", "none"}, optional
        The monotonic function from each score to the rating scale. By default a column is mapped by the cubic, and the
        predictions of `model` are used as they are, since its users get them without a mapping.
    scale, join, on, seed : optional
        As in `fit`.

    Returns
    -------
    Validation
        The statistics of each score, and the tests of each pair.

    Examples
    --------
    >>> from qoelab import predict
    >>> result = predict.validate("examples/simulated_study.csv", target="mos", scores=["vmaf", "psnr"])
    >>> result.verdicts["better"].tolist()
    ['vmaf']
    """
    check_seed(seed)
    if mapping is not None:
        mapping = resolve_choice(mapping, PARAMETER_COUNTS, "mapping")
    data = open_joined(table, join, on)
    notes = list(data.notes)
    target_column = data.resolve_column(target)
    data, y = read_target(data, target_column, _MIN_ROW_COUNT, notes)
    # Each row is a stimulus of its own, so the stimulus column need not be factorized.
    rating_scale = resolve_scale(data, [target_column], y, scale, group_ids=np.arange(len(y)))
    values = {} if scores is None and model is not None else read_scores(data, target_column, y, scores)
    units = {name: unit for name in values if (unit := read_unit(data, name))}
    mappings = dict.fromkeys(values, mapping or DEFAULT_MAPPING)
    paths = data.paths
    model_name = "model (model)" if "model" in values else "model"
    if model is not None:
        values[model_name], model_paths = _predict_rows(model, data, notes)
        mappings[model_name] = mapping or "none"
        paths += model_paths
    parameter_count = max(PARAMETER_COUNTS[kind] for kind in mappings.values())
    data, y, values = select_complete_rows(data, y, values, parameter_count, notes)
    if model is not None and mapping is None:
        notes += _check_model_bias(values[model_name] - y)
    half_widths = read_half_widths(data, ci, float(np.ptp(y)), notes)

    # A single score has no pairs to test, and so needs no groups.
    needs_groups = len(values) > 1 or any((group, content, subject))
    grouping = find_group_column(data, group if needs_groups else "none", content, subject, notes)
    if grouping.column is None and len(values) > 1:
        notes.append(_notes.note_independent_rows())

    curves, statistics = _evaluate_scores(values, y, half_widths, mappings)
    errors = {name: y - curves[name](x) for name, x in values.items()}
    verdicts = RmseBootstrap(errors, grouping.ids, seed).compare_pairs()
    verdicts["better"] = verdicts["a"].where(verdicts["difference"] < 0, verdicts["b"]).where(verdicts["real"])
    return Validation(
        scores=statistics,
        verdicts=verdicts,
        tests=_test_pairs(statistics, verdicts, len(y), parameter_count),
        curves=curves,
        target=target_column,
        group=grouping.column,
        _data=ValidationData(y, values, rating_scale, units, read_contents(data, content)),
        notes=tuple(notes),
        origin=Provenance.from_call(
            "predict.validate",
            data.source,
            paths,
            target=target,
            scores=scores,
            ci=ci,
            group=group,
            content=content,
            subject=subject,
            mapping=mapping,
            scale=scale,
            model=model,
            join=join,
            on=on,
            seed=seed,
        ),
    )


def _predict_rows(source: ModelSource, table: Table, notes: list[str]) -> tuple[FloatArray, tuple[Path, ...]]:
    """Predict the rows of `table`, and return the predictions with the paths of the model."""
    from qoelab.predict._model import resolve_model  # it imports compiled code, which columns alone do not need

    model = resolve_model(source)
    X = read_feature_matrix(table, model.features)
    # Adding zero turns -0.0 into 0.0, which has other bytes.
    training_rows = {row.tobytes() for row in model.study.values + 0.0}
    if seen_count := sum(row.tobytes() in training_rows for row in np.nan_to_num(X) + 0.0):
        note = _notes.note_training_rows_validated(
            row_count=seen_count, total_count=len(X), held_out=model.held_out, rmse=model.cv.rmse
        )
        notes.append(note)
    return model.predict_matrix(X)[0], model.inputs


def _check_model_bias(errors: FloatArray) -> list[str]:
    bias = float(errors.mean())
    is_biased = abs(bias) > _MIN_REPORTED_BIAS * np.sqrt(np.mean(errors**2))
    return [_notes.note_model_bias(bias=bias)] if is_biased else []


def _evaluate_scores(
    scores: Mapping[str, FloatArray],
    y: FloatArray,
    half_widths: FloatArray | None,
    mappings: Mapping[str, MappingKind],
) -> tuple[dict[str, MappingCurve], pd.DataFrame]:
    """Fit each score's mapping, and tabulate its statistics."""
    curves = {}
    records = []
    for name, x in scores.items():
        srocc = compute_spearman(x, y) or 0.0
        curves[name] = fit_mapping(mappings[name], x, y, direction=-1 if srocc < 0 else 1)
        records.append(
            {
                "name": name,
                **p1401.compute_statistics(curves[name](x), y, half_widths, PARAMETER_COUNTS[mappings[name]]),
                "srocc": srocc,
                "pcc_raw": compute_pearson(x, y),
                "direction": "lower is better" if srocc < 0 else "higher is better",
            }
        )
    return curves, pd.DataFrame(records)


def _test_pairs(statistics: pd.DataFrame, pairs: pd.DataFrame, row_count: int, parameter_count: int) -> pd.DataFrame:
    """Run the tests of P.1401 on `pairs`, and add Holm's correction of each p-value."""
    by_name = {row["name"]: {str(key): value for key, value in row.items()} for row in statistics.to_dict("records")}
    tests = pd.DataFrame(
        {"a": a, "b": b, **p1401.compare_statistics(by_name[a], by_name[b], row_count, parameter_count)}
        for a, b in zip(pairs["a"], pairs["b"], strict=True)
    )
    p_columns = [column for column in tests.columns if column.endswith("_p")]
    return tests.assign(**{f"{column}_holm": adjust_holm(tests[column].to_numpy()) for column in p_columns})
