"""One scale from paired comparisons and ratings of the same items."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.identifiers import build_natural_sort_key
from qoelab.core.messages import Option
from qoelab.core.result import Provenance
from qoelab.core.stats.inference import Z_CRITICAL_VALUE, compute_t_critical_value
from qoelab.core.tables.read import TableSource, open_table
from qoelab.core.validation import resolve_choice
from qoelab.ratings._shared import open_vote_table
from qoelab.scaling._algorithms.estimation import VarianceFunction
from qoelab.scaling._algorithms.joint import (
    JointFit,
    MeanRatings,
    compute_mean_ratings,
    compute_true_rating_variance,
    fit_joint_scale,
)
from qoelab.scaling._algorithms.pairs import JOD_PER_UNIT, split_connected_trials
from qoelab.scaling._options import ResponseOptions, Ties
from qoelab.scaling._readers.pairs import PairTrials, read_pair_trials
from qoelab.scaling._readers.votes import Votes, read_votes
from qoelab.scaling._results import Joint

#: The fit factorizes a dense matrix of this order about 50 times.
MAX_JOINT_ITEM_COUNT = 4000


def joint(
    trials: TableSource,
    ratings: TableSource | Sequence[TableSource],
    *,
    items: str | Sequence[str] | None = None,
    content: str | None = None,
    reference: str | None = None,
    score: str | None = None,
    stimulus: str | Sequence[str] | None = None,
    scale: tuple[float, float] | None = None,
    response: str | None = None,
    first: object = None,
    second: object = None,
    tie: Ties | None = None,
    subject: str | None = None,
    count: str | None = None,
) -> Joint:
    """Scale paired comparisons and ratings together, with all contents on one scale.

    Parameters
    ----------
    trials : path, DataFrame or Table
        The paired comparisons, as for `pairs`.
    ratings : path, DataFrame, Table or list
        The votes in any layout that `qoelab.ratings.scores` reads, or a row for each item's mean.
    reference : str, optional
        The item whose mean over the contents is 0. By default the mean of all items is.
    score : str, optional
        The column of votes in `ratings` if its name is unusual, or those of a wide table. Lower may be better.
    stimulus : str or list of str, optional
        The column or columns of items in `ratings`; by default the one that has the names of the compared items.
    scale : tuple of float, optional
        The ends of the rating scale, if the votes do not show them.
    items, content, response, first, second, tie, subject, count
        As in `pairs`. They describe `trials`.

    Returns
    -------
    Joint
        The value of every item that was compared or rated, in just-objectionable differences (JOD).

    Examples
    --------
    >>> import pandas as pd
    >>> from qoelab import scaling
    >>> counts = pd.DataFrame({"a": ["source"], "b": ["high"], "wins_a": [750], "wins_b": [250]})
    >>> means = pd.DataFrame({"item": ["source", "high", "low"], "mos": [4.5, 3.5, 1.5]})
    >>> scaling.joint(counts, means, reference="source").scale[["item", "jod"]].round(0)
         item  jod
    0    high -1.0
    1     low -3.0
    2  source  0.0
    """
    options = ResponseOptions(response=response, first=first, second=second, tie=tie, subject=subject, count=count)
    notes: list[str] = []
    trial_table = open_table(trials)
    rating_table = open_vote_table(ratings)
    pair_trials = read_pair_trials(trial_table, items, content, options, notes)
    votes = read_votes(rating_table, pair_trials, score=score, stimulus=stimulus, scale=scale, notes=notes)
    labels, item_pairs, vote_item_ids = _index_items(pair_trials, votes)
    if reference is not None:
        reference = resolve_choice(str(reference), labels["item"].unique().tolist(), "item")
    mean_ratings = compute_mean_ratings(votes.values, vote_item_ids, votes.subject_ids, len(labels))
    _check_ratings_link_items(labels, item_pairs, mean_ratings, rating_table.source)

    fit = fit_joint_scale(item_pairs, pair_trials.responses, mean_ratings, pd.factorize(labels["content"])[0])
    slope = fit.parameters[-1] * JOD_PER_UNIT["probit"]
    (slope_se,), _ = _compute_errors(fit, lambda covariance: covariance[-1, -1:])
    if abs(fit.slope_z) < Z_CRITICAL_VALUE:
        raise InputError(
            f"{rating_table.source}: the ratings do not predict the comparisons ({slope:.2f} JOD for each point, with "
            f"a standard error of {slope_se:.2f}). Check that both tables name the items alike, or scale each alone."
        )
    trial_counts = np.bincount(item_pairs.ravel(), np.repeat(pair_trials.responses.weights, 2), len(labels))
    evidence = {"rating": mean_ratings.means, "votes": mean_ratings.vote_counts, "trials": trial_counts.astype(int)}
    arguments = {"items": items, "content": content, "reference": reference, "score": score, "stimulus": stimulus}
    return Joint(
        scale=_tabulate_values(labels, fit, reference).assign(**evidence),
        slope=float(slope),
        slope_se=float(slope_se),
        mismatch_sd=fit.mismatch_sd * JOD_PER_UNIT["probit"],
        reference=reference,
        notes=(*trial_table.notes, *rating_table.notes, *notes),
        origin=Provenance.from_call(
            "scaling.joint",
            trial_table.source,
            (*trial_table.paths, *rating_table.paths),
            ratings=rating_table,
            scale=scale,
            **arguments,
            **asdict(options),
        ),
    )


def _index_items(trials: PairTrials, votes: Votes) -> tuple[pd.DataFrame, IntArray, IntArray]:
    """Number the combinations of content and item. Return their labels, and their ids in the trials and the votes."""
    trial_contents = np.array(trials.content_names, dtype=object)[np.repeat(trials.content_ids, 2)]
    trial_items = np.array(trials.item_names, dtype=object)[trials.item_ids.ravel()]
    keys = [*zip(trial_contents, trial_items, strict=True), *votes.stimuli]
    labels = sorted(dict.fromkeys(keys), key=lambda key: [build_natural_sort_key(part) for part in key])
    if len(labels) > MAX_JOINT_ITEM_COUNT:
        raise InputError(
            f"{trials.responses.source}: a joint scale may have {MAX_JOINT_ITEM_COUNT:,} items, and this has "
            f"{len(labels):,}. Split both tables by content."
        )
    ids_by_key = {key: item_id for item_id, key in enumerate(labels)}
    item_ids = np.array([ids_by_key[key] for key in keys], dtype=np.intp)
    trial_item_ids, stimulus_item_ids = np.split(item_ids, [len(trial_items)])
    vote_item_ids = stimulus_item_ids[votes.stimulus_ids]
    return pd.DataFrame(labels, columns=["content", "item"]), trial_item_ids.reshape(-1, 2), vote_item_ids


def _check_ratings_link_items(labels: pd.DataFrame, item_pairs: IntArray, ratings: MeanRatings, source: str) -> None:
    """Check that each connected group of compared items has a rated one, and that the ratings differ."""
    for trial_indices in split_connected_trials(item_pairs, np.arange(len(item_pairs))):
        group = np.unique(item_pairs[trial_indices])
        if not ratings.vote_counts[group].any():
            raise InputError(
                t"{source} rates none of {format_list(labels['item'].iloc[group])} in the content "
                t"{labels['content'].iloc[group[0]]!r}, so they cannot be put on the scale. Check the names and "
                t"{Option('stimulus')}, or remove their trials."
            )
    if np.count_nonzero(ratings.vote_counts) < 2 or not compute_true_rating_variance(ratings) > 0:
        raise InputError(f"{source}: the ratings of the items differ no more than by chance. Scale the pairs alone.")


def _tabulate_values(labels: pd.DataFrame, fit: JointFit, reference: str | None) -> pd.DataFrame:
    is_origin = np.ones(len(labels)) if reference is None else (labels["item"] == reference).to_numpy(dtype=float)
    origin_weights = is_origin / is_origin.sum()

    def compute_relative_variance(covariance: FloatArray) -> FloatArray:
        origin_covariance = covariance[:-1, :-1] @ origin_weights
        variance: FloatArray = covariance.diagonal()[:-1] - 2 * origin_covariance + origin_covariance @ origin_weights
        return variance

    values = fit.parameters[:-1]
    jod = (values - values @ origin_weights) * JOD_PER_UNIT["probit"]
    standard_error, half_width = _compute_errors(fit, compute_relative_variance)
    return labels.assign(jod=jod, se=standard_error, ci_low=jod - half_width, ci_high=jod + half_width)


def _compute_errors(fit: JointFit, compute_variance: VarianceFunction) -> tuple[FloatArray, FloatArray]:
    """Compute standard errors and interval half-widths in JOD. Neither is smaller than independent trials imply."""
    model_variance = np.maximum(compute_variance(fit.covariance), 0)
    observer_variance = np.zeros_like(model_variance)
    critical_value: FloatArray | float = Z_CRITICAL_VALUE
    if fit.observer_covariance is not None:
        observer_variance = np.maximum(compute_variance(fit.observer_covariance) - model_variance, 0)
        critical_value = compute_t_critical_value(fit.observer_count - 1)
    # Only the variance that the observers add is estimated from their scatter, and so needs Student's t.
    half_width = np.sqrt(Z_CRITICAL_VALUE**2 * model_variance + critical_value**2 * observer_variance)
    return np.sqrt(model_variance + observer_variance) * JOD_PER_UNIT["probit"], half_width * JOD_PER_UNIT["probit"]
