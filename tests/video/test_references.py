"""Real clips against NumPy, scikit-image, pytorch-msssim, libvmaf and NTIA's code, at the references' tolerances."""

import itertools
import json
from fractions import Fraction

import av
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from qoelab import video
from qoelab.core.notes import find_note

DEFAULT_TOLERANCE = 1e-4
#: For each metric: its key in the reference files, and the tolerance.
REFERENCE_KEYS = {
    **{f"psnr_{plane}": (f"psnr_{plane}_pooled_mse", DEFAULT_TOLERANCE) for plane in ("y", "u", "v", "yuv")},
    **{name: (name, DEFAULT_TOLERANCE) for name in ("psnr_y_mean", "ms_ssim", "vqm", "vqm_dct")},
    "ssim_y": ("ssim_y_mean", 1e-5),
    "vmaf": ("vmaf", 0.05),
    "vmaf_harmonic": ("vmaf_harmonic", 0.05),
}
#: For some awkward files: the code of a note, and some of its values.
EXPECTED_NOTES = {
    "half_rate": ("video.rates_differ", {}),
    "full_range": ("video.converted", {"conversions": [("range", "full", "limited")]}),
    "low_resolution": ("video.converted", {"conversions": [("scale", 88, 72, 176, 144)]}),
    "rotated": ("video.converted", {"conversions": [("rotate",)]}),
    "ten_bit": ("video.converted", {"conversions": [("depth", 8, 10)]}),
    "bare_stream": ("video.no_timestamps", {}),
    "delayed_3": ("video.offset", {"offset": -3}),
    "ends_early": ("video.unmatched_frames", {"unmatched_count": 8, "frame_count": 30}),
}


def load_case(shared, name, index):
    """Return the expected values of a case, and the paths of its two clips."""
    expected = json.loads((shared / f"expected/video/{name}.json").read_text())[index]
    return expected, shared / "data/video" / expected["reference"], shared / "data/video" / expected["distorted"]


def decode_planes(path, frame_count):
    with av.open(path) as container:
        packed = np.array([frame.to_ndarray() for frame in itertools.islice(container.decode(video=0), frame_count)])
    height = packed.shape[1] * 2 // 3
    width = packed.shape[2]
    chroma = packed[:, height:].reshape(frame_count, 2, height // 2, width // 2)
    return packed[:, :height], chroma[:, 0], chroma[:, 1]


@pytest.mark.parametrize("index", range(24))
def test_metrics_match_references(shared, index):
    expected, reference, distorted = load_case(shared, "pairs", index)
    quality = video.compare(reference, distorted, display="native")
    assert quality.frames == expected["frames"]
    assert quality.pairing["offset"] == quality.pairing["held_frames"] == quality.pairing["damaged_frames"] == 0
    for name, (reference_key, tolerance) in REFERENCE_KEYS.items():
        if expected[reference_key] is not None:
            assert quality.metrics[name] == pytest.approx(expected[reference_key], abs=tolerance), name
    for note in quality.notes:
        assert note.code == "video.vqm_short_clip" or list(note.values["requirements"]) == ["ms_ssim"]

    frozen_frames = set(quality.per_frame["frame"][quality.per_frame["frozen"]])
    true_frozen_frames = {*range(40, 65), *range(140, 150)} if "freeze" in distorted.name else set()
    assert frozen_frames <= true_frozen_frames
    assert len(frozen_frames) >= 0.6 * len(true_frozen_frames)
    if expected.get("per_frame"):
        expected_frames = pd.read_csv(shared / "expected/video" / expected["per_frame"])
        for name in expected_frames.columns.intersection(quality.per_frame.columns):
            _, tolerance = REFERENCE_KEYS.get(name, (name, DEFAULT_TOLERANCE))
            assert_allclose(quality.per_frame[name], expected_frames[name], atol=tolerance, err_msg=name)


@pytest.mark.parametrize("index", range(17))
def test_vqm_matches_ntia_code(shared, index):
    expected, *paths = load_case(shared, "vqm_ntia", index)
    clips = [decode_planes(path, expected["frames"]) for path in paths]
    scores = video.vqm(*clips, fps=float(Fraction(expected["fps"])))
    assert scores == pytest.approx({"vqm": expected["vqm"], **expected["parameters"]}, abs=DEFAULT_TOLERANCE)


@pytest.mark.parametrize("index", range(21))
def test_awkward_file_gives_expected_result(shared, qoe, index):
    expected, reference, distorted = load_case(shared, "awkward", index)
    if expected.get("error"):
        (line,) = qoe("video", reference, distorted, status=2).err.splitlines()
        assert distorted.name in line
        return
    summary = qoe("video", reference, distorted, "--display", "native", "--json", "--per-frame", "frames.csv").json
    for key in ("frames", "identical_frames", "offset", "held_frames"):
        assert summary[key] == expected.get(key, 0), key
    expected_unmatched_count = expected.get("unmatched_reference_frames", max(summary["offset"], 0))
    assert summary["unmatched_reference_frames"] == expected_unmatched_count
    assert summary["cut_short"] == (expected_unmatched_count > 0)
    for name, unit in (("psnr_y", "db"), ("psnr_y_mean", "db"), ("ssim_y", "ssim")):
        value = expected[REFERENCE_KEYS[name][0]]
        expected_value = None if value == "inf" else pytest.approx(value, abs=expected[f"tolerance_{unit}"])
        assert summary["metrics"][name] == expected_value
    if "distorted_index" in expected:
        assert pd.read_csv("frames.csv")["distorted_frame"].tolist() == expected["distorted_index"]
    if expected["name"] == "identical":
        assert summary["metrics"]["vqm"] == summary["metrics"]["vqm_dct"] == 0
        assert summary["bands"]["band_mean"] == 5
        assert summary["identical"]

    code, values = EXPECTED_NOTES.get(expected["name"], ("video.omitted_metrics", {}))
    note = find_note(video.compare(reference, distorted, metrics="ms_ssim").notes, code)
    assert {name: note.values[name] for name in values} == values
