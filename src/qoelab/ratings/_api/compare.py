"""Pairwise comparisons of conditions or stimuli."""

import numpy as np
import pandas as pd

from qoelab.core.arrays import ObjectArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.identifiers import parse_name_list
from qoelab.core.messages import Option
from qoelab.core.result import Provenance
from qoelab.core.stats.inference import ALPHA
from qoelab.core.tables.answers import Labels
from qoelab.core.tables.roles import CONDITION, resolve_role_column
from qoelab.core.tables.scales import Scale
from qoelab.core.tables.table import Table
from qoelab.ratings import _notes
from qoelab.ratings._algorithms.comparison import GroupMeans, PairwiseTests, estimate_group_means, run_pairwise_tests
from qoelab.ratings._algorithms.estimates import compute_confidence_bounds
from qoelab.ratings._api.subjects import collect_reversal_notes, drop_screened_subjects
from qoelab.ratings._options import ColumnNames, VoteOptions
from qoelab.ratings._readers.factors import find_unbalanced_columns, regroup_votes
from qoelab.ratings._readers.rows import VoteSource, open_vote_table
from qoelab.ratings._readers.votes import read_votes
from qoelab.ratings._results import Comparison

MAX_GROUP_COUNT = 1000


def compare(
    votes: VoteSource,
    *,
    by: ColumnNames | None = None,
    screen: bool = True,
    score: ColumnNames | None = None,
    stimulus: ColumnNames | None = None,
    subject: str | None = None,
    content: str | None = None,
    scale: Scale | None = None,
    labels: Labels | None = None,
    reference: str | None = None,
    anchor: str | None = None,
    gold: str | None = None,
    trap: str | None = None,
    response_time: str | None = None,
    min_response_time: float | None = None,
) -> Comparison:
    """Test every pair of conditions for a difference, pairing each subject's votes, with Holm's correction.

    Parameters
    ----------
    votes : path, DataFrame, Table, list or array
        As in `scores`.
    by : str or list of str, optional
        The columns whose values are compared; by default the condition, and without one the stimulus.
    screen : bool, default True
        Whether to drop the subjects who fail gold or trap trials, the time limit, or MUSHRA's post-screening.
    score, stimulus, subject, content, scale, labels : optional
        As in `scores`.
    reference, anchor, gold, trap, response_time, min_response_time : optional
        As in `scores`.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> from qoelab import ratings
    >>> comparison = ratings.compare("examples/simulated_votes.csv", by="condition")
    >>> len(comparison.groups), len(comparison.pairs)
    (7, 21)
    """
    options = VoteOptions(
        score=score,
        stimulus=stimulus,
        subject=subject,
        content=content,
        scale=scale,
        labels=labels,
        reference=reference,
        anchor=anchor,
        gold=gold,
        trap=trap,
        response_time=response_time,
        min_response_time=min_response_time,
    )
    table = open_vote_table(votes)
    group_columns = _resolve_group_columns(table, by)
    notes: list[str] = []
    data = read_votes(table, options, notes, group_columns)
    if screen:
        data = drop_screened_subjects(data, options, notes)
    if group_columns:
        grouped_votes, group_names = regroup_votes(data, group_columns)
        if unbalanced_columns := find_unbalanced_columns(data, grouped_votes, group_columns):
            notes.append(_notes.note_unbalanced_columns(columns=unbalanced_columns))
    else:
        grouped_votes = data.votes
        group_names = data.stimuli["stimulus"].tolist()
        if grouped_votes.repeat_count:
            notes.append(_notes.note_repeated_votes(vote_count=grouped_votes.repeat_count))
    if not 2 <= len(group_names) <= MAX_GROUP_COUNT:
        raise InputError(
            t"{table.source}: a comparison needs 2 to {MAX_GROUP_COUNT:,} groups, not {len(group_names):,}. Set "
            t"{Option('by')} to the column to compare."
        )

    names = np.array(group_names, dtype=object)
    groups = estimate_group_means(grouped_votes)
    if untestable_groups := names[groups.subject_counts < 2].tolist():
        notes.append(_notes.note_untestable_groups(groups=untestable_groups))
    return Comparison(
        pairs=_build_pair_table(run_pairwise_tests(groups, data.votes.scale_width), names),
        groups=_build_group_table(groups, names, data.votes.scale),
        by=format_list(group_columns) or "stimulus",
        layout=data.layout,
        scale=data.votes.scale,
        notes=(*data.table.notes, *collect_reversal_notes(data), *notes),
        origin=Provenance.from_call(
            "ratings.compare", table.source, table.paths, by=by, screen=screen, **vars(options)
        ),
    )


def _resolve_group_columns(table: Table, by: ColumnNames | None) -> list[str]:
    """Resolve `by`. No columns means that the stimuli are compared, whichever columns identify them."""
    if by == "stimulus" and not table.has_column("stimulus"):
        return []
    if by:
        return [table.resolve_column(name) for name in parse_name_list(by)]
    condition_column = resolve_role_column(table, CONDITION)
    return [] if condition_column is None else [condition_column]


def _build_pair_table(tests: PairwiseTests, names: ObjectArray) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "a": names[tests.first_ids],
            "b": names[tests.second_ids],
            "difference": tests.differences,
            "ci_low": tests.differences - tests.half_widths,
            "ci_high": tests.differences + tests.half_widths,
            "p_single": tests.p_values,
            "p": tests.adjusted_p_values,
            "differ": tests.adjusted_p_values < ALPHA,
        }
    )


def _build_group_table(groups: GroupMeans, names: ObjectArray, scale: Scale) -> pd.DataFrame:
    lower_bounds, upper_bounds = compute_confidence_bounds(groups.means, groups.half_widths, scale)
    table = pd.DataFrame(
        {
            "group": names,
            "score": groups.means,
            "ci_low": lower_bounds,
            "ci_high": upper_bounds,
            "subjects": groups.subject_counts,
        }
    )
    return table.iloc[groups.ranking].reset_index(drop=True)
