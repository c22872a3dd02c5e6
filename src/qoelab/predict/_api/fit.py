"""Training of a model, with an estimate of its error on unseen groups."""

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray
from qoelab.core.result import Provenance
from qoelab.core.tables.join import open_joined
from qoelab.core.tables.read import TableSource
from qoelab.core.tables.roles import STIMULUS, SUBJECT, find_columns_by_role, resolve_role_column
from qoelab.predict import _notes
from qoelab.predict._algorithms.evaluation.cross_validation import (
    CrossValidationJob,
    CrossValidationResult,
    cross_validate,
)
from qoelab.predict._algorithms.evaluation.grouping import count_groups
from qoelab.predict._algorithms.evaluation.metrics import RmseBootstrap, predict_mean_baseline
from qoelab.predict._algorithms.features import Feature
from qoelab.predict._algorithms.inspection import compute_importance
from qoelab.predict._algorithms.learners.catalog import check_monotone_support, resolve_models
from qoelab.predict._algorithms.learners.members import TanhNetwork, TrainedNetwork
from qoelab.predict._model import Model, build_model
from qoelab.predict._options import (
    DEFAULT_LEVEL,
    DEFAULT_MODEL,
    DEFAULT_SEED,
    DatasetOptions,
    Directions,
    Names,
    SubScoreInputs,
)
from qoelab.predict._readers.dataset import Dataset, read_dataset
from qoelab.predict._readers.identifiers import is_personal_column
from qoelab.predict._readers.records import label_rows
from qoelab.predict._results import Fit

_MIN_RELIABLE_GROUP_COUNT = 8
#: Relative to the mean baseline. The noise of ratings by people keeps a real error above this.
_MIN_PLAUSIBLE_ERROR_RATIO = 0.03
_MIN_ACCEPTABLE_COVERAGE = DEFAULT_LEVEL - 0.05
_DIRECTION_NAMES = {0: "", 1: "up", -1: "down"}


def fit(
    table: TableSource,
    *,
    target: str,
    features: Names | None = None,
    group: str | None = None,
    content: str | None = None,
    subject: str | None = None,
    folds: str | int | None = None,
    model: str = DEFAULT_MODEL,
    hidden: int | str | None = None,
    sub_scores: SubScoreInputs | None = None,
    monotone: Directions | None = None,
    categorical: Names | None = None,
    scale: tuple[float, float] | None = None,
    join: TableSource | None = None,
    on: Names | None = None,
    seed: int = DEFAULT_SEED,
    jobs: int | None = None,
) -> Fit:
    """Fit a model of `target`, and cross-validate it with whole groups held out.

    Parameters
    ----------
    table : path, DataFrame or Table
        One row for each rated stimulus, or for each vote.
    target : str
        The column to predict. Rows without a value are excluded.
    features : list of str, optional
        By default every column except identifiers, folds, other opinion scores, and statistics or copies of the
        target. Columns that identify people are refused.
    group : str, optional
        The column whose equal values are held out together. By default the content, else a stimulus that several
        subjects rated, else the subject. Equal rows also stay together. ``"none"`` splits the rows at random.
    content, subject : str, optional
        The columns of these roles, if their names are unusual; ``"none"`` disables one.
    folds : str or int, optional
        A column with each row's fold, or the number of folds. By default a column called ``fold``, else 5.
    model : str, default "auto"
        ``auto``, ``constant``, ``ridge``, ``svr``, ``random-forest``, ``extra-trees``, ``hist-gradient-boosting``,
        ``mlp`` or ``gaussian-process``; or the papers' ``bayes-net``, ``lm`` and ``random-nn``, and in their published
        form ``bayes-net-linear`` and ``lm-plain``.
    hidden : int or "search", optional
        The number of hidden units of ``lm`` (by default 20) or ``random-nn`` (10).
    sub_scores : dict, optional
        For ``bayes-net``, the column of each sub-score and the inputs that lead to it. These inputs are then the
        features, together with any in `features`.
    monotone : dict, optional
        ``{"bitrate": "up", "loss": "down"}`` constrains how the prediction changes as each feature increases.
    categorical : list of str, optional
        The features whose numbers are only labels.
    scale : (float, float), optional
        The ends of the rating scale; by default the narrowest standard scale that contains the target.
    join : path, DataFrame or Table, optional
        A second table, whose columns are added.
    on : list of str, optional
        The columns that match the rows of `join` to those of `table`.
    seed : int, default 0
        The random seed.
    jobs : int, optional
        The number of workers; by default one for each core. The result does not depend on it.

    Returns
    -------
    Fit
        The model, its cross-validated error, each feature's importance and each row's held-out prediction.

    Examples
    --------
    >>> from qoelab import predict
    >>> result = predict.fit(predict.simulate(contents=8), target="mos")
    >>> result.model.feature_names
    ['bitrate_kbps', 'codec', 'height', 'psnr', 'stall_s', 'vmaf']
    >>> result.beats_constant
    True
    """
    options = DatasetOptions(
        target=target,
        features=features,
        group=group,
        content=content,
        subject=subject,
        folds=folds,
        monotone=monotone,
        categorical=categorical,
        scale=scale,
        sub_scores=sub_scores,
        seed=seed,
    )
    (spec,) = resolve_models([model], hidden, has_sub_scores=bool(sub_scores))
    dataset = read_dataset(open_joined(table, join, on), options)
    data = dataset.data
    check_monotone_support(spec, data.features)

    job = CrossValidationJob(spec, data, dataset.fold_ids)
    (result,) = cross_validate([job], seed=seed, jobs=jobs, label="Fitting")
    paths = dataset.table.paths
    trained = build_model(job, result, target=dataset.target_column, held_out=dataset.held_out, seed=seed, inputs=paths)
    baseline = predict_mean_baseline(data.y, dataset.fold_ids)
    errors = {"model": data.y - result.predictions, "baseline": data.y - baseline}
    bootstrap = RmseBootstrap(errors, data.group_ids, seed)
    comparison = bootstrap.compare_pairs().iloc[0]
    predictions = _tabulate_predictions(dataset, result)
    label_rows(predictions, table)
    return Fit(
        model=trained,
        rmse_interval=bootstrap.compute_interval("model"),
        beats_constant=bool(comparison["real"] and comparison["difference"] < 0),
        features=_tabulate_features(data.features, compute_importance(job, result, seed=seed, jobs=jobs)),
        predictions=predictions,
        _dataset=dataset,
        notes=(*dataset.notes, *_check_hidden_size(trained, hidden), *_collect_fit_warnings(dataset, result, trained)),
        origin=Provenance.from_call(
            "predict.fit", dataset.table.source, paths, model=model, hidden=hidden, join=join, on=on, **vars(options)
        ),
    )


