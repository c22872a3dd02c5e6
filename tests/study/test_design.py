"""Study files, stimulus lists and schedules."""

import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from qoelab import InputError, study
from qoelab.core.notes import find_note
from qoelab.study._algorithms.design import Stimulus, StudyDesign
from qoelab.study._algorithms.schedule import Schedule
from qoelab.study._options.config import DesignConfig, StimuliConfig
from qoelab.study._readers.model import resolve_model
from qoelab.study._readers.stimuli import list_stimuli
from qoelab.study._readers.study_file import read_study_file


def build_design(method, content_count, condition_count, trials_per_subject=None):
    stimuli = [
        Stimulus(
            name=f"{content}_{condition}", content=str(content), condition=str(condition), is_reference=condition == 0
        )
        for content, condition in itertools.product(range(content_count), range(condition_count))
    ]
    return StudyDesign(
        method=method,
        points=5,
        stimuli=tuple(stimuli),
        dimensions=(),
        known_answers=(),
        questions=(),
        repeats=1,
        trials_per_subject=trials_per_subject,
        adaptive=False,
        pause_s=0,
    )


def list_test_trials(design, subject_count, seed):
    schedule = Schedule(design, DesignConfig(subjects=subject_count, seed=seed))
    sessions = [schedule.build_session(slot, 100, np.random.default_rng(seed)) for slot in range(subject_count)]
    return [[trial.stimuli for trial in session if trial.kind == "test"] for session in sessions]


@given(st.integers(2, 5), st.integers(2, 4), st.integers(0, 1000))
def test_rating_playlist_has_every_stimulus_and_no_content_twice_in_a_row(content_count, condition_count, seed):
    design = build_design("dcr", content_count, condition_count)
    for trials in list_test_trials(design, 3, seed):
        assert sorted(stimulus for _, stimulus in trials) == list(range(len(design.stimuli)))
        assert all(reference == stimulus - stimulus % condition_count for reference, stimulus in trials)
        assert all(first[0] != second[0] for first, second in itertools.pairwise(trials))


def test_partial_sessions_together_cover_every_pair_on_both_sides():
    sessions = list_test_trials(build_design("pairs", 2, 5, trials_per_subject=8), 5, seed=0)
    expected_pairs = [pair for start in (0, 5) for pair in itertools.permutations(range(start, start + 5), 2)]
    assert Counter(itertools.chain(*sessions)) == Counter(expected_pairs)


def test_discarded_trials_follow_the_start_and_each_break():
    schedule = Schedule(build_design("acr", 3, 4), DesignConfig(training_trials=2, discarded_trials=5))
    session = schedule.build_session(0, 6, np.random.default_rng(0))
    expected_kinds = ["training"] * 2 + ["discarded"] * 5 + ["test"] * 6 + ["discarded"] * 3 + ["test"] * 6
    assert [trial.kind for trial in session] == expected_kinds
    assert [number for number, trial in enumerate(session) if trial.follows_break] == [13]


@pytest.mark.parametrize(
    ("names", "expected_contents", "expected_conditions"),
    [
        ("big_buck_qp30 big_buck_qp40 park_qp30 park_qp40", "big_buck park", "qp30 qp40"),
        ("park_h264_1M park_av1_1M town_h264_1M town_av1_1M", "park town", "av1_1M h264_1M"),
        ("park/low_q park/high_q town/low_q town/high_q", "park town", "high_q low_q"),
        ("a_1 b_2 c_3", "a_1 b_2 c_3", "None"),
    ],
)
def test_file_names_are_split_only_if_the_design_is_crossed(tmp_path, names, expected_contents, expected_conditions):
    for name in names.split():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}.PNG").touch()
    stimuli = [entry.stimulus for entry in list_stimuli(StimuliConfig(directory="."), tmp_path, [])]
    assert sorted({stimulus.content for stimulus in stimuli}) == expected_contents.split()
    assert sorted({str(stimulus.condition) for stimulus in stimuli}) == expected_conditions.split()


def test_table_as_saved_gives_stimuli_with_their_factors(write_study):
    path = write_study()
    rows = "stimuli\\harbor_mild.png;Harbor;0,5\n\nstimuli/harbor_worst.png;harbor;2,5\n"
    (path.parent / "list.csv").write_text(f"File;Content;Loss\n{rows}")
    path.write_text('method = "ACR"\n[stimuli]\ntable = "list.csv"\n')
    answers = study.simulate_study(path, subjects=1).answers.sort_values("Loss")
    assert answers["Loss"].tolist() == [0.5, 2.5]
    assert answers["content"].nunique() == 1


def test_check_reports_all_faults_at_once(write_study):
    path = write_study("dcr", '[[gold]]\nfiles = ["absent.png", "absent.png"]\nanswer = 5\n', design="adaptive = true")
    (path.parent / "stimuli/meadow_original.png").unlink()
    (path.parent / "stimuli/harbor_mild.png").write_bytes(b"not an image")
    with pytest.raises(InputError, match="has 4 faults") as error:
        study.check_study(path)
    for location in ("design.adaptive", "harbor_mild.png", "unlike meadow", "gold[1]"):
        assert location in str(error.value)


