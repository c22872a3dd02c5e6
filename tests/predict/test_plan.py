"""The search for settings that reach a target."""

import numpy as np
import pandas as pd
import pytest

from qoelab import InputError, predict
from qoelab.core.notes import find_note
from qoelab.predict._algorithms.simulation import simulate_ratings

NO_STALLS = {"stall_s": 0}


def test_plans_reach_the_target_with_the_stated_probability():
    """VMAF and PSNR are among the features and follow the plan. One study's share has an SD of about 0.07."""
    stated = []
    reached = []
    for seed in range(6):
        fitted = predict.fit(predict.simulate(contents=30, conditions=12, seed=seed), target="mos")
        for probability in (0.6, 0.9):
            options = {"vary": "height,codec", "fix": NO_STALLS, "probability": probability}
            best = predict.plan(fitted, reach=3.8, minimize="bitrate_kbps", **options).best
            new_rows = simulate_ratings(pd.DataFrame([best] * 2000), np.arange(2000), 24, np.random.default_rng(seed))
            stated.append(best["probability"])
            reached.append((new_rows["mos"] >= 3.8).mean())
    np.testing.assert_allclose(np.reshape(reached, (-1, 2)).mean(0), np.reshape(stated, (-1, 2)).mean(0), atol=0.07)


def test_a_known_threshold_is_found_in_either_direction():
    loss = np.linspace(0, 10, 300)
    frame = pd.DataFrame(
        {"loss": loss, "mos": 1 + 3.6 * np.exp(-loss / 4) + np.random.default_rng(0).normal(0, 0.1, 300)}
    )
    fitted = predict.fit(frame.assign(mos=frame["mos"].clip(1, 5)), target="mos")
    best = predict.plan(fitted, reach=3, maximize="loss", probability=0.9).best
    assert best["loss"] == pytest.approx(-4 * np.log((2 + 1.2816 * 0.1) / 3.6), abs=0.15)
    assert best["prediction"] == pytest.approx(fitted.model.predict(pd.DataFrame([best]))[0])
    option = predict.plan(fitted, reach=3, minimize="loss").options.iloc[0]
    assert option["loss"] == 0
    assert 2 <= option["holds_to"] < 3


def test_the_end_of_a_feasible_interval_reaches_the_probability(study_fit):
    for reach in (3.2, 3.4, 3.6, 3.8):
        result = predict.plan(study_fit, reach=reach, minimize="stall_s", fix={"bitrate_kbps": 3000}, probability=0.5)
        end = result.options["holds_to"].iloc[0]
        assert result.grid.set_index("stall_s").loc[end, "probability"] >= 0.5


def test_a_fixed_level_that_was_never_tested_gets_a_note(study_fit):
    for height, expected_count in ((720, 0), (900, 1)):
        notes = predict.plan(study_fit, reach=3, minimize="bitrate_kbps", fix={"height": height}).notes
        assert sum(note.code == "predict.untested_level" for note in notes) == expected_count


def test_downstream_features_follow_the_setting(study_fit):
    result = predict.plan(study_fit, reach=4, minimize="bitrate_kbps", fix=NO_STALLS)
    expected = result.grid["prediction"].dropna()
    assert expected.iloc[0] < 2.6
    assert expected.iloc[-1] > 4.4
    assert result.to_dict()["following"] == ["codec", "height", "psnr", "vmaf"]


def test_more_certainty_and_a_higher_target_cost_more(study_fit):
    def find_bitrate(reach, probability):
        result = predict.plan(study_fit, reach=reach, minimize="bitrate_kbps", fix=NO_STALLS, probability=probability)
        assert result.best["probability"] >= probability
        return result.best["bitrate_kbps"]

    assert find_bitrate(3.5, 0.5) < find_bitrate(3.5, 0.9) < find_bitrate(4, 0.9)


def test_only_supported_combinations_are_offered(study_fit, study_table):
    result = predict.plan(study_fit, reach=1.5, minimize="bitrate_kbps", vary="height", fix=NO_STALLS)
    tested = study_table.groupby("height")["bitrate_kbps"].agg(["min", "max"])
    offered = result.grid[result.grid["supported"]].join(tested, on="height")
    assert set(offered["height"]) == {360, 540, 720, 1080}
    assert offered["bitrate_kbps"].between(offered["min"], offered["max"]).all()


def test_one_factor_at_a_time_supports_no_mixture():
    steps = np.tile(np.arange(8.0), 4)
    zeros = np.zeros(32)
    frame = pd.DataFrame({"loss": np.append(steps, zeros), "delay": np.append(zeros, 50 * steps)})
    fitted = predict.fit(frame.assign(mos=4.8 - frame["loss"] / 3 - frame["delay"] / 200), target="mos")
    assert predict.plan(fitted, reach=2, maximize="loss", fix={"delay": 150}).best["loss"] == 0


def test_ranges_lists_and_letter_case(study_fit):
    vary = {"Bitrate kbps": (2000, 5000), "height": [720, 1080]}
    result = predict.plan(study_fit, reach=3, minimize="bitrate_kbps", vary=vary, fix={"codec": "HEVC", **NO_STALLS})
    assert (result.best["bitrate_kbps"], result.best["codec"]) == (2000, "hevc")
    assert set(result.grid["height"]) == {720, 1080}
    assert predict.plan(study_fit, reach=3.5, minimize="height", fix=NO_STALLS).best["height"] in (540, 720, 1080)


