"""Against R 4.2.2 (MLCM 0.4.3, MLDS 0.5.1, glm, brglm), with the tolerances of the references' README."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from qoelab import scaling

CONJOINT = ["bumpy_glossy", "glossy_bumpy", "bumpy_glossy_separated", "whites_illusion", "texture_regularity"]
DIFFERENCE = ["mlds_autumn_compression", "mlds_correlation_quads", "mlds_correlation_triads", "mlds_numerosity_triads"]


@pytest.fixture
def load_case(shared):
    return lambda name: (
        shared / f"data/scaling/{name}.csv",
        json.loads((shared / f"expected/scaling/{name}.json").read_text()),
    )


@pytest.fixture
def edge_cases(load_case):
    return load_case("edge_cases")[1]


def flatten_values(values):
    return np.concatenate(list(values.values())) if isinstance(values, dict) else np.ravel(values)


def assert_matches_reference(scale, fit, expected, reduced):
    assert fit["separated"] == expected["separated"]
    assert fit["parameters"] == expected["n_params"]
    assert fit["trials"] - fit["parameters"] == expected["df_resid"]
    assert fit["deviance"] == pytest.approx(expected["deviance"], abs=0.01 if expected["separated"] else 1e-3)
    reduced |= expected["separated"]
    assert (scale["bias_reduced"] == reduced).all()
    values, tolerance = (expected["bias_reduced"], 5e-3) if reduced else (expected, 1e-3)
    assert_allclose(scale["value"], flatten_values(values["scale"]), atol=tolerance)
    assert_allclose(scale.get("se_trials", scale["se"]), flatten_values(values["se"]), atol=tolerance)


@pytest.mark.parametrize("reduced", [False, True])
@pytest.mark.parametrize("link", ["probit", "logit"])
@pytest.mark.parametrize("name", CONJOINT)
def test_conjoint_models(load_case, name, link, reduced):
    path, expected = load_case(name)
    models = [({"model": model}, expected[link][model]) for model in ("additive", "saturated")]
    models += [
        ({"model": "independent", "judged": name}, values) for name, values in expected[link]["independent"].items()
    ]
    for options, reference in models:
        result = scaling.conjoint(path, link=link, reduce_bias=reduced, **options)
        assert_matches_reference(result.scale, result.fits.iloc[0], reference, reduced)
        assert result.aic == pytest.approx(reference["aic"], abs=0.01)
        assert result.log_likelihood == pytest.approx(reference["loglik"], abs=0.01)
        assert not result.notes
    tests = {f"{row.model.replace(': ', '_')}_vs_{row.against}": row for row in result.tests.itertuples()}
    for key, reference in expected[link]["lr_tests"].items():
        assert tests[key].chi2 == pytest.approx(reference["chi2"], abs=1e-3)
        assert (tests[key].df, tests[key].p) == (reference["df"], pytest.approx(reference["p"], rel=1e-2))


@pytest.mark.parametrize("name", ["bumpy_glossy", "glossy_bumpy", "whites_illusion", "texture_regularity"])
def test_conjoint_bootstrap_and_position_bias(load_case, name):
    path, expected = load_case(name)
    reference = expected["probit"]["additive"]
    scale = scaling.conjoint(path, bootstrap=4000).scale
    se = flatten_values(reference["se"])
    sd = flatten_values(reference["bootstrap"]["sd"])
    for column, key in (("ci_low", "p2.5"), ("ci_high", "p97.5")):
        assert (np.abs(scale[column] - flatten_values(reference["bootstrap"][key])) <= 0.35 * se).all()
    assert_allclose(scale["bootstrap_sd"][sd < 1.2 * se], sd[sd < 1.2 * se], rtol=0.1)
    reference = expected["probit"]["additive_with_order_bias"]
    result = scaling.conjoint(path, position_bias=True)
    assert_allclose(result.scale["value"], flatten_values(reference["scale"]), atol=1e-3)
    actual = result.fits.iloc[0][["position_bias", "position_bias_se", "deviance"]].astype(float)
    assert_allclose(actual, [reference[key] for key in ("intercept", "intercept_se", "deviance")], atol=1e-3)


@pytest.mark.parametrize("name", ["bumpy_glossy", "glossy_bumpy"])
@pytest.mark.parametrize("curve", ["power", lambda x, a, p=1.0: a * (x - 1) ** p])
def test_power_law(load_case, name, curve):
    path, expected = load_case(name)
    reference = expected["power_law"]
    result = scaling.conjoint(path, curve=curve)
    assert_allclose(result.curve["value"], reference["p"], atol=0.01)
    assert_allclose(result.curve["se"], reference["se"], rtol=0.05)
    assert result.to_dict()["curve_fit"]["deviance"] == pytest.approx(reference["deviance"], abs=1e-3)
    assert result.to_dict()["curve_fit"]["aic"] == pytest.approx(reference["aic"], abs=1e-3)


@pytest.mark.parametrize("name", DIFFERENCE)
def test_difference_scales(load_case, name):
    path, expected = load_case(name)
    for link in ("logit", "probit"):
        for reduced in (True, False):
            result = scaling.difference(path, link=link, reduce_bias=reduced)
            assert_matches_reference(result.scale, result.fits.iloc[0], expected[link], reduced)
        assert_allclose(result.scale["standard"], expected[link]["standard_scale"], atol=1e-3)
        assert result.sigma == pytest.approx(expected[link]["sigma"], abs=1e-3)
    result = scaling.difference(path, bootstrap=4000)
    reference = expected["probit"]["bootstrap"]
    assert_allclose(result.scale["standard_bootstrap_sd"], reference["standard_scale_sd"], rtol=0.1)
    assert result.sigma_bootstrap_sd == pytest.approx(reference["sigma_sd"], rel=0.1)


@pytest.mark.parametrize("model", ["thurstone", "bradley_terry"])
@pytest.mark.parametrize("name", ["pairs_tone_mapping", "pairs_light_field"])
def test_pair_scales(load_case, name, model):
    path, expected = load_case(name)
    variants = [
        (None, expected["by_content"]),
        *([("none", {"all": expected["pooled"]})] if "pooled" in expected else []),
    ]
    for content, references in variants:
        for reduced in (False, True):
            result = scaling.pairs(path, model=model, content=content, reduce_bias=reduced)
            assert set(result.fits["content"]) == references.keys()
            for key, reference in references.items():
                scale = result.scale[result.scale["content"] == key]
                assert scale["item"].tolist() == reference["items"]
                assert_matches_reference(scale, result.fits.set_index("content").loc[key], reference[model], reduced)
                if model == "thurstone" and not scale["bias_reduced"].any():
                    assert_allclose(scale["jod"], reference["jod"], atol=1e-3)


def test_lapses_and_influential_responses(load_case, edge_cases):
    path, _ = load_case("bumpy_glossy")
    result = scaling.conjoint(path, diagnostics=300)
    assert result.dominating["row"].tolist() == [142, 201, 675]  # the header is row 1
    reference = edge_cases["bumpy_glossy_without_rows_141_200_674"]
    assert_allclose(result.scale["without_dominating"], reference["gloss"] + reference["bump"], atol=1e-3)
    assert result.fits["runs_expected"][0] == pytest.approx(166, abs=4)
    assert result.fits["runs_p"][0] < 0.01
    assert "gloss affects the judgement of bump" in result.conclusion
    assert "effects add" in result.conclusion
    result = scaling.conjoint(path, lapse="fit")
    assert result.deviance == pytest.approx(edge_cases["bumpy_glossy_lapse"]["deviance"], abs=0.1)
    assert result.fits["lapse"][0] == pytest.approx(edge_cases["bumpy_glossy_lapse"]["lapse"], abs=0.001)
    assert result.scale["ci_high"].max() < 15


@pytest.mark.parametrize(("model", "tolerance"), [("additive", 0.007), ("saturated", 0.06)])
def test_separated_replicates_are_counted(load_case, edge_cases, model, tolerance):
    result = scaling.conjoint(load_case("bumpy_glossy")[0], model=model, bootstrap=2000)
    share = edge_cases["separated_share_of_bootstrap_replicates"][f"bumpy_glossy {model}"]["share"]
    assert result.fits["separated_replicates"][0] / 2000 == pytest.approx(share, abs=tolerance)
    assert result.scale["bootstrap_high"].max() < 15


def test_level_coding_and_position_do_not_change_the_scale(load_case, edge_cases):
    trials = pd.read_csv(load_case("bumpy_glossy")[0])
    clean = scaling.conjoint(trials).scale["value"]
    levels = trials.columns[1:]
    swapped = trials.copy()
    is_swapped = trials.index % 2 == 1
    swapped.loc[is_swapped] = trials.loc[is_swapped, ["resp", "gloss_2", "gloss_1", "bump_2", "bump_1"]].to_numpy()
    swapped.loc[is_swapped, "resp"] = 1 - swapped["resp"]
    for variant in (
        trials.assign(**{name: trials[name] - 1 for name in levels}),
        trials.assign(**{name: 2.5 ** trials[name] for name in levels}),
        trials[["gloss_1", "bump_1", "gloss_2", "bump_2", "resp"]],
        swapped,
    ):
        assert_allclose(scaling.conjoint(variant).scale["value"], clean, atol=1e-7)
    assert scaling.conjoint(swapped, model="saturated").deviance == pytest.approx(461.53, abs=0.01)
    without_level = scaling.conjoint(trials.query("gloss_1 != 3 and gloss_2 != 3")).scale
    assert without_level["level"].tolist() == [1, 2, 4, 5, 1, 2, 3, 4, 5]
    one_sided = scaling.conjoint(trials.query("gloss_1 != 5 and gloss_2 != 1")).scale
    reference = edge_cases["bumpy_glossy_gloss1_not5_gloss2_not1"]
    assert_allclose(one_sided["value"], reference["gloss"] + reference["bump"], atol=1e-3)


def test_interval_ends_may_be_in_either_order(load_case):
    trials = pd.read_csv(load_case("mlds_autumn_compression")[0])
    trials.loc[::2, ["s1", "s2"]] = trials.loc[::2, ["s2", "s1"]].to_numpy()
    assert scaling.difference(trials).scale["value"].iloc[-1] == pytest.approx(8.82, abs=0.005)


def test_files_as_saved(shared, qoe, load_case):
    directory = shared / "data/scaling/as_saved"

    def run_scale_command(*arguments):
        return [row["value"] for row in qoe("scale", *arguments, "--json").json["scale"]]

    expected = scaling.conjoint(pd.read_csv(load_case("whites_illusion")[0]).head(91)).scale["value"]
    for name in ("psychopy_mlcm_whites_run1.csv", "psychopy_mlcm_whites_run1.xlsx"):
        assert "--first left" in qoe("scale", "conjoint", directory / name, status=2).err
        assert_allclose(run_scale_command("conjoint", directory / name, "--first", "left"), expected, atol=1e-6)
    raw = pd.read_csv(directory / "pavlovia_mlds_numerosity.csv").dropna(subset="s1")
    expected = scaling.difference(raw[["s1", "s2", "s3"]].assign(resp=raw["resp.keys"] == "left")).scale["value"]
    assert_allclose(
        run_scale_command("difference", directory / "pavlovia_mlds_numerosity.csv", "--second", "left"),
        expected,
        atol=1e-6,
    )
    assert_allclose(
        run_scale_command("pairs", directory / "pwcmp_tone_mapping.csv"),
        run_scale_command("pairs", load_case("pairs_tone_mapping")[0]),
    )
