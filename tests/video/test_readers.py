"""Containers, damaged files, playlists, pictures and raw files."""

import os
import re
import struct
from fractions import Fraction

import av
import numpy as np
import pytest

from qoelab import InputError, read_table, video
from qoelab.core.notes import find_note

TS_PACKET_BYTES = 188


def pack_yuv420(frames):
    return np.hstack([frames, np.full_like(frames[:, ::2], 128)])


def encode_picture(rgb, codec_name, pixel_format):
    codec = av.CodecContext.create(codec_name, "w")
    codec.height, codec.width, _ = rgb.shape
    codec.pix_fmt = pixel_format
    return bytes(codec.encode(av.VideoFrame.from_ndarray(rgb, "rgb24"))[0])


@pytest.fixture
def rgb(luma):
    return np.stack([luma[0], luma[9], luma[20]], axis=-1)


def test_damage_is_scored_equally_on_any_thread_count(luma, encode_clip, write_file, compare_psnr):
    reference = encode_clip("a.mkv", luma)
    data = encode_clip("b.ts", luma, codec="libx264", crf="10", g="30").read_bytes()
    packets = [data[offset : offset + TS_PACKET_BYTES] for offset in range(0, len(data), TS_PACKET_BYTES)]
    damaged = write_file(
        b"".join(packet for index, packet in enumerate(packets) if index < 40 or index % 23), "damaged.ts"
    )
    sequential, threaded = (compare_psnr(reference, damaged, jobs=jobs) for jobs in (1, 2))
    assert sequential.metrics == threaded.metrics
    assert find_note(sequential.notes, "video.damaged").values["clip"] == str(damaged)
    assert sequential.pairing["offset"] == 0
    assert sequential.pairing["damaged_frames"] > 0


