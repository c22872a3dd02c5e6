"""Detection of rows that measure one stimulus again, although their features are not all equal.

Each function returns an ID for every row, or None if the table lacks the pattern. A false positive makes the folds
stricter than necessary, whereas a false negative lets a model memorize the stimuli.
"""

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray, IntArray

#: Fewer distinct feature vectors are the levels of a factor, which new rows will share with the training rows.
MIN_STIMULUS_COUNT = 10

_PROBE_COUNT = 64
_MIN_PROBE_COUNT = 12
#: The nearest other stimulus is at least this many times as far away as the replicates. In one dimension, a row of a
#: continuous distribution has such a gap with a probability of 1/4, and in two dimensions of 1/24.
_MIN_DISTANCE_RATIO = 5
_MIN_REPLICATED_FRACTION = 0.5
_MAX_REPLICATE_COUNT = 500
#: Linking each row to this many neighbours connects a cluster, in time that is linear in the cluster's size.
_LINK_COUNT = 12
#: A target value in more of the rows is an end of the scale or a single vote, and is equal by coincidence.
_MAX_TARGET_VALUE_FRACTION = 0.05
#: A jittered measurement of a stimulus has at most this fraction of its variance within the stimuli.
_MAX_WITHIN_VARIANCE_FRACTION = 0.05


def find_shared_value_ids(matrix: FloatArray) -> IntArray | None:
    """Find two columns with many values that determine each other, as two measurements of each stimulus do.

    The other columns may vary freely, as a response time or a repetition number does.
    """
    columns_by_partition: dict[bytes, FloatArray] = {}
    for values in matrix.T:
        codes, levels = pd.factorize(values, use_na_sentinel=False)
        if not MIN_STIMULUS_COUNT <= len(levels) <= len(values) / 2:
            continue
        # The codes follow the order of first occurrence, so a one-to-one relation gives equal codes.
        other_levels = columns_by_partition.setdefault(codes.tobytes(), levels)
        steps = np.diff(other_levels[np.argsort(levels)])
        is_transform = not ((steps > 0).any() and (steps < 0).any())
        if not is_transform:
            return np.asarray(codes, dtype=np.intp)
    return None


def find_cluster_ids(points: FloatArray) -> IntArray | None:
    """Find tight clusters among the distinct `points`, as repeated measurements with a small error form."""
    radius = _estimate_cluster_radius(points)
    if radius is None:
        return None
    from scipy.spatial import KDTree

    neighbor_indices = np.asarray(KDTree(points).query(points, k=_LINK_COUNT, distance_upper_bound=radius)[1])
    rows, ranks = np.nonzero(neighbor_indices < len(points))
    return label_components(rows, neighbor_indices[rows, ranks], len(points))


def find_equal_target_ids(points: FloatArray, target: FloatArray) -> IntArray | None:
    """Group the rows by `target` if a row's nearest neighbour usually has the very same value.

    This is the pattern of a log with one row a second, each with the score of the whole session.
    """
    target_ids = pd.factorize(target)[0]
    counts = np.bincount(target_ids)[target_ids]
    is_repeated = (counts > 1) & (counts <= _MAX_TARGET_VALUE_FRACTION * len(target))
    if is_repeated.mean() < _MIN_REPLICATED_FRACTION:
        return None
    probes = _select_probes(np.flatnonzero(is_repeated))
    match_count = 0
    for probe_index, probe in enumerate(probes):
        if _is_implausible(match_count, probe_index):
            return None
        match_count += int(target[probe] == target[_compute_distances(points, probe).argmin()])
    return target_ids if match_count > _MIN_REPLICATED_FRACTION * len(probes) else None


def find_stable_columns(matrix: FloatArray, group_ids: IntArray) -> list[int]:
    """Find the columns that vary far less within the groups than between them. Missing values are ignored."""
    frame = pd.DataFrame(matrix)
    within_variances = frame.groupby(group_ids).var().mean()
    return np.flatnonzero(within_variances < _MAX_WITHIN_VARIANCE_FRACTION * frame.var()).tolist()


def standardize_columns(matrix: FloatArray) -> FloatArray:
    """Scale each column to a mean of 0 and a standard deviation of 1, and replace missing values with 0."""
    frame = pd.DataFrame(matrix)
    return ((frame - frame.mean()) / frame.std()).fillna(0).to_numpy(dtype=float)


def label_components(sources: IntArray, destinations: IntArray, node_count: int) -> IntArray:
    """Label the connected components of the undirected graph with an edge from each source to its destination."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(sources)), (sources, destinations)), shape=(node_count, node_count))
    component_ids: IntArray = connected_components(graph, directed=False)[1]
    return component_ids.astype(np.intp)


def _estimate_cluster_radius(points: FloatArray) -> float | None:
    """Estimate a distance between that of replicates and that of stimuli, if most sampled points have such a gap."""
    neighbor_count = min(len(points) // MIN_STIMULUS_COUNT, _MAX_REPLICATE_COUNT)
    if neighbor_count < 2:
        return None
    probes = _select_probes(np.arange(len(points)))
    radii: list[float] = []
    for probe_index, probe in enumerate(probes):
        if _is_implausible(len(radii), probe_index):
            return None
        distances = np.sort(np.partition(_compute_distances(points, probe), neighbor_count)[:neighbor_count])
        gap_indices = np.flatnonzero(distances[1:] > _MIN_DISTANCE_RATIO * distances[:-1])
        if len(gap_indices):
            index = gap_indices[-1]
            radii.append(distances[index + 1] / 2)
    return float(np.median(radii)) if len(radii) > _MIN_REPLICATED_FRACTION * len(probes) else None


def _is_implausible(match_count: int, probe_count: int) -> bool:
    """Test whether so few probes matched that the others, each a pass over the table, can be skipped."""
    return probe_count >= _MIN_PROBE_COUNT and match_count < _MIN_REPLICATED_FRACTION * probe_count / 4


def _select_probes(rows: IntArray) -> IntArray:
    return np.random.default_rng(0).choice(rows, min(_PROBE_COUNT, len(rows)), replace=False)


def _compute_distances(points: FloatArray, row: int) -> FloatArray:
    """Compute the Euclidean distance of each point from the one at `row`, whose own distance is infinite."""
    differences = points - points[row]
    distances: FloatArray = np.sqrt(np.einsum("ij,ij->i", differences, differences))
    distances[row] = np.inf
    return distances
