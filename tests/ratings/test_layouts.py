"""Finding the votes, the stimuli and the subjects in tables as people keep them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from qoelab import InputError, open_table, ratings
from qoelab.core.notes import find_note

LABELS = dict(enumerate(["Bad", "Poor", "Fair", "Good", "Excellent"], 1))


@pytest.fixture(scope="module")
def stimulus_rows(votes):
    return votes.pivot_table("score", "stimulus", "subject", sort=False)


@pytest.fixture(scope="module")
def expected(votes):
    return ratings.scores(votes).stimuli[["score", "ci"]]


def catch_input_error(source, **options):
    with pytest.raises(InputError) as error:
        ratings.scores(source, **options)
    return error.value


def test_every_layout_gives_the_same_scores(votes, stimulus_rows, expected, write_file):
    lettered = stimulus_rows.set_axis(list("ABCDEFGHIJKL"), axis=1).rename_axis("Clip")
    subject_rows = stimulus_rows.T
    survey = subject_rows.set_axis(pd.Index(["2024-05-01 10:00"] * 12, name="Timestamp"))
    summary_rows = subject_rows.agg(["mean", "std"]).set_axis(["MOS", "SD"])
    row_numbers = np.arange(20)
    texts = [
        stimulus_rows.to_csv(sep=";", decimal=","),
        stimulus_rows.assign(
            bitrate=row_numbers * 500, MOS=stimulus_rows.mean(axis=1), level=row_numbers % 3 + 1
        ).to_csv(),
        stimulus_rows.set_axis(["Max", *"ABCDEFGHIJK"], axis=1).to_csv(),
        stimulus_rows.set_axis(["vote"] * 12, axis=1).to_csv(),
        stimulus_rows.to_csv(header=False, index=False),
        lettered.assign(kbps=row_numbers * 500).to_csv(),
        lettered.assign(hdr=row_numbers % 2, niqe=2.13 + row_numbers / 10, qp=row_numbers % 4 + 1).to_csv(),
        lettered.map(LABELS.get).to_csv(),
        subject_rows.assign(age=np.arange(12) + 20).to_csv(),
        survey.assign(glasses=[0, 1] * 6, Finished=1, Latitude=3.14).to_csv(),
        pd.concat([subject_rows, summary_rows]).rename_axis("subject").to_csv(),
        votes.assign(score=votes["score"].map(LABELS)).to_csv(index=False),
        votes.assign(rating_id=votes.index, os="Linux").rename(columns={"score": "vote"}).to_csv(index=False),
        votes.set_axis(["Video Name", "Worker ID", "Naturalness"], axis=1).to_csv(index=False),
    ]
    for text in texts:
        assert_allclose(ratings.scores(write_file(text)).stimuli[["score", "ci"]], expected, err_msg=text[:200])


def test_results_state_columns_and_scale(votes):
    table = votes.rename(columns={"score": "Vote"})
    expected_columns = {"row": "vote", "score": ["Vote"], "stimulus": ["stimulus"], "subject": "subject"}
    for result in (ratings.scores(table), ratings.compare(table), ratings.effects(table, factors="stimulus")):
        assert result.to_dict()["columns"] == expected_columns
        assert result.to_dict()["scale"] == [1, 5]
        assert "'Vote' on the scale 1 to 5" in result.conclusion


def test_repeated_question_titles_are_separate_stimuli(stimulus_rows, expected, write_file):
    survey = stimulus_rows.T.set_axis(["How good was it?"] * 20, axis=1).rename_axis("participant")
    assert_allclose(ratings.scores(write_file(survey.to_csv())).stimuli[["score", "ci"]], expected)


def test_histogram_rows_are_expanded(votes, stimulus_rows):
    histogram = votes.groupby(["stimulus", "score"], sort=False).size().reset_index(name="count")
    assert_allclose(ratings.scores(histogram).stimuli["score"], stimulus_rows.mean(axis=1))
    wide_histogram = histogram.pivot_table("count", "stimulus", "score", fill_value=0).rename(columns=LABELS)
    assert "look like counts" in str(catch_input_error(wide_histogram))


def test_count_that_describes_the_stimulus_is_not_a_weight(votes):
    assert (ratings.scores(votes.drop(columns="subject").assign(count=12)).stimuli["n"] == 12).all()


def test_factors_of_a_within_subject_design_identify_the_stimulus(simulate_experiment):
    table = simulate_experiment(np.random.default_rng(0))
    result = ratings.scores(table.assign(delay_s=table["delay"] / 1000, trial=table.index))
    assert result.to_dict()["columns"]["stimulus"] == ["content", "codec", "delay"]
    assert list(result.stimuli.columns[:5]) == ["stimulus", "content", "codec", "delay", "delay_s"]
    assert_allclose(result.stimuli["mos"], table.groupby(["content", "codec", "delay"], sort=False)["score"].mean())
    for ambiguous_table in (table.assign(device=table["subject"] % 2), table.assign(confidence=table.index % 5)):
        assert "stimulus" in catch_input_error(ambiguous_table).parameters


@pytest.mark.parametrize(("column", "test_label", "control_label"), [("phase", "test", "Training"), ("is_gold", 0, 1)])
def test_control_trials_are_not_votes(votes, expected, column, test_label, control_label):
    controls = votes[:24].assign(score=1, **{column: control_label})
    result = ratings.scores(pd.concat([controls, votes.assign(**{column: test_label})]))
    assert_allclose(result.stimuli[["score", "ci"]], expected)
    assert find_note(result.notes, "ratings.control_trials").values["vote_count"] == 24


def test_trained_subjects_are_not_control_trials(votes, expected):
    table = votes.assign(training=np.where(votes["subject"].str.len() > 11, "yes", "no"))
    assert_allclose(ratings.scores(table).stimuli[["score", "ci"]], expected)


def test_vote_columns_must_share_one_scale(stimulus_rows):
    percentages = stimulus_rows * 20
    for table in (
        percentages.assign(simulated_3=stimulus_rows["simulated_3"]),
        stimulus_rows.assign(simulated_3=percentages["simulated_3"]),
        stimulus_rows.assign(simulated_3=2 * stimulus_rows["simulated_3"]),
    ):
        error = catch_input_error(table)
        assert "'simulated_3'" in str(error)
        assert error.parameters.keys() == {"score", "scale"}
        assert len(ratings.scores(table, scale=(0, 100)).subjects) == 12


def test_extreme_stimuli_on_a_continuous_scale_are_votes():
    subject_rows = pd.DataFrame(np.random.default_rng(0).integers(30, 50, (10, 4)), columns=list("abcd"))
    table = subject_rows.assign(reference=100, anchor=np.arange(10) % 7, top=99).rename(columns={"reference": "hidden"})
    assert len(ratings.scores(table.rename_axis("subject")).stimuli) == 7


def test_settings_are_not_subjects():
    table = pd.DataFrame({"name": list("abc"), "width": [640, 1280, 1920], "height": [360, 720, 1080], "q": [1, 2, 3]})
    assert "score" in catch_input_error(table).parameters


def test_unnumbered_column_that_behaves_like_a_subject_is_ambiguous(stimulus_rows, expected):
    table = stimulus_rows.rename(columns={"simulated_1": "Max"})
    error = catch_input_error(table)
    assert error.parameters == {"score": ["simulated_*", "Max"]}
    assert_allclose(ratings.scores(table, **error.parameters).stimuli[["score", "ci"]], expected)


@pytest.mark.parametrize("code", [-1, 0, 6, 99])
def test_missing_codes_are_refused_and_the_advice_works(code):
    table = ratings.simulate(stimuli=30, subjects=16).votes
    is_code = np.random.default_rng(0).random(len(table)) < 0.08
    coded_table = table.assign(score=table["score"].mask(is_code, code))
    missing = catch_input_error(coded_table).parameters["missing"]
    stimuli = ratings.scores(open_table(coded_table, missing=missing)).stimuli
    assert_allclose(stimuli["score"], ratings.scores(table[~is_code]).stimuli["score"])


@pytest.mark.parametrize(
    ("edit_table", "location"),
    [
        (lambda table: table.assign(score=[99, *table["score"][1:]]), "column 'score', row 1: 99"),
        (lambda table: table.assign(score=["x", *table["score"][1:]]), "column 'score', row 1: 'x'"),
        (lambda table: table.assign(subject=[None, *table["subject"][1:]]), "column 'subject', row 1"),
        (lambda table: table.assign(score=np.nan, position=1), "column 'score': it is empty"),
        (lambda table: table.drop_duplicates("stimulus").drop(columns="subject"), "one value for each stimulus"),
    ],
)
def test_invalid_cells_are_located(votes, edit_table, location):
    assert location in str(catch_input_error(edit_table(votes)))


@pytest.mark.parametrize(
    ("edit_table", "options", "parameters"),
    [
        (lambda table: table.drop(columns="subject"), {"method": "p910"}, {"method": "p910", "subject": None}),
        (lambda table: table.assign(rating=6 - table["score"]), {}, {"score": "score"}),
        (lambda table: table.assign(video=3), {"score": "score,video"}, {"score": "score"}),
        (lambda table: table, {"stimulus": "score"}, {"score": None}),
        (lambda table: table, {"reference": "ref"}, {"reference": None, "method": "dmos"}),
        (lambda table: table, {"interval": "model"}, {"interval": "model", "method": "p910"}),
        (lambda table: pd.concat([table.assign(kbps=5), table.assign(kbps=9)]), {}, {"stimulus": ["stimulus", "kbps"]}),
        (lambda table: pd.concat([table.assign(ms=5), table[:20].assign(ms=8)]), {}, {"stimulus": ["stimulus", "ms"]}),
        (lambda table: table.assign(hrc=table["subject"].str.len()), {}, {"stimulus": ["stimulus", "hrc"]}),
    ],
)
def test_errors_name_the_parameter_that_resolves_them(votes, edit_table, options, parameters):
    assert catch_input_error(edit_table(votes), **options).parameters == parameters


def test_file_names_in_the_header_are_stimuli(stimulus_rows, expected):
    table = stimulus_rows.T.add_suffix(".wav").reset_index(drop=True)
    table.insert(0, "headphones", [f"model {index}" for index in range(len(table))])
    assert_allclose(ratings.scores(table).stimuli[["score", "ci"]], expected)
