"""The search on simulated titles, against an exhaustive scan."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qoelab.encode._algorithms.crf_search import create_search_space, plan_sampled_search, plan_search
from qoelab.encode._algorithms.plans import Request, run_plan
from qoelab.encode._algorithms.scales import pool_frame_values
from qoelab.encode._options import CODECS, METRICS, resolve_target


def run_search(title, vmaf, codec="h264", max_bitrate_kbps=None, plan=plan_search):
    target = resolve_target({"vmaf": vmaf}, max_bitrate_kbps=max_bitrate_kbps)
    space = create_search_space(CODECS[codec], title.height, title.height, target)
    return run_plan(plan(space, target), title.measure_batch)


def scan_crfs(title, codec):
    crfs = np.arange(1, codec.max_crf + codec.crf_step / 2, codec.crf_step)
    return [title.measure_request(Request(codec, title.height, codec.round_crf(crf))) for crf in crfs]


@given(
    crf_offset=st.floats(-20, 20),
    max_vmaf=st.floats(90, 100),
    vmaf=st.floats(20, 100),
    codec=st.sampled_from(["h264", "vp9", "av1"]),
    cap_kbps=st.none() | st.floats(100, 30_000),
)
def test_search_matches_exhaustive_scan(create_title, crf_offset, max_vmaf, vmaf, codec, cap_kbps):
    title = create_title(crf_offset=crf_offset, max_vmaf=max_vmaf)
    outcome = run_search(title, vmaf, codec, cap_kbps)
    allowed = [point for point in scan_crfs(title, CODECS[codec]) if point.bitrate_kbps <= (cap_kbps or np.inf)]
    passing = [point for point in allowed if point.quality >= vmaf]
    assert (outcome.failure_reason is None) == bool(passing)
    assert len(title.requests) == len(set(title.requests)) <= 12
    if passing:
        assert outcome.best in passing
        assert outcome.best.quality <= vmaf + 0.5 or outcome.best.bitrate_kbps <= 1.011 * passing[-1].bitrate_kbps
    elif allowed:
        assert outcome.best in allowed
        assert outcome.best.quality >= allowed[0].quality - 0.1 or outcome.best.bitrate_kbps >= 0.96 * cap_kbps


def test_search_takes_three_probes_on_average(create_title):
    titles = [create_title(crf_offset=offset) for offset in (-6, -3, 0, 3, 6)]
    assert np.mean([len(run_search(title, vmaf).probes) for title in titles for vmaf in (85, 93, 95)]) <= 3


@pytest.mark.parametrize("crf_offset", range(-8, 9, 2))
def test_quality_that_is_not_monotone_still_ends_above_the_target(create_title, crf_offset):
    outcome = run_search(create_title(crf_offset=crf_offset, noise=0.5), 90)
    assert 90 <= outcome.best.quality < 92
    assert len(outcome.probes) <= 10


def test_optimistic_samples_are_corrected_on_the_whole_title(create_title):
    outcome = run_search(create_title(estimate_bias=2.7), 93, plan=plan_sampled_search)
    assert outcome.probes[0].request.is_estimate
    assert not outcome.best.request.is_estimate
    assert 93 <= outcome.best.quality <= 93.5


def test_integer_steps_that_skip_the_interval_give_the_cheapest_passing_encode(create_title):
    title = create_title()
    points = scan_crfs(title, CODECS["vp9"])
    expected, following = points[55:57]
    assert expected.quality - following.quality > 0.7
    assert run_search(title, following.quality + 0.1, "vp9").best == expected


def test_cap_below_every_encode_gives_the_cheapest(create_title):
    outcome = run_search(create_title(), 93, max_bitrate_kbps=5)
    assert (outcome.failure_reason, outcome.best.crf) == ("bitrate_cap", 51)


def test_psnr_pools_errors_and_its_percentile_is_that_of_the_worst_frames():
    relative_errors = np.array([1e-4, 1e-4, 1e-3])
    assert pool_frame_values(relative_errors, METRICS["psnr"], None) == pytest.approx(-10 * np.log10(4e-4))
    assert pool_frame_values(relative_errors, METRICS["psnr"], 0) == pytest.approx(30)
    assert pool_frame_values(np.zeros(3), METRICS["psnr"], None) == 100
