"""Which columns become features."""

import zipfile

import numpy as np
import pandas as pd
import pytest

from qoelab import InputError, open_table, predict
from qoelab.core.notes import find_note
from qoelab.predict._options import DatasetOptions
from qoelab.predict._readers.columns import Exclusion
from qoelab.predict._readers.dataset import read_dataset

FEATURES = ["bitrate_kbps", "codec", "height", "psnr", "stall_s", "vmaf"]


def read_frame(frame, **options):
    return read_dataset(open_table(frame), DatasetOptions(target="mos", **options))


def get_feature_names(dataset):
    return [feature.name for feature in dataset.data.features]


def test_suspect_names_and_values_are_excluded_and_listed(study_table):
    rng = np.random.default_rng(0)
    row_count = len(study_table)
    suspect_names = [
        *("sd", "n", "MOS_std", "ci95", "n_votes", "audio_score", "dmos", "userID", "user7", "predicted"),
        *("ci_width", "SD_all", "sigma", "sample_size", "is_test", "y_hat", "Unnamed: 0"),
    ]
    suspects = {name: rng.random(row_count) for name in suspect_names} | {
        "counter": np.arange(row_count),
        "overall": 25 * study_table["mos"] - 25,
        "fold": pd.factorize(study_table["content"])[0] % 3,
        "tag": [f"t{index}" for index in range(row_count)],
        "lab": "A",
        "V-id_video": rng.integers(90, size=row_count),
        "n-tests": rng.integers(20, 40, size=row_count),
    }
    valid_names = ("bitrate_sd", "n_stalls", "vmaf_score", "width", "n_users", "predicted_throughput")
    dataset = read_frame(study_table.assign(**suspects, **{name: rng.random(row_count) for name in valid_names}))
    assert set(get_feature_names(dataset)) == {*FEATURES, *valid_names}
    assert set(dataset.excluded_columns) == {*suspects, "stimulus", "content", "ci"}


def test_a_requested_suspect_is_used_with_a_note(study_table):
    dataset = read_frame(study_table, features="vmaf,ci")
    assert get_feature_names(dataset) == ["ci", "vmaf"]
    assert find_note(dataset.notes, "predict.suspect_features").values["reasons"] == {"ci": Exclusion.STATISTIC}


def test_vote_columns_are_excluded_under_any_name(study_table):
    noise = np.random.default_rng(0).normal(0, 0.7, (len(study_table), 6))
    votes = pd.DataFrame(study_table[["mos"]].to_numpy() + noise, columns=["S01", "S02", "P3", "a", "b", "c"])
    votes = votes.round().clip(1, 5)
    dataset = read_frame(pd.concat([study_table, votes], axis=1).assign(mos=votes.mean(axis=1)))
    assert get_feature_names(dataset) == FEATURES


def test_a_swept_setting_is_not_a_row_counter():
    frame = pd.DataFrame({"delay_s": range(30), "mos": 5 - np.arange(30) / 8})
    assert get_feature_names(read_frame(frame)) == ["delay_s"]


def convert_to_words(mos):
    return mos.round().map({1: "Bad", 2: "Poor", 3: "Fair", 4: "Good", 5: "Excellent"})


TARGET_COPIES = {
    "equal": lambda frame: frame["mos"],
    "edited": lambda frame: frame["mos"].mask(frame.index % 30 == 0, 1),
    "incomplete": lambda frame: frame["mos"].mask(frame.index % 3 == 0),
    "gaps as -1": lambda frame: frame["mos"].mask(frame.index % 4 == 0, -1),
    "gaps as 0": lambda frame: frame["mos"].round().mask(frame.index % 4 == 0, 0),
    "gaps as a word": lambda frame: convert_to_words(frame["mos"]).mask(frame.index % 4 == 0, "unrated"),
    "rounded": lambda frame: frame["mos"].round(),
    "rescaled": lambda frame: (125 - 25 * frame["mos"]).round(),
    "exponential": lambda frame: np.exp(frame["mos"]),
    "rank": lambda frame: frame["mos"].rank(ascending=False),
    "rank without ties": lambda frame: frame["mos"].rank(method="first"),
    "dense percentile": lambda frame: frame["mos"].rank(method="dense", pct=True),
    "quintile": lambda frame: pd.qcut(frame["mos"], 5, labels=False),
    "class label": lambda frame: pd.cut(frame["mos"], [0, 2, 3, 4, 5], labels=list("dcba")).astype(str),
}


@pytest.mark.parametrize("name", ["extra", "quality_level", "vmaf_db"])
@pytest.mark.parametrize("kind", TARGET_COPIES)
def test_a_copy_of_the_target_is_excluded_under_any_name(study_table, kind, name):
    dataset = read_frame(study_table.assign(**{name: TARGET_COPIES[kind](study_table)}))
    assert get_feature_names(dataset) == FEATURES
    assert dataset.excluded_columns[name] is Exclusion.COPY


