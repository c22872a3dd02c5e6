"""Orientation, size, pixel format, black bars and interlacing."""

import av
import numpy as np
import pytest

from qoelab import video
from qoelab.core.notes import find_note


def add_bars(frames, top=0, bottom=0, left=0, right=0):
    return np.pad(frames, ((0, 0), (top, bottom), (left, right)), constant_values=16)


@pytest.mark.parametrize(("degrees", "is_mirrored"), [(90, False), (180, False), (-90, False), (0, True), (90, True)])
def test_display_matrix_is_applied(luma, encode_clip, compare_psnr, degrees, is_mirrored):
    stored = np.rot90(luma[:3, :, ::-1] if is_mirrored else luma[:3], -degrees // 90, (1, 2))
    rotated = encode_clip(
        "b.mp4",
        stored,
        codec="libx264",
        qp="0",
        configure_stream=lambda stream: stream.set_display_rotation(degrees, hflip=is_mirrored),
    )
    assert compare_psnr(encode_clip("a.mkv", luma[:3]), rotated).metrics["psnr_y"] == np.inf


@pytest.mark.parametrize("pixel_format", ["yuv422p", "yuv444p", "yuv420p10le", "yuv420p12le", "yuv444p16le", "yuv410p"])
def test_pixel_format_does_not_change_luma(luma, encode_clip, pixel_format):
    clips = encode_clip("a.mkv", luma[:6]), encode_clip("b.mkv", luma[:6], pixel_format=pixel_format)
    for ordered_clips in (clips, clips[::-1]):
        metrics = video.compare(*ordered_clips, display="native").metrics
        assert metrics["psnr_y"] == np.inf
        assert metrics["ssim_y"] == 1
        assert metrics["vmaf"] > 95


def test_size_may_change_within_stream(luma, encode_clip, write_file, compare_psnr):
    segments = [luma[:10], luma[10:20].repeat(2, 1).repeat(2, 2)]
    data = b"".join(encode_clip("part.h264", segment, codec="libx264", qp="0").read_bytes() for segment in segments)
    quality = compare_psnr(encode_clip("a.mkv", luma[:20]), write_file(data, "b.h264"))
    assert quality.frames == 20
    assert quality.pairing["identical_frames"] == 10
    assert quality.metrics["psnr_y"] > 40
    assert find_note(quality.notes, "video.converted").values["conversions"] == [("scale", 192, 128, 96, 64)]


def test_gray_clip_is_compared_on_unconverted_luma(luma, encode_clip, write_file, compare_psnr):
    reference = encode_clip("a.mkv", luma[:5])
    for gray in (luma[:5], write_file(luma[:5].tobytes(), "b.y")):
        assert "psnr_u" not in compare_psnr(reference, gray).metrics
        assert compare_psnr(reference, gray).metrics["psnr_y"] == np.inf
        assert compare_psnr(gray, reference).metrics["psnr_y"] == np.inf


@pytest.mark.parametrize("matrix", [1, 8, 9, 10, 11, 12, 13, 14])
def test_scaling_ignores_matrix_tag(luma, encode_clip, compare_psnr, matrix):
    small = luma[:2, ::2, ::2]
    untagged = encode_clip("b.mp4", small, codec="libx264", qp="0")
    tagged = encode_clip("c.mp4", small, codec="libx264", qp="0", matrix=matrix)
    with av.open(tagged) as container:
        assert next(container.decode(video=0)).colorspace == matrix
    reference = encode_clip("a.mkv", luma[:2])
    assert compare_psnr(reference, tagged).metrics == compare_psnr(reference, untagged).metrics


@pytest.mark.parametrize(
    "bars",
    [
        {"top": 16, "bottom": 16},
        {"left": 22, "right": 22},
        {"top": 4, "bottom": 20},
        {"top": 7, "bottom": 7},
        {"bottom": 2},
        {"left": 32},
        {"top": 16, "bottom": 16, "left": 24, "right": 24},
    ],
)
def test_black_bars_of_either_clip_are_cropped(luma, encode_clip, compare_psnr, bars):
    plain = encode_clip("plain.mkv", luma[:8] + 1)
    padded = encode_clip("padded.mkv", add_bars(luma[:8], **bars))
    for clips in ((plain, padded), (padded, plain)):
        quality = compare_psnr(*clips)
        assert quality.metrics["psnr_y"] == pytest.approx(20 * np.log10(255))
        assert find_note(quality.notes, "video.bars_cropped").values == {"clip": str(padded), "width": 96, "height": 64}
        assert compare_psnr(*clips, keep_bars=True).metrics["psnr_y"] < 35


def test_bars_are_found_despite_black_opening_dark_edge_and_offset(luma, compare_psnr):
    frames = luma[:70].copy()
    frames[:, :6] = 18
    padded = add_bars(frames, top=16, bottom=16)
    quality = compare_psnr(padded, frames[3:])
    assert quality.pairing["offset"] == 3
    assert quality.metrics["psnr_y"] == np.inf
    frames[:50] = padded[:50] = 16
    assert compare_psnr(padded, frames).metrics["psnr_y"] == np.inf


def test_bars_of_scaled_encode_are_cropped(luma, encode_clip, compare_psnr):
    reference = encode_clip("a.mkv", luma[:4].repeat(2, 1).repeat(2, 2))
    quality = compare_psnr(reference, encode_clip("b.mkv", add_bars(luma[:4], top=16, bottom=16)))
    assert quality.metrics == compare_psnr(reference, encode_clip("c.mkv", luma[:4])).metrics
    assert (quality.video["distorted_width"], quality.video["distorted_height"]) == (96, 96)


def test_shared_bars_and_blacked_out_pictures_are_not_cropped(luma, compare_psnr):
    letterboxed = add_bars(luma[:8], top=16, bottom=16)
    blacked_out = add_bars(luma[:8, :32], bottom=32)
    for clips in ((letterboxed, letterboxed + 1), (letterboxed, letterboxed.repeat(2, 2)), (luma[:8], blacked_out)):
        quality = compare_psnr(*clips)
        assert not find_note(quality.notes, "video.bars_cropped")
        assert quality.video["height"] == clips[0].shape[1]


@pytest.fixture
def encode_interlaced(luma, encode_clip):
    """A function that weaves 40 progressive frames into 20 interlaced frames, in the given field order."""

    def encode(field_order):
        first_line = 0 if field_order == "tff" else 1
        woven = luma[1:40:2].copy()
        woven[:, first_line::2] = luma[:40:2, first_line::2]
        return encode_clip("a.mp4", woven, codec="libx264", qp="1", **{"x264-params": f"{field_order}=1"})

    return encode


@pytest.mark.parametrize("field_order", ["tff", "bff"])
def test_first_field_is_compared(luma, encode_clip, encode_interlaced, compare_psnr, field_order):
    clips = encode_interlaced(field_order), encode_clip("b.mkv", luma[:40:2])
    woven = compare_psnr(*clips)
    assert woven.metrics["psnr_y"] < 30
    assert find_note(woven.notes, "video.interlaced")
    field = compare_psnr(*clips, deinterlace="field")
    assert field.metrics["psnr_y"] > 55
    assert field.video["height"] == 32


@pytest.mark.parametrize("deinterlace", ["bwdif", "yadif"])
@pytest.mark.parametrize("step", [1, 2])
def test_deinterlacer_matches_rate_of_other_clip(luma, encode_clip, encode_interlaced, compare_psnr, deinterlace, step):
    clips = encode_interlaced("tff" if step == 1 else "bff"), encode_clip("b.mkv", luma[:40:step], 50 // step)
    quality = compare_psnr(*clips, deinterlace=deinterlace)
    assert quality.per_frame["distorted_frame"].tolist() == list(range(40 // step))
    assert quality.metrics["psnr_y"] > compare_psnr(*clips).metrics["psnr_y"] + 5
    assert not quality.cut_short
