"""Offsets, frame rates, retiming, freezes and clips that are cut short."""

from fractions import Fraction

import numpy as np
import pytest

from qoelab import InputError, video
from qoelab.core.notes import find_note


@pytest.mark.parametrize("offset", [1, 17, -9, 40])
def test_offset_is_detected(luma, encode_clip, compare_psnr, offset):
    shifted = luma[np.maximum(np.arange(offset, 140), 0)]
    clips = encode_clip("a.mkv", luma), encode_clip("b.mp4", shifted, codec="libx264", crf="30")
    quality = compare_psnr(*clips, max_offset=45)
    assert quality.pairing["offset"] == offset
    assert quality.frames == 140 - max(offset, 0)
    assert quality.metrics["psnr_y"] > 30 > compare_psnr(*clips, offset=0).metrics["psnr_y"]


def test_offset_of_excerpt_is_detected(luma, compare_psnr):
    assert compare_psnr(luma, luma[30:70]).pairing["offset"] == 30
    assert compare_psnr(luma, luma[30:], frames=10).pairing["offset"] == 30
    assert compare_psnr(luma[:30], luma[4:30]).pairing["offset"] == 4


def test_offset_without_overlap_is_refused(luma, compare_psnr):
    with pytest.raises(InputError) as raised:
        compare_psnr(luma[:10], luma[:10], offset=10)
    assert "offset" in raised.value.parameters


@pytest.mark.parametrize(("fps", "step"), [(10, 3), (15, 2), (30, 1)])
def test_lower_rate_holds_frames_unless_skipped(luma, encode_clip, compare_psnr, fps, step):
    reference = encode_clip("a.mkv", luma[:60], 30)
    decimated = encode_clip("b.mkv", luma[:60:step], fps)
    quality = compare_psnr(reference, decimated)
    assert quality.metrics["psnr_y"] == pytest.approx(video.psnr(luma[:60], luma[:60:step].repeat(step, 0)))
    assert quality.pairing["held_frames"] == 60 - 60 // step
    assert compare_psnr(decimated, reference).metrics["psnr_y"] == np.inf

    kept = compare_psnr(reference, decimated, skip_held=True)
    assert kept.per_frame["frame"].tolist() == list(range(0, 60, step))
    assert kept.metrics["psnr_y"] == np.inf
    assert kept.video["fps"] == fps
    assert kept.identical == (step == 1)
    assert not kept.cut_short


def test_skipping_held_frames_equals_decimated_reference(luma, encode_clip):
    distorted = encode_clip("b.mp4", luma[:40:2], 15, codec="libx264", crf="30")
    kept = video.compare(encode_clip("a.mkv", luma[:40], 30), distorted, skip_held=True, display="native")
    expected = video.compare(encode_clip("c.mkv", luma[:40:2], 15), distorted, display="native")
    assert kept.metrics == pytest.approx(expected.metrics, nan_ok=True)


@pytest.mark.parametrize(("reference_fps", "distorted_fps"), [(24, 25), (50, 25), (25, 50), (30, 29)])
@pytest.mark.parametrize("max_offset", [10, 60])
def test_retimed_frames_are_paired_by_index(luma, encode_clip, compare_psnr, reference_fps, distorted_fps, max_offset):
    reference = encode_clip("a.mkv", luma[:60], reference_fps)
    distorted = encode_clip("b.mkv", luma[:60] + 1, distorted_fps)
    quality = compare_psnr(reference, distorted, max_offset=max_offset)
    assert quality.per_frame["distorted_frame"].tolist() == list(range(60))
    assert quality.metrics["psnr_y"] == pytest.approx(20 * np.log10(255))
    assert [note.code for note in quality.notes] == ["video.paired_by_index"]
    assert compare_psnr(reference, distorted, offset=0).metrics["psnr_y"] < 30


@pytest.mark.parametrize("seed", range(3))
def test_variable_rate_source_pairs_with_constant_rate_encode(luma, encode_clip, compare_psnr, seed):
    timestamps_ms = np.random.default_rng(seed).integers(15, 70, 60).cumsum().tolist()
    reference = encode_clip("a.mkv", luma[:60], 1000, timestamps=timestamps_ms)
    distorted = encode_clip("b.mkv", luma[:60], 30)
    assert compare_psnr(reference, distorted).identical
    assert compare_psnr(reference, distorted, frames=5).pairing["identical_frames"] == 5


def test_equal_variable_timestamps_give_no_note(luma, encode_clip, compare_psnr):
    timestamps = np.tile([4] * 5 + [1] * 5, 3).cumsum().tolist()
    clips = [
        encode_clip(name, luma[:30], 50, timestamps=timestamps, codec="libx264", qp="0") for name in ("a.mkv", "b.mp4")
    ]
    quality = compare_psnr(*clips)
    assert quality.identical
    assert quality.notes == ()


def test_stall_in_timestamps_is_not_hidden_by_index_pairing(luma, encode_clip, compare_psnr):
    stalled = encode_clip("b.mkv", luma[:80], timestamps=[*range(10), *range(30, 100)])
    quality = compare_psnr(encode_clip("a.mkv", luma[:80]), stalled)
    assert quality.pairing["held_frames"] == 20
    assert not find_note(quality.notes, "video.paired_by_index")


def test_freeze_is_found_from_timestamps_and_from_pictures(luma, encode_clip, compare_psnr):
    reference = encode_clip("a.mkv", luma)
    kept_indices = [*range(50), *range(60, 140)]
    dropped = encode_clip("dropped.mkv", luma[kept_indices], timestamps=kept_indices)
    repeated = encode_clip("repeated.mkv", luma[[*range(50), *[49] * 10, *range(60, 140)]])
    for distorted in (dropped, repeated):
        quality = compare_psnr(reference, distorted)
        assert quality.freezes.to_dict("records") == [{"frame": 50, "start_s": 2.0, "duration_s": 0.4}]
        assert not quality.cut_short


