"""Many pairs, and the exit status of gates and failed rows."""

import pandas as pd
import pytest

from qoelab import InputError, read_table, video
from qoelab.core.notes import find_note


@pytest.fixture
def pair_table(luma, encode_clip):
    """Eight encodes of one source, and a row whose file does not exist."""
    encode_clip("src.mkv", luma[:20])
    rows = []
    for codec in ("libx264", "mpeg2video"):
        for quantizer in ("4", "9", "16", "28"):
            path = encode_clip(f"{codec}_{quantizer}.mkv", luma[:20], codec=codec, qmin=quantizer, qmax=quantizer)
            rows.append((path.name, codec))
    return pd.DataFrame([*rows, ("absent.mkv", "libx264")], columns=["Distorted", "codec"]).assign(Reference="src.mkv")


def test_failed_row_does_not_stop_batch_and_output_feeds_other_commands(pair_table, write_file, qoe, compare_psnr):
    options = ["--display", "native", "--out", "metrics.csv", "--per-frame", "frames.parquet", "--report", "r.html"]
    run = qoe("video", "pairs", write_file(pair_table.to_csv(index=False)), *options, status=1)
    assert "absent.mkv" in run.err
    clips = read_table("metrics.csv")
    assert clips["error"].notna().tolist() == [False] * 8 + [True]
    assert clips["psnr_y"][5] == compare_psnr("src.mkv", pair_table["Distorted"][5]).metrics["psnr_y"]
    assert set(clips["vmaf_model"][:8]) == {"vmaf_v0.6.1"}
    assert len(read_table("frames.parquet")) == 160

    ratings = pd.DataFrame({"stimulus": pair_table["Distorted"], "mos": clips["psnr_y"] / 30 + 1})
    join_options = ["--join", write_file(ratings.to_csv(index=False), "mos.csv"), "--on", "stimulus"]
    validation = qoe("validate", "metrics.csv", *join_options, "--target", "mos", "--scores", "psnr_y", "--json").json
    assert validation["scores"][0]["srocc"] == pytest.approx(1)
    bd_rate = qoe("video", "bd-rate", "metrics.csv", "--metric", "psnr_y", "--report", "b.html", "--json").json
    assert bd_rate["encodings"][0]["bd_rate_percent"] > 0


def test_rate_figure_labels_each_point(pair_table, tmp_path):
    batch = video.compare_many(
        tmp_path / "src.mkv", [tmp_path / name for name in pair_table["Distorted"][:2]], metrics="psnr"
    )
    assert [text.get_text() for text in batch.plot().texts] == batch.clips["stimulus"].tolist()


def test_command_takes_one_or_several_files(pair_table, qoe, tmp_path):
    names = pair_table["Distorted"]
    assert len(qoe("video", "src.mkv", names[0], names[1], "--metrics", "ssim", "--json").json["clips"]) == 2
    qoe("video", "src.mkv", names[7], "--display", "native", "--report", "one.html")
    assert "One of the worst" in (tmp_path / "one.html").read_text()


def test_batch_has_each_encodes_own_size(luma, encode_clip):
    rungs = [encode_clip("full.mkv", luma[:2]), encode_clip("half.mkv", luma[:2, ::2, ::2])]
    batch = video.compare_many(rungs[0], rungs, metrics="psnr")
    sizes = batch.clips[["width", "height", "distorted_width", "distorted_height"]]
    assert sizes.to_numpy().tolist() == [[96, 64, 96, 64], [96, 64, 48, 32]]
    assert find_note(batch.notes, "video.converted").values["stimuli"] == ["half"]
    assert not batch.has_failures


def test_cut_short_clip_is_not_ranked(luma, encode_clip):
    reference = encode_clip("a.mkv", luma[:20])
    clips = {"short": luma[:5], "good": luma[:20] + 2, "poor": luma[:20] + 9}
    paths = [encode_clip(f"{name}.mkv", frames) for name, frames in clips.items()]
    batch = video.compare_many(reference, paths, metrics="ssim")
    assert batch.clips["cut_short"].tolist() == [True, False, False]
    assert "(good)" in batch.conclusion
    assert "(short)" not in batch.conclusion
    assert "Identical" not in batch.conclusion
    assert len(batch.plot().lines[0].get_xdata()) == 2


@pytest.mark.parametrize(("threshold", "status"), [("psnr=40", 0), ("psnr_y=45", 1), ("psnr=40,ssim=0.9999999", 1)])
def test_fail_below_sets_exit_status(luma, encode_clip, qoe, threshold, status):
    reference = encode_clip("a.mkv", luma[:3])
    distorted = encode_clip("b.mkv", luma[:3] + 2)  # 42.1 dB
    options = ["--metrics", "psnr", "--fail-below", threshold, "--out", "out.json"]
    qoe("video", reference, distorted, *options, status=status)
    qoe("video", reference, reference, distorted, *options, status=status)
    assert pd.read_json("out.json")["passed"].tolist() == [True, not status]


def test_row_options_apply_to_their_row(luma, encode_clip, write_file):
    reference = encode_clip("a.mkv", luma[:10])
    raw = write_file(luma[:10, ::2, ::2].tobytes(), "b.y")
    table = pd.DataFrame(
        {
            "reference": str(reference),
            "distorted": [str(raw), str(reference), str(reference), None],
            "size": ["48x32", None, None, None],
            "offset": [None, 2, 0.5, None],
        }
    )
    batch = video.compare_many(table, metrics="psnr")
    assert batch.results[0].video["distorted_width"] == 48
    assert batch.results[1].pairing["offset"] == 2
    assert batch.results[2:] == [None, None]
    assert batch.has_failures


def test_invalid_call_is_refused():
    with pytest.raises(InputError) as raised:
        video.compare_many(pd.DataFrame({"a": ["x.mp4"], "b": ["y.mp4"]}))
    assert "columns" in raised.value.parameters
    with pytest.raises(TypeError):
        video.compare_many("a.mp4", ["b.mp4"], metric="psnr")
