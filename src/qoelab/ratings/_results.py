"""The results of rating analyses."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from qoelab.core.arrays import BoolArray, IntArray
from qoelab.core.result import Result
from qoelab.ratings._algorithms import diagnostics, sample_size, summaries
from qoelab.ratings._algorithms.estimates import compute_confidence_bounds
from qoelab.ratings._algorithms.votes import Votes
from qoelab.ratings._options import Adjustment, Interval, Method
from qoelab.ratings._readers.factors import CurveAxes
from qoelab.ratings._readers.votes import VoteLayout

#: The sizes in `Scores.needed`, as divisors of the scale width.
_SIZE_DIVISORS = (40, 20, 16, 8, 4)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class VoteAnalysis(Result):
    """The base class of the results that are computed from votes, with the columns and the scale that were read."""

    layout: VoteLayout
    scale: tuple[float, float]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Scores(VoteAnalysis):
    """The scores of a rating study.

    Attributes
    ----------
    stimuli : DataFrame
        ``stimulus``, the columns that describe it, ``score``, its confidence interval from ``ci_low`` to ``ci_high``,
        the half-width ``ci`` before truncation at the ends of the scale, the ``n`` votes used, and the plain ``mos``
        and ``sd`` of all votes.
    subjects : DataFrame
        ``bias``, ``inconsistency``, ``rejected``, ``n``, the ``correlation`` with the MOS, and whether the votes were
        ``constant`` or ``reversed``. If there are controls, ``reason`` names the one that a subject failed.
    labs : DataFrame or None
        If labs were linked: each one's score is ``offset`` + ``gain`` x the base lab's. ``link`` is ``base``,
        ``line``, ``offset`` if the gain is not estimable, ``poor`` if a line does not fit, or ``none``.
    """

    stimuli: pd.DataFrame
    subjects: pd.DataFrame
    labs: pd.DataFrame | None
    method: Method
    interval: Interval
    precision: float
    votes: Votes
    is_rejected: BoolArray
    reference_ids: IntArray | None
    condition_column: str | None
    curve_axes: CurveAxes | None

    @cached_property
    def _retained_votes(self) -> Votes:
        return self.votes.exclude_subjects(self.is_rejected)

    def group_votes_by_condition(self) -> tuple[Votes, list[str]]:
        """Return the retained votes with each condition as one stimulus, and the names of the conditions."""
        condition_ids, names = pd.factorize(self.stimuli[self.condition_column or "stimulus"])
        votes = self._retained_votes.merge_stimuli(condition_ids)
        return votes.drop_unused_ids(), [str(name) for name in names[votes.counts_by_stimulus > 0]]

    @cached_property
    def conditions(self) -> pd.DataFrame | None:
        """For MUSHRA, each ``condition``'s mean ``score``, ``median`` and quartiles after the screening.

        The half-width ``ci`` is that of the subjects' means. ``ci_votes`` takes all votes as independent.
        """
        if self.method != "mushra" or self.labs is not None:
            return None
        votes, names = self.group_votes_by_condition()
        table = summaries.summarize_conditions(votes)
        table.insert(0, "condition", names)
        return table.sort_values("score", ascending=False, ignore_index=True)

    def average_scores(self, columns: list[str]) -> pd.DataFrame:
        """Average the ``score`` over the stimuli with equal values in `columns`, with a confidence interval."""
        groups = self.stimuli.groupby(columns, sort=False)
        table = groups[["score", "ci"]].mean()
        # The mean half-width is an upper bound. It is kept where the votes are not on the scale of the scores.
        if self.reference_ids is None and self.labs is None:
            votes = self._retained_votes.merge_stimuli(groups.ngroup().fillna(-1).to_numpy(dtype=np.intp))
            half_widths = summaries.compute_clustered_half_widths(votes)
            table["ci"] = table["ci"].where((groups.size() == 1) | np.isnan(half_widths), half_widths)
        limits = self.scale if self.reference_ids is None else (self.scale[0], np.inf)
        bounds = compute_confidence_bounds(table["score"].to_numpy(), table["ci"].to_numpy(), limits)
        return table.assign(ci_low=bounds[0], ci_high=bounds[1]).reset_index()

    @cached_property
    def distribution(self) -> pd.DataFrame:
        """Each stimulus's shares ``good_or_better`` and ``poor_or_worse``, and of each step of the scale."""
        shares = diagnostics.compute_vote_shares(self.votes)
        return pd.DataFrame({"stimulus": self.stimuli["stimulus"], "mos": self.votes.mos, **shares})

    @cached_property
    def sos(self) -> float:
        """The SOS parameter: the variance of the votes relative to the largest that their mean allows."""
        return diagnostics.fit_sos_parameter(self.votes)

    @cached_property
    def alpha(self) -> float:
        """Krippendorff's alpha, the agreement of single subjects."""
        return diagnostics.compute_krippendorff_alpha(self.votes)

    @cached_property
    def reliability(self) -> float:
        """The expected correlation between this panel's MOS and that of another of the same size."""
        return diagnostics.estimate_mos_reliability(self.votes)

    @cached_property
    def needed(self) -> pd.DataFrame:
        """The subjects needed ``for_interval`` of each half-width ``size``, and ``for_difference`` of that size."""
        retained_votes = self._retained_votes
        if self.reference_ids is None:
            variation = sample_size.estimate_vote_variation(retained_votes)
        else:
            variation = sample_size.estimate_differential_variation(retained_votes, self.reference_ids)
        sizes = sorted({self.precision, *(self.votes.scale_width / divisor for divisor in _SIZE_DIVISORS)})
        return pd.DataFrame(
            {
                "size": sizes,
                "for_interval": [sample_size.compute_sample_size(variation.vote_sd, size) for size in sizes],
                "for_difference": [
                    sample_size.compute_sample_size(variation.difference_sd, size, sample_size.POWER) for size in sizes
                ],
            }
        )


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Comparison(VoteAnalysis):
    """Differences between groups of votes.

    Attributes
    ----------
    pairs : DataFrame
        For the better ``a`` and the worse ``b``: the ``difference`` with its unadjusted interval and ``p_single``,
        the ``p`` adjusted for all pairs, and whether they ``differ``.
    groups : DataFrame
        The mean of the subjects' means, from best to worst.
    """

    pairs: pd.DataFrame
    groups: pd.DataFrame
    by: str