def test_late_stall_is_reported_as_drift(luma, compare_psnr):
    quality = compare_psnr(luma, luma[[*range(100), *[99] * 10, *range(100, 130)]])
    assert find_note(quality.notes, "video.drift").values == {"first_frame": 110, "last_frame": 139}


def test_early_stall_is_not_taken_for_offset(luma, compare_psnr):
    quality = compare_psnr(luma, luma[[*range(10), *[9] * 25, *range(10, 115)]])
    assert quality.pairing["offset"] == 0
    assert quality.pairing["frozen_frames"] == 25


def test_unrelated_clips_are_reported(luma, compare_psnr):
    assert find_note(compare_psnr(luma, luma[:, ::-1]).notes, "video.mismatch")


def test_b_frames_in_avi_keep_their_order(luma, encode_clip, compare_psnr):
    clips = [encode_clip(name, luma[:30], codec="libx264", bf="2") for name in ("b.avi", "b.mkv")]
    assert compare_psnr(*clips, offset=0).pairing["identical_frames"] == 30


@pytest.mark.parametrize(("start", "stop"), [(0, 10), (0, 49), (5, 50), (5, 45)])
def test_partial_clip_is_cut_short_and_not_identical(luma, compare_psnr, start, stop):
    quality = compare_psnr(luma[:50], luma[start:stop])
    assert quality.pairing["missing_frames"] == 50 - (stop - start)
    summary = quality.to_dict()
    assert summary["cut_short"]
    assert not summary["identical"]
    assert "cut short" in quality.conclusion
    assert not quality.has_failures
    assert compare_psnr(luma[:50], luma[start:stop], fail_below={"psnr": 40}).has_failures


def test_requested_excerpt_is_not_cut_short(luma, compare_psnr):
    assert not compare_psnr(luma[:50], luma[:10], frames=10).cut_short
    assert not compare_psnr(luma[:50], luma[5:50], offset=5).cut_short


def test_longer_clip_is_neither_identical_nor_cut_short(luma, compare_psnr):
    quality = compare_psnr(luma[:10], luma[:50])
    assert not quality.identical
    assert not quality.cut_short


def test_rate_conversion_may_round_the_end(luma, encode_clip, compare_psnr):
    reference = encode_clip("a.mkv", luma[:62], 30)
    assert not compare_psnr(reference, encode_clip("b.mkv", luma[:60:3], 10)).cut_short
    assert compare_psnr(reference, encode_clip("c.mkv", luma[:54:3], 10)).cut_short


@pytest.mark.parametrize(("reference_fps", "distorted_fps"), [(30, 24), (30, 25), (60, 24), (60, 15)])
@pytest.mark.parametrize("converter", ["ffmpeg", "floor", "ceil"])
def test_kept_frames_meet_their_own_reference(luma, encode_clip, compare_psnr, reference_fps, distorted_fps, converter):
    ticks = np.arange(distorted_fps * 60 // reference_fps)
    ratio = reference_fps / distorted_fps
    positions = {
        "ffmpeg": np.ceil((ticks + 0.5) * ratio) - 1,
        "floor": np.floor(ticks * ratio),
        "ceil": np.ceil(ticks * ratio),
    }
    kept_indices = positions[converter].astype(int)
    reference = encode_clip("a.mkv", luma[:60], reference_fps)
    quality = compare_psnr(reference, encode_clip("b.mkv", luma[kept_indices], distorted_fps), skip_held=True)
    assert quality.metrics["psnr_y"] == np.inf
    assert quality.frames >= len(kept_indices) - 1
    assert quality.per_frame["frame"].tolist() == kept_indices[quality.per_frame["distorted_frame"]].tolist()


@pytest.mark.parametrize("offset", [5, -4])
@pytest.mark.parametrize("distorted_fps", [25, 36])
def test_retimed_clip_may_have_an_offset(luma, encode_clip, compare_psnr, distorted_fps, offset):
    distorted = encode_clip("b.mkv", luma[10 + offset : 70], distorted_fps)
    quality = compare_psnr(encode_clip("a.mkv", luma[10:70], 30), distorted)
    assert quality.pairing["offset"] == offset
    assert quality.metrics["psnr_y"] == np.inf


def test_timestamp_jitter_is_no_freeze(luma, encode_clip, compare_psnr):
    def use_millisecond_timestamps(stream):
        stream.cctx.time_base = Fraction(1, 1000)

    timestamps_ms = [40 * index + 15 * (index % 5 == 3) for index in range(40)]
    distorted = encode_clip("b.mkv", luma[:40], timestamps=timestamps_ms, configure_stream=use_millisecond_timestamps)
    reference = encode_clip("a.mkv", luma[:40])
    assert compare_psnr(reference, distorted, offset=0).pairing["held_frames"] == 8
    quality = compare_psnr(reference, distorted)
    assert quality.metrics["psnr_y"] == np.inf
    assert quality.pairing["frozen_frames"] == 0


def test_raw_size_from_a_smaller_encode_is_refused(luma, encode_clip, compare_psnr, tmp_path):
    reference = tmp_path / "source.yuv"
    np.hstack([luma[:8], np.full_like(luma[:8, ::2], 128)]).tofile(reference)
    distorted = encode_clip("b.mkv", luma[:8, ::2, ::2])
    with pytest.raises(InputError) as raised:
        compare_psnr(reference, distorted)
    assert "size" in raised.value.parameters
    assert compare_psnr(reference, distorted, size="96x64").metrics["psnr_y"] > 25
