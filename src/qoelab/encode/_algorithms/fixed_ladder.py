"""The comparison of a title's hull with a fixed H.264 ladder, from the fitted surface alone."""

import math
from dataclasses import dataclass

import numpy as np

from qoelab.encode._algorithms.plans import Measurement, Request
from qoelab.encode._algorithms.surface import Surface

#: The height and the kbit/s of each H.264 variant in Apple's HLS authoring specification.
FIXED_RUNGS = (
    *((234, 145), (360, 365), (432, 730), (432, 1100), (540, 2000)),
    *((720, 3000), (720, 4500), (1080, 6000), (1080, 7800)),
)


#: Absorbs the rounding error of inverting a curve.
_VMAF_ROUNDING = 1e-6


@dataclass(frozen=True)
class FixedComparison:
    """The fixed ladder on this title, and the two savings against it as fractions."""

    rungs: list[Measurement]
    equal_quality_saving: float  #: by the choice of heights, on average over the fixed rungs
    stopping_saving: float  #: of the top rung, against the hull at the quality of the fixed top rung


def compare_fixed_ladder(surface: Surface, top_rung: Measurement) -> FixedComparison | None:
    """Compare with the fixed rungs that are no higher than the greatest height, if there are any."""
    fixed_points = [(height, kbps) for height, kbps in FIXED_RUNGS if height <= surface.domain.heights[-1]]
    if not fixed_points:
        return None
    rungs = [_predict_fixed_rung(surface, height, kbps) for height, kbps in fixed_points]
    hull_rates = [min(_predict_hull_rate(surface, rung.quality), rung.bitrate_kbps) for rung in rungs]
    log_ratios = [math.log(rate / rung.bitrate_kbps) for rate, rung in zip(hull_rates, rungs, strict=True)]
    is_fixed_top_better = rungs[-1].quality > top_rung.quality
    stopping_saving = max(1 - top_rung.bitrate_kbps / hull_rates[-1], 0) if is_fixed_top_better else 0
    return FixedComparison(rungs, 1 - math.exp(np.mean(log_ratios)), stopping_saving)


def _predict_fixed_rung(surface: Surface, height: int, bitrate_kbps: float) -> Measurement:
    """Predict the encode at `bitrate_kbps`. If the CRF range does not reach that rate, its end is used."""
    curve = surface.predict_curve(height)
    crf = float(np.interp(-math.log(bitrate_kbps), -curve.log_rates, curve.crfs))
    codec = surface.domain.codec
    return Measurement(Request(codec, height, codec.round_crf(crf), is_estimate=True), *curve.predict_point(crf))


def _predict_hull_rate(surface: Surface, vmaf: float) -> float:
    curves = [surface.predict_curve(height) for height in surface.domain.heights]
    points = [curve.predict_point(curve.find_crf(vmaf)) for curve in curves]
    return min((kbps for kbps, quality in points if quality >= vmaf - _VMAF_ROUNDING), default=math.inf)
