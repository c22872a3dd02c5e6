"""Which rows cross-validation keeps together."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qoelab import open_table, predict
from qoelab.core.notes import find_note
from qoelab.core.stats.splitters import assign_group_folds
from qoelab.predict._algorithms.evaluation.folds import build_inner_test_masks
from qoelab.predict._options import DatasetOptions
from qoelab.predict._readers.dataset import read_dataset

NOISE_FEATURES = ["jitter", "loss", "rtt", "snr"]


def read_frame(frame, **options):
    return read_dataset(open_table(frame), DatasetOptions(target="mos", **options))


def count_folds_per_value(dataset, values):
    return pd.Series(dataset.fold_ids).groupby(np.asarray(values)).nunique().max()


@pytest.fixture(scope="module")
def noise():
    """Forty stimuli whose features are unrelated to their MOS."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(40, 4)).round(3), columns=NOISE_FEATURES)
    return frame.assign(mos=rng.uniform(1.2, 4.8, 40).round(2))


@pytest.fixture(scope="module")
def votes(noise):
    """Eight subjects' votes on each stimulus of `noise`."""
    frame = noise.rename_axis("stimulus").reset_index().merge(pd.DataFrame({"subject": range(8)}), how="cross")
    errors = np.random.default_rng(1).normal(0, 0.5, len(frame))
    return frame.assign(mos=(frame["mos"] + errors).round().clip(1, 5))


@given(st.lists(st.integers(0, 14), min_size=8, max_size=60), st.integers(2, 10))
def test_no_split_separates_a_group(labels, fold_count):
    group_ids = np.unique(labels, return_inverse=True)[1]
    rng = np.random.default_rng(0)
    fold_ids = assign_group_folds(group_ids, fold_count, rng)
    assert fold_ids.max() + 1 == min(fold_count, group_ids.max() + 1)
    for fold in range(fold_ids.max() + 1) if fold_ids.max() else ():
        masks = [fold_ids == fold, *build_inner_test_masks(fold, fold_ids, group_ids, rng)]
        assert all(not set(group_ids[mask]) & set(group_ids[~mask]) for mask in masks)
        assert len(masks) == 1 or (np.sum(masks, axis=0) == 1).all()


@pytest.mark.parametrize("name", ["SRC", "Content ID", "user_id", "src_video"])
def test_the_group_is_found_under_its_usual_names(study_table, name):
    assert read_frame(study_table.rename(columns={"content": name})).grouping.column == name


def test_content_and_subject_can_be_named_or_disabled(study_table):
    assert read_frame(study_table.rename(columns={"content": "lab"})).grouping.column is None
    frame = study_table.rename(columns={"content": "film_strip"}).assign(user=np.arange(len(study_table)) % 7)
    assert read_frame(frame).grouping.column == "user"
    assert read_frame(frame, content="film_strip").grouping.column == "film_strip"
    assert read_frame(frame, subject="none").grouping.column is None


def test_a_fold_column_that_splits_groups_is_used_only_on_request(study_table):
    frame = study_table.assign(fold=np.arange(len(study_table)) % 4)
    assert read_frame(frame).fold_column is None
    assert read_frame(frame, folds="fold").held_out == "rows it has not seen"
    assert read_frame(frame, folds="3").fold_count == 3


@pytest.mark.parametrize("label_column", [None, "record", "content", "subject", "fold"])
@pytest.mark.parametrize("row_count", [8, 40])
def test_equal_rows_share_a_fold_under_any_labels(noise, label_column, row_count):
    frame = pd.concat([noise[:row_count]] * 3, ignore_index=True)
    if label_column:
        frame[label_column] = frame.index if label_column == "record" else frame.index // 7
    assert count_folds_per_value(read_frame(frame), frame["rtt"]) == 1


def test_contents_that_repeat_each_other_are_merged(study_table):
    copies = study_table[:32].assign(content=study_table["content"][:32] + "_again")
    frame = pd.concat([study_table, copies], ignore_index=True)
    dataset = read_frame(frame)
    assert count_folds_per_value(dataset, frame["content"].str.removesuffix("_again")) == 1
    assert find_note(dataset.notes, "predict.merged_groups").values["merged_count"] == 12


def test_contents_that_agree_in_most_conditions_of_a_coarse_scale_are_held_out():
    content_ids, losses = np.divmod(np.arange(4 * 40), 40)
    mos = np.clip(np.round(3 + (20 + content_ids - losses) / 4), 1, 5)
    frame = pd.DataFrame({"content": content_ids.astype(str), "loss": losses**1.5, "mos": mos})
    assert 0.5 < (frame.groupby("loss")["mos"].nunique() == 1).mean() < 0.9
    assert count_folds_per_value(read_frame(frame, features="loss"), frame["content"]) == 1


