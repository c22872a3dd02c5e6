"""The results of the questionnaire functions."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from qoelab.core.arrays import FloatArray
from qoelab.core.deferred import special
from qoelab.core.errors import InputError
from qoelab.core.io.files import FilePath
from qoelab.core.result import Result
from qoelab.core.stats.posterior import reshape_by_chain
from qoelab.core.validation import check_extra_installed, resolve_choice
from qoelab.sem._algorithms.criteria import Assessment, Criteria, compute_log_likelihood
from qoelab.sem._algorithms.definitions import extract_definitions
from qoelab.sem._algorithms.estimates import extract_loadings, extract_paths, extract_residual_correlations
from qoelab.sem._algorithms.fit_indices import FitIndices
from qoelab.sem._algorithms.sampler import Convergence, Posterior
from qoelab.sem._algorithms.structure import Structure
from qoelab.sem._model import Model
from qoelab.sem._options import Design
from qoelab.sem._readers.questionnaire import InputColumns, Questionnaire

_NORMAL_QUANTILE_95 = 1.96


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Fit(Result):
    """A fitted model. Each table has a posterior mean, ``sd``, ``ci_low`` and ``ci_high``, and any ``group``.

    Attributes
    ----------
    loadings, paths, residual_correlations : DataFrame
        Standardised estimates in ``std``, with ``ess``, ``rhat`` and ``mcse``.
    correlations : DataFrame
        The correlation of every pair of constructs.
    effects : DataFrame
        The direct, indirect and total effects.
    slopes : DataFrame
        The simple slopes: each path that an interaction involves, ``at`` two or three values of the ``moderator``.
    defined : DataFrame
        The ``name``, ``expression`` and value of each ``:=``, evaluated on the standardised parameters.
    constructs : DataFrame
        Reliability, average variance extracted, and the fractions of variance from causes, subjects and conditions.
    htmt : DataFrame
        The heterotrait-monotrait ratio of each pair of constructs. It is a sample statistic, with no interval.
    shifts, qoe : DataFrame
        Each condition's mean construct scores, and its expected answer to each item.
    criteria : Criteria
        ``dic``, ``waic``, ``loo``, ``srmr`` and ``ppp``.
    fit_indices : FitIndices
        ``cfi`` and ``rmsea``.
    invariance, differences : DataFrame or None
        With groups: the tests of measurement invariance, and the differences of the paths.
    means : DataFrame or None
        With groups: each construct's mean in a ``group`` minus that in the ``reference``, under scalar invariance.
    partial : tuple of str
        The items that are exempt from that invariance.
    """

    loadings: pd.DataFrame
    paths: pd.DataFrame
    residual_correlations: pd.DataFrame
    correlations: pd.DataFrame
    effects: pd.DataFrame
    slopes: pd.DataFrame
    defined: pd.DataFrame
    constructs: pd.DataFrame
    htmt: pd.DataFrame
    shifts: pd.DataFrame
    qoe: pd.DataFrame
    criteria: Criteria
    fit_indices: FitIndices
    invariance: pd.DataFrame | None
    differences: pd.DataFrame | None
    means: pd.DataFrame | None
    partial: tuple[str, ...]
    prediction_model: Model | None
    data: Questionnaire
    posteriors: dict[str, Posterior]  #: by group
    assessments: dict[str, Assessment]

    @property
    def model(self) -> Model:
        """The input of `predict`."""
        if self.prediction_model is None:
            raise InputError(
                f"A model with an interaction of a construct, here {self.data.structure.moderations[0]}, cannot be "
                "saved or used for prediction. Fit it without saving, or remove the interaction."
            )
        return self.prediction_model

    @property
    def diagnostics(self) -> pd.DataFrame:
        """The ``rhat`` and ``ess`` of every loading, path and residual correlation."""
        return pd.concat([table[["rhat", "ess"]] for table in (self.loadings, self.paths, self.residual_correlations)])

    @property
    def convergence(self) -> Convergence:
        """The largest R-hat and the smallest effective sample size."""
        diagnostics = self.diagnostics
        return Convergence(diagnostics["rhat"].max(skipna=False), diagnostics["ess"].min(skipna=False))

    @property
    def converged(self) -> bool:
        """Whether every R-hat is below 1.01 and every effective sample size above 400."""
        return bool(self.convergence.is_reached)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Each row's construct scores, in SDs over the rows of its group, with 95 % intervals: the main table."""
        tables = [self._build_score_table(group) for group in self.posteriors]
        return pd.concat(tables).sort_values("row", ignore_index=True)

    def save(self, path: FilePath) -> None:
        """Write `model` to `path`, for `load` and `predict`."""
        self.model.save(path)

    def to_arviz(self, group: str | None = None) -> Any:
        """Export the standardised draws of `group`, by default the first, as a DataTree. Needs the extra ``arviz``.

        The group ``log_likelihood`` has each row's value, given any subject effects, in a few hundred of the draws.
        """
        check_extra_installed("arviz", "arviz_base", "Exporting the draws")
        from arviz_base import from_dict

        posterior = self.posteriors[resolve_choice(group or next(iter(self.posteriors)), self.posteriors, "group")]
        quantities_by_name = {
            "loading": extract_loadings(posterior.draws),
            "path": extract_paths(posterior.draws),
            "correlation": extract_residual_correlations(posterior.draws),
            "defined": extract_definitions(posterior.draws),
        }
        variables = {}
        coordinates: dict[str, ArrayLike] = {"row": self.data.table.rows[posterior.draws.study.row_indices]}
        for name, quantities in quantities_by_name.items():
            if quantities.draws.size:
                variables[name] = reshape_by_chain(quantities.draws, posterior.chain_count).transpose(1, 2, 0)
                coordinates[f"{name}_of"] = quantities.labels
        dimensions = {name: [f"{name}_of"] for name in variables}
        log_likelihood = reshape_by_chain(compute_log_likelihood(posterior.snapshots), posterior.chain_count)
        groups = {"posterior": variables, "log_likelihood": {"answers": log_likelihood.transpose(1, 2, 0)}}
        return from_dict(groups, coords=coordinates, dims=dimensions | {"answers": ["row"]})

    def _build_score_table(self, group: str) -> pd.DataFrame:
        data = self.data
        assessment = self.assessments[group]
        table = data.table.take(self.posteriors[group].draws.study.row_indices)
        columns: dict[str, ArrayLike] = {"row": table.rows}
        columns |= {column: table.read_text(column) for column in (data.subject, data.condition, data.group) if column}
        for index, construct in enumerate(data.structure.constructs):
            name = f"{construct}_score" if construct in columns else construct
            half_widths = _NORMAL_QUANTILE_95 * assessment.score_sds[:, index]
            columns[name] = assessment.score_means[:, index]
            columns[f"{name}_low"] = assessment.score_means[:, index] - half_widths
            columns[f"{name}_high"] = assessment.score_means[:, index] + half_widths
        return pd.DataFrame(columns)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Comparison(Result):
    """Structures ranked by the leave-one-out criterion.

    Attributes
    ----------
    models : DataFrame
        ``loo``, ``waic``, ``dic``, ``srmr``, ``ppp``, the ``difference`` from the best, its ``se`` and a ``verdict``.
    equivalent : list of lists of str
        The sets of Markov-equivalent structures.
    """

    models: pd.DataFrame
    equivalent: list[list[str]]
    columns: InputColumns


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Direction(Result):
    """A verdict on the causal direction of each pair of constructs.

    Attributes
    ----------
    edges : DataFrame
        ``a``, ``b``, a ``verdict`` (``a->b``, ``b->a``, ``none`` or ``undetermined``), the ``probability`` of the most
        probable relation, and that of each relation.
    hypotheses : DataFrame
        The most probable sets of constructs that the conditions act on.
    shifts : DataFrame
        Each construct's mean in each condition.
    fit_p : float
        The p-value of a test of the most probable hypothesis, or of the declared one.
    """

    edges: pd.DataFrame
    hypotheses: pd.DataFrame
    shifts: pd.DataFrame
    acts_on: list[str] | None
    fit_p: float
    columns: InputColumns


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MseRule(Result):
    """Tasaka's comparison of six structures by mean squared error (MSE).

    Attributes
    ----------
    edges : DataFrame
        As in `Direction`, from how often each structure has the lowest MSE.
    verdicts : DataFrame
        The favoured structure in each condition.
    mse, p_mse : DataFrame
        The posterior of the MSE, and P(MSE of ``m1`` <= MSE of ``m2``), for every model and target condition.
    calibration : DataFrame
        For each simulated ``truth``, how often the rule favours each structure.
    fits, qoe : DataFrame
        DIC, WAIC, the predictive p-value and the expected answers of each structure in each condition.
    """

    edges: pd.DataFrame
    verdicts: pd.DataFrame
    mse: pd.DataFrame
    p_mse: pd.DataFrame
    calibration: pd.DataFrame
    fits: pd.DataFrame
    qoe: pd.DataFrame
    constructs: tuple[str, ...]
    mse_draws: FloatArray  #: in-sample, by structure, condition and draw
    chain_count: int
    columns: InputColumns

    @property
    def favoured(self) -> str:
        """The structure that is favoured in the most conditions."""
        return str(self.verdicts["favoured"].value_counts().index[0])

    @property
    def confused(self) -> list[str]:
        """The conditions that favour another structure, which Tasaka calls causal confusion."""
        return self.verdicts["condition"][self.verdicts["favoured"] != self.favoured].tolist()

    @property
    def chance_of_confusion(self) -> float:
        """The probability that at least as many conditions disagree if the favoured structure is true in all."""
        selection_rates = self.calibration.set_index("truth").loc[self.favoured].to_numpy()
        return float(special.bdtrc(len(self.confused) - 1, len(self.verdicts), 1 - np.max(selection_rates)))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Prediction(Result):
    """Predicted answers.

    Attributes
    ----------
    filled : DataFrame
        The input with the expected answer in each hidden or missing cell: the main table.
    cells : DataFrame
        A row for each such cell: the ``prediction``, its 90 % interval ``low`` to ``high``, and the ``actual`` answer.
    """

    filled: pd.DataFrame
    cells: pd.DataFrame
    columns: InputColumns

    @property
    def qoe(self) -> pd.DataFrame:
        """The mean prediction for each item and condition, beside the mean of the hidden answers."""
        groups = self.cells.groupby(["item", "condition"], sort=False)
        return groups.agg(n=("prediction", "size"), qoe=("prediction", "mean"), mos=("actual", "mean")).reset_index()


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Simulation(Result):
    """Simulated answers.

    Attributes
    ----------
    answers : DataFrame
        ``subject`` (``simulated_1`` and so on), ``condition``, the covariates and the items.
    """

    answers: pd.DataFrame
    acts_on: list[str]
    structure: Structure
    design: Design


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Power(Result):
    """The verdicts of `direction` in simulated experiments.

    Attributes
    ----------
    designs : DataFrame
        For each number of ``subjects`` and ``conditions``, the fractions of the true paths whose verdict is ``right``
        and ``wrong``. The columns that end in ``_declared`` have them with `acts_on` declared.
    """

    designs: pd.DataFrame
    acts_on: list[str]
    replicates: int