@pytest.mark.parametrize(("name", "muxer_options"), [("a.mkv", None), ("a.mp4", {"movflags": "faststart"})])
def test_truncated_file_is_cut_short(luma, encode_clip, write_file, compare_psnr, name, muxer_options):
    reference = encode_clip(name, luma, codec="libx264", qp="0", g="1", muxer_options=muxer_options)
    data = reference.read_bytes()
    quality = compare_psnr(reference, write_file(data[: len(data) // 2], f"truncated_{name}"))
    assert quality.pairing["unmatched_reference_frames"] == 140 - quality.frames > 0
    assert find_note(quality.notes, "video.damaged").values["is_truncated"]
    assert quality.cut_short


def test_truncated_y4m_is_cut_short_against_itself(write_file, compare_psnr):
    data = b"YUV4MPEG2 W16 H16 F25:1 Ip A1:1 C420jpeg\n" + 3 * (b"FRAME\n" + bytes(384))
    whole = write_file(data, "whole.y4m")
    truncated = write_file(data[:-100], "truncated.y4m")
    assert not compare_psnr(whole, whole).cut_short
    assert compare_psnr(truncated, truncated).cut_short


def test_truncated_jpeg_is_cut_short(rgb, write_file, compare_psnr):
    jpeg = encode_picture(rgb, "mjpeg", "yuvj420p")
    # An application segment with its own end marker stands for a thumbnail.
    jpeg = jpeg[:2] + b"\xff\xe1\x00\x06\xff\xd8\xff\xd9" + jpeg[2:]
    reference = write_file(jpeg, "a.jpg")
    truncated = compare_psnr(reference, write_file(jpeg[: len(jpeg) * 2 // 3], "b.jpg"))
    assert truncated.cut_short
    assert [note.code for note in truncated.notes] == ["video.damaged"]
    assert compare_psnr(reference, write_file(jpeg + b"trailing \xff\xda metadata", "c.jpg")).identical


def test_edit_list_selects_frames_and_bytes(luma, encode_clip, write_file, compare_psnr):
    whole = encode_clip("whole.mp4", luma[:100], codec="libx264", qp="0", g="10")
    data = bytearray(whole.read_bytes())
    with av.open(whole) as container:
        ticks_per_frame = int(1 / (25 * container.streams.video[0].time_base))
        shown_bytes = sum([packet.size for packet in container.demux(video=0)][25:55])
    entry_offset = data.index(b"elst") + 12
    (whole_duration,) = struct.unpack_from(">I", data, entry_offset)
    struct.pack_into(">II", data, entry_offset, whole_duration * 30 // 100, 25 * ticks_per_frame)
    quality = compare_psnr(encode_clip("a.mkv", luma[25:55]), write_file(bytes(data), "trimmed.mp4"))
    assert quality.identical
    assert quality.notes == ()
    assert quality.video["bitrate_kbps"] == pytest.approx(shown_bytes * 8 / 1000 / 1.2)


@pytest.mark.parametrize(("vertical_id", "horizontal_id"), [(b"\x54\xaa", b"\x54\xdd"), (b"\x54\xbb", b"\x54\xcc")])
def test_container_crop_is_applied(luma, encode_clip, write_file, compare_psnr, vertical_id, horizontal_id):
    """The IDs are those of PixelCropBottom and PixelCropRight, or of PixelCropTop and PixelCropLeft."""
    padding = ((0, 0), (0, 8), (0, 6)) if vertical_id == b"\x54\xaa" else ((0, 0), (8, 0), (6, 0))

    def set_pixel_aspect(stream):
        stream.cctx.sample_aspect_ratio = Fraction(2)

    # PyAV cannot write a crop, so it replaces the elements DisplayWidth and DisplayHeight, of the same length.
    data = encode_clip("b.mkv", np.pad(luma[:3], padding, mode="edge"), configure_stream=set_pixel_aspect).read_bytes()
    display_size = re.search(rb"\x54\xb0\x81.\x54\xba\x81.", data, re.DOTALL)[0]
    data = data.replace(display_size, vertical_id + b"\x81\x08" + horizontal_id + b"\x81\x06")
    quality = compare_psnr(encode_clip("a.mkv", luma[:3]), write_file(data, "cropped.mkv"))
    assert quality.identical
    assert (quality.video["distorted_width"], quality.video["distorted_height"]) == (96, 64)


def test_pictures_match_arrays(rgb, write_file):
    reference = write_file(encode_picture(rgb, "png", "rgb24"), "a 100%d.png")
    distorted = write_file(encode_picture(rgb[::-1].copy(), "bmp", "bgr24"), "b.bmp")
    quality = video.compare(reference, distorted, display="native")
    bt601_luma = rgb @ [0.299, 0.587, 0.114]
    assert quality.metrics["psnr_y"] == pytest.approx(video.psnr(bt601_luma, bt601_luma[::-1], bits=8), abs=0.02)
    assert quality.metrics["ssim_y"] == video.compare(rgb, rgb[::-1], metrics="ssim").metrics["ssim_y"]
    assert "vqm" in find_note(quality.notes, "video.omitted_metrics").values["requirements"]


def test_picture_sequence_must_have_no_gap(rgb, write_file, tmp_path, compare_psnr):
    for number in (7, 8, 9):
        write_file(encode_picture(rgb, "png", "rgb24"), f"frame{number:04}.png")
    pattern = tmp_path / "frame%04d.png"
    assert compare_psnr(pattern, np.array([rgb] * 3)).identical
    (tmp_path / "frame0008.png").unlink()
    with pytest.raises(InputError, match="picture 8"):
        compare_psnr(pattern, pattern)


@pytest.mark.parametrize(
    ("name", "bits", "options"),
    [("b.yuv", 8, {}), ("b_96x64_10bit.yuv", 10, {}), ("c.yuv", 10, {"pixel_format": "yuv420p10le"})],
)
def test_raw_format_is_resolved(luma, encode_clip, write_file, compare_psnr, name, bits, options):
    samples = pack_yuv420(luma[:4])
    clips = (
        encode_clip("a.mkv", luma[:4]),
        write_file((samples if bits == 8 else samples.astype("<u2") * 4).tobytes(), name),
    )
    for ordered_clips in (clips, clips[::-1]):
        assert compare_psnr(*ordered_clips, **options).pairing["identical_frames"] == 4


def test_raw_file_that_does_not_fit_is_refused(luma, encode_clip, write_file, compare_psnr):
    reference = encode_clip("a.mkv", luma[:4])
    ten_bit = write_file((pack_yuv420(luma[:4]).astype("<u2") * 4).tobytes(), "b.yuv")
    with pytest.raises(InputError) as raised:
        compare_psnr(reference, ten_bit)
    assert raised.value.parameters == {"pixel_format": "yuv420p10le"}
    with pytest.raises(InputError) as raised:
        compare_psnr(ten_bit, ten_bit)
    assert raised.value.parameters == {"size": "1920x1080"}
    with pytest.raises(InputError, match="not raw YUV"):
        compare_psnr(reference, write_file(reference.read_bytes(), "c.yuv"))


def test_raw_reference_keeps_its_range_and_depth(luma, encode_clip, write_file, compare_psnr):
    raw = write_file(pack_yuv420(luma[:4]).tobytes(), "a.yuv")
    ten_bit = encode_clip("b.mkv", luma[:4], pixel_format="yuv420p10le")
    full_range = encode_clip("c.avi", luma[:4], codec="mjpeg", pixel_format="yuvj420p", qmax="2")
    assert compare_psnr(raw, ten_bit).metrics["psnr_y"] == np.inf
    assert compare_psnr(raw, full_range).metrics["psnr_y"] > 40


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("empty.mp4", ""),
        ("words.mp4", "no video " * 99),
        ("notes.txt", "text\n" * 999),
        ("disguised.mp4", "ffconcat version 1.0\nfile a.mkv\n"),
        ("manifest.mp4", '<MPD profiles="urn:mpeg:dash:profile:isoff-live:2011" type="static"></MPD>'),
        ("live.mpd", '<?xml version="1.0"?>\n<MPD profiles="urn:mpeg:dash:profile:isoff-live:2011" type="dynamic">'),
    ],
)
def test_file_without_video_gives_one_error(luma, encode_clip, write_file, qoe, name, text):
    (line,) = qoe("video", encode_clip("a.mkv", luma[:2]), write_file(text, name), status=2).err.splitlines()
    assert name in line


def test_ffconcat_list_is_read_under_its_own_extension(luma, encode_clip, write_file, compare_psnr):
    reference = encode_clip("a.mkv", luma[:4])
    assert compare_psnr(reference, write_file("ffconcat version 1.0\nfile a.mkv\n", "list.ffconcat")).identical


@pytest.mark.parametrize("name", ["media.m3u8", "main.m3u8"])
def test_playlist_is_refused_until_it_is_finished(luma, encode_clip, write_file, compare_psnr, name):
    segment = encode_clip("a.ts", luma[:25], codec="libx264")
    playlist = "#EXTM3U\r\n#EXT-X-TARGETDURATION:1\r\n#EXTINF:1,\r\na.ts\r\n"
    write_file(playlist, "media.m3u8")
    write_file("#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1000\nmedia.m3u8\n", "main.m3u8")
    with pytest.raises(InputError, match=r"media\.m3u8.*#EXT-X-ENDLIST"):
        compare_psnr(segment, segment.with_name(name))
    write_file(playlist + "#EXT-X-ENDLIST\r\n", "media.m3u8")
    assert compare_psnr(segment, segment.with_name(name)).identical


def test_file_names_that_are_not_utf8_are_escaped(luma, encode_clip, write_file, qoe):
    reference = encode_clip("a.mkv", luma[:2])
    names = [os.fsdecode(name) for name in (b"caf\xe9.mkv", b"caf\xe8.mkv", b"absent\xe9.mkv")]
    try:
        for name in names[:2]:
            write_file(reference.read_bytes(), name)
    except OSError:
        pytest.skip("the file system accepts only UTF-8 names")
    options = ["--metrics", "psnr", "--out", "out.csv", "--report", "report.html", "--json"]
    assert qoe("video", reference, names[0], *options).json["identical"]
    qoe("video", reference, *names, *options, status=1)
    clips = read_table("out.csv")
    assert clips["stimulus"].tolist() == ["caf%E9", "caf%E8", "absent%E9"]
    assert clips["error"].notna().tolist() == [False, False, True]
