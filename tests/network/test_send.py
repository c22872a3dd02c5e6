"""The path from a clip to the received clip."""

from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qoelab import network, video
from qoelab.network._algorithms.decoding import decode_received_frames

CLIP = Path(__file__).parents[2] / "examples/clips/simulated.mp4"
IDLE_LINK = {"bottleneck": {"rate_bps": 1e7}}
STREAM_NAMES = {"h264": "s.h264", "mpeg4": "s.m4v", "h265": "s.h265"}
FRAME_COUNT = 40


def read_pictures(path):
    with av.open(path) as container:
        return np.array([frame.to_ndarray() for frame in container.decode(video=0)])


def decode_pictures(encoded, is_unit_received):
    return [frame.to_ndarray() for frame in decode_received_frames(encoded, is_unit_received, set())]


@pytest.fixture(scope="module", params=STREAM_NAMES)
def lossless_delivery(request):
    options = {"bitrate_kbps": 600, "gop": 12, "frames": FRAME_COUNT, "payload_bytes": 400, "metrics": "psnr"}
    return network.send(CLIP, IDLE_LINK, codec=request.param, **options)


def test_clip_without_loss_equals_the_decoded_stream(lossless_delivery, tmp_path):
    delivery = lossless_delivery
    stream_path = tmp_path / STREAM_NAMES[delivery.encoded.codec]
    delivery.save_stream(stream_path)
    for name in ("r.mp4", "r.mkv", "r.y4m"):
        delivery.save_clip(tmp_path / name)
        assert np.array_equal(read_pictures(tmp_path / name), read_pictures(stream_path))
    assert video.compare(CLIP, tmp_path / "r.mp4", metrics="psnr").metrics == delivery.quality.metrics
    assert delivery.quality.metrics["psnr_y"] > 36
    row = delivery.row()
    assert (row["repeated_frames"], row["qibf"], row["decodable_frame_rate"]) == (0, 0.95, 1)
    assert delivery.traffic.packets["size_bytes"].max() <= 440
    assert "".join("IPB"[frame_type] for frame_type in delivery.encoded.frame_types[:13]) == "IPBBPBBPBBPBI"


@settings(max_examples=15)
@given(seed=st.integers(0, 999), loss=st.sampled_from([0.02, 0.3, 0.9, 1]), first_frame=st.integers(0, 20))
def test_decoding_under_loss_is_complete_and_reproducible(lossless_delivery, seed, loss, first_frame):
    encoded = lossless_delivery.encoded
    is_received = np.random.default_rng(seed).random(len(encoded.unit_ends)) > loss
    is_received &= encoded.unit_frames >= first_frame
    pictures = decode_pictures(encoded, is_received)
    assert len(pictures) == FRAME_COUNT
    assert np.array_equal(pictures, decode_pictures(encoded, is_received))


@pytest.mark.parametrize(("lost_frame", "expected_damage"), [(2, [1]), (0, list(range(12)))])
def test_lost_frame_damages_only_its_dependents(lossless_delivery, lost_frame, expected_damage):
    encoded = lossless_delivery.encoded
    intact_pictures = np.array([frame.to_ndarray() for frame in lossless_delivery.received.frames()])
    pictures = decode_pictures(encoded, encoded.unit_frames != lost_frame)
    assert np.flatnonzero((pictures != intact_pictures).any(axis=(1, 2))).tolist() == expected_damage


@pytest.mark.parametrize("options", [{"loss": 1}, {"buffer_ms": 0}])
def test_clip_is_grey_if_every_packet_is_lost_or_late(options):
    delivery = network.send(CLIP, IDLE_LINK, frames=10, **options)
    row = delivery.row()
    assert (row["repeated_frames"], row["packet_loss"], row["qibf"]) == (10, 1, 0)
    assert all((frame.to_ndarray() == 128).all() for frame in delivery.received.frames())
    assert delivery.expected_mos < 2


def test_report_leads_with_freezes_and_shows_no_mos():
    delivery = network.send(CLIP, IDLE_LINK, codec="H.265", gop=300, frames=30, bitrate_kbps=200, loss=0.3, seed=1)
    values = delivery.to_dict()
    assert delivery.repeated_frames > 15
    assert sum(freeze["duration_s"] for freeze in values["freezes"]) >= delivery.repeated_frames / 25 - 1e-9
    assert 1 <= values["expected_mos"] <= 5
    assert [headline.label for headline in delivery.build_content().headlines[:2]] == ["Frozen", "PSNR"]
    assert "MOS" not in str(delivery)


def test_diffserv_protects_the_clip(qoe):
    options = ["--bitrate-kbps", 3000, "--size", "480x352", "--metrics", "psnr", "--loss", 0, "--json"]
    outputs = ["--received", "r.mkv", "--report", "r.html", "--packets", "p.csv"]
    best_effort = qoe("network", "send", CLIP, *options, *outputs).json
    diffserv = qoe("network", "send", CLIP, "diffserv", *options).json
    assert diffserv["packet_loss_i"] < best_effort["packet_loss_i"]
    assert diffserv["metrics"]["psnr_y"] > best_effort["metrics"]["psnr_y"] + 3
    assert len(read_pictures("r.mkv")) == 100


def test_statistics_cover_only_the_source_that_carries_the_clip():
    loss_model = {"good_to_bad": 0.3, "bad_to_good": 0.3}
    scenario = {
        "bottleneck": {"rate_bps": 2e6, "queue": {"limit_packets": 10}, "gilbert_elliott": loss_model},
        "flows": [{"name": "v", "type": "video", "rate_bps": 4e6, "count": 3, "stagger_s": 0.21}],
    }
    delivery = network.send(CLIP, scenario, frames=6, bitrate_kbps=200, loss=0, metrics="psnr")
    assert delivery.traffic.flows["name"].tolist() == ["v", "v_others"]
    assert delivery.row()["packet_loss"] == 0


def test_mistyped_keyword_is_a_type_error():
    with pytest.raises(TypeError, match="bitrate_kpbs"):
        network.send(CLIP, bitrate_kpbs=100)


@pytest.mark.parametrize(
    ("options", "expected_model"),
    [({}, "vmaf_v0.6.1"), ({"display": "native", "vmaf_model": "neg"}, "vmaf_v0.6.1neg")],
)
def test_vmaf_matches_the_video_area_and_names_its_model(tmp_path, options, expected_model):
    delivery = network.send(CLIP, IDLE_LINK, bitrate_kbps=100, frames=2, metrics="vmaf", **options)
    delivery.save_clip(tmp_path / "r.mkv")
    expected = video.compare(CLIP, tmp_path / "r.mkv", frames=2, offset=0, metrics="vmaf", **options).row()
    row = delivery.row()
    assert row["vmaf"] == pytest.approx(expected["vmaf"])
    assert (row["vmaf_model"], row["vmaf_display"]) == (expected_model, expected["vmaf_display"])
    assert expected_model in delivery.conclusion
