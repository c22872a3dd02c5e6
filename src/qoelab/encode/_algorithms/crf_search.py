"""The search for the highest CRF that reaches a target: a secant method on a linearized metric, within a bracket."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from qoelab.encode._algorithms.plans import Measurement, Plan, Request
from qoelab.encode._algorithms.scales import TYPICAL_SLOPE, linearize_quality
from qoelab.encode._algorithms.surface import Domain, Surface
from qoelab.encode._options import MIN_CRF, Codec, Target

type FailureReason = Literal["quality_limit", "bitrate_cap"]

#: The change of the logarithm of the bit rate for 1 more CRF in x264, on typical content.
_TYPICAL_RATE_SLOPE = -0.12
#: A measured slope is trusted within this factor of the typical one. Over a short distance it is mostly noise.
_MAX_SLOPE_RATIO = 4
#: After this many probes the secant method is not converging, and each further step must shrink the bracket.
_MAX_SECANT_PROBE_COUNT = 4
#: A bracket whose ends differ by less than this in bit rate is not worth another encode.
_MIN_RATE_GAIN = 0.01
#: When the cap rules out the target, an encode that uses this fraction of the cap ends the search.
_MIN_CAP_USAGE = 0.96
#: Samples predict the whole title only roughly, so they are probed until within this many CRF of x264.
_SAMPLE_CRF_TOLERANCE = 2
_MAX_SAMPLE_PROBE_COUNT = 3
#: Qualities that differ by less than this fraction of the default tolerance are equal.
_EQUAL_QUALITY_FRACTION = 0.2


@dataclass(frozen=True)
class SearchSpace:
    """The encodes among which a search chooses, and what is known of them beforehand."""

    codec: Codec
    height: int
    start_crf: float
    slope: float  #: of the linearized metric over the CRF
    min_crf: float = MIN_CRF
    vmaf_domain: Domain | None = None  #: if set, its surface predicts the second probe, before any slope is measured

    def round_crf(self, crf: float) -> float:
        """Return the CRF of this space that is nearest to `crf`."""
        return self.codec.round_crf(max(crf, self.min_crf))


@dataclass(frozen=True)
class SearchOutcome:
    """The selected encode, every probe in order, and why the target was missed if it was."""

    best: Measurement
    probes: list[Measurement]
    failure_reason: FailureReason | None


def create_search_space(codec: Codec, height: int, source_height: int, target: Target) -> SearchSpace:
    """Create the space for a title of which nothing is known."""
    slope = TYPICAL_SLOPE / codec.crf_scale
    if target.metric.name == "vmaf":
        domain = Domain(codec, (height,), source_height)
        start_crf = Surface(domain, []).predict_curve(height).find_crf(_compute_aim(target))
        return SearchSpace(codec, height, start_crf, slope, vmaf_domain=domain)
    typical_value = linearize_quality(target.metric.typical_value, target.metric)
    distance = linearize_quality(_compute_aim(target), target.metric) - typical_value
    return SearchSpace(codec, height, codec.typical_crf + distance / slope, slope)


def plan_sampled_search(space: SearchSpace, target: Target) -> Plan[SearchOutcome]:
    """Locate the CRF on samples of a title, and then search the whole title from there."""
    probes: list[Measurement] = []
    crf = space.round_crf(space.start_crf)
    for _ in range(_MAX_SAMPLE_PROBE_COUNT):
        probes += yield [Request(space.codec, space.height, crf, is_estimate=True)]
        crf = space.round_crf(_predict_crf(probes, space, target))
        if any(abs(crf - probe.crf) <= _SAMPLE_CRF_TOLERANCE * space.codec.crf_scale for probe in probes):
            break
    outcome = yield from plan_search(replace(space, start_crf=crf), target)
    return replace(outcome, probes=probes + outcome.probes)


def plan_search(space: SearchSpace, target: Target) -> Plan[SearchOutcome]:
    """Search for the cheapest encode that reaches `target`. Every probe is scored in full."""
    probes: list[Measurement] = []
    crf: float | None = space.round_crf(space.start_crf)
    while crf is not None:
        probes += yield [Request(space.codec, space.height, crf)]
        crf = None if _is_finished(probes, target) else _select_next_crf(probes, space, target)
    return _build_outcome(probes, target)


def _is_within_cap(probe: Measurement, target: Target) -> bool:
    return target.max_bitrate_kbps is None or probe.bitrate_kbps <= target.max_bitrate_kbps


def _is_finished(probes: Sequence[Measurement], target: Target) -> bool:
    allowed_probes = [probe for probe in probes if _is_within_cap(probe, target)]
    if any(0 <= probe.quality - target.value <= target.tolerance for probe in allowed_probes):
        return True
    is_ruled_out = any(probe.quality < target.value and not _is_within_cap(probe, target) for probe in probes)
    min_final_kbps = _MIN_CAP_USAGE * (target.max_bitrate_kbps or math.inf)
    return is_ruled_out and any(probe.bitrate_kbps >= min_final_kbps for probe in allowed_probes)


def _find_bracket(probes: Sequence[Measurement], target: Target) -> tuple[Measurement | None, Measurement | None]:
    """Return the probes between whose CRFs the answer lies. None stands for the end of the CRF range.

    The lower end has quality or bits to spare. Quality is not strictly monotone in the CRF, so the upper end is the
    first probe above the lower end, whatever lies below.
    """
    ordered = sorted(probes, key=lambda probe: probe.crf)
    surplus_probes = [probe for probe in ordered if probe.quality >= target.value or not _is_within_cap(probe, target)]
    lower = surplus_probes[-1] if surplus_probes else None
    upper = next((probe for probe in ordered if lower is None or probe.crf > lower.crf), None)
    return lower, upper


def _select_next_crf(probes: Sequence[Measurement], space: SearchSpace, target: Target) -> float | None:
    """Select an untried CRF inside the bracket, or return None if none is worth an encode."""
    lower, upper = _find_bracket(probes, target)
    min_crf = round(lower.crf + space.codec.crf_step, 2) if lower else space.round_crf(space.min_crf)
    max_crf = round(upper.crf - space.codec.crf_step, 2) if upper else space.codec.max_crf
    if min_crf > max_crf:
        return None
    if lower and upper and _is_within_cap(lower, target):
        rate_gain = 1 - upper.bitrate_kbps / lower.bitrate_kbps
        if rate_gain < _MIN_RATE_GAIN and upper.crf - lower.crf <= space.codec.crf_scale:
            return None
    crf = _predict_crf(probes, space, target)
    if lower and upper and not lower.crf < crf < upper.crf:
        crf = _predict_crf([lower, upper], space, target)
    if len(probes) >= _MAX_SECANT_PROBE_COUNT:
        if lower and upper:
            margin = (max_crf - min_crf) / 4
            crf = min(max(crf, min_crf + margin), max_crf - margin)
        else:
            # Doubling the step reaches the end of the range in a few probes.
            last_step = 2 * abs(probes[-1].crf - probes[-2].crf)
            crf = max(crf, min_crf + last_step) if lower else min(crf, max_crf - last_step)
    return space.round_crf(min(max(crf, min_crf), max_crf))


def _compute_aim(target: Target) -> float:
    """Compute the middle of the accepted interval."""
    headroom = min(target.tolerance, target.metric.max_value - target.value)
    return target.value + headroom / 2


def _predict_crf(probes: Sequence[Measurement], space: SearchSpace, target: Target) -> float:
    """Predict the CRF that reaches `target`, or the one that meets its cap if that is higher."""
    aim = _compute_aim(target)
    if space.vmaf_domain and len(probes) == 1:
        quality_crf = Surface(space.vmaf_domain, probes).predict_curve(space.height).find_crf(aim)
    else:
        linearize = partial(linearize_quality, metric=target.metric)
        quality_crf = _solve_secant(probes, lambda probe: linearize(probe.quality), linearize(aim), space.slope)
    if target.max_bitrate_kbps is None:
        return quality_crf
    # Until an encode above the cap has missed the target, the aim is the cap itself, which settles feasibility.
    is_ruled_out = any(probe.quality < target.value and not _is_within_cap(probe, target) for probe in probes)
    aim_kbps = target.max_bitrate_kbps * ((1 + _MIN_CAP_USAGE) / 2 if is_ruled_out else 1)
    rate_slope = _TYPICAL_RATE_SLOPE / space.codec.crf_scale
    cap_crf = _solve_secant(probes, lambda probe: math.log(probe.bitrate_kbps), math.log(aim_kbps), rate_slope)
    return max(quality_crf, cap_crf)


def _solve_secant(
    probes: Sequence[Measurement], get_value: Callable[[Measurement], float], aim: float, typical_slope: float
) -> float:
    """Find the CRF at which the line through the two probes nearest to `aim` has that value."""
    nearest, *others = sorted(probes, key=lambda probe: (abs(get_value(probe) - aim), -probes.index(probe)))
    slope = typical_slope
    if others:
        slope = (get_value(others[0]) - get_value(nearest)) / (others[0].crf - nearest.crf)
        is_interpolation = (get_value(others[0]) - aim) * (get_value(nearest) - aim) < 0
        if not is_interpolation:
            slope = min(max(slope, typical_slope * _MAX_SLOPE_RATIO), typical_slope / _MAX_SLOPE_RATIO)
    return nearest.crf + (aim - get_value(nearest)) / slope


def _build_outcome(probes: list[Measurement], target: Target) -> SearchOutcome:
    """Select the cheapest probe that reaches `target`; else the best within the cap; else the cheapest."""
    by_bitrate = sorted(probes, key=lambda probe: probe.bitrate_kbps)
    allowed_probes = [probe for probe in by_bitrate if _is_within_cap(probe, target)]
    if not allowed_probes:
        return SearchOutcome(by_bitrate[0], probes, "bitrate_cap")
    max_quality = max(probe.quality for probe in allowed_probes)
    if max_quality >= target.value:
        return SearchOutcome(next(probe for probe in allowed_probes if probe.quality >= target.value), probes, None)
    min_quality = max_quality - _EQUAL_QUALITY_FRACTION * target.metric.default_tolerance
    best = next(probe for probe in allowed_probes if probe.quality >= min_quality)
    return SearchOutcome(best, probes, "quality_limit" if len(allowed_probes) == len(probes) else "bitrate_cap")