@pytest.mark.parametrize(
    ("method", "tables", "options", "location"),
    [
        ("acr", "[text]\nlabel = []", {}, "Did you mean 'labels'"),
        ("acr", '[text]\nlabels = ["low", "high"]', {}, "needs 5 labels"),
        ("acr", '[crowd]\nplatform = "prolific"', {}, "completion_code"),
        ("acr", "[[traps]]\nanswer = 9", {}, "from 1 to 5"),
        ("acr", '[[traps]]\nanswer = 2\n[text]\ntrap = "\u8bf7\u9009\u62e9"', {}, "its own files"),
        ("acr", '[[questions]]\nname = "Score"\ntext = "?"', {}, "its own column"),
        ("acr", "", {"design": "trials_per_subject = 9"}, "there are 8 stimuli"),
        ("acr", "", {"stimuli": 'pattern = "{content}-{condition}"'}, "does not match harbor_mild"),
        ("acr", '[[questions]]\nname = "q"\ntext = "?"\ntype = "choice"\nlabels = ["x", "x"]', {}, "distinct"),
        ("acr", '[[questions]]\nname = "duration"\ntext = "?"\nwhen = "trial"', {}, "own column 'duration'"),
        ("acr", '[[questions]]\nname = "Blur"\ntext = "?"', {"stimuli": 'pattern = "{content}_{blur}"'}, "own column"),
        ("acr", '[[traps]]\nanswer = 1\n[[traps]]\nanswer = 2\n[text]\ntrap = "Choose"', {}, "text.trap"),
        ("mlds", "", {"stimuli": 'levels.blur = ["mild"]\n'}, "stimuli.levels has blur"),
        ("mushra", "", {}, "sound files only"),
        ("mlcm", '[text]\nquestion = "?"', {}, "stimuli.dimensions"),
    ],
)
def test_fault_is_named(write_study, method, tables, options, location):
    with pytest.raises(InputError, match=location):
        study.check_study(write_study(method, tables, **options))


def test_training_content_is_kept_out_of_the_test(write_study):
    path = write_study("pairs", design='training_content = "meadow"')
    assert set(study.simulate_study(path, subjects=2).answers["content"]) == {"harbor"}
    assert study.check_study(path).trial_count == 5 + 6


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "stimuli").mkdir()
    Image.new("L", (4, 4)).save(tmp_path / "stimuli/temple_original.png")
    with pytest.raises(InputError, match="exists already"):
        study.create_study(tmp_path, method="pairs")


def test_pattern_field_with_a_reserved_name_stays_part_of_the_condition(tmp_path):
    for method, bitrate in itertools.product(("bicubic", "neural"), (1, 2)):
        (tmp_path / f"park_{method}_{bitrate}.png").touch()
    config = StimuliConfig(directory=".", pattern="{Content}_{method}_{bitrate}")
    stimuli = [entry.stimulus for entry in list_stimuli(config, tmp_path, [])]
    assert [stimulus.condition for stimulus in stimuli] == ["bicubic_1", "bicubic_2", "neural_1", "neural_2"]
    assert (stimuli[0].content, stimuli[0].attributes) == ("park", {"stimulus_method": "bicubic", "bitrate": "1"})


def test_table_column_with_a_reserved_name_is_exported_with_a_prefix(write_study):
    path = write_study()
    rows = "stimuli/harbor_mild.png,bicubic,777\nstimuli/harbor_worst.png,neural,777\n"
    (path.parent / "list.csv").write_text(f"file,method,duration\n{rows}")
    path.write_text('method = "acr"\n[stimuli]\ntable = "list.csv"\n')
    export = study.simulate_study(path, subjects=1)
    assert set(export.answers["stimulus_method"]) == {"bicubic", "neural"}
    assert export.onsets["stimulus_duration"].tolist() == [777, 777]
    assert export.onsets["duration"].max() < 777


def test_file_with_an_unknown_extension_is_noted(write_study):
    path = write_study()
    for name in ("harbor_new.jxl", "Thumbs.db", "notes.txt", ".DS_Store"):
        (path.parent / "stimuli" / name).touch()
    assert find_note(study.check_study(path).notes, "study.ignored_files").values["files"] == ["harbor_new.jxl"]


def test_model_file_is_relative_to_the_study_file(write_study):
    path = write_study()
    settings = path.read_text()
    for model, expected_model in (("trust.lav", path.parent / "trust.lav"), ("T =~ t1 + t2", "T =~ t1 + t2")):
        path.write_text(f'model = "{model}"\n{settings}')
        assert resolve_model(read_study_file(path)) == expected_model


def test_check_resolves_the_model_file_beside_the_study_file(tmp_path):
    questions = "".join(f'[[questions]]\nname = "trust{number}"\ntext = "?"\n' for number in (1, 2, 3))
    directory = tmp_path / "survey"
    directory.mkdir()
    (directory / "study.toml").write_text(f'method = "questionnaire"\nmodel = "trust.lav"\n{questions}')
    (directory / "trust.lav").write_text("Trust =~ trust1 + trust2 + trust3")
    assert study.check_study(directory).trial_count == 1
    (directory / "trust.lav").write_text("Trust =~ trust1 + trust2 + comfort")
    with pytest.raises(InputError, match=r"trust\.lav, line 1.*comfort"):
        study.check_study(directory)


def test_max_subjects_limits_the_planned_subjects(write_study):
    path = write_study(design="max_subjects = 2\ntraining_trials = 0")
    assert study.check_study(path).subject_count == 2
    assert len(study.simulate_study(path).participants) == 2
