"""From a study to its analysis, and the stored database format."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from qoelab import InputError, study

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize(
    ("method", "command", "key", "row_count"),
    [
        ("acr-hr", "ratings", "stimuli", 8),
        ("mushra", "ratings", "stimuli", 10),
        ("pairs", "scale pairs", "scale", 8),
        ("mlds", "scale difference", "scale", 6),
        ("mlcm", "scale conjoint", "scale", 6),
    ],
)
def test_sample_study_feeds_its_analysis_with_no_option(qoe, method, command, key, row_count):
    qoe("study", "init", "sample", "--method", method)
    assert qoe("study", "check", "sample/study.toml", "--json").json["session_minutes"] > 2
    qoe("study", "simulate", "sample/study.toml", "--subjects", 8, "--out", "answers.csv")
    table = pd.DataFrame(qoe(*command.split(), "answers.csv", "--json").json[key])
    assert len(table) == row_count
    if "stimulus" in table:
        assert table.sort_values("score")["stimulus"].iloc[-1].endswith("original")
    elif "item" in table:
        assert table.sort_values("jod")["item"].iloc[-1] == "original"
    else:  # the simulated scale rises with the level
        assert table["value"].iloc[-1] > 0
    assert not Path("sample/study.db").exists()


@pytest.mark.parametrize(("method", "scale"), [("dcr", [1, 5]), ("ccr", [-3, 3])])
def test_scale_of_the_votes_is_recognized(write_study, qoe, method, scale):
    qoe("study", "simulate", write_study(method), "--out", "answers.csv")
    assert qoe("ratings", "answers.csv", "--json").json["scale"] == scale


@pytest.mark.parametrize(("method", "points", "scale"), [("acr", 9, [1, 9]), ("ccr", 5, [-3, 3])])
def test_export_states_a_scale_whose_ends_got_no_votes(write_study, start_server, connect, qoe, method, points, scale):
    path = write_study(method, design=f"points = {points}\ntraining_trials = 0")
    connect(start_server(path)).complete_session(lambda client: 1 + client.session["number"] % 3)
    answers = study.export_answers(path).answers
    # A factor of the stimuli may be named like a column of votes.
    answers.assign(score=answers["score"].abs(), rating=answers.index % 5 + 1).to_csv("answers.csv", index=False)
    assert qoe("ratings", "answers.csv", "--json").json["scale"] == scale


def test_questionnaire_feeds_sem(write_study, qoe):
    items = [f"{construct}{number}" for construct in ("picture", "enjoyment") for number in (1, 2, 3)]
    path = write_study("questionnaire", "".join(f'[[questions]]\nname = "{name}"\ntext = "?"\n' for name in items))
    qoe("study", "simulate", path, "--out", "answers.csv")
    Path("model.lav").write_text(f"P =~ {' + '.join(items[:3])}\nE =~ {' + '.join(items[3:])}\nE ~ P")
    fit = qoe("sem", "fit", "answers.csv", "--model", "model.lav", "--draws", 200, "--chains", 2, "--json").json
    assert fit["paths"][0]["ci_low"] > 0


def test_adaptive_export_selects_the_posterior(write_study, qoe):
    qoe("study", "simulate", write_study("pairs", design="adaptive = true"), "--subjects", 6, "--out", "answers.csv")
    assert qoe("scale", "pairs", "answers.csv", "--json").json["estimator"] == "posterior"


def test_expected_precision_is_close_to_that_of_a_pilot(write_study, qoe):
    path = write_study()
    qoe("study", "simulate", path, "--out", "answers.csv")
    scores = pd.DataFrame(qoe("ratings", "answers.csv", "--method", "mos", "--json").json["stimuli"])
    assert (scores["ci_high"] - scores["score"]).median() == pytest.approx(study.check_study(path).half_width, rel=0.35)


def test_onsets_align_with_a_recording(write_study, start_server, connect, qoe):
    path = write_study(design="training_trials = 0\ntrials_per_subject = 2")
    start_ms = pd.Timestamp("2027-03-31 12:05:00Z").timestamp() * 1000
    client = connect(start_server(path), consent_time_ms=start_ms + 2000)
    for onset_s, vote in ((10, 5), (30, 1)):
        client.submit_answer(
            vote, playbacks=[{"is_complete": True, "onset_ms": start_ms + 1000 * onset_s, "elapsed_ms": 8000}]
        )
    assert study.export_answers(path).onsets["onset"].tolist() == [8, 28]

    times_s = np.arange(40 * 128) / 128
    alpha_amplitudes = np.where((times_s >= 30) & (times_s < 38), 40, 10)
    signal = alpha_amplitudes * np.sin(2 * np.pi * 10 * times_s) + np.random.default_rng(0).normal(size=len(times_s))
    pd.DataFrame({"time": times_s, "O1": signal}).to_csv("eeg.csv", index=False)
    Path("recordings.csv").write_text("subject,file,start\ns001,eeg.csv,2027-03-31 14:05:00+02:00\n")
    qoe("study", "export", path, "--recordings", "recordings.csv", "--onsets", "trials.csv")
    first, second = qoe("physio", "features", "trials.csv", "--json").json["trials"]
    assert second["de_O1_alpha"] - first["de_O1_alpha"] == pytest.approx(np.log(4), abs=0.05)

    Path("recordings.csv").write_text("subject,file,start\ns001,eeg.csv,2027-03-31 14:05:00\n")
    assert "time zone" in qoe("study", "export", path, "--recordings", "recordings.csv", status=2).err


def test_format_1_database_opens_whole(tmp_path, qoe):
    shutil.copytree(STORED / "format1", tmp_path / "old")
    qoe(
        "study",
        "export",
        "old",
        "--include-excluded",
        "--platform-ids",
        "--out",
        "answers.csv",
        "--participants",
        "participants.csv",
        "--questionnaire",
        "questionnaire.csv",
        "--onsets",
        "onsets.csv",
    )
    for name in ("answers.csv", "participants.csv", "questionnaire.csv", "onsets.csv"):
        expected = pd.read_csv(STORED / f"format1_{name}")
        assert pd.read_csv(name)[expected.columns].equals(expected)
    report = qoe("study", "report", "old", "--report", "report.html", "--json").json
    assert len(report["parts"][0]["stimuli"]) == 4
    assert study.check_study("old").test_trial_count == 4  # its design still equals that of its study file


def test_other_databases_are_refused_unchanged(tmp_path):
    shutil.copytree(STORED / "format1", tmp_path / "old")
    for pragma, message in (("user_version = 2", "Upgrade qoelab"), ("application_id = 1", "another program")):
        with closing(sqlite3.connect(tmp_path / "old/study.db")) as connection:
            connection.execute(f"PRAGMA {pragma}")
        with pytest.raises(InputError, match=message):
            study.export_answers(tmp_path / "old")
    (tmp_path / "old/study.db").write_bytes(b"not a database" * 100)
    with pytest.raises(InputError, match="cannot be read as a study database"):
        study.check_study(tmp_path / "old")
