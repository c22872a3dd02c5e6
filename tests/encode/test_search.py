"""`search_crf` on real encoders. Each saved file is scored again by `qoelab.video`."""

import json
from fractions import Fraction

import av
import numpy as np
import pytest

import qoelab
from qoelab import InputError, encode, video
from qoelab.core.notes import find_note
from qoelab.encode._storage import tasks


def search_clip(path, **options):
    defaults = {"reach": {"vmaf": 85}, "tolerance": 3, "preset": "veryfast", "display": "native", "jobs": 1}
    return encode.search_crf(path, **(defaults | options))


def score_clip(source, saved, metrics="vmaf", display="native"):
    return video.compare(source, saved, metrics=metrics, display=display, jobs=1).to_dict()


def test_command_saves_the_encode_that_it_reports(qoe, clip):
    options = [
        "--reach",
        "vmaf=90",
        "--display",
        "144x96",
        "--height",
        "48p",
        "--save",
        "out.mp4",
        "--report",
        "out.html",
    ]
    result = qoe("encode", "search", clip, *options, "--json").json
    quality = score_clip(clip, "out.mp4", display="144x96")
    assert result["feasible"]
    assert result["encode_count"] == len(result["encodes"])
    assert (result["best"]["codec"], result["best"]["height"], result["vmaf_display"]) == ("h264", 48, "144x96")
    assert 90 <= result["best"]["vmaf"] == pytest.approx(quality["metrics"]["vmaf"], abs=1e-9)
    assert result["best"]["bitrate_kbps"] == pytest.approx(quality["bitrate_kbps"])


@pytest.mark.parametrize(("metric", "key", "value"), [("psnr", "psnr_y", 36), ("ssim", "ssim_y", 0.96)])
def test_other_metrics_equal_those_of_the_video_area(clip, tmp_path, metric, key, value):
    search = search_clip(clip, reach={metric: value}, tolerance=None, save=tmp_path / "out.mkv")
    assert value <= search.best[key] == pytest.approx(score_clip(clip, tmp_path / "out.mkv", metric)["metrics"][key])


def test_percentile_applies_to_the_worst_frames(clip, tmp_path):
    search = search_clip(clip, percentile=10, save=tmp_path / "out.mp4")
    scores = video.compare(clip, tmp_path / "out.mp4", metrics="vmaf", display="native").per_frame["vmaf"]
    assert 85 <= search.best["vmaf"] == pytest.approx(np.percentile(scores, 10))


def test_bitrate_cap_takes_precedence(clip):
    search = search_clip(clip, reach={"vmaf": 97}, max_bitrate_kbps=15)
    assert (search.feasible, search.reason) == (False, "bitrate_cap")
    assert 13 < search.best["bitrate_kbps"] <= 15
    assert "max_bitrate_kbps" in search.conclusion


def test_still_clip_reports_its_best_quality_and_the_reason(write_clip, tmp_path):
    search = search_clip(write_clip(tmp_path / "still.mkv", 4, is_still=True), reach={"vmaf": 99})
    assert (search.feasible, search.reason) == (False, "quality_limit")
    assert 96.5 < search.best["vmaf"] < 98
    assert search.encode_count <= 4
    assert "still picture" in search.conclusion


def test_moving_clip_near_the_maximum_is_not_described_as_still(clip):
    search = search_clip(clip, reach={"vmaf": 100})
    assert search.reason == "quality_limit"
    assert search.best["vmaf"] > 98
    assert "still picture" not in search.conclusion


def test_variable_frame_times_are_retained_and_do_not_lower_the_score(write_clip, read_frames, tmp_path):
    times_ms = [0, 40, 50, 130, 400, 410, 450, 700]
    source = write_clip(tmp_path / "variable.mkv", 8, times_ms=times_ms)
    assert search_clip(source, save=tmp_path / "out.mp4").feasible
    assert [1000 * frame.time for frame in read_frames(tmp_path / "out.mp4")] == pytest.approx(times_ms, abs=0.1)


def test_rounded_timestamps_are_saved_at_a_constant_frame_rate(write_clip, read_frames, tmp_path):
    frame_rate = Fraction(30000, 1001)
    search_clip(write_clip(tmp_path / "ntsc.mkv", 8, fps=frame_rate), save=tmp_path / "out.mp4")
    times_s = [frame.pts * frame.time_base for frame in read_frames(tmp_path / "out.mp4")]
    assert times_s == [index / frame_rate for index in range(8)]


@pytest.mark.parametrize("name", ["out.mp4", "out.webm"])
def test_av1_retains_the_pixel_aspect_ratio(write_clip, tmp_path, name):
    source = write_clip(tmp_path / "anamorphic.mp4", 2, encoder="libx264", pixel_aspect=Fraction(4, 3))
    search_clip(source, codec="av1", preset=11, tolerance=15, save=tmp_path / name)
    with av.open(tmp_path / name) as container:
        assert container.streams.video[0].sample_aspect_ratio == Fraction(4, 3)


