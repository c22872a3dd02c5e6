"""Items in several columns, named ties, observer screening and pwcmp's prior."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from qoelab import InputError, scaling

ITEMS = pd.DataFrame({"type": ["blur", "blur", "noise", "noise", "ref"], "level": ["1", "4", "1", "4", None]})
ITEM_NAMES = np.array(["blur_1", "blur_4", "noise_1", "noise_4", "ref"])


@pytest.fixture
def trials(simulate_responses):
    design = scaling.design(5, repeats=12).trials
    return simulate_responses(design, np.array([[0, -1, -0.5, -1.5, 0.5]]), np.random.default_rng(0))


def name_items(trials):
    return trials.assign(a=ITEM_NAMES[trials["a"] - 1], b=ITEM_NAMES[trials["b"] - 1])


def split_items(trials):
    first, second = (ITEMS.iloc[trials[side] - 1].reset_index(drop=True) for side in "ab")
    return pd.concat([first.add_suffix("1"), second.add_suffix("2"), trials["a_chosen"]], axis=1)


@pytest.mark.parametrize("items", [None, "type,level", "type1,level1,type2,level2", "type1,type2,level1,level2"])
def test_items_span_several_columns(trials, items):
    expected = scaling.pairs(name_items(trials)).scale
    pd.testing.assert_frame_equal(scaling.pairs(split_items(trials), items=items).scale, expected)


def test_second_attribute_of_a_named_item_column_is_not_pooled(trials):
    table = split_items(trials).rename(columns={"type1": "method1", "type2": "method2"})
    assert scaling.pairs(table).scale["item"].tolist() == ITEM_NAMES.tolist()


def test_measurements_are_not_attributes_of_items(trials):
    durations = dict(zip(["time1", "time2"], np.random.default_rng(0).random((2, len(trials))), strict=True))
    assert len(scaling.pairs(name_items(trials).assign(**durations)).scale) == 5
    with pytest.raises(InputError) as error:
        scaling.pairs(split_items(trials).assign(**durations))
    assert "items" in error.value.parameters


@pytest.mark.parametrize(
    ("codes", "options"),
    [
        ((1, 2, 0), {"first": 1, "tie": 0}),
        ((1, 0, 2), {"tie": 2}),
        (("left", "right", "None"), {"first": "left", "tie": "none,unsure"}),
    ],
)
def test_named_tie_is_half_a_win(trials, codes, options):
    choices = trials["a_chosen"].where(trials.index % 2 == 0, 0.5)
    recoded = choices.map(dict(zip((1, 0, 0.5), codes, strict=True)))
    expected = scaling.pairs(trials.assign(a_chosen=choices)).scale["value"]
    assert_allclose(scaling.pairs(trials.assign(a_chosen=recoded), **options).scale["value"], expected)


def test_advice_names_an_unknown_tie_among_item_names(trials):
    table = name_items(trials)
    choices = table["a_chosen"].where(table.index % 3 > 0, 0.5)
    named = table[["a", "b"]].assign(choice=np.select([choices == 1, choices == 0], [table["a"], table["b"]], "unsure"))
    with pytest.raises(InputError) as error:
        scaling.pairs(named)
    expected = scaling.pairs(table.assign(a_chosen=choices)).scale["value"]
    assert_allclose(scaling.pairs(named, **error.value.parameters).scale["value"], expected)


def test_screening_rejects_guessing_and_reversed_observers(simulate_responses):
    rng = np.random.default_rng(0)
    sensitivities = np.append([0, -1], rng.uniform(0.6, 1.4, 13))
    design = scaling.design(8, subjects=15, repeats=4).trials
    table = simulate_responses(design, np.outer(sensitivities, np.linspace(0, 3, 8)), rng)
    result = scaling.pairs(table, screen=True)
    assert result.screening.query("rejected")["subject"].tolist() == ["1", "2"]
    pd.testing.assert_frame_equal(result.scale, scaling.pairs(table.query("subject > 2")).scale)
    assert not scaling.pairs(table.query("subject > 2"), screen=True).screening["rejected"].any()


def test_screening_needs_observers(trials):
    with pytest.raises(InputError) as error:
        scaling.pairs(trials, screen=True)
    assert "subject" in error.value.parameters


def test_pwcmp_prior_reproduces_the_published_scales(shared):
    directory = shared / "data/analysis"
    scale = scaling.pairs(directory / "hdr_vdc_bright_pairs.csv", reference="ref", prior="pwcmp").scale
    merged = scale.merge(pd.read_csv(directory / "hdr_vdc_bright_published.csv"), on=["content", "item"])
    assert len(merged) >= 232
    assert_allclose(merged["jod_x"], merged["jod_y"] - 10, atol=2e-4)


def test_jod_matches_glm_in_r(shared):
    reference = json.loads((shared / "expected/analysis/jod_reference.json").read_text(encoding="utf-8"))
    expected = pd.DataFrame(reference["items"]).set_index(["content", "item"])
    path = shared / "data/analysis/hdr_vdc_bright_pairs.csv"
    scale = (
        scaling.pairs(path, reference="ref", subject="none").scale.set_index(["content", "item"]).loc[expected.index]
    )
    assert_allclose(scale[["jod", "jod_se"]], expected[["jod", "se"]], atol=1e-3)
    assert scale["jod"].corr(expected["jod_published"]) > 0.995


def test_file_as_saved_gives_the_scale_of_its_tidy_twin(shared):
    """The twin merges each content's reference at both viewing distances, so the same is done to the saved file."""
    path = shared / "data/analysis/as_saved/hdr_vdc_bright.csv"
    assert scaling.pairs(path, first=1).scale.groupby("content").ngroups == 16
    saved = pd.read_csv(path)
    is_full_hd = saved["scene"].isin(["Bistro", "FishingCloseshot", "Showgirl01", "SmithHammering"])
    for column in ("condition_1", "condition_2"):
        is_reference = saved[column].str[:11] == np.where(is_full_hd, "H_1920x1080", "H_3840x2160")
        saved[column] = saved[column].str.replace("_bright", "").mask(is_reference, "ref")
    scale = scaling.pairs(saved, first=1, reference="ref").scale
    expected = scaling.pairs(shared / "data/analysis/hdr_vdc_bright_pairs.csv", reference="ref").scale
    pd.testing.assert_frame_equal(scale, expected)


