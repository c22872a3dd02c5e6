"""The convex hull over heights, from probes placed where a wrong choice of height would cost the most bits."""

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.encode._algorithms.plans import Measurement, Plan, Request
from qoelab.encode._algorithms.scales import convert_logits_to_vmaf
from qoelab.encode._algorithms.surface import Domain, Surface
from qoelab.encode._options import MIN_FRAME_SIDE

#: The default heights as fractions of the source's, which give 1080p the usual 720p, 540p, 360p and 270p.
_DEFAULT_SCALES = (1 / 4, 1 / 3, 1 / 2, 2 / 3, 1)
#: Probing ends when the heights that seem best are expected to cost less than this fraction in extra bits.
_MAX_MEAN_REGRET = 0.018
#: Limits the influence of draws in which a height cannot reach a level.
_MAX_DRAW_REGRET = 0.3
#: The number of probes is at most the number of heights plus this.
_EXTRA_PROBE_COUNT = 3


def select_default_heights(source_width: int, source_height: int) -> list[int]:
    """Select the heights to try, without those at which a side would be too short to encode."""
    scales = [scale for scale in _DEFAULT_SCALES if scale * min(source_width, source_height) >= MIN_FRAME_SIDE]
    return sorted({2 * round(scale * source_height / 2) for scale in scales})


def plan_hull(domain: Domain, vmaf_levels: FloatArray) -> Plan[list[Measurement]]:
    """Probe until the best height is known at each of `vmaf_levels`, which increase. Return the probes."""
    prior = Surface(domain, [])
    middle_height = domain.heights[len(domain.heights) // 2]
    first_points = [(domain.heights[-1], vmaf_levels[-1]), (middle_height, vmaf_levels[0])]
    requests = list(dict.fromkeys(_create_probe(prior, height, level) for height, level in first_points))
    probes: list[Measurement] = []
    while requests and len(probes) < len(domain.heights) + _EXTRA_PROBE_COUNT:
        probes += yield requests
        requests = _select_probes(Surface(domain, probes), vmaf_levels, probes)
    return probes


def select_best_heights(surface: Surface, vmaf_levels: FloatArray) -> IntArray:
    """Select for each level the index of the height with the lowest expected bit rate."""
    indices: IntArray = surface.draw_log_rates(vmaf_levels).mean(axis=0).argmin(axis=0)
    return indices


def limit_levels(surface: Surface, vmaf_levels: FloatArray) -> FloatArray:
    """Compress `vmaf_levels` evenly into the range that the encodes are predicted to cover."""
    heights = surface.domain.heights
    end_logits = np.array([surface.predict_curve(heights[0]).logits[-1], surface.predict_curve(heights[-1]).logits[0]])
    min_vmaf, max_vmaf = convert_logits_to_vmaf(end_logits)
    top_level = min(vmaf_levels[-1], max_vmaf)
    bottom_level = min(max(vmaf_levels[0], min_vmaf), top_level)
    return np.linspace(top_level, bottom_level, len(vmaf_levels))[::-1]


def estimate_hull(surface: Surface, vmaf_levels: FloatArray) -> list[Measurement]:
    """Predict the cheapest encode at each of `vmaf_levels`."""
    points = []
    for height_index, level in zip(select_best_heights(surface, vmaf_levels), vmaf_levels, strict=True):
        request = _create_probe(surface, surface.domain.heights[height_index], level)
        points.append(Measurement(request, *surface.predict_curve(request.height).predict_point(request.crf)))
    return select_efficient_points(points)


def select_efficient_points(points: list[Measurement]) -> list[Measurement]:
    """Select the points that are better than every point with no higher bit rate, in increasing order."""
    efficient_points: list[Measurement] = []
    for point in sorted(points, key=lambda point: (point.bitrate_kbps, -point.quality)):
        if not efficient_points or point.quality > efficient_points[-1].quality:
            efficient_points.append(point)
    return efficient_points


def _create_probe(surface: Surface, height: int, vmaf: float) -> Request:
    codec = surface.domain.codec
    return Request(codec, height, codec.round_crf(surface.predict_curve(height).find_crf(vmaf)), is_estimate=True)


def _select_probes(surface: Surface, vmaf_levels: FloatArray, probes: list[Measurement]) -> list[Request]:
    """Select the next probe, or none if the expected regret is small."""
    levels = limit_levels(surface, vmaf_levels)
    log_rates = surface.draw_log_rates(levels)
    best_indices = log_rates.mean(axis=0).argmin(axis=0)
    best_log_rates = np.take_along_axis(log_rates, best_indices[None, None], axis=1)
    gains = np.clip(best_log_rates - log_rates, 0, _MAX_DRAW_REGRET)
    regrets = gains.max(axis=1).mean(axis=0)
    if regrets.mean() < _MAX_MEAN_REGRET:
        return []
    previous_requests = {probe.request for probe in probes}
    for level_index in np.argsort(-regrets, kind="stable"):
        challenger_index = gains[:, :, level_index].mean(axis=0).argmax()
        deviations = log_rates[:, :, level_index].std(axis=0)
        height_index = max(best_indices[level_index], challenger_index, key=deviations.__getitem__)
        request = _create_probe(surface, surface.domain.heights[height_index], levels[level_index])
        if request not in previous_requests:
            return [request]
    return []
