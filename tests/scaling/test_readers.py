"""Tables of trials as people save them."""

import pytest
from numpy.testing import assert_allclose

from qoelab import InputError, open_table, scaling


def test_response_codes_and_incomplete_rows(conjoint_trials, write_file):
    expected = scaling.conjoint(conjoint_trials).scale["value"]
    numbered = conjoint_trials.assign(resp=2 - conjoint_trials["resp"])
    with pytest.raises(InputError) as error:
        scaling.conjoint(numbered)
    assert error.value.parameters == {"first": "1"}
    assert_allclose(scaling.conjoint(numbered, first=1).scale["value"], expected)

    worded = conjoint_trials.assign(resp=conjoint_trials["resp"].map({1: "Left", 0: "right"}))
    text = worded.to_csv(index=False, sep=";", decimal=",")
    result = scaling.conjoint(write_file(text + "simulated;;;;;\nsimulated;None;0;1;0;1\n"), second="RIGHT")
    assert_allclose(result.scale["value"], expected)
    assert [(note.code, note.values) for note in result.notes] == [
        ("scaling.excluded_rows", {"reason": "not a trial", "rows": [902]})
    ]
    assert result.fits["trials"][0] == 900


def test_advice_about_a_stray_response_works(conjoint_trials, write_file):
    path = write_file(conjoint_trials.to_csv(index=False) + "simulated,9,0,1,0,1\n")
    with pytest.raises(InputError, match="column 'resp', row 902") as error:
        scaling.conjoint(path)
    assert scaling.conjoint(open_table(path, missing=error.value.parameters["missing"])).fits["trials"][0] == 900


@pytest.mark.parametrize(
    ("words", "levels"),
    [
        (["very low", "Low", "medium", "high", "very high"], None),
        (["q5", "q9", "q10", "q20", "q100"], None),
        (["matte", "eggshell", "satin", "gloss", "mirror"], {"a": "matte,eggshell,satin,gloss,mirror"}),
    ],
)
def test_levels_may_be_words(conjoint_trials, words, levels):
    words_by_level = dict(zip([0, 0.25, 0.5, 0.75, 1], words, strict=True))
    worded = conjoint_trials.assign(
        **{column: conjoint_trials[column].map(words_by_level) for column in ("a_1", "a_2")}
    )
    result = scaling.conjoint(worded, levels=levels)
    assert_allclose(result.scale["value"], scaling.conjoint(conjoint_trials).scale["value"])
    assert result.scale["level"].tolist()[:5] == words


def test_listed_levels_keep_their_values_and_their_rows(conjoint_trials):
    expected = scaling.conjoint(conjoint_trials, curve="power").curve["value"]
    assert_allclose(
        scaling.conjoint(conjoint_trials, curve="power", levels="0,0.25,0.5,0.75,1").curve["value"], expected
    )
    worded = conjoint_trials.astype("str").replace({"a_1": {"0.0": "None"}, "a_2": {"0.0": "None"}})
    assert scaling.conjoint(worded, levels={"a": "None,0.25,0.5,0.75,1"}).fits["trials"][0] == 900


def test_psychopy_response_keys_are_distinguished_from_continue_keys(conjoint_trials):
    keys = {"ready.keys": "space", "key.keys": conjoint_trials["resp"].map({1: "f", 0: "j"})}
    export = conjoint_trials.drop(columns="resp").assign(**keys)
    assert scaling.conjoint(export, first="f").deviance == pytest.approx(scaling.conjoint(conjoint_trials).deviance)
    with pytest.raises(InputError, match="no response is 'f'"):
        scaling.conjoint(export, first="f", response="ready.keys")


@pytest.mark.parametrize(
    ("modify", "options", "parameter", "location"),
    [
        (lambda trials: trials.drop(columns="resp"), {}, "response", "'a_1'"),
        (lambda trials: trials.drop(columns="b_2"), {}, "dimensions", "found a"),
        (lambda trials: trials.assign(c_1=trials["a_1"], c_2=trials["a_2"]), {}, "dimensions", "a 0.25"),
        (lambda trials: trials.assign(a_1=["O.5", *trials["a_1"][1:]]), {}, "levels", "column 'a_1', row 1: 'O.5'"),
        (lambda trials: trials, {"curve": "log"}, "curve", "level of a"),
        (lambda trials: trials, {"lapse": 0.7}, "lapse", "0.7"),
        (lambda trials: trials, {"bootstrap": -1}, "bootstrap", "-1"),
    ],
)
def test_error_names_the_location_and_the_parameter(conjoint_trials, modify, options, parameter, location):
    with pytest.raises(InputError, match=location) as error:
        scaling.conjoint(modify(conjoint_trials), **options)
    assert parameter in error.value.parameters


def test_unknown_dimension_and_keyword_are_rejected(conjoint_trials):
    with pytest.raises(InputError, match="for 'c'"):
        scaling.conjoint(conjoint_trials, dimensions="a,c")
    with pytest.raises(TypeError, match="boostrap"):
        scaling.conjoint(conjoint_trials, boostrap=100)
