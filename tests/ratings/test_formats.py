"""The exports of other tools. All values are invented."""

import base64
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from qoelab import InputError, open_table, ratings
from qoelab.core.notes import find_note

#: A row per stimulus and a column per subject.
MATRIX = np.array([[1, 2, 1, 2], [3, 2, 4, 3], [5, 4, 5, 5]])
MOS = MATRIX.mean(axis=1)


def get_mos(result):
    return result.stimuli.sort_values("stimulus")["mos"]


def build_toolkit_batch(suffixes=("",)):
    """Build an assignment per subject, with the three clips, a gold clip and a trap in a rotating order."""
    rows = []
    for worker, worker_votes in enumerate(MATRIX.T):
        answers = [*((f"https://example.org/c{clip}.wav", vote) for clip, vote in enumerate(worker_votes))]
        answers += [("https://example.org/gold.wav", 5), (f"https://example.org/trap{worker}.wav", 1)]
        row = {"HITId": "H1", "Title": "Listen", "WorkerId": f"W{worker}", "AssignmentStatus": "Submitted"}
        row |= {"Input.gold_clips": answers[3][0], "Input.TP": answers[4][0], "Input.TP_ANS": 1}
        row |= {"Answer.T1_URL": answers[0][0], "Answer.t1": 5, "Answer.audio_n_finish_q1": 1}
        for number, (url, vote) in enumerate(answers[worker:] + answers[:worker], start=1):
            row |= {f"Answer.Q{number}_URL": url} | {f"Answer.q{number}{suffix}": vote for suffix in suffixes}
        rows.append(row)
    return pd.DataFrame(rows)


def test_toolkit_batch_has_no_control_or_rejected_answers(write_file):
    batch = build_toolkit_batch()
    rejected = batch[:1].assign(WorkerId="W9", AssignmentStatus="Rejected")
    result = ratings.scores(write_file(pd.concat([rejected, batch]).to_csv(index=False)))
    assert_allclose(get_mos(result), MOS)
    assert result.subjects["subject"].tolist() == ["W0", "W1", "W2", "W3"]
    assert find_note(result.notes, "ratings.control_trials").values["vote_count"] == 8


def get_reasons(result):
    return result.subjects["reason"].tolist()


def test_toolkit_batch_is_screened_by_its_gold_and_trap_answers(write_file):
    batch = build_toolkit_batch().assign(**{"Input.gold_clips_ans": [5, 4, 3, 5], "Input.TP_ANS": [1, 1, 1, 2]})
    result = ratings.scores(write_file(batch.to_csv(index=False)))
    assert get_reasons(result) == ["", "", "gold", "trap"]
    assert list(result.stimuli.columns[:2]) == ["stimulus", "score"]
    assert get_reasons(ratings.scores(batch, gold="none")) == ["", "", "", "trap"]


def test_toolkit_batch_with_encoded_gold_answers_for_each_scale():
    codes = [base64.b64encode(f"https://example.org/gold.wav_{answer}".encode()).decode() for answer in (5, 2, 4)]
    batch = build_toolkit_batch(("_sig", "_ovrl")).rename(columns={"Input.gold_clips": "Input.gold_url"})
    batch = batch.assign(**{"Input.gold_sig_ans": [*codes, None], "Input.gold_ovrl_ans": codes[0]})
    assert get_reasons(ratings.scores(batch, score="ovrl")) == ["", "gold", "", ""]


def test_toolkit_comparison_tests_have_their_own_trap_rules():
    batch = build_toolkit_batch()
    swapped_batch = batch.assign(**{"Answer.q5_order": "pr"})  # the trap of the first worker
    assert get_reasons(ratings.scores(swapped_batch)) == ["trap", "", "", ""]
    batch = batch.drop(columns="Input.TP_ANS")
    assert "reason" not in ratings.scores(batch).subjects
    degradation_batch = batch.assign(**{"Answer.audio_n_finish_q_a1": 1})
    degradation_batch.loc[0, "Answer.q5"] = 4
    assert get_reasons(ratings.scores(degradation_batch)) == ["", "gold", "gold", "gold"]


