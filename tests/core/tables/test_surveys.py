"""The exports of Qualtrics, Google Forms, LimeSurvey and jsPsych. All responses are invented."""

import json

import numpy as np
import pandas as pd
import pytest

from qoelab import open_table, write_table
from qoelab.core.tables.answers import read_answer_values
from qoelab.core.tables.formats.surveys import QUESTIONNAIRE_FORMATS, SURVEY_FORMATS
from qoelab.core.tables.scales import resolve_scale

DATE = "2026-03-02 10:00:00"
QUALTRICS_NAMES = ["StartDate", "Status", "Finished", "ResponseId", "LocationLatitude", "Q1", "Q2", "Q3_Page Submit"]
QUALTRICS_TEXTS = ["Start Date", "Response Type", "Finished", "Response ID", "Latitude", "Clip A?", "Clip B?", "Timing"]


def read_data_columns(table):
    return table.to_frame([name for name in table.columns if name not in table.metadata_columns]).to_dict("list")


def build_qualtrics_rows(*, as_text):
    preview, normal, spam = ("Survey Preview", "IP Address", "Spam") if as_text else (1, 0, 8)
    finished, unfinished = ("True", "False") if as_text else (1, 0)
    responses = [(preview, finished), (normal, finished), (normal, unfinished), (spam, finished), (normal, finished)]
    return [[DATE, *flags, f"R_{index}x", 47.1, index + 1, 5 - index, 2.5] for index, flags in enumerate(responses)]


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("container", ["csv", "xlsx", "frame"])
def test_qualtrics(tmp_path, container, as_text):
    import_ids = [] if container == "xlsx" else [[json.dumps({"ImportId": name}) for name in QUALTRICS_NAMES]]
    source = pd.DataFrame([QUALTRICS_TEXTS, *import_ids, *build_qualtrics_rows(as_text=as_text)])
    source.columns = QUALTRICS_NAMES
    if container != "frame":
        write_table(source, tmp_path / f"survey.{container}")
        source = tmp_path / f"survey.{container}"
    table = open_table(source, formats=SURVEY_FORMATS)
    assert read_data_columns(table) == {"Q1": [2, 5], "Q2": [4, 1]}
    assert table.roles == {"subject": "ResponseId"}


def test_qualtrics_legacy_layout(write_file):
    header = ",".join(f"V{number}" for number in range(1, 11)) + ",Q1,LocationAccuracy,\n"
    texts = "ResponseID,ResponseSet,Name,Reference,Email,IPAddress,Status,StartDate,EndDate,Finished,Clip?,Accuracy,\n"
    rows = "".join(f"R_{vote}a,Default,Anonymous,,,,0,{DATE},{DATE},{int(vote < 4)},{vote},-1,\n" for vote in (2, 3, 4))
    assert read_data_columns(open_table(write_file(header + texts + rows), formats=SURVEY_FORMATS)) == {"Q1": [2, 3]}


def test_google_forms_keeps_repeated_titles_with_equal_answers(write_file):
    header = "Timestamp,Email Address,How good?,How good?,Rate [Sound],How good?\n"
    rows = "2026/03/02 10:00:11 AM CET,a@example.org,1,1,3,5\n2026/03/02 10:05:00 AM CET,b@example.org,2,2,3,4\n"
    assert read_data_columns(open_table(open_table(write_file(header + rows)), formats=SURVEY_FORMATS)) == {
        "How good? (1)": [1, 2],
        "How good? (2)": [1, 2],
        "Rate [Sound]": [3, 3],
        "How good? (3)": [5, 4],
    }


@pytest.mark.parametrize(
    "text",
    [
        f"Timestamp,Subject ID,Video Name,Opinion Score\n{DATE},1,a,3\n",
        f"timestamp,kbps,stall_s\n{DATE},100,0\n",
        f"Timestamp,video,score,score\n{DATE},a,3,3\n",
        "response_id,stimulus,score\nR_1,a,3\n",
        ",".join(f"V{number}" for number in range(1, 11)) + "\n1,2,3,4,5,1,2,3,4,0\n",
        "id,seed,score\n1,2,3\n",
        "trial_type,trial_index,response\npractice,1,3\ntest,2,4\n",
        f"StartDate,EndDate,Status,score\n{DATE},{DATE},1,3\n",
    ],
)
def test_ordinary_table_has_no_format(write_file, text):
    assert open_table(write_file(text), formats=SURVEY_FORMATS).format_name is None