def test_rotated_source_is_saved_upright(write_clip, read_frames, tmp_path):
    source = write_clip(tmp_path / "phone.mp4", 4, encoder="libx264", rotation=90, pixel_aspect=Fraction(4, 3))
    search = search_clip(source, save=tmp_path / "out.mp4")
    frame = read_frames(tmp_path / "out.mp4")[0]
    assert (frame.width, frame.height, frame.rotation) == (64, 96, 0)
    assert 85 <= search.best["vmaf"] == pytest.approx(score_clip(source, tmp_path / "out.mp4")["metrics"]["vmaf"])
    with av.open(tmp_path / "out.mp4") as container:
        assert container.streams.video[0].sample_aspect_ratio == Fraction(3, 4)


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuv444p", "gray", "bgr0", "yuv422p12le"])
def test_odd_sides_are_cropped_for_encoder_and_scorer_alike(write_clip, tmp_path, pixel_format):
    search = search_clip(write_clip(tmp_path / "odd.mkv", 2, (97, 65), pixel_format), reach={"psnr": 45})
    assert (search.feasible, search.best["width"], search.best["height"]) == (True, 96, 64)
    assert find_note(search.notes, "encode.cropped_to_even")
    assert bool(find_note(search.notes, "encode.converted_format")) == (pixel_format != "yuv420p")


@pytest.mark.parametrize("size", [(97, 65), (321, 240)])
def test_saved_encode_of_an_odd_source_gets_the_same_score_from_video(write_clip, tmp_path, size):
    source = write_clip(tmp_path / "odd.mkv", 2, size, "yuv420p")
    search = search_clip(source, reach={"psnr": 45}, save=tmp_path / "out.mp4")
    quality = video.compare(source, tmp_path / "out.mp4", metrics="psnr", fail_below={"psnr": 45})
    assert search.feasible
    assert not quality.has_failures


def test_raw_source_is_read_by_its_name(read_frames, clip, tmp_path):
    source = tmp_path / "clip_96x64.yuv"
    source.write_bytes(b"".join(frame.to_ndarray().tobytes() for frame in read_frames(clip)))
    assert search_clip(source, fps=25, save=tmp_path / "out.mp4").best == pytest.approx(search_clip(clip).best)


@pytest.mark.parametrize(("audio_codec", "name"), [("aac", "out.mp4"), ("flac", "out.mkv")])
def test_audio_is_copied_in_sync(write_clip, read_packets, read_frames, tmp_path, audio_codec, name):
    source = write_clip(tmp_path / "source.mkv", times_ms=range(2000, 2480, 40), audio_codec=audio_codec)
    search_clip(source, save=tmp_path / name)
    expected, actual = (read_packets(path, "audio") for path in (source, tmp_path / name))
    assert list(map(bytes, actual)) == list(map(bytes, expected))
    expected_offset_s = expected[-1].pts * expected[-1].time_base - read_frames(source)[0].time
    actual_offset_s = actual[-1].pts * actual[-1].time_base - read_frames(tmp_path / name)[0].time
    assert actual_offset_s == pytest.approx(expected_offset_s, abs=0.002)


def test_audio_before_the_first_frame_is_retained(write_clip, read_frames, tmp_path):
    source = write_clip(tmp_path / "source.mkv", times_ms=range(400, 880, 40), audio_codec="flac", audio_start_ms=0)
    search_clip(source, save=tmp_path / "out.mp4")
    assert [frame.time for frame in read_frames(tmp_path / "out.mp4")] == pytest.approx(np.arange(400, 880, 40) / 1000)
    with av.open(tmp_path / "out.mp4") as container:
        assert sum(frame.samples for frame in container.decode(audio=0)) == 48 * 480


def test_long_title_is_searched_on_samples_and_verified_whole(write_clip, tmp_path):
    source = write_clip(tmp_path / "long.mkv", 44, (64, 48), fps=1)
    search = search_clip(source, reach={"psnr": 40}, tolerance=1, save=tmp_path / "out.mp4")
    assert search.encodes["estimated"].iloc[[0, -1]].tolist() == [True, False]
    assert search.job.sampled_fraction == 10 / 44
    assert (
        40
        <= search.best["psnr_y"]
        == pytest.approx(score_clip(source, tmp_path / "out.mp4", "psnr")["metrics"]["psnr_y"])
    )


