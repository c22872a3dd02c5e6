"""The models of `fit` as a scikit-learn estimator."""

from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from qoelab.core.arrays import FloatArray
from qoelab.core.stats.splitters import assign_group_folds
from qoelab.core.tables.read import open_table
from qoelab.core.tables.scales import resolve_scale
from qoelab.core.tables.table import Table
from qoelab.predict._algorithms.evaluation.cross_validation import CrossValidationJob, cross_validate
from qoelab.predict._algorithms.learners.catalog import check_monotone_support, resolve_models
from qoelab.predict._algorithms.training_data import TrainingData
from qoelab.predict._model import build_model
from qoelab.predict._options import DEFAULT_FOLD_COUNT, DEFAULT_LEVEL, DEFAULT_MODEL, DEFAULT_SEED, Directions, Names
from qoelab.predict._readers.features import read_feature_matrix, read_training_features
from qoelab.predict._readers.groups import Grouping, infer_grouping

_TARGET_NAME = "y"


class QoERegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]  # scikit-learn has no type annotations
    """A regressor for scikit-learn pipelines and searches. Every column of ``X`` is a feature.

    Parameters
    ----------
    model, hidden, monotone, categorical, scale
        As in `fit`. The columns of an array are called ``x0``, ``x1`` and so on.
    random_state : int, RandomState or None, default 0
        The random seed.
    n_jobs : int or None, default 1
        The number of workers. None or -1 uses all cores.

    Attributes
    ----------
    model_ : Model
        The fitted model, for `score`, `plan` and ``save``. Its cross-validated error is in ``model_.cv``.

    Examples
    --------
    >>> from qoelab import predict
    >>> study = predict.simulate(contents=6)
    >>> X = study[["vmaf", "stall_s"]]
    >>> estimator = predict.QoERegressor().fit(X, study["mos"], groups=study["content"])
    >>> estimator.predict_interval(X.head(3)).shape
    (3, 2)
    """

    def __init__(
        self,
        model: str = DEFAULT_MODEL,
        *,
        hidden: int | str | None = None,
        monotone: Directions | None = None,
        categorical: Names | None = None,
        scale: tuple[float, float] | None = None,
        random_state: int | None = DEFAULT_SEED,
        n_jobs: int | None = 1,
    ) -> None:
        self.model = model
        self.hidden = hidden
        self.monotone = monotone
        self.categorical = categorical
        self.scale = scale
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.regressor_tags.poor_score = self.model == "constant"
        return tags

    def fit(self, X: ArrayLike | pd.DataFrame, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Train the model, and calibrate its intervals by cross-validation.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The features. A DataFrame may have text columns, which are categories.
        y : array-like of shape (n_samples,)
            The target.
        groups : array-like of shape (n_samples,), optional
            No split separates the rows of a group, nor equal rows. By default, rows with equal features form a group.

        Returns
        -------
        QoERegressor
            This estimator.
        """
        data = self._read_training_data(X, y, groups)
        (spec,) = resolve_models([self.model], self.hidden)
        check_monotone_support(spec, data.features)
        seed = self.random_state
        if not isinstance(seed, int):
            seed = int(check_random_state(seed).randint(2**31 - 1))
        fold_ids = assign_group_folds(data.group_ids, DEFAULT_FOLD_COUNT, np.random.default_rng(seed))
        job = CrossValidationJob(spec, data, fold_ids)
        (result,) = cross_validate([job], seed=seed, jobs=self._jobs, label=None)
        held_out = f"{'rows' if groups is None else 'groups'} it has not seen"
        self.model_ = build_model(job, result, target=_TARGET_NAME, held_out=held_out, seed=seed)
        return self

    def predict(self, X: ArrayLike | pd.DataFrame) -> FloatArray:
        """Predict each row of `X`."""
        return self._predict_with_sd(X)[0]

    def predict_interval(self, X: ArrayLike | pd.DataFrame, level: float = DEFAULT_LEVEL) -> FloatArray:
        """Compute the lower and upper limits, as two columns, of each row's interval with the coverage `level`."""
        predictions, error_sds = self._predict_with_sd(X)
        return self.model_.calibration.compute_interval(predictions, error_sds, level, self.model_.scale).T

    @property
    def _jobs(self) -> int | None:
        return None if self.n_jobs == -1 else self.n_jobs

    def _read_training_data(self, X: ArrayLike | pd.DataFrame, y: ArrayLike, groups: ArrayLike | None) -> TrainingData:
        target = validate_data(self, y=y, y_numeric=True).astype(float)
        table = self._convert_to_table(X, reset=True)
        check_consistent_length(table.rows, target, groups)
        if groups is None:
            grouping = Grouping(np.arange(len(target)), "none")
        else:
            grouping = Grouping(pd.factorize(np.asarray(groups), use_na_sentinel=False)[0], "column")
        if grouping.ids.max() < 1:
            raise ValueError("Cross-validation needs more than 1 sample or 1 group. Supply more, or omit `groups`.")
        features, matrix = read_training_features(table, table.columns, self.categorical, self.monotone)
        target_table = open_table(pd.DataFrame({_TARGET_NAME: target}))
        scale = resolve_scale(target_table, [_TARGET_NAME], target, self.scale)
        return TrainingData(matrix, target, infer_grouping(grouping, features, matrix, target).ids, features, scale)

    def _predict_with_sd(self, X: ArrayLike | pd.DataFrame) -> tuple[FloatArray, FloatArray]:
        check_is_fitted(self)
        matrix = read_feature_matrix(self._convert_to_table(X, reset=False), self.model_.features)
        predictions, error_sds = self.model_.predict_matrix(matrix, jobs=self._jobs)
        return predictions, error_sds

    def _convert_to_table(self, X: ArrayLike | pd.DataFrame, *, reset: bool) -> Table:
        is_frame = isinstance(X, pd.DataFrame)
        values = validate_data(self, X, reset=reset, skip_check_array=is_frame, ensure_all_finite="allow-nan")
        names = getattr(self, "feature_names_in_", [f"x{index}" for index in range(values.shape[1])])
        return open_table(pd.DataFrame(values).set_axis(names, axis=1).reset_index(drop=True))
