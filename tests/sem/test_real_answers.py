"""Real questionnaires against lavaan 0.6-14.

Its estimator is WLSMV and ours a posterior mean, so they are close but not equal. The tolerances are those of
expected/sem/README.md in the reference data.
"""

import json

import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from qoelab import InputError, sem
from qoelab.core.notes import find_note
from qoelab.sem._options import AnswerOptions
from qoelab.sem._readers.questionnaire import open_answers, read_questionnaire

INDEPENDENT_ROWS = {"subject": "none", "condition": "none", "chains": 1}
#: A large table has a narrow posterior, whose mean needs few draws.
DRAW_COUNTS = {"soundscape_isd": 150, "film_characters": 400}
TOLERANCES = {
    "ecsi_mobi": 0.05,
    "vr_crossing": 0.05,
    "soundscape_isd": 0.05,
    "film_characters": 0.07,
    "pisa_maths": 0.05,
    "remote_driving": 0.06,
}
ITEM_TOLERANCES = {"sss05": 0.10, "sss02": 0.10, "jarjar": 0.12, "anakin": 0.12}


@pytest.fixture(scope="module")
def data_directory(shared):
    return shared / "data/sem"


def fit_data_set(data_directory, name, model_name=None, **options):
    return sem.fit(data_directory / f"{name}.csv", model=data_directory / f"{model_name or name}.lav", **options)


def read_reference(shared, name):
    return json.loads((shared / f"expected/sem/{name}.json").read_text())


def join_reference(table, reference_records):
    """Join lavaan's estimates to `table`, with our estimate minus lavaan's in ``difference``."""
    expected = pd.DataFrame(reference_records)
    keys = [column for column in expected if column not in ("std", "se", "se_by_subject")]
    joined = table.merge(expected, on=keys, suffixes=("", "_lavaan"))
    assert len(joined) == len(expected)
    return joined.assign(difference=joined["std"] - joined["std_lavaan"])


def read_study(path, model):
    return read_questionnaire(open_answers(path), model, AnswerOptions(subject="none", condition="none")).study


@pytest.mark.parametrize(("name", "tolerance"), TOLERANCES.items())
def test_estimates_agree_with_lavaan(shared, data_directory, name, tolerance):
    result = fit_data_set(data_directory, name, draws=DRAW_COUNTS.get(name, 800), **INDEPENDENT_ROWS)
    reference = read_reference(shared, name)
    loadings = join_reference(result.loadings, reference["loadings"])
    assert (loadings["difference"].abs() <= loadings["item"].map(ITEM_TOLERANCES).fillna(tolerance)).all()
    correlations = join_reference(result.residual_correlations, reference["correlations"])
    assert correlations["difference"].abs().max() <= tolerance
    paths = join_reference(result.paths, reference["paths"])
    if name == "remote_driving":
        assert abs(paths["difference"].sum()) <= tolerance
        assert find_note(result.notes, "sem.collinear_causes").values["is_sum"]
    else:
        assert (paths["difference"].abs() <= (1.5 * paths["se"] if name == "pisa_maths" else tolerance)).all()
    assert result.criteria.waic == pytest.approx(result.criteria.dic, abs=0.5 * result.criteria.parameters)
    assert result.criteria.srmr == pytest.approx(reference["fit"]["srmr"], abs=0.025)
    if name == "pisa_maths":
        assert len(result.scores) == 461
        assert find_note(result.notes, "sem.unanswered_rows").values == {"row_count": 39}


def test_groups_agree_with_lavaan(shared, data_directory):
    result = fit_data_set(data_directory, "soundscape_isd", group="region", draws=150, **INDEPENDENT_ROWS)
    paths = join_reference(result.paths, read_reference(shared, "soundscape_isd_groups")["paths"])
    assert paths["difference"].abs().max() < 0.1
    assert "Wellbeing to Overall" in result.conclusion


def test_constructs_that_merge_in_one_group_are_named(data_directory):
    result = fit_data_set(
        data_directory, "soundscape_isd", "soundscape_circumplex", group="region", draws=100, **INDEPENDENT_ROWS
    )
    note = find_note(result.notes, "sem.collinear_constructs")
    assert note.values["context"] == "region = china"
    assert len(note.values["correlations"]) == 1
    assert "europe" not in note
    assert result.residual_correlations["ci_high"].max() < 1


def test_repeated_measures_widen_the_intervals_of_paths(data_directory):
    independent = fit_data_set(data_directory, "vr_crossing", subject="none", chains=1, draws=600)
    repeated = fit_data_set(data_directory, "vr_crossing", chains=1, draws=600)
    assert (repeated.paths["sd"] > 1.3 * independent.paths["sd"]).all()


def test_a_group_may_lack_a_category(data_directory):
    result = fit_data_set(data_directory, "vr_crossing", group="display", chains=1, draws=50)
    assert "trust1" in find_note(result.notes, "sem.unused_categories")


def test_sparse_answers_give_admissible_estimates(data_directory):
    result = fit_data_set(data_directory, "vr_zoom_sickness", draws=500, **INDEPENDENT_ROWS)
    assert result.loadings["ci_high"].max() < 1
    assert find_note(result.notes, "sem.unused_categories").values["categories"]["vertigo"] == [2]
    assert find_note(result.notes, "sem.imprecise_loadings")


def test_a_constant_item_is_named(data_directory):
    with pytest.raises(InputError, match="'salivation' is the same in every row"):
        sem.fit(data_directory / "vr_zoom_sickness.csv", model="A =~ nausea + salivation + stomach")


def test_spss_files_give_the_tidy_answers(data_directory):
    model = data_directory / "pisa_maths.lav"
    labelled_study = read_study(data_directory / "as_saved/spss_pisa.zsav", model)
    assert_array_equal(labelled_study.answers, read_study(data_directory / "pisa_maths.csv", model).answers)
    assert labelled_study.items[-4].words == ("Strongly disagree", "Disagree", "Agree", "Strongly agree")
    assert read_study(data_directory / "pisa_maths_missing_code.sav", model).items[-4].values == (1, 2, 3, 4)


def test_a_surveymonkey_export_gives_the_tidy_answers(data_directory):
    export_path = data_directory / "as_saved/surveymonkey_film_characters.csv"
    study = read_study(export_path, "A =~ luke_skywalker + `Han Solo` + Yoda")
    expected = read_study(data_directory / "film_characters.csv", "A =~ luke + han + yoda")
    assert_array_equal(study.answers, expected.answers)
