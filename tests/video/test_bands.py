"""MOS bands of tables, and of logs that FFmpeg's filters write during the test."""

from fractions import Fraction

import av
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from qoelab import InputError, video
from qoelab.core.notes import find_note

LUMA_ERRORS = np.array([0, 2, 5, 9])


@pytest.fixture
def write_log(luma, tmp_path):
    """A function that runs a two-input filter on four frames with `LUMA_ERRORS`, and returns the path of its log."""

    def write(name, filter_name, path_option, **options):
        graph = av.filter.Graph()
        scorer = graph.add(filter_name, **{path_option: str(tmp_path / name)}, **options)
        for input_index in range(2):
            source = graph.add_buffer(width=96, height=64, format="yuv420p", time_base=Fraction(1, 25))
            source.link_to(scorer, 0, input_index)
        scorer.link_to(graph.add("buffersink"))
        graph.configure()
        for index, error in enumerate(LUMA_ERRORS.tolist()):
            for input_index, plane in enumerate((luma[index] + error, luma[index])):
                frame = av.VideoFrame.from_ndarray(np.vstack([plane, np.full_like(plane[::2], 128)]), "yuv420p")
                frame.pts = index
                graph.vpush(frame, input_index)
            graph.vpull()
        return tmp_path / name

    return write


def test_bands_follow_published_table_and_ignore_ntia_vqm():
    table = pd.DataFrame(
        {"PSNR": [37, 36.9, 25, 20, 19.9], "ssim": [0.93, 0.85, 0.75, 0.55, 0.54], "vqm": [1, 1.1, 3.9, 6.5, 9]}
    )
    rows = video.bands(table, msu_vqm="vqm").rows
    assert rows.filter(like="band_").to_numpy().tolist() == [[band] * 4 for band in (5, 4, 3, 2, 1)]
    default = video.bands(table)
    assert "band_vqm" not in default.rows
    assert find_note(default.notes, "video.unused_vqm_column")


@pytest.mark.parametrize(
    ("name", "filter_name", "path_option", "options"),
    [
        ("psnr.log", "psnr", "stats_file", {}),
        ("psnr.txt", "psnr", "stats_file", {"stats_version": "2", "output_max": "1"}),
        *[
            (f"vmaf.{log_format}", "libvmaf", "log_path", {"log_fmt": log_format, "feature": "name=psnr"})
            for log_format in ("json", "xml", "csv")
        ],
    ],
)
def test_psnr_is_read_from_log(write_log, qoe, name, filter_name, path_option, options):
    path = write_log(name, filter_name, path_option, **options)
    rows = pd.DataFrame(qoe("video", "bands", path, "--json").json["rows"])
    assert rows["band_psnr"].tolist() == [5, 5, 4, 3]
    # The stats file has two decimal places.
    assert_allclose(rows["psnr_y"][1:].astype(float), 20 * np.log10(255 / LUMA_ERRORS[1:]), atol=0.005)
    assert np.diff(rows["frame"]).tolist() == [1, 1, 1]
    assert video.bands(path).rows["band_psnr"].tolist() == [5, 5, 4, 3]


def test_ssim_is_read_from_log(write_log):
    stats = video.bands(write_log("ssim.log", "ssim", "stats_file"))
    assert stats.rows.columns[:6].tolist() == ["frame", "ssim_y", "ssim_u", "ssim_v", "ssim_all", "ssim_db"]
    libvmaf = video.bands(write_log("vmaf.json", "libvmaf", "log_path", log_fmt="json", feature="name=float_ssim"))
    for bands in (stats, libvmaf):
        assert bands.rows["band_ssim"].tolist() == [5] * 4
        assert find_note(bands.notes, "video.other_ssim_definition")


def test_unusable_log_is_refused(write_log, write_file):
    with pytest.raises(InputError, match="line 4"):
        video.bands(write_file(write_log("psnr.log", "psnr", "stats_file").read_bytes()[:-30], "truncated.log"))
    vmaf_only = write_log("vmaf.xml", "libvmaf", "log_path", log_fmt="xml")
    with pytest.raises(InputError) as raised:
        video.bands(vmaf_only)
    assert set(raised.value.parameters) == {"psnr", "ssim", "msu_vqm"}
    with pytest.raises(InputError, match="cut short"):
        video.bands(write_file(vmaf_only.read_bytes()[:900], "truncated.xml"))


def test_log_with_an_identical_frame_has_numeric_columns(tmp_path):
    path = tmp_path / "psnr.log"
    path.write_text("n:1 mse_avg:0.00 psnr_y:inf\nn:2 mse_avg:9.00 psnr_y:34.70\n")
    assert video.bands(path).rows["psnr_y"].tolist() == [np.inf, 34.7]