def test_words_and_a_reversed_scale_are_excluded_in_a_short_table(study_table):
    frame = study_table[::9].assign(
        verdict=convert_to_words(study_table["mos"]), impairment=(6 - study_table["mos"]).round()
    )
    excluded_columns = read_frame(frame).excluded_columns
    assert excluded_columns["verdict"] is excluded_columns["impairment"] is Exclusion.COPY


def test_interval_bounds_and_vote_sums_are_excluded_under_any_name(study_table):
    rng = np.random.default_rng(0)
    vote_counts = rng.integers(15, 30, len(study_table))
    vote_sums = (study_table["mos"] * vote_counts).round()
    mos = (vote_sums / vote_counts).round(2)
    half_widths = rng.uniform(0.1, 0.4, len(study_table))
    frame = study_table.assign(mos=mos, points=vote_sums, left=mos - half_widths, right=mos + half_widths)
    assert get_feature_names(read_frame(frame)) == FEATURES


@pytest.mark.parametrize("direction", [1, -1])
def test_levels_whose_scores_cluster_at_their_numbers_are_retained(direction):
    levels = np.repeat([1, 2, 3, 4, 5], 10)
    mos = 3 + 0.9 * direction * (levels - 3) + np.random.default_rng(0).normal(0, 0.05, 50)
    assert get_feature_names(read_frame(pd.DataFrame({"setting": levels, "mos": mos}))) == ["setting"]


@pytest.mark.parametrize(("column", "code"), [("stall_s", -1), ("bitrate_kbps", -1), ("vmaf", 999)])
def test_an_isolated_code_in_a_feature_is_refused_until_declared(study_table, column, code):
    frame = study_table.assign(**{column: study_table[column].mask(study_table.index % 50 == 0, code)})
    with pytest.raises(InputError) as error:
        read_frame(frame)
    table = open_table(frame, missing=error.value.parameters["missing"])
    assert np.isnan(read_dataset(table, DatasetOptions(target="mos")).data.X).sum() == (frame[column] == code).sum()


def test_levels_of_minus_one_and_999_are_values(study_table):
    frame = study_table.assign(snr_db=study_table.index % 23 - 1, denoising=study_table.index % 2 * 999)
    assert set(get_feature_names(read_frame(frame))) == {*FEATURES, "snr_db", "denoising"}


def test_full_names_are_excluded_and_two_word_levels_are_retained(study_table):
    names = ["Alpha One", "Beta Two", "Gamma Three", "Delta Four", "Four-Five Six", "Zeta, Seven"]
    devices = ["Wired Headset", "Wireless Headset", "Wired Speaker", "Wireless Speaker", "Small Speaker", "Phone"]
    frame = study_table.assign(
        label=np.take(names, study_table.index % 6), output=np.take(devices, study_table.index // 2 % 6)
    )
    assert set(get_feature_names(read_frame(frame))) == {*FEATURES, "output"}


def test_addresses_in_a_fold_column_reach_no_report(study_table):
    frame = study_table.assign(batch=[f"lab{index % 3}@uni.example" for index in study_table.index])
    assert "uni.example" not in predict.fit(frame, target="mos", model="ridge", folds="batch", jobs=1).to_json()


def test_a_threshold_and_ranks_within_contents_are_excluded(study_table):
    frame = study_table.assign(
        acceptable=study_table["mos"] > 3.5, position=study_table.groupby("content")["mos"].rank()
    )
    assert get_feature_names(read_frame(frame)) == FEATURES
    assert "position" not in get_feature_names(read_frame(frame[:16].assign(content=np.arange(16) % 4)))


def test_the_stimulus_mean_of_single_votes_is_excluded():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"stimulus": np.arange(300) % 30, "mos": rng.integers(1, 6, 300)})
    frame = frame.assign(loss=frame["stimulus"] % 7, avg=frame.groupby("stimulus")["mos"].transform("mean").round(2))
    assert get_feature_names(read_frame(frame)) == ["loss"]


@pytest.mark.parametrize("row_count", [12, 60, 2000])
def test_an_excellent_metric_is_retained(row_count):
    rng = np.random.default_rng(0)
    mos = rng.uniform(1, 5, row_count)
    frame = pd.DataFrame({"mos": mos, "new_metric": mos + rng.normal(0, 0.06, row_count), "fps": mos % 0.1})
    assert frame["new_metric"].corr(frame["mos"]) > 0.998
    assert get_feature_names(read_frame(frame)) == ["fps", "new_metric"]


