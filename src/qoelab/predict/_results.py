"""The results of the public functions.

The imports of the model and the learners are deferred, so that validating metrics does not load compiled code.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from qoelab.core.arrays import FloatArray
from qoelab.core.io.files import FilePath
from qoelab.core.result import Result
from qoelab.core.stats.posterior import summarize_draws
from qoelab.core.tables.read import open_table
from qoelab.core.tables.roles import find_key_columns
from qoelab.core.tables.table import Table, append_result_columns
from qoelab.predict._algorithms.learners.bayes_network import CHAIN_COUNT, BayesNetwork
from qoelab.predict._algorithms.posterior import tabulate_parameters
from qoelab.predict._readers.identifiers import is_version_name
from qoelab.predict._readers.records import RowSource, convert_to_table_source
from qoelab.predict._readers.units import read_unit

if TYPE_CHECKING:
    from qoelab.predict._algorithms.evaluation.mappings import MappingCurve
    from qoelab.predict._algorithms.fitted_model import Accuracy
    from qoelab.predict._algorithms.learners.predictor import Predictor
    from qoelab.predict._algorithms.planning.search import Planner
    from qoelab.predict._algorithms.planning.settings import Setting
    from qoelab.predict._model import Model
    from qoelab.predict._readers.dataset import Dataset
    from qoelab.predict._readers.validation import ValidationData


def summarize_chains(draws: pd.DataFrame, name_column: str) -> pd.DataFrame:
    """Summarize each column of `draws` in a row, with its name in `name_column`."""
    summary = summarize_draws(draws.to_numpy(), "mean", CHAIN_COUNT)
    summary.insert(0, name_column, draws.columns)
    return summary


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Fit(Result):
    """A model with its cross-validation.

    Attributes
    ----------
    model : Model
        The model, trained on all rows.
    rmse_interval : (float, float)
        The 95 % confidence interval of the RMSE, from a bootstrap over the groups.
    beats_constant : bool
        Whether the model is significantly better than the mean baseline.
    features : DataFrame
        The features with their ``importance``, the most important first.
    predictions : DataFrame
        Each row's held-out prediction and 90 % interval. A DataFrame's index is kept.
    """

    model: Model
    rmse_interval: tuple[float, float]
    beats_constant: bool
    features: pd.DataFrame
    predictions: pd.DataFrame
    _dataset: Dataset

    @property
    def cv(self) -> Accuracy:
        """The pooled out-of-fold ``rmse``, ``mae``, ``pcc``, ``srocc`` and ``coverage``, and the ``constant_rmse``."""
        return self.model.cv

    @cached_property
    def effects(self) -> dict[str, pd.DataFrame]:
        """For each feature, the mean prediction (``effect``) at each ``value``."""
        from qoelab.predict._algorithms.inspection import compute_effect_curve

        return {name: compute_effect_curve(self.model, index) for index, name in enumerate(self.model.feature_names)}

    @cached_property
    def posterior(self) -> pd.DataFrame | None:
        """For a Bayesian network, each ``parameter``'s ``mean``, ``sd``, interval, ``ess``, ``rhat`` and ``mcse``."""
        return None if self._parameter_draws is None else summarize_chains(self._parameter_draws, "parameter")

    @cached_property
    def _parameter_draws(self) -> pd.DataFrame | None:
        member = self.model.predictor.members[0]
        if not isinstance(member, BayesNetwork):
            return None
        return tabulate_parameters(member, self.model.feature_names, self.model.target)

    def save(self, path: FilePath) -> None:
        """Write the model to a file, usually ``NAME.qoe``."""
        self.model.save(path)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Scores(Result):
    """The predictions for the rows of a table.

    Attributes
    ----------
    rows : DataFrame
        In the order of the table: ``row`` (its number there), ``prediction``, ``low``, ``high``, ``extrapolated``, and
        the names of the features that are ``outside`` the training range or ``missing``. It keeps a
        DataFrame's index.
    """

    rows: pd.DataFrame
    model: Model
    level: float
    _source: RowSource  #: a table, or a copy of rows that were scored without one

    @cached_property
    def _table(self) -> Table:
        return open_table(convert_to_table_source(self._source, self.model.features))

    @cached_property
    def scored(self) -> pd.DataFrame:
        """The columns of the input table, followed by those of `rows`. This is the main table."""
        table = self._table
        numeric_features = {table.resolve_column(f.name) for f in self.model.features if not f.levels}
        key_columns = find_key_columns(table)
        text_columns = [
            column
            for column in table.columns
            if (
                read_unit(table, column)
                if column in numeric_features
                else column in key_columns or is_version_name(column) or not table.is_plain_numeric(column)
            )
        ]
        results = self.rows.drop(columns="row").reset_index(drop=True)
        return append_result_columns(table.to_frame(as_typed=text_columns), results).set_axis(self.rows.index)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The tables by name, with `scored` first."""
        return {"scored": self.scored, **super().tables}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Export(Result):
    """The interface of a model that was written as ONNX.

    Attributes
    ----------
    path : Path
        The file.
    inputs : DataFrame
        For each ``feature``: the name of its ``input``, its ``type``, and its training range from ``low`` to ``high``
        with its ``unit``, or its ``categories``.
    opset : int
        The version of the standard operator set that a runtime needs.
    """

    path: Path
    inputs: pd.DataFrame
    outputs: tuple[str, ...]
    opset: int
    level: float
    model: Model


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Comparison(Result):
    """Models in order of their cross-validated error.

    Attributes
    ----------
    best : str
        The name of the model with the lowest RMSE.
    models : DataFrame
        ``model``, ``rmse`` with its 95 % confidence interval, ``mae``, ``pcc``, ``srocc``, a ``verdict``, and for the
        best model and the default the ``random_split_rmse`` of folds that ignore the groups.
    differences : DataFrame
        For each pair, the RMSE of ``a`` minus that of ``b``, and whether it is significant (``real``).
    """

    best: str
    models: pd.DataFrame
    differences: pd.DataFrame
    _dataset: Dataset


@dataclass(frozen=True, eq=False)
class HoldoutExample:
    """One model on the first split, for the figures."""

    name: str
    predictor: Predictor
    rows: pd.DataFrame  #: the ``actual`` value and the ``prediction`` of each test row


@dataclass(frozen=True, eq=False)
class PosteriorExample:
    """The posteriors of a few test rows under a Bayesian network, for the figures."""

    rows: pd.DataFrame  #: the ``row`` number, the ``actual`` value and the ``prediction``
    draws: pd.DataFrame


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Holdout(Result):
    """The errors of models on held-out shares of a table.

    Attributes
    ----------
    errors : DataFrame
        ``mae``, ``mse``, ``rmse``, ``mpe``, ``accuracy``, ``pcc``, ``srocc`` and ``outlier_ratio`` for each ``share``
        and ``model``.
    """

    errors: pd.DataFrame
    _dataset: Dataset
    _examples: Sequence[HoldoutExample]
    _posterior: PosteriorExample | None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Validation(Result):
    """The agreement of metrics with ratings.

    Attributes
    ----------
    scores : DataFrame
        ``name``, ``srocc``, and ``pcc``, ``rmse``, ``rmse_star`` and ``outlier_ratio`` with ``_low`` and ``_high``.
    verdicts : DataFrame
        For each pair, the paired bootstrap of the difference in RMSE, and which is ``better`` if either is.
    tests : DataFrame
        For each pair, the tests of ITU-T P.1401. The ``_holm`` columns are corrected for the number of pairs.
    curves : dict
        For each score, a function from its values to the rating scale.
    """

    scores: pd.DataFrame
    verdicts: pd.DataFrame
    tests: pd.DataFrame
    curves: dict[str, MappingCurve]
    target: str
    group: str | None
    _data: ValidationData


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Plan(Result):
    """The settings that reach a target, if any do.

    Attributes
    ----------
    feasible : bool
        Whether some supported settings reach the target with the requested probability.
    best : dict or None
        The settings, the mean ``prediction``, the ``probability`` of reaching the target, and the 90 % interval of a
        new case, from ``low`` to ``high``.
    closest : dict or None
        If nothing reaches the target, the same for the supported settings with the highest probability.
    options : DataFrame
        The best option for each combination of the other settings, the cheapest first. ``holds_to`` is set if costlier
        values fail to reach the target.
    grid : DataFrame
        Every candidate, and whether the training data support it.
    """

    feasible: bool
    best: dict[str, float | str] | None
    closest: dict[str, float | str] | None
    options: pd.DataFrame
    grid: pd.DataFrame
    reach: float
    probability: float
    model: Model
    bands: Mapping[str, float]
    _planner: Planner
    _secondary_setting: Setting | None
    _candidate: FloatArray | None  #: the settings of the first option; None if nothing is supported


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Explanation(Result):
    """The posterior of each row's target under a Bayesian network.

    Attributes
    ----------
    rows : DataFrame
        ``prediction``, ``sd``, ``low``, ``high``, the probability of each band as ``p_`` and its name, and the
        ``costliest`` input or observed sub-score with its ``cost``.
    draws : DataFrame
        The posterior draws of the first twelve rows.
    """

    rows: pd.DataFrame
    draws: pd.DataFrame
    model: Model


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Diagnosis(Result):
    """The posterior of the inputs, given a poor outcome.

    Attributes
    ----------
    inputs : DataFrame
        The probability of being the ``costliest`` input, the mean ``cost``, and either the ``median`` with a 90 %
        interval and the ``usual`` median, or the most probable ``level``.
    chance : float
        The prior probability of the outcome.
    """

    inputs: pd.DataFrame
    chance: float
    below: float
    model: Model
    _X: FloatArray  #: the training rows, with the fixed inputs set
    _weights: FloatArray  #: the posterior probability of each of those rows
