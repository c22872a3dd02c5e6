"""The behavior of PyAV's encoders that a plain call gets wrong."""

from contextlib import ExitStack

import numpy as np
import pytest

from qoelab.core.io.encoder import ColorTags
from qoelab.encode._options import CODECS
from qoelab.encode._readers.hdr import read_hdr_metadata
from qoelab.encode._readers.source import read_source
from qoelab.encode._storage.delivery import deliver_encode
from qoelab.encode._storage.encodes import EncodeSettings, build_encoder_config, write_encode
from qoelab.video._shared import RawFormat, compute_indexed_vmaf, open_clip, select_vmaf_setup

FAST_PRESETS = {"h264": "veryfast", "h265": "veryfast", "vp9": "5", "av1": "11"}
HDR_TAGS = ColorTags(sample_range=1, matrix=9, primaries=9, transfer=16)
HDR_PARAMETERS = {
    "mastering-display": "G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)",
    "cll": "900,300",
}


@pytest.fixture
def encode_clip(tmp_path):
    def encode(path, codec, crf=30, keyframe_interval=None, preset=None):
        source = read_source(path, RawFormat(), [])
        settings = EncodeSettings(CODECS[codec], preset or FAST_PRESETS[codec], source.height, crf, keyframe_interval)
        write_encode(source, settings, tmp_path / "encode.mp4")
        return tmp_path / "encode.mp4"

    return encode


@pytest.mark.parametrize("codec", CODECS)
def test_encode_is_reproducible_silent_and_follows_the_finest_crf_step(clip, encode_clip, codec, capfd):
    crfs = (30, 30, 30 + max(CODECS[codec].crf_step, 0.25))
    first, repeated, finer = (encode_clip(clip, codec, crf).read_bytes() for crf in crfs)
    assert first == repeated != finer
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("codec", CODECS)
def test_preset_and_crf_reach_the_encoder(clip, encode_clip, codec):
    default_bytes = encode_clip(clip, codec).read_bytes()
    assert encode_clip(clip, codec, preset=CODECS[codec].default_preset).read_bytes() != default_bytes
    assert encode_clip(clip, codec, 1).stat().st_size > 2 * len(default_bytes)


@pytest.mark.parametrize("codec", CODECS)
def test_keyframes_follow_the_interval_and_not_the_intra_only_source(
    write_clip, encode_clip, read_frames, tmp_path, codec
):
    source = write_clip(tmp_path / "source.y4m", encoder="rawvideo")
    frames = read_frames(encode_clip(source, codec, keyframe_interval=5))
    assert len(frames) == 12
    assert [index for index, frame in enumerate(frames) if frame.key_frame] == [0, 5, 10]


@pytest.mark.parametrize("codec", CODECS)
def test_color_tags_are_retained(write_clip, encode_clip, read_frames, tmp_path, codec):
    tags = ColorTags(sample_range=2, matrix=1, primaries=1, transfer=1)
    source = write_clip(tmp_path / "source.mkv", 3, color=tags)
    assert ColorTags.from_frame(read_frames(encode_clip(source, codec))[0]) == tags


@pytest.mark.parametrize("codec", ["h264", "h265", "av1"])
def test_hdr_metadata_and_bit_depth_are_delivered(write_clip, encode_clip, read_frames, tmp_path, codec):
    options = {"pixel_format": "yuv420p10le", "encoder": "libx264", "color": HDR_TAGS, "parameters": HDR_PARAMETERS}
    source = write_clip(tmp_path / "source.mp4", 3, **options)
    deliver_encode(read_source(source, RawFormat(), []), encode_clip(source, codec), tmp_path / "saved.mp4")
    frame = read_frames(tmp_path / "saved.mp4")[0]
    metadata = read_hdr_metadata(frame)
    display = metadata.mastering_display
    assert (frame.format.name, ColorTags.from_frame(frame)) == ("yuv420p10le", HDR_TAGS)
    assert metadata.content_light_levels == (900, 300)
    # AV1 stores these in binary fractions.
    assert [*display.red, *display.green] == pytest.approx([0.68, 0.32, 0.265, 0.69], abs=1e-4)
    assert (display.min_luminance, display.max_luminance) == pytest.approx((0.005, 1000), abs=1e-4)


@pytest.mark.parametrize("codec", CODECS)
def test_smallest_accepted_size_is_encoded(write_clip, encode_clip, read_frames, tmp_path, codec):
    frames = read_frames(encode_clip(write_clip(tmp_path / "source.mkv", 2, (16, 16)), codec))
    assert [(frame.width, frame.height) for frame in frames] == [(16, 16)] * 2


@pytest.mark.parametrize("codec", ["h264", "h265"])
def test_encoder_settings_are_not_stored_as_text(clip, encode_clip, codec):
    assert b"options:" not in encode_clip(clip, codec).read_bytes()


def test_x264_uses_no_slice_threads(write_clip, encode_clip, read_packets, tmp_path):
    source = write_clip(tmp_path / "source.mkv", 2, (64, 512))
    data = bytes(read_packets(encode_clip(source, "h264"))[1])
    assert int.from_bytes(data[:4]) == len(data) - 4


def test_vp9_has_no_bitrate_limit(clip):
    settings = EncodeSettings(CODECS["vp9"], "5", 64, 30, None)
    assert build_encoder_config(read_source(clip, RawFormat(), []), settings).bitrate_bps == 0


def test_subsampled_vmaf_equals_the_full_scores_of_its_frames(clip, encode_clip):
    encode = encode_clip(clip, "h264")
    setup = select_vmaf_setup("auto", (144, 96), (96, 64), 1)

    def compute_scores(frame_step):
        with ExitStack() as stack:
            clips = [open_clip(path, "source", RawFormat(), 1, stack) for path in (clip, encode)]
            return compute_indexed_vmaf(*clips, setup, frame_step, 1)

    np.testing.assert_array_equal(compute_scores(7), compute_scores(1)[::7])
