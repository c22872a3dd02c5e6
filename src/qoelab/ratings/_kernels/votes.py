"""Aggregation of votes that are stored as parallel arrays of stimulus IDs, subject IDs and values."""

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.execution.jit import kernel


@kernel
def merge_repeats(
    stimulus_ids: IntArray, subject_ids: IntArray, values: FloatArray, vote_counts: IntArray, subject_count: int
) -> tuple[IntArray, IntArray, FloatArray, IntArray]:
    """Average the votes of each subject on each stimulus.

    `vote_counts` has one entry per stimulus. Return the stimulus ID, subject ID, mean and vote count of each cell,
    sorted by stimulus.
    """
    vote_count = len(values)
    cell_stimuli = np.empty(vote_count, np.int32)
    cell_subjects = np.empty(vote_count, np.int32)
    cell_means = np.empty(vote_count)
    cell_counts = np.zeros(vote_count, np.int32)

    # A counting sort by stimulus, directly into the output arrays.
    write_indices = np.cumsum(vote_counts) - vote_counts
    for vote in range(vote_count):
        index = write_indices[stimulus_ids[vote]]
        cell_stimuli[index] = stimulus_ids[vote]
        cell_subjects[index] = subject_ids[vote]
        cell_means[index] = values[vote]
        write_indices[stimulus_ids[vote]] += 1

    # The merge works in place, because a cell's index never exceeds that of its first vote.
    latest_cells = np.full(subject_count, -1)
    cell_count = 0
    for vote in range(vote_count):
        subject = cell_subjects[vote]
        value = cell_means[vote]
        cell = latest_cells[subject]
        if cell < 0 or cell_stimuli[cell] != cell_stimuli[vote]:
            cell = cell_count
            cell_count += 1
            cell_stimuli[cell] = cell_stimuli[vote]
            cell_subjects[cell] = subject
            cell_means[cell] = value
            latest_cells[subject] = cell
        cell_counts[cell] += 1
        cell_means[cell] += (value - cell_means[cell]) / cell_counts[cell]
    return cell_stimuli[:cell_count], cell_subjects[:cell_count], cell_means[:cell_count], cell_counts[:cell_count]


@kernel
def sum_central_powers(stimulus_ids: IntArray, values: FloatArray, mos: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Sum the second and the fourth powers of each stimulus's deviations from its `mos`."""
    sums = np.zeros((len(mos), 2))
    for vote in range(len(values)):
        stimulus = stimulus_ids[vote]
        square = (values[vote] - mos[stimulus]) ** 2
        sums[stimulus, 0] += square
        sums[stimulus, 1] += square * square
    return sums[:, 0], sums[:, 1]


@kernel
def _add_pair(sums: FloatArray, subject: int, x: float, y: float) -> None:
    sums[subject, 0] += 1
    sums[subject, 1] += x
    sums[subject, 2] += y
    sums[subject, 3] += x * x
    sums[subject, 4] += y * y
    sums[subject, 5] += x * y


@kernel
def sum_vote_products(
    stimulus_ids: IntArray, subject_ids: IntArray, values: FloatArray, mos: FloatArray, subject_count: int
) -> FloatArray:
    """Sum 1, x, y, xx, yy and xy over each subject's votes x and the `mos` y of their stimuli.

    The first value is subtracted from x and y, which limits cancellation in the variances.
    """
    sums = np.zeros((subject_count, 6))
    for vote in range(len(values)):
        _add_pair(sums, subject_ids[vote], values[vote] - values[0], mos[stimulus_ids[vote]] - values[0])
    return sums


@kernel
def sum_panel_products(
    stimulus_ids: IntArray,
    subject_ids: IntArray,
    values: FloatArray,
    stimulus_count: int,
    is_in_panel: BoolArray,
    leave_one_out: bool,
) -> FloatArray:
    """Compute the sums of `sum_vote_products`, with y the mean over the subjects of `is_in_panel`.

    There must be one value per stimulus and subject. With `leave_one_out`, y excludes the subject's own value.
    A value whose y would be a mean of nothing is skipped.
    """
    panel_totals = np.zeros((stimulus_count, 2))
    for vote in range(len(values)):
        if is_in_panel[subject_ids[vote]]:
            panel_totals[stimulus_ids[vote], 0] += values[vote]
            panel_totals[stimulus_ids[vote], 1] += 1

    sums = np.zeros((len(is_in_panel), 6))
    for vote in range(len(values)):
        total = panel_totals[stimulus_ids[vote], 0]
        count = panel_totals[stimulus_ids[vote], 1]
        if leave_one_out and is_in_panel[subject_ids[vote]]:
            total -= values[vote]
            count -= 1
        if count > 0:
            _add_pair(sums, subject_ids[vote], values[vote] - values[0], total / count - values[0])
    return sums


@kernel
def find_connected_components(sorted_stimulus_ids: IntArray, subject_ids: IntArray, subject_count: int) -> IntArray:
    """Label each subject with the lowest subject ID that a chain of shared stimuli connects them to."""
    parents = np.arange(subject_count)
    for vote in range(1, len(subject_ids)):
        if sorted_stimulus_ids[vote] != sorted_stimulus_ids[vote - 1]:
            continue
        # Rem's union-find algorithm with splicing.
        first = np.int64(subject_ids[vote])
        second = np.int64(subject_ids[vote - 1])
        while parents[first] != parents[second]:
            if parents[first] < parents[second]:
                first, second = second, first
            previous_parent = parents[first]
            parents[first] = parents[second]
            first = previous_parent
    # A parent has a lower ID than its children, so one pass in order reaches the roots.
    for subject in range(subject_count):
        parents[subject] = parents[parents[subject]]
    return parents
