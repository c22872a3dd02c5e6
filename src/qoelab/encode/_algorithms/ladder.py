"""The rungs of a ladder: even steps of VMAF along the hull, each encoded and scored in full."""

from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.encode._algorithms.crf_search import SearchSpace, plan_search
from qoelab.encode._algorithms.hull import (
    estimate_hull,
    limit_levels,
    plan_hull,
    select_best_heights,
    select_efficient_points,
)
from qoelab.encode._algorithms.plans import Measurement, Plan, merge_plans
from qoelab.encode._algorithms.scales import TYPICAL_SLOPE
from qoelab.encode._algorithms.surface import Domain, Surface
from qoelab.encode._options import METRICS, Target

#: The top rung is at most this far above its level, and never below it.
TOP_RUNG_TOLERANCE = 1.0
#: Another rung is at most this far from its level, or a quarter of the step between levels if that is less.
RUNG_TOLERANCE = 2.0

#: A probe is verified, which needs no new encode, if it is predicted within this central fraction of the interval.
_REUSE_FRACTION = 0.7
#: Rungs are encoded in waves of every third, counted from the top. Each wave corrects the surface for the next, so
#: the top rung, with its narrow interval, is in the last.
_WAVE_OFFSETS = (1, 2, 0)
#: The slope that starts a search is at least this fraction of the typical one.
_MIN_SLOPE_FRACTION = 0.25
#: A rung is encoded again if another height is then predicted to need this much less, as a difference of log rates.
_MIN_CORRECTION_GAIN = 0.1


@dataclass(frozen=True)
class LadderOutcome:
    """The ladder of one codec."""

    rungs: list[Measurement]  #: in increasing order
    surface: Surface


def plan_ladder(domain: Domain, vmaf_levels: FloatArray, *, is_estimate: bool) -> Plan[LadderOutcome]:
    """Find the hull, and place a rung at each of `vmaf_levels`. With `is_estimate`, the rungs are only predicted."""
    measurements = yield from plan_hull(domain, vmaf_levels)
    surface = Surface(domain, measurements)
    levels = limit_levels(surface, vmaf_levels)
    if is_estimate:
        return LadderOutcome(estimate_hull(surface, levels), surface)
    levels[-1] = vmaf_levels[-1]
    rungs: dict[int, Measurement] = {}
    for offset in _WAVE_OFFSETS:
        wave = range(len(levels) - 1 - offset, -1, -len(_WAVE_OFFSETS))
        heights = _select_rung_heights(surface, levels, rungs)
        plans = [_plan_rung(surface, heights[index], _create_target(levels, index), measurements) for index in wave]
        rungs |= zip(wave, (yield from merge_plans(plans)), strict=True)
        surface = Surface(domain, measurements)
    ordered_rungs = [rungs[index] for index in range(len(levels))]
    corrected_rungs = yield from _plan_corrections(surface, levels, ordered_rungs, measurements)
    return LadderOutcome(select_efficient_points(corrected_rungs), Surface(domain, measurements))


def _plan_corrections(
    surface: Surface, levels: FloatArray, rungs: list[Measurement], measurements: list[Measurement]
) -> Plan[list[Measurement]]:
    """Replace each rung whose height the verified encodes have shown to be wrong, unless heights would decrease."""
    rungs = list(rungs)
    heights = surface.domain.heights
    log_rates = surface.draw_log_rates(levels).mean(axis=0)
    for index in reversed(range(len(rungs))):
        min_height = rungs[index - 1].request.height if index else heights[0]
        max_height = rungs[index + 1].request.height if index + 1 < len(rungs) else heights[-1]
        log_rate_by_height = dict(zip(heights, log_rates[:, index], strict=True))
        allowed_heights = [height for height in heights if min_height <= height <= max_height]
        best_height = min(allowed_heights, key=log_rate_by_height.__getitem__, default=rungs[index].request.height)
        gain = log_rate_by_height[rungs[index].request.height] - log_rate_by_height[best_height]
        if gain < _MIN_CORRECTION_GAIN:
            continue
        target = _create_target(levels, index)
        outcome = yield from plan_search(_create_space(surface, best_height, target, measurements), target)
        measurements += outcome.probes
        if outcome.failure_reason is None and outcome.best.bitrate_kbps < rungs[index].bitrate_kbps:
            rungs[index] = outcome.best
    return rungs


def _create_target(levels: FloatArray, index: int) -> Target:
    if index == len(levels) - 1:
        return Target(METRICS["vmaf"], levels[index], TOP_RUNG_TOLERANCE)
    tolerance = min(RUNG_TOLERANCE, (levels[index + 1] - levels[index]) / 4)
    return Target(METRICS["vmaf"], levels[index] - tolerance, 2 * tolerance)


def _select_rung_heights(surface: Surface, levels: FloatArray, rungs: dict[int, Measurement]) -> list[int]:
    """Select the best height at each level, such that heights never decrease along the ladder."""
    heights = np.array(surface.domain.heights)[select_best_heights(surface, levels)]
    for index, rung in rungs.items():
        heights[:index] = np.minimum(heights[:index], rung.request.height)
        heights[index] = rung.request.height
    return [int(height) for height in np.maximum.accumulate(heights)]


def _plan_rung(surface: Surface, height: int, target: Target, measurements: list[Measurement]) -> Plan[Measurement]:
    """Search at `height`, and at greater heights if that falls short. Every probe is appended to `measurements`."""
    for candidate_height in [other for other in surface.domain.heights if other >= height]:
        outcome = yield from plan_search(_create_space(surface, candidate_height, target, measurements), target)
        measurements += outcome.probes
        if outcome.failure_reason is None:
            break
    return outcome.best


def _create_space(surface: Surface, height: int, target: Target, measurements: list[Measurement]) -> SearchSpace:
    codec = surface.domain.codec
    curve = surface.predict_curve(height)
    aim = target.value + target.tolerance / 2
    errors = {
        measurement.crf: abs(curve.predict_point(measurement.crf)[1] - aim)
        for measurement in measurements
        if measurement.request.height == height
    }
    reusable_crfs = [crf for crf, error in errors.items() if error <= _REUSE_FRACTION * target.tolerance / 2]
    start_crf = min(reusable_crfs, key=errors.__getitem__, default=curve.find_crf(aim))
    slope = min(curve.compute_slope(start_crf), _MIN_SLOPE_FRACTION * TYPICAL_SLOPE / codec.crf_scale)
    return SearchSpace(codec, height, start_crf, slope, surface.domain.min_crf)