@dataclass(frozen=True, eq=False)
class TermMeans:
    """The marginal means of a main effect or an interaction, with a row per level in both tables."""

    levels: pd.DataFrame  #: a column per factor
    estimates: pd.DataFrame  #: ``mean``, ``ci_low``, ``ci_high``, ``se`` and ``df``

    @property
    def factors(self) -> list[str]:
        """The factors of the term."""
        return list(self.levels.columns)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Effects(VoteAnalysis):
    """A mixed model of votes.

    Attributes
    ----------
    effects : DataFrame
        ``f``, ``df``, ``df_error``, ``p`` and ``partial_eta_squared`` of each ``effect``.
    contrasts : DataFrame
        The ``difference`` of the means of ``a`` minus ``b``, with ``se``, ``df``, ``t``, an interval, the unadjusted
        ``p_single``, the adjusted ``p``, whether they ``differ``, and the standardized difference ``d``.
    slopes : DataFrame
        The ``slope`` per unit of each covariate, overall and at each ``level`` of the factors.
    slope_contrasts : DataFrame
        The differences between those slopes, with the columns of `contrasts` except ``d``.
    variances : DataFrame
        The ``sd`` of each random ``source``, and its ``share`` of the variance that the factors do not explain.
    """

    effects: pd.DataFrame
    variances: pd.DataFrame
    contrasts: pd.DataFrame
    slopes: pd.DataFrame
    slope_contrasts: pd.DataFrame
    adjustment: Adjustment
    term_means: list[TermMeans]
    covariate_means: dict[str, float]
    has_random_slopes: bool
    random_group_sizes: dict[str, int]

    @property
    def means(self) -> pd.DataFrame:
        """The model's ``mean`` at each ``level`` of each ``effect``, with its confidence interval."""
        tables = [
            term.estimates.assign(effect=":".join(term.factors), level=list(map(":".join, term.levels.to_numpy())))
            for term in self.term_means
        ]
        table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
        return table.reindex(columns=["effect", "level", "mean", "ci_low", "ci_high", "se", "df"])


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SampleSize(Result):
    """The size of a planned study.

    Attributes
    ----------
    subjects : int
        The number of subjects in all.
    sizes : DataFrame
        The ``subjects`` for a smaller or larger ``difference``, and the ``power`` that they give.
    """

    subjects: int
    sizes: pd.DataFrame
    difference: float
    power: float
    design: sample_size.PlannedDesign


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Playlists(Result):
    """The order of the stimuli for each subject.

    Attributes
    ----------
    playlists : DataFrame
        ``subject``, ``position``, ``repeat``, the stimulus's columns, and an empty ``score`` to fill in.
    """

    playlists: pd.DataFrame
    uses: tuple[int, int]  #: the fewest and the most subjects that get a stimulus


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Simulation(Result):
    """Simulated votes.

    Attributes
    ----------
    votes : DataFrame
        A row per vote, as `scores` reads them.
    stimuli, subjects : DataFrame
        The true ``quality``, ``bias`` and ``inconsistency``.
    """

    votes: pd.DataFrame
    stimuli: pd.DataFrame
    subjects: pd.DataFrame
