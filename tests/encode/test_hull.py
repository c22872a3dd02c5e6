"""The hull and the rungs on simulated titles, against the true hull."""

import numpy as np
import pytest

from qoelab.encode._algorithms.fixed_ladder import compare_fixed_ladder
from qoelab.encode._algorithms.hull import select_default_heights
from qoelab.encode._algorithms.ladder import plan_ladder
from qoelab.encode._algorithms.plans import merge_plans, run_plan
from qoelab.encode._algorithms.surface import Domain
from qoelab.encode._options import CODECS

HEIGHTS = (270, 360, 540, 720, 1080)
LEVELS = np.linspace(45, 95, 6)


def create_plan(codec="h264", heights=HEIGHTS, is_estimate=False):
    return plan_ladder(Domain(CODECS[codec], heights, 1080), LEVELS, is_estimate=is_estimate)


def compute_hull_rate(title, vmaf):
    curves = [np.array([title.compute_point(height, crf) for crf in np.linspace(51, 5, 200)]) for height in HEIGHTS]
    return min(np.interp(vmaf, curve[:, 1], curve[:, 0], right=np.inf) for curve in curves)


def compute_loss(title, rungs):
    points = [title.compute_point(rung.request.height, rung.crf) for rung in rungs]
    return np.mean([bitrate_kbps / compute_hull_rate(title, vmaf) - 1 for bitrate_kbps, vmaf in points])


@pytest.mark.parametrize(("crf_offset", "detail"), [(0, 1), (-5, 0.4), (4, 2), (2, 0.6)])
def test_rungs_are_verified_even_and_near_the_true_hull(create_title, crf_offset, detail):
    title = create_title(crf_offset=crf_offset, detail=detail, estimate_bias=1)
    rungs = run_plan(create_plan(), title.measure_batch).rungs
    assert not any(rung.request.is_estimate for rung in rungs)
    assert [rung.quality for rung in rungs] == pytest.approx(LEVELS, abs=2)
    assert 95 <= rungs[-1].quality <= 96
    assert np.diff([rung.request.height for rung in rungs]).min() >= 0
    assert compute_loss(title, rungs) < 0.04
    assert len(title.requests) <= 18


def test_rung_is_replaced_when_verification_shows_its_height_to_be_wrong(create_title):
    class TitleWithExpensiveHeight(create_title):
        def compute_point(self, height, crf):
            bitrate_kbps, vmaf = super().compute_point(height, crf)
            return bitrate_kbps * (1.6 if height == 720 else 1), vmaf

    title = TitleWithExpensiveHeight(crf_offset=4)
    rungs = run_plan(create_plan(), title.measure_batch).rungs
    assert compute_loss(title, rungs) < 0.02
    assert [rung.quality for rung in rungs] == pytest.approx(LEVELS, abs=2)
    assert np.diff([rung.request.height for rung in rungs]).min() >= 0


def test_estimate_scores_nothing_in_full_and_says_so(create_title):
    title = create_title()
    rungs = run_plan(create_plan(is_estimate=True), title.measure_batch).rungs
    assert all(request.is_estimate for request in [*title.requests, *(rung.request for rung in rungs)])
    assert len(title.requests) <= 8
    assert compute_loss(title, rungs) < 0.04


def test_unreachable_top_gives_the_best_rung_and_even_steps_below_it(create_title):
    title = create_title(detail=2)
    rungs = run_plan(create_plan(heights=(360, 540)), title.measure_batch).rungs
    assert rungs[-1].quality == pytest.approx(title.compute_point(540, 10)[1])
    assert [rung.quality for rung in rungs] == pytest.approx(np.linspace(45, rungs[-1].quality, 6), abs=4)


def test_merged_plans_give_the_ladders_of_separate_plans(create_title):
    codecs = ("h264", "vp9")
    merged = run_plan(merge_plans([create_plan(codec) for codec in codecs]), create_title().measure_batch)
    separate = [run_plan(create_plan(codec), create_title().measure_batch) for codec in codecs]
    assert [outcome.rungs for outcome in merged] == [outcome.rungs for outcome in separate]


def test_savings_against_the_fixed_ladder_match_the_true_curves(create_title):
    title = create_title(crf_offset=-2)
    outcome = run_plan(create_plan(), title.measure_batch)
    comparison = compare_fixed_ladder(outcome.surface, outcome.rungs[-1])
    points = [title.compute_point(rung.request.height, rung.crf) for rung in comparison.rungs]
    log_ratios = [np.log(compute_hull_rate(title, vmaf) / bitrate_kbps) for bitrate_kbps, vmaf in points]
    # The low fixed rungs lie far from any probe, so their quality is extrapolated.
    assert comparison.equal_quality_saving == pytest.approx(1 - np.exp(np.mean(log_ratios)), abs=0.06)
    assert comparison.stopping_saving == pytest.approx(1 - outcome.rungs[-1].bitrate_kbps / 7800)


def test_default_heights_are_even_and_can_be_encoded():
    assert select_default_heights(1920, 1080) == list(HEIGHTS)
    assert select_default_heights(32, 100) == [50, 66, 100]