def test_settings_that_order_the_target_perfectly_are_retained():
    ladder = pd.DataFrame({"gop": np.arange(10, 90, 10), "mos": [1.2, 1.9, 2.8, 3.3, 3.9, 4.2, 4.4, 4.5]})
    assert get_feature_names(read_frame(ladder)) == ["gop"]
    rungs = np.tile(np.arange(4), 15)
    mos = 1.5 + rungs + np.random.default_rng(0).normal(0, 0.08, 60)
    frame = pd.DataFrame({"content": np.arange(60) // 4, "rung": rungs, "tier": np.array([*"wxyz"])[rungs], "mos": mos})
    assert get_feature_names(read_frame(frame)) == ["rung", "tier"]


PERSONAL_COLUMNS = {
    "contact": "anna{}@uni.example",
    "comment": "write to Anna <anna{}@uni.example>",
    "origin": "192.0.2.1{}",
    "adapter": "02:00:00:00:00:1{}",
    "callback": "+44 7700 90012{}",
    "turker": "A1B2C3D4E5F6G{}",
    "Last name": "Sample{}",
    "Teilnehmer": "Sample{}",
    "location": "C:\\Users\\sample{}\\clip.mp4",
    "channel": "@sample{}",
    "host": "Sample{}s-iPhone",
}


@pytest.mark.parametrize(("column", "template"), PERSONAL_COLUMNS.items())
def test_personal_data_is_never_a_feature(study_table, column, template):
    frame = study_table.assign(**{column: [template.format(index % 7) for index in study_table.index]})
    assert get_feature_names(read_frame(frame)) == FEATURES
    with pytest.raises(InputError) as error:
        read_frame(frame, features=["vmaf", column])
    assert "features" in error.value.parameters
    with pytest.raises(InputError):
        predict.QoERegressor().fit(frame[["vmaf", column]], frame["mos"])


def test_codes_are_excluded_and_similar_categories_are_retained(study_table):
    rng = np.random.default_rng(0)
    subject_ids = study_table.index % 9
    codes = {
        "user": subject_ids,
        "who": [f"person {chr(97 + subject)}" for subject in subject_ids],
        "badge": 987_654_321 + 1117 * subject_ids,
        "shuffled": rng.permutation(len(study_table)),
    }
    categories = {
        "phone": rng.choice(["Pixel 8", "iPhone 15"], len(study_table)),
        "app_version": rng.choice(["5.1.0.12", "5.2.0.3"], len(study_table)),
        "format": rng.choice(["1080p@60", "720p@29.97fps"], len(study_table)),
        "encoder_name": rng.choice(["x264", "x265"], len(study_table)),
    }
    assert set(get_feature_names(read_frame(study_table.assign(**codes, **categories)))) == {*FEATURES, *categories}


@pytest.mark.parametrize("column", ["contact", "participant", "session"])
def test_addresses_reach_neither_the_model_file_nor_a_report(study_table, tmp_path, column):
    frame = study_table.drop(columns=["content", "stimulus"])
    frame[column] = [f"anna{index % 12}@uni.example" for index in frame.index]
    fit = predict.fit(frame, target="mos", model="constant")
    assert fit.to_dict()["group"] == column
    fit.save(tmp_path / "model.qoe")
    with zipfile.ZipFile(tmp_path / "model.qoe") as archive:
        assert b"anna" not in archive.read("model.json")
    for result in (fit, predict.score(fit, frame)):
        assert "uni.example" not in result.to_html() + result.to_json()


def test_subject_names_stay_in_the_table_and_out_of_the_report(study_table):
    frame = study_table.drop(columns="content").assign(subject=[f"Zoe{index % 12}" for index in study_table.index])
    fit = predict.fit(frame, target="mos", model="constant")
    assert fit.predictions["subject"].tolist() == frame["subject"].tolist()
    assert "Zoe" not in fit.to_html()


def test_a_bare_missing_code_applies_to_the_target_only(study_table):
    frame = study_table.assign(mos=study_table["mos"].mask(study_table.index % 40 == 3, 0))
    with pytest.raises(InputError) as error:
        read_frame(frame)
    dataset = read_frame(open_table(frame, missing=error.value.parameters["missing"]))
    expected = read_frame(frame.assign(mos=frame["mos"].replace(0, np.nan)))
    assert (expected.data.X == 0).any()
    np.testing.assert_array_equal(dataset.data.X, expected.data.X)
    np.testing.assert_array_equal(dataset.data.y, expected.data.y)


def test_units_are_stated_and_must_match_when_scoring(study_table):
    frame = study_table.assign(rate=study_table["bitrate_kbps"].astype(str) + " kbit/s")
    fit = predict.fit(frame, target="mos", features="rate,vmaf", model="constant")
    assert fit.to_dict()["units"] == {"rate": "kbps"}
    assert len(fit.model.predict(pd.DataFrame({"rate": ["900 kbps"], "vmaf": 80}))) == 1
    with pytest.raises(InputError, match="mbps"):
        fit.model.predict(pd.DataFrame({"rate": ["2 Mbps"], "vmaf": 80}))
