"""The choice of VMAF model and display, against libvmaf's filter called directly."""

import json
from fractions import Fraction

import av
import numpy as np
import pytest

from qoelab import InputError, video
from qoelab.core.notes import find_note
from qoelab.video._algorithms.vmaf import select_vmaf_setup
from qoelab.video._options import VMAF_MODELS


def run_libvmaf(reference, distorted, model, size):
    """Score two files with FFmpeg's own scale and libvmaf filters."""
    log_path = reference.with_name("expected.json")
    graph = av.filter.Graph()
    scorer = graph.add("libvmaf", model=model, log_path=str(log_path), log_fmt="json")
    clips = []
    for input_index, path in enumerate((distorted, reference)):
        with av.open(path) as container:
            clips.append(list(container.decode(video=0)))
        first = clips[-1][0]
        source = graph.add_buffer(width=first.width, height=first.height, format="yuv420p", time_base=Fraction(1, 1000))
        scaler = graph.add("scale", f"{size[0]}:{size[1]}:flags=bicubic")
        source.link_to(scaler)
        scaler.link_to(scorer, 0, input_index)
    scorer.link_to(graph.add("buffersink"))
    graph.configure()
    for frames in zip(*clips, strict=True):
        for input_index, frame in enumerate(frames):
            graph.vpush(frame, input_index)
        graph.vpull()
    del graph, scorer, source, scaler  # The log is written when the graph is freed.
    return json.loads(log_path.read_text())["pooled_metrics"]["vmaf"]["mean"]


@pytest.fixture
def clips(luma, encode_clip):
    return encode_clip("a.mkv", luma[:2]), encode_clip("b.mkv", luma[:2, ::2, ::2])


@pytest.mark.parametrize(
    ("model", "display", "frame_size", "pixel_aspect", "expected_model", "expected_size"),
    [
        ("auto", None, (640, 360), 1, "vmaf_v0.6.1", (1920, 1080)),
        ("auto", None, (640, 480), 1, "vmaf_v0.6.1", (1440, 1080)),
        ("auto", None, (1920, 800), 1, "vmaf_v0.6.1", (1920, 800)),
        ("auto", None, (720, 1280), 1, "vmaf_v0.6.1", (1080, 1920)),
        ("auto", None, (1440, 1080), 4 / 3, "vmaf_v0.6.1", (1920, 1080)),
        ("auto", None, (2560, 1440), 1, "vmaf_v0.6.1", (1920, 1080)),
        ("auto", None, (3200, 1800), 1, "vmaf_4k_v0.6.1", (3840, 2160)),
        ("auto", None, (3840, 1600), 1, "vmaf_4k_v0.6.1", (3840, 1600)),
        ("auto", "native", (3840, 2160), 1, "vmaf_v0.6.1", (3840, 2160)),
        ("auto", (1920, 1080), (3840, 2160), 1, "vmaf_v0.6.1", (1920, 1080)),
        ("auto", (3840, 2160), (1280, 720), 1, "vmaf_4k_v0.6.1", (3840, 2160)),
        ("4k", None, (1280, 720), 1, "vmaf_4k_v0.6.1", (3840, 2160)),
        ("v1", None, (3840, 2160), 1, "vmaf_v1.0.16_1d5h_2160", (3840, 2160)),
        ("vmaf_v0.6.1", None, (3840, 2160), 1, "vmaf_v0.6.1", (1920, 1080)),
    ],
)
def test_model_and_display_are_selected(model, display, frame_size, pixel_aspect, expected_model, expected_size):
    setup = select_vmaf_setup(model, display, frame_size, pixel_aspect)
    assert setup.model.name == expected_model
    assert setup.size == expected_size


def test_default_scales_both_clips_to_1080p_for_vmaf_only(clips, qoe):
    summary = qoe("video", *clips, "--metrics", "psnr,vmaf", "--json").json
    assert summary["vmaf_model"] == "vmaf_v0.6.1"
    assert summary["vmaf_display"] == "1620x1080"
    assert summary["metrics"]["vmaf"] == pytest.approx(run_libvmaf(*clips, "version=vmaf_v0.6.1", (1620, 1080)))
    native = video.compare(*clips, metrics="psnr,vmaf", display="native")
    assert native.metrics["vmaf"] == pytest.approx(run_libvmaf(*clips, "version=vmaf_v0.6.1", (96, 64)))
    assert native.metrics["psnr_y"] == summary["metrics"]["psnr_y"]


@pytest.mark.parametrize("name", VMAF_MODELS)
def test_every_model_matches_libvmaf(clips, name, capfd):
    quality = video.compare(*clips, metrics="vmaf", vmaf_model=name, display="540x360")
    assert capfd.readouterr().err == ""
    model_option = "version=vmaf_v0.6.1:enable_transform=true" if "phone" in name else f"version={name}"
    assert quality.vmaf_model == name
    assert quality.metrics["vmaf"] == pytest.approx(run_libvmaf(*clips, model_option, (540, 360)))


def test_only_version_1_reads_chroma(luma):
    chroma = luma[10:12, ::2, ::2]
    reference = (luma[:2], chroma, chroma)
    quantized_luma = luma[:2] // 16 * 16
    colored = (quantized_luma, chroma, chroma)
    desaturated = (quantized_luma, *[np.full_like(chroma, 128)] * 2)

    def compute_vmaf(distorted, model):
        return video.compare(reference, distorted, metrics="vmaf", vmaf_model=model, display="540x360").metrics["vmaf"]

    assert compute_vmaf(desaturated, "neg") == compute_vmaf(colored, "neg")
    assert compute_vmaf(desaturated, "v1") < compute_vmaf(colored, "v1") - 1


def test_version_1_is_left_out_for_small_frames(clips):
    quality = video.compare(*clips, metrics="vmaf", vmaf_model="v1", display="native", fail_below={"vmaf": 0})
    assert find_note(quality.notes, "video.omitted_metrics").values["requirements"] == {"vmaf": ("frame_side", 360)}
    assert quality.vmaf_model is None
    assert quality.has_failures


@pytest.mark.parametrize(
    "options",
    [
        {"vmaf_model": "vmaf_v9"},
        {"vmaf_model": "vmaf_b_v0.6.3"},
        {"display": "large"},
        {"fail_below": {"vqm": 0.5}},
        {"fail_below": {"ssim": 93}},
        {"fail_below": 93},
    ],
)
def test_invalid_option_is_refused(luma, options):
    with pytest.raises(InputError):
        video.compare(luma[:2], luma[:2], **options)