def _tabulate_features(features: tuple[Feature, ...], importance: FloatArray) -> pd.DataFrame:
    table = pd.DataFrame(
        {
            "feature": [feature.name for feature in features],
            "importance": importance,
            "kind": ["category" if feature.levels else "number" for feature in features],
            "range": [feature.format_range() for feature in features],
            "monotone": [_DIRECTION_NAMES[feature.monotone] for feature in features],
        }
    )
    return table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)


def _tabulate_predictions(dataset: Dataset, result: CrossValidationResult) -> pd.DataFrame:
    table = dataset.table
    y = dataset.data.y
    lower, upper = result.intervals
    key_columns = (resolve_role_column(table, STIMULUS), dataset.grouping.column)
    return pd.DataFrame(
        {
            "row": table.rows,
            **{column: table.read_text(column) for column in key_columns if column and column != "row"},
            "fold": _label_folds(dataset),
            "actual": y,
            "prediction": result.predictions,
            "low": lower,
            "high": upper,
            "residual": y - result.predictions,
            "inside": np.logical_and(lower <= y, y <= upper),
        }
    )


def _label_folds(dataset: Dataset) -> pd.Series:
    """Label each row's fold as the fold column does, or by number if that column may name people."""
    table = dataset.table
    column = dataset.fold_column
    if column is None or is_personal_column(table, column) or column in find_columns_by_role(table, SUBJECT):
        return pd.Series(dataset.fold_ids + 1)
    return table.to_frame([column])[column]


def _check_hidden_size(model: Model, hidden: int | str | None) -> list[str]:
    """Return a note on a perceptron's number of hidden units, unless it is the requested one."""
    member = model.predictor.members[0]
    if hidden is None or not (isinstance(member, TrainedNetwork) and isinstance(member.network, TanhNetwork)):
        return []
    unit_count = len(member.network.outer)
    if hidden == "search":
        return [_notes.note_hidden_size_searched(unit_count=unit_count)]
    return [_notes.note_hidden_size_limited(unit_count=unit_count)] if unit_count < int(hidden) else []


def _collect_fit_warnings(dataset: Dataset, result: CrossValidationResult, model: Model) -> list[str]:
    notes: list[str] = []
    group_count = count_groups(dataset.data.group_ids)
    if dataset.grouping.column and group_count < _MIN_RELIABLE_GROUP_COUNT:
        notes.append(_notes.note_few_groups(group=dataset.grouping.column, group_count=group_count))
    if model.cv.rmse < _MIN_PLAUSIBLE_ERROR_RATIO * model.cv.constant_rmse:
        notes.append(_notes.note_implausible_accuracy())
    if not all(calibration.supports_level(DEFAULT_LEVEL) for calibration in result.fold_calibrations):
        notes.append(_notes.note_uncalibrated_intervals())
    elif model.cv.coverage < _MIN_ACCEPTABLE_COVERAGE:
        notes.append(_notes.note_low_coverage(coverage=model.cv.coverage))
    return notes
