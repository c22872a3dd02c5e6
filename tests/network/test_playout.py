"""Playout control."""

import numpy as np
import pytest

from qoelab import network
from qoelab.network._algorithms.playout import MediaPackets, play_out_source


def test_playout_matches_manual_calculation():
    """Unit 0 has one of two slices in time, 1 is late but in order, 2 is overtaken by 3, and 4 is lost."""
    packets = MediaPackets(
        unit_indices=np.array([0, 0, 1, 2, 3, 4]),
        send_s=np.array([0, 0, 0.04, 0.08, 0.12, 0.16]),
        arrival_s=np.array([0.01, 0.03, 0.07, 0.15, 0.13, np.nan]),
    )
    expected = {"slice_arrival_ratio": 0.5, "units_late": 0.2, "units_dropped": 0.4, "output_delay_ms": 70 / 3}
    assert play_out_source(packets, buffer_s=0.02) == pytest.approx(expected)


def test_mab_shortens_the_haptic_delay(qoe):
    qoe("network", "playout", "--report", "p.html")
    media = network.playout().media.set_index(["flow", "scheme", "buffer_ms"]).sort_index()
    video_ratios = media.loc["video", "BUF"]["slice_arrival_ratio"]
    assert video_ratios.is_monotonic_increasing
    assert video_ratios[20] < 0.95 < video_ratios[100]
    assert media.loc["haptic", "MAB", 150]["skew_ms"] < -100
    assert media.loc["haptic", "BUF", 150]["skew_ms"] == pytest.approx(0, abs=0.1)