def test_toolkit_batch_with_several_scales_needs_a_choice():
    batch = build_toolkit_batch(("_sig", "_bak", "_ovrl"))
    with pytest.raises(InputError) as error:
        ratings.scores(batch)
    assert "score" in error.value.parameters
    assert_allclose(get_mos(ratings.scores(batch, score="ovrl")), MOS)


def test_toolkit_batch_declares_hidden_references():
    inputs = {f"Input.Q{clip}": f"https://example.org/c{clip}.wav" for clip in range(3)}
    inputs |= {f"Input.Q{clip}_R": "https://example.org/c2.wav" for clip in range(3)}
    stimuli = ratings.scores(build_toolkit_batch().assign(**inputs), method="dmos").stimuli
    assert_allclose(stimuli["score"], MOS - MOS[2] + 5)


def test_plain_batch_needs_no_options():
    rows = [
        {"Title": "Rate", "WorkerId": f"W{worker}", "WorkTimeInSeconds": 3, "Input.url": f"c{clip}", "Answer.q": vote}
        for (clip, worker), vote in np.ndenumerate(MATRIX)
    ]
    assert_allclose(get_mos(ratings.scores(pd.DataFrame(rows))), MOS)
    with pytest.raises(InputError) as error:
        ratings.scores(pd.DataFrame(rows).assign(**{"Answer.noise": 2}))
    assert "score" in error.value.parameters


@pytest.mark.parametrize("listener_column", ["session_uuid", "email", None])
def test_webmushra_listeners_are_identified(write_file, listener_column):
    rows = [
        {"session_test_id": "pilot", "age": 30}
        | ({listener_column: f"id{listener}"} if listener_column else {})
        | {"trial_id": trial, "rating_stimulus": f"C{condition}", "rating_score": vote, "rating_time": 900}
        for listener, listener_votes in enumerate(MATRIX.T)
        for trial in ("training", "speech")
        for condition, vote in enumerate(listener_votes)
    ]
    result = ratings.scores(write_file(pd.DataFrame(rows).to_csv(index=False)))
    assert_allclose(get_mos(result), MOS)
    assert (len(result.subjects), result.scale) == (4, (0, 100))
    assert list(result.stimuli.columns[:4]) == ["stimulus", "trial_id", "rating_stimulus", "score"]


@pytest.mark.parametrize(
    "encode_votes",
    [list, lambda row: dict(zip("abcd", row, strict=True)), lambda row: [[vote, vote] for vote in row]],
    ids=["positions", "names", "repeats"],
)
def test_sureal_dataset(write_file, encode_votes):
    videos = [
        {"asset_id": index, "content_id": 0, "path": f"c{index}.yuv", "os": encode_votes(row)}
        for index, row in enumerate(MATRIX.tolist())
    ]
    document = {"ref_videos": [{"content_id": 0, "content_name": "park", "path": "c2.yuv"}], "dis_videos": videos}
    path = write_file(json.dumps(document), "dataset.json")
    for source in (path, open_table(path)):
        result = ratings.scores(source, method="dmos")
        assert_allclose(result.stimuli["score"], MOS - MOS[2] + 5)
        assert len(result.subjects) == 4


@pytest.mark.parametrize(
    "template", ["[{}, {}, {}, {}]", "[{} {} {} {} nan]", "{};{};{};{}", "{},{},{},{}", "({}, {}, {}, {})"]
)
def test_vote_lists_without_subjects_give_plain_mos(write_file, template):
    lists = [template.format(*row) for row in MATRIX]
    table = pd.DataFrame({"name": list("abc"), "width": [640, 1280, 1920], "count": 4, "ratings": lists})
    result = ratings.scores(write_file(table.to_csv(index=False)))
    assert_allclose(result.stimuli["score"], MOS)
    assert (result.method, result.stimuli["n"].tolist()) == ("mos", [4, 4, 4])


