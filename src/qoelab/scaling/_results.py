"""The results of the scaling functions."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from qoelab.core.result import Result
from qoelab.scaling._algorithms.curves import CurveFit
from qoelab.scaling._algorithms.diagnostics import ResidualDiagnostics
from qoelab.scaling._options import ConjointModel, DesignKind, FitOptions, Prior, SimulatedObserver


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Scaling(Result):
    """A perceptual scale, in units of the decision noise.

    Attributes
    ----------
    scale : DataFrame
        ``value``, ``se``, ``ci_low``, ``ci_high`` and ``bias_reduced`` for each level or item.
    deviance, log_likelihood, aic : float
        Of all trials together. Under separation they are the limits that the likelihood approaches.
    separated : bool
        Whether some value has no finite maximum-likelihood estimate.
    fits : DataFrame
        A row for each fitted scale: ``trials``, ``parameters``, ``deviance``, ``separated``, and if requested the
        ``lapse``, the ``position_bias``, the ``separated_replicates`` and the ``runs`` test.
    observers : DataFrame
        Each observer's bias-reduced scale, if there are several observers.
    dominating : DataFrame
        The ``row`` of each response that is too improbable under the fit.
    curve : DataFrame or None
        The parameters of a parametric scale.
    """

    scale: pd.DataFrame
    fits: pd.DataFrame
    observers: pd.DataFrame
    dominating: pd.DataFrame
    options: FitOptions
    observer_count: int
    is_averaged: bool
    diagnostics: Mapping[str, ResidualDiagnostics]
    curve_fit: CurveFit | None = None

    @property
    def deviance(self) -> float:
        return float(self.fits["deviance"].sum())

    @property
    def log_likelihood(self) -> float:
        return -self.deviance / 2

    @property
    def aic(self) -> float:
        return self.deviance + 2 * int(self.fits["parameters"].sum())

    @property
    def separated(self) -> bool:
        return bool(self.fits["separated"].any())

    @property
    def curve(self) -> pd.DataFrame | None:
        return self.curve_fit.parameters if self.curve_fit else None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Conjoint(Scaling):
    """The scales of several dimensions. It has the attributes of `Scaling` too.

    Attributes
    ----------
    judged : str
        The dimension that was judged.
    models : DataFrame
        ``deviance``, ``log_likelihood``, ``aic`` and ``separated`` of each ``model``.
    tests : DataFrame
        ``chi2``, ``df`` and ``p`` of each ``model`` ``against`` the next larger one.
    """

    model: ConjointModel
    judged: str
    levels: Mapping[str, list[object]]
    models: pd.DataFrame
    tests: pd.DataFrame


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Difference(Scaling):
    """A difference scale. It has the attributes of `Scaling`, and ``scale`` also has the ``standard`` scale, 0 to 1.

    Attributes
    ----------
    sigma, sigma_se : float
        The decision noise on the standard scale, and its standard error.
    """

    kind: DesignKind
    sigma: float
    sigma_se: float
    sigma_bootstrap_sd: float | None = None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Pairs(Scaling):
    """The scales of compared items. It has the attributes of `Scaling`, and ``scale`` also has ``jod``.

    Attributes
    ----------
    differences : DataFrame
        Every two items of a scale that has up to 100, with ``p`` adjusted by Holm's method within that scale.
    reference : str or None
        The item at 0 JOD. If None, the mean of each scale is at 0 JOD.
    screening : DataFrame
        If requested, each observer's ``consistency`` with the others, and whether the observer is ``rejected``.
    """

    differences: pd.DataFrame
    reference: str | None
    prior: Prior
    screening: pd.DataFrame


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Joint(Result):
    """One scale from paired comparisons and ratings, in just-objectionable differences (JOD).

    Attributes
    ----------
    scale : DataFrame
        For each ``content`` and ``item``: ``jod``, ``se``, ``ci_low``, ``ci_high``, the mean ``rating``, and the
        numbers of ``votes`` and ``trials``.
    slope, slope_se : float
        The JOD for each point of the rating scale, and its standard error.
    mismatch_sd : float
        The standard deviation of the items about that line, beyond their sampling error, in JOD.
    """

    scale: pd.DataFrame
    slope: float
    slope_se: float
    mismatch_sd: float
    reference: str | None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Design(Result):
    """A list of trials.

    Attributes
    ----------
    trials : DataFrame
        It has an empty column for the responses. Once that is filled in, `conjoint`, `difference` or `pairs` reads it.
    repeats : int
        The number of repeats for each subject. The last is incomplete if the precision needs only a part of it.
    half_width : float
        The expected half-width of the widest 95 % confidence interval, in units of the decision noise.
    trials_needed : int or None
        The number of trials that the requested precision takes.
    """

    trials: pd.DataFrame
    kind: DesignKind
    repeats: int
    is_complete: bool
    subjects: int
    half_width: float
    precision: float | None
    trials_needed: int | None
    spans: Mapping[str, float]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Simulation(Result):
    """Simulated trials of a conjoint experiment.

    Attributes
    ----------
    trials : DataFrame
        In the layout that `conjoint` reads.
    truth : DataFrame
        The perceived ``truth`` at each level, and its ``value`` in units of `sigma`.
    """

    trials: pd.DataFrame
    truth: pd.DataFrame
    observer: SimulatedObserver


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BiasStudy(Result):
    """The simulated recovery of known scales. Each estimate is divided by the top value of dimension a, truly 1.

    Attributes
    ----------
    settings : DataFrame
        For each combination, the ``largest_bias``, the ``mean_sd``, the fraction of ``separated`` experiments, and the
        ``gain``: the ratio of that top value, in units of the noise, to the truth.
    levels : DataFrame
        ``truth``, ``mean``, ``sd`` and ``bias`` at each level of each ``setting``.
    """

    settings: pd.DataFrame
    levels: pd.DataFrame
    varied_parameters: list[str]
    experiments: int
