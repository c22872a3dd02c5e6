"""`build_ladder` on real encoders."""

import pandas as pd
import pytest

from qoelab import InputError, encode, playback, video
from qoelab.core.notes import find_note
from qoelab.encode._api.traces import rank_ladders

OPTIONS = {"heights": [32, 64], "rungs": 3, "reach": {"vmaf": 90}, "min_vmaf": 50, "display": "native"}
OPTIONS |= {"codec": "h264,av1", "preset": "veryfast,11", "keyframe_interval": 0.2}


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="module")
def ladder(clip, cache, tmp_path_factory):
    return encode.build_ladder(clip, save=tmp_path_factory.mktemp("ladder") / "rungs", cache=cache, jobs=2, **OPTIONS)


def test_saved_rungs_have_the_reported_quality_and_aligned_keyframes(ladder, clip, read_frames):
    assert ladder.feasible
    assert ladder.rungs["codec"].tolist() == ["h264"] * 3 + ["av1"] * 3
    for rung in ladder.rungs.itertuples():
        quality = video.compare(clip, rung.file, metrics="vmaf", display="native", jobs=1)
        assert rung.vmaf == pytest.approx(quality.metrics["vmaf"])
        assert [index for index, frame in enumerate(read_frames(rung.file)) if frame.key_frame] == [0, 5, 10]


def test_ladder_of_a_codec_is_the_same_on_one_worker_and_alone(ladder, clip):
    repeated = encode.build_ladder(clip, jobs=1, **(OPTIONS | {"codec": "h264", "preset": "veryfast"}))
    pd.testing.assert_frame_equal(repeated.rungs, ladder.rungs.drop(columns="file").head(3))


def test_bd_rate_is_that_of_the_hulls(ladder):
    expected = video.bd_rate(ladder.hull.drop(columns=["width", "height"])).encodings["bd_rate_percent"]
    assert ladder.bd_rates["bd_rate_percent"].tolist() == pytest.approx(expected.tolist())


def test_verifying_a_probe_needs_no_second_encode(ladder, cache):
    distinct_encodes = ladder.encodes.drop_duplicates(["codec", "height", "crf"])
    assert ladder.encode_count == len(distinct_encodes) == len(list(cache.glob("*/*.mp4")))


def test_command_writes_a_table_that_playback_simulates(qoe, ladder, clip, cache):
    options = "--codec h264,av1 --preset veryfast,11 --heights 32p,64 --rungs 3 --reach vmaf=90 --min-vmaf 50"
    options += " --keyframe-interval 0.2 --display native --out ladder.csv --report ladder.html --json --traces 60"
    result = qoe("encode", "ladder", clip, "--cache", cache, *options.split()).json
    assert [rung["crf"] for rung in result["rungs"]] == ladder.rungs["crf"].tolist()
    assert result["encode_count"] == ladder.encode_count
    ranking = pd.DataFrame(result["playback"]).set_index("ladder")
    assert ranking["mos"].is_monotonic_decreasing
    expected = playback.simulate(60, ladder="ladder.csv").variants.set_index("ladder")
    for codec in ("h264", "av1"):
        assert ranking.loc[f"{codec}, 3 of 3 rungs", "mos"] == pytest.approx(expected.loc[codec, "mos"])


def test_ranking_outside_the_range_of_the_playback_model_has_a_note(ladder, clip, cache):
    ranked = encode.build_ladder(clip, traces=1000, cache=cache, jobs=1, **OPTIONS)
    assert find_note(ranked.notes, "encode.extrapolated_playback").values["fraction"] == 1


@pytest.mark.parametrize(("bitrates_kbps", "ranked_count"), [([6, 12, 40], 1), ([2, 3, 4], 0)])
def test_candidates_below_the_rates_of_playback_are_left_out(ladder, bitrates_kbps, ranked_count):
    rungs = ladder.rungs.head(3).assign(bitrate_kbps=bitrates_kbps)
    notes = []
    ranking = rank_ladders(300, rungs, rungs.head(0), notes)
    assert (0 if ranking is None else len(ranking)) == ranked_count
    assert len(find_note(notes, "encode.unranked_ladders").values["ladders"]) == 3 - ranked_count


def test_estimates_and_the_fixed_ladder_are_labeled(write_clip, tmp_path):
    source = write_clip(tmp_path / "source.mkv", 4, (96, 240))
    ladder = encode.build_ladder(source, heights="120,240", estimate=True, preset="veryfast", display="native")
    assert all(table["estimated"].all() for table in (ladder.rungs, ladder.hull, ladder.encodes, ladder.fixed_rungs))
    assert ladder.fixed_rungs["height"].tolist() == [234]
    assert "estimated rungs" in ladder.conclusion
    assert ladder.to_dict()["equal_quality_saving_percent"] >= 0


@pytest.mark.parametrize(
    ("options", "parameter"),
    [
        ({"reach": {"psnr": 40}}, "reach"),
        ({"min_vmaf": 95}, "min_vmaf"),
        ({"rungs": 1}, "rungs"),
        ({"heights": "32,720"}, "heights"),
        ({"heights": []}, "heights"),
        ({"preset": "slow,4,4"}, "preset"),
        ({"estimate": True, "save": "rungs"}, "estimate"),
    ],
)
def test_invalid_option_is_named(clip, options, parameter):
    with pytest.raises(InputError) as error:
        encode.build_ladder(clip, **(OPTIONS | options))
    assert parameter in error.value.parameters


def test_missing_trace_is_reported_before_any_encode(clip, tmp_path):
    with pytest.raises(InputError, match=r"missing\.csv"):
        encode.build_ladder(clip, traces=tmp_path / "missing.csv", cache=tmp_path / "cache", **OPTIONS)
    assert not (tmp_path / "cache").exists()