def test_vote_lists_in_json_and_under_any_name(write_file):
    records = [{"clip": index, "naturalness": row} for index, row in enumerate(MATRIX.tolist())]
    assert_allclose(get_mos(ratings.scores(write_file(json.dumps(records), "votes.json"), score="naturalness")), MOS)


def test_parallel_list_names_the_subjects(write_file):
    names = ["ann", "bo", "cy", "di"]
    table = pd.DataFrame(
        {"clip": list("abc"), "votes": [MATRIX[0].tolist(), MATRIX[1].tolist(), MATRIX[2, ::-1].tolist()]}
    ).assign(listener_ids=[names, names, names[::-1]])
    result = ratings.scores(write_file(table.to_csv(index=False)))
    assert result.subjects["subject"].tolist() == names
    assert_allclose(result.subjects["bias"], ratings.scores(MATRIX).subjects["bias"])
    with pytest.raises(InputError, match="column 'listener_ids', row 3"):
        ratings.scores(write_file(table.assign(listener_ids=[names, names[1:], names]).to_csv(index=False)))


def test_one_file_per_subject(write_file, qoe):
    paths = [
        write_file(pd.DataFrame({"clip": list("abc"), "vote": subject_votes}).to_csv(index=False), f"P{index}.csv")
        for index, subject_votes in enumerate(MATRIX.T)
    ]
    for result in (ratings.scores(paths).to_dict(), qoe("ratings", *paths, "--json").json):
        assert_allclose([stimulus["mos"] for stimulus in result["stimuli"]], MOS)
        assert [subject["subject"] for subject in result["subjects"]] == ["P0", "P1", "P2", "P3"]
    qoe("ratings", *paths, "--out", paths[-1], status=2)


def test_qualtrics_metadata_are_not_stimuli(write_file):
    metadata = {"StartDate": "2026-03-02 10:00:00", "Status": 0, "Finished": 1, "LocationLatitude": 4.5}
    answers = pd.DataFrame(MATRIX.T, columns=["Q1", "Q2", "Q3"]).assign(ResponseId=list("wxyz"), **metadata)
    headers = [
        {column: f"About {column}" for column in answers},
        {column: json.dumps({"ImportId": column}) for column in answers},
    ]
    result = ratings.scores(write_file(pd.concat([pd.DataFrame(headers), answers]).to_csv(index=False)))
    assert_allclose(get_mos(result), MOS)
    assert result.scale == (1, 5)


def test_jspsych_buttons_count_from_zero(write_file):
    trials = []
    for subject, subject_votes in enumerate(MATRIX.T):
        trials.append((subject, "html-button-response", "<p>Press to begin</p>", 0))
        trials += [
            (subject, "video-button-response", f'["c{clip}.mp4"]', v - 1) for clip, v in enumerate(subject_votes)
        ]
    table = pd.DataFrame(trials, columns=["subject_id", "trial_type", "stimulus", "response"])
    table = table.assign(trial_index=table.index % 4, time_elapsed=1000 * (table.index % 4 + 1), rt=900)
    result = ratings.scores(write_file(table.to_csv(index=False)))
    assert_allclose(get_mos(result), MOS - 1)
    assert result.scale == (0, 4)


def test_column_order_of_vote_lists_does_not_matter():
    table = pd.DataFrame(
        {"signal": list("aabb"), "condition": ["low", "anchor"] * 2, "file": ["a.wav", None, "b.wav", None]}
    )
    table = table.assign(ratings=["[1, 2]", "[2, 3]", "[3, 4]", "[4, 5]"], participant_ids="[7, 8]")
    named_rows = table[["ratings"]].assign(name=list("wxyz"))
    for source in (table, table.iloc[:, ::-1], named_rows):
        assert_allclose(ratings.scores(source).stimuli["mos"], [1.5, 2.5, 3.5, 4.5])


def test_toolkit_batch_is_screened_by_work_time():
    batch = build_toolkit_batch().assign(WorkTimeInSeconds=[350, 20, 400, 300])
    assert get_reasons(ratings.scores(batch, min_response_time=60)) == ["", "response time", "", ""]
    assert "WorkTimeInSeconds" not in ratings.scores(batch).stimuli