def test_stopped_job_resumes_without_repeating_an_encode(clip, tmp_path, monkeypatch):
    expected = search_clip(clip, tolerance=0.2)
    written_crfs = []
    write_encode = tasks.write_encode

    def write_first_encode(source, settings, *arguments):
        if len(written_crfs) == 1 and not (tmp_path / "stopped").exists():
            (tmp_path / "stopped").touch()
            raise KeyboardInterrupt
        written_crfs.append(settings.crf)
        write_encode(source, settings, *arguments)

    monkeypatch.setattr(tasks, "write_encode", write_first_encode)
    with pytest.raises(KeyboardInterrupt):
        search_clip(clip, tolerance=0.2, cache=tmp_path / "cache")
    resumed = search_clip(clip, tolerance=0.2, cache=tmp_path / "cache")
    assert written_crfs == expected.encodes["crf"].tolist()
    assert resumed.best == expected.best
    assert find_note(resumed.notes, "encode.resumed").values["encode_count"] == 1


def test_cache_is_not_reused_for_a_changed_source_or_display(write_clip, tmp_path):
    options = {"cache": tmp_path / "cache", "tolerance": 20}
    source = write_clip(tmp_path / "source.mkv", 4)
    first = search_clip(source, **options)
    assert search_clip(source, display="192x128", **options).best["vmaf"] != first.best["vmaf"]
    write_clip(source, 4, is_still=True)
    assert not find_note(search_clip(source, **options).notes, "encode.resumed")


def test_cluster_gives_the_local_result(clip):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "protocol": "tcp", "processes": False, "dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, **options) as local, qoelab.cluster(local.scheduler_address):
        remote = search_clip(clip)
    assert json.loads(remote.to_json()) == json.loads(search_clip(clip).to_json())


@pytest.mark.parametrize(
    ("options", "parameter"),
    [
        ({"reach": {"vmaf": 101}}, "reach"),
        ({"reach": {"vmaf": 0.93}}, "reach"),
        ({"reach": {"vmaf": 90, "psnr": 40}}, "reach"),
        ({"reach": 93}, "reach"),
        ({"reach": {"ms_ssim": 0.9}, "tolerance": None}, "reach"),
        ({"height": 47}, "height"),
        ({"height": 128}, "height"),
        ({"percentile": 95}, "percentile"),
        ({"max_bitrate_kbps": 0}, "max_bitrate_kbps"),
        ({"keyframe_interval": 0}, "keyframe_interval"),
        ({"display": "32x32"}, "display"),
    ],
)
def test_invalid_option_is_named(clip, options, parameter):
    with pytest.raises(InputError) as error:
        search_clip(clip, **options)
    assert parameter in error.value.parameters


def test_output_that_would_lose_data_is_refused_before_any_encode(write_clip, tmp_path, monkeypatch):
    monkeypatch.delattr(tasks, "write_encode")
    source = write_clip(
        tmp_path / "source.mkv", 2, encoder="libx264", parameters={"cll": "900,300"}, audio_codec="pcm_u8"
    )
    for save, message in [
        (source, "also an input"),
        (tmp_path / "out.avi", r"\.mp4"),
        (tmp_path / "out.mp4", "pcm_u8"),
    ]:
        with pytest.raises(InputError, match=message):
            search_clip(source, save=save)
    with pytest.raises(InputError) as error:
        search_clip(source, codec="vp9", preset=5, save=tmp_path / "out.mkv")
    assert error.value.parameters == {"codec": "h265"}
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize(
    ("name", "options"), [("clip.mkv", {"audio_codec": "aac"}), ("clip.mkv", {}), ("clip.y4m", {"encoder": "rawvideo"})]
)
def test_truncation_that_the_demuxer_ignores_is_refused(write_clip, tmp_path, name, options):
    source = write_clip(tmp_path / name, 5, **options)
    assert search_clip(source, tolerance=15).feasible
    source.write_bytes(source.read_bytes()[: source.stat().st_size * 3 // 4])
    with pytest.raises(InputError, match="cut short"):
        search_clip(source)


def test_matroska_of_unknown_size_is_accepted(clip, tmp_path):
    data = clip.read_bytes()
    size_offset = data.index(b"\x18\x53\x80\x67") + 4
    source = tmp_path / "live.mkv"
    source.write_bytes(data[:size_offset] + b"\x01" + b"\xff" * 7 + data[size_offset + 8 :])
    assert search_clip(source, tolerance=15).feasible


def test_truncated_and_tiny_sources_are_refused(write_clip, clip, tmp_path):
    truncated = write_clip(tmp_path / "truncated.mkv", 40)
    truncated.write_bytes(truncated.read_bytes()[: truncated.stat().st_size // 3])
    with pytest.raises(InputError, match=r"truncated\.mkv is damaged"):
        search_clip(truncated)
    with pytest.raises(InputError, match="14 x 14"):
        search_clip(write_clip(tmp_path / "tiny.mkv", 2, (14, 14)))