def test_an_unreachable_target_gives_the_closest_option(study_fit):
    result = predict.plan(study_fit, reach=4.5, minimize="bitrate_kbps", fix={"height": 360})
    assert (result.feasible, result.best) == (False, None)
    assert result.closest["probability"] < 0.2
    assert f"bitrate_kbps {result.closest['bitrate_kbps']}" in result.conclusion


@pytest.mark.parametrize(
    ("fix", "reason"),
    [
        ({"height": 2160}, "height 2160 is outside the training range"),
        ({"height": 360, "vmaf": 98}, "height 360 together with vmaf 98"),
    ],
)
def test_unsupported_settings_are_named(study_fit, fix, reason):
    result = predict.plan(study_fit, reach=3, minimize="bitrate_kbps", fix=fix)
    assert (result.feasible, result.closest) == (False, None)
    assert reason in result.conclusion
    assert reason in result.to_html()


def test_bands_are_g107s_or_the_users(study_fit, study_table):
    result = predict.plan(study_fit, reach=4, minimize="bitrate_kbps", fix=NO_STALLS, against="height")
    assert list(result.bands.values()) == [4.34, 4.03, 3.60, 3.10, 2.58]
    assert result.figures == ["curve", "trade_off"]
    assert "G.107" in result.to_html()
    percent = predict.fit(study_table.assign(mos=25 * study_table["mos"] - 25), target="mos", model="constant")
    assert predict.plan(percent, reach=20, minimize="height").bands == {}
    assert (
        predict.plan(percent, reach=20, minimize="height", bands={"fair": 40, "good": 80}).options["band"][0] == "fair"
    )


@pytest.mark.parametrize(
    ("options", "value", "parameter"),
    [
        ({"minimize": None}, "one setting", "maximize"),
        ({"minimize": "bitrate"}, "'bitrate_kbps'", None),
        ({"minimize": "codec"}, "'codec'", "vary"),
        ({"reach": 80}, "1 to 5", "reach"),
        ({"probability": 90}, "not 90", "probability"),
        ({"fix": {"codec": "vp9"}}, "'h264'", None),
        ({"fix": {"height": "tall"}}, "'tall'", None),
        ({"fix": {"bitrate_kbps": 500}}, "'bitrate_kbps'", "fix"),
        ({"vary": {"height": (1080, 360)}}, "1080, 360", "vary"),
        ({"bands": {"good": 70}}, "'good'", "bands"),
    ],
)
def test_invalid_option_is_refused(study_fit, options, value, parameter):
    with pytest.raises(InputError, match=value) as error:
        predict.plan(study_fit, **{"reach": 4, "minimize": "bitrate_kbps"} | options)
    assert parameter is None or parameter in error.value.parameters


def test_a_level_that_was_tested_with_one_codec_only_is_not_offered_with_another(study_table):
    fitted = predict.fit(study_table[(study_table["height"] != 720) | (study_table["codec"] == "h264")], target="mos")
    options = predict.plan(fitted, reach=3, minimize="bitrate_kbps", vary="height,codec", fix=NO_STALLS).options
    assert options.loc[options["height"] == 720, "codec"].tolist() == ["h264"]


def test_the_probability_for_single_votes_is_their_share():
    rng = np.random.default_rng(0)
    loss = rng.choice([0, 1, 2, 4], 1200)
    frame = pd.DataFrame({"loss": loss, "mos": (4.3 - loss / 2 + rng.normal(0, 0.7, 1200)).round().clip(1, 5)})
    grid = predict.plan(predict.fit(frame, target="mos"), reach=4, maximize="loss").grid.set_index("loss")
    np.testing.assert_allclose(grid["probability"][[0, 1, 2, 4]], (frame["mos"] >= 4).groupby(loss).mean(), atol=0.05)


def test_an_isolated_optimum_is_rejected_and_its_cause_named():
    rng = np.random.default_rng(0)
    kbps = rng.uniform(1000, 6000, 500)
    stall_s = 6 * ((kbps > 2500) & (kbps < 3800))  # that part of the study happened to have the stalls
    frame = pd.DataFrame(
        {"kbps": kbps, "stall_s": stall_s, "mos": 3 + kbps / 4000 - stall_s / 4 + rng.normal(0, 0.1, 500)}
    )
    fitted = predict.fit(frame, target="mos")
    result = predict.plan(fitted, reach=3.3, minimize="kbps")
    assert 3700 < result.best["kbps"] < 4300
    assert result.notes[0].code == "predict.isolated_optimum"
    notes = predict.plan(fitted, reach=3.3, minimize="kbps", vary={"kbps": (0, 3300)}).notes
    assert find_note(notes, "predict.probability_drop").values["cause"] == "stall_s"


def test_an_answer_in_an_untested_gap_has_a_note():
    kbps = np.tile([500, 1000, 2000, 3000], 20)
    frame = pd.DataFrame({"kbps": kbps, "mos": 1.5 + kbps / 1000 + np.random.default_rng(0).normal(0, 0.1, 80)})
    result = predict.plan(predict.fit(frame, target="mos"), reach=3.8, minimize="kbps")
    note = find_note(result.notes, "predict.interpolated_plan")
    assert note.values == {"setting": "kbps", "low": "2000", "high": "3000"}


def test_every_result_of_an_uninformative_model_leads_with_a_warning(study_table):
    fitted = predict.fit(study_table.assign(mos=np.random.default_rng(0).uniform(1, 5, len(study_table))), target="mos")
    for result in (
        fitted,
        predict.score(fitted, study_table),
        predict.plan(fitted, reach=1.5, minimize="bitrate_kbps"),
    ):
        assert "do not rely on it" in result.build_content().conclusion[0]