def test_contents_that_agree_without_impairment_are_held_out():
    rng = np.random.default_rng(0)
    losses = np.where(np.arange(160) % 4 == 0, 0, rng.uniform(1, 10, 160))
    mos = np.where(losses == 0, 5, 4 - losses / 4 + rng.uniform(-0.5, 0.5, 160))
    frame = pd.DataFrame({"content": (np.arange(160) // 40).astype(str), "loss": losses, "mos": mos})
    assert count_folds_per_value(read_frame(frame, features="loss"), frame["content"]) == 1


def test_a_fold_column_is_repaired_if_few_rows_repeat(noise):
    frame = pd.concat([noise, noise[1:3]], ignore_index=True).assign(fold=np.arange(42) % 4)
    dataset = read_frame(frame)
    assert dataset.fold_column == "fold"
    assert count_folds_per_value(dataset, frame["rtt"]) == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame,
        lambda frame: frame.drop(columns="stimulus"),
        lambda frame: frame.drop(columns=["stimulus", "subject"]),
        lambda frame: frame.rename(columns={"stimulus": "hrc"}),
        lambda frame: frame.assign(age=20 + 3 * frame["subject"]).drop(columns="stimulus"),
        lambda frame: frame.assign(response_ms=np.random.default_rng(0).uniform(500, 3000, len(frame))),
        lambda frame: frame.assign(fold=frame["subject"] % 4),
    ],
)
def test_votes_on_one_stimulus_share_a_fold(votes, change):
    assert count_folds_per_value(read_frame(change(votes)), votes["stimulus"]) == 1


def perturb_features(frame, sd):
    errors = np.random.default_rng(2).normal(0, sd, (len(frame), len(NOISE_FEATURES)))
    return frame.assign(**(frame[NOISE_FEATURES] + errors))


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: perturb_features(frame, 0.005),
        lambda frame: perturb_features(frame, 0.15),
        lambda frame: perturb_features(frame, 0.005).assign(content=frame.index // 7),
        lambda frame: frame.assign(temperature=np.random.default_rng(0).normal(20, 1, len(frame))),
        lambda frame: frame.assign(rtt=frame["rtt"].mask(frame.index % 7 == 0)),
    ],
)
def test_inexact_copies_of_a_row_share_a_fold(noise, change):
    frame = pd.concat([noise] * 4, ignore_index=True)
    assert count_folds_per_value(read_frame(change(frame)), frame["rtt"]) == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: perturb_features(frame, 0.15),
        lambda frame: perturb_features(frame, 0.005).drop(columns="stimulus"),
        lambda frame: perturb_features(frame, 0.005).drop(columns=["stimulus", "subject"]),
        lambda frame: frame.assign(wait_ms=np.sqrt(frame.index % 97)).drop(columns="stimulus"),
    ],
)
def test_votes_with_features_measured_anew_share_a_fold(votes, change):
    assert count_folds_per_value(read_frame(change(votes)), votes["stimulus"]) == 1


@pytest.mark.parametrize("feature_count", [1, 2, 6])
def test_independent_rows_are_not_replicates(feature_count):
    rng = np.random.default_rng(feature_count)
    frame = pd.DataFrame(rng.lognormal(size=(300, feature_count))).add_prefix("rate")
    mos = 3 + np.tanh(np.log(frame["rate0"])) + rng.normal(0, 0.2, 300)
    assert read_frame(frame.assign(log_rate=np.log(frame["rate0"]), mos=mos.round(1))).grouping.kind == "none"


def test_an_explicit_group_is_respected(votes):
    dataset = read_frame(votes, group="subject")
    assert count_folds_per_value(dataset, votes["subject"]) == 1
    assert find_note(dataset.notes, "predict.shared_stimuli")
    assert count_folds_per_value(read_frame(votes, group="none"), votes["stimulus"]) > 1


def test_coincidences_and_factor_levels_do_not_form_groups():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"loss": rng.choice([0, 1, 2, 4], 400), "mos": rng.integers(1, 6, 400)})
    assert read_frame(frame).grouping.kind == "none"
    for column in ("content", "subject"):
        grouping = read_frame(frame.assign(**{column: frame.index % 10})).grouping
        assert (grouping.column, grouping.ids.max()) == (column, 9)


@pytest.mark.parametrize("kind", ["copies", "votes"])
def test_no_entry_point_predicts_noise(noise, votes, kind):
    frame = pd.concat([noise] * 3) if kind == "copies" else votes
    estimator = predict.QoERegressor().fit(frame[NOISE_FEATURES], frame["mos"])
    for cv in (predict.fit(frame, target="mos", folds=3).cv, estimator.model_.cv):
        assert cv.rmse > 0.85 * cv.constant_rmse  # a leak gives 0.05 to 0.65, and chance varies by about 0.05
    comparison = predict.compare(frame, target="mos", models="auto", folds=3).models
    holdout = predict.holdout(frame, target="mos", models="auto", shares=[0.3], repeats=3).errors
    for errors in (comparison, holdout):
        assert errors.set_index("model")["rmse"]["auto"] > 0.85 * frame["mos"].std()