def test_case_of_items_in_two_columns(shared, qoe):
    path = shared / "cases/analysis/pairs-items-in-two-columns/pairs.csv"
    scale = pd.DataFrame(qoe("scale", "pairs", str(path), "--first", "1", "--json").json["scale"])
    values = np.sort(scale["value"])
    assert_allclose(values - values[0], [0, 0.348, 0.695], atol=1e-3)


def test_pwcmp_prior_rejects_other_models(trials):
    with pytest.raises(InputError) as error:
        scaling.pairs(trials, prior="pwcmp", lapse="fit")
    assert error.value.parameters == {"prior": "pwcmp", "lapse": "fit"}


def test_pairs_command_takes_the_options(qoe, tmp_path, trials):
    table = split_items(trials).assign(subject=trials["repeat"])
    table.assign(a_chosen=table["a_chosen"].where(table.index % 9 > 0, -1)).to_csv(tmp_path / "t.csv", index=False)
    options = ["--items", "type,level", "--tie", "-1", "--screen", "--prior", "pwcmp", "--json"]
    result = qoe("scale", "pairs", "t.csv", *options).json
    assert (result["prior"], len(result["scale"]), len(result["screening"])) == ("pwcmp", 5, 12)


@pytest.mark.parametrize(
    "text",
    [
        "item,x,y,z\nx,-,7,9\ny,3,-,6\nz,1,4,-\n",
        ",x,y,z\nZ,1,4,\nx,,7,9\ny,3,,6\n",
        "a,b,win,loss,tie\nx,y,6,2,2\nx,z,9,1,0\ny,z,6,4,0\n",
        "a,b,win1,win2\nx,y,7,3\nx,z,9,1\ny,z,NA,NA\ny,z,6,4\n",
    ],
)
def test_layouts_of_win_counts_give_one_scale(tmp_path, text):
    counts = pd.DataFrame({"a": list("xxy"), "b": list("yzz"), "wins_a": [7, 9, 6], "wins_b": [3, 1, 4]})
    (tmp_path / "counts.csv").write_text(text)
    assert_allclose(scaling.pairs(tmp_path / "counts.csv").scale["jod"], scaling.pairs(counts).scale["jod"])