@pytest.mark.parametrize("header", ["id,submitdate,lastpage,seed", "Response ID,Date submitted,Last page,Seed"])
@pytest.mark.parametrize("prefix", ["AO0", "A"])
def test_limesurvey(write_file, header, prefix):
    rows = [f"1,{DATE},2,77,A1,{prefix}2,9.5", f"2,,1,78,A2,{prefix}1,3.5", f"3,{DATE},2,79,A2,{prefix}5,7.5"]
    table = open_table(write_file("\n".join([f"{header},device,G1[SQ001],G1Time", *rows])), formats=SURVEY_FORMATS)
    assert read_data_columns(table) == {"device": ["A1", "A2"], "G1[SQ001]": [2, 5]}
    assert read_answer_values(table, "G1[SQ001]", {f"{prefix}2": 4, f"{prefix}5": 1}).tolist() == [4, 1]


def test_real_limesurvey_export_keeps_its_subject_column(shared):
    table = open_table(shared / "data/sem/as_saved/limesurvey_remote_driving.xlsx", formats=QUESTIONNAIRE_FORMATS)
    assert len(table) == 276
    assert table.roles == {"subject": "UserID"}
    assert table.metadata_columns == {"id", "submitdate", "lastpage", "startlanguage", "seed"}


def build_trial(plugin, stimulus=None, response=None, **tags):
    return {"trial_type": plugin, "stimulus": stimulus, "response": response, **tags}


def rate_on_video_screen(clip, vote):
    return [build_trial("video-button-response", [f"{clip}.mp4", f"{clip}.webm"], vote)]


def rate_after_video(clip, vote):
    return [
        build_trial("video-keyboard-response", [f"{clip}.mp4"]),
        build_trial("html-button-response", "<p>How good?</p>", vote),
    ]


def rate_embedded_video(clip, vote):
    return [build_trial("html-button-response", f'<video autoplay src="{clip}.mp4"></video>', vote)]


def rate_on_survey_page(clip, vote):
    return [
        build_trial("video-button-response", [f"{clip}.mp4"], 0),
        build_trial("survey-likert", response={"quality": vote}),
    ]


def save_experiment(saved, rate_clip, suffix):
    records = []
    for votes in ([0, 3], [1, 4]):
        trials = [build_trial("preload"), build_trial("html-button-response", "<p>Welcome</p>", 0)]
        trials += [trial | {"phase": "practice"} for trial in rate_clip("demo", 2)]
        trials += [*rate_clip("a", votes[0]), *rate_clip("b", votes[1])]
        trials.append(build_trial("survey-likert", response={"Q0": votes[0], "Q1": ""}))
        trials.append(build_trial("survey-likert", response={"Q0": votes[1]}))
        records += [
            trial | {"trial_index": index, "device": "headphone", "headphone_check": True}
            for index, trial in enumerate(trials)
        ]
    if suffix == ".json":
        return saved(json.dumps(records), "data.json")
    frame = pd.DataFrame(records, dtype=object)
    return saved(
        frame.map(lambda cell: json.dumps(cell) if isinstance(cell, list | dict) else cell).to_csv(index=False)
    )


@pytest.mark.parametrize("suffix", [".csv", ".json"])
@pytest.mark.parametrize(
    "rate_clip", [rate_on_video_screen, rate_after_video, rate_embedded_video, rate_on_survey_page]
)
def test_jspsych_ratings(write_file, rate_clip, suffix):
    table = open_table(open_table(save_experiment(write_file, rate_clip, suffix)), formats=SURVEY_FORMATS)
    columns = [table.roles[role] for role in ("subject", "stimulus", "score")]
    expected = [[1, "a.mp4", 0], [1, "b.mp4", 3], [2, "a.mp4", 1], [2, "b.mp4", 4]]
    assert table.to_frame(columns).to_numpy().tolist() == expected
    assert resolve_scale(table, columns[2:], table.read_numbers(columns[2]), None) == (0, 4)


@pytest.mark.parametrize("suffix", [".csv", ".json"])
def test_jspsych_questionnaire_merges_pages(write_file, suffix):
    table = open_table(save_experiment(write_file, rate_on_video_screen, suffix), formats=QUESTIONNAIRE_FORMATS)
    np.testing.assert_array_equal(table.read_number_block(["Q0", "Q1", "Q0_page2"]), [[0, np.nan, 3], [1, np.nan, 4]])


def test_jspsych_questionnaire_repeated_for_each_condition(write_file):
    records = [
        build_trial("survey-likert", response={"q1": answer}, subject="p1", condition=condition)
        for answer, condition in enumerate(["low", "high"])
    ]
    table = open_table(write_file(json.dumps(records), "data.json"), formats=QUESTIONNAIRE_FORMATS)
    assert read_data_columns(table) == {"subject": ["p1", "p1"], "condition": ["low", "high"], "q1": [0, 1]}


def test_jspsych_version_6_columns(write_file):
    rows = ["image-keyboard-response,a.png,49,", "image-keyboard-response,b.png,53,", "instructions,,32,"]
    table = open_table(
        write_file("\n".join(["trial_type,stimulus,key_press,responses", *rows])), formats=SURVEY_FORMATS
    )
    assert read_data_columns(table) == {"stimulus": ["a.png", "b.png"], "response": [1, 5]}
