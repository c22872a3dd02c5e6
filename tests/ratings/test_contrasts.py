"""Marginal means, contrasts and covariates of `effects`."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from qoelab import InputError, ratings
from qoelab.core.notes import find_note
from qoelab.ratings._algorithms.mixed_model import equations
from qoelab.ratings._algorithms.studentized_range import compute_range_critical_values, compute_range_p_values

AVT_VOTES = "data/analysis/avt_uhd1_test1_factors.csv"


def load_reference(shared, name):
    return json.loads((shared / "expected/analysis" / f"{name}.json").read_text(encoding="utf-8"))


def assert_matches_emmeans(table, records, columns):
    """Compare with R. Only the optimizer and the Hessian differ, which affects the degrees of freedom most."""
    expected = pd.DataFrame(records)
    for column, expected_column in {"se": "se", **columns}.items():
        tolerance = {"rtol": 0.05, "atol": 1e-6} if column == "p" else {"atol": 1e-3}
        assert_allclose(table[column], expected[expected_column], **tolerance)
    assert_allclose(table["df"], expected["df"], rtol=0.02)


def assert_matches_lmertest(result, reference):
    tests = pd.DataFrame(reference["tests"])
    assert_allclose(result.effects["f"], tests["f_wald"], rtol=1e-3)
    assert_allclose(result.effects["df_error"], tests["df_error"], rtol=0.02)
    assert_allclose(sorted(result.variances["sd"]), sorted(row["sd"] for row in reference["variances"]), atol=1e-3)


@pytest.mark.parametrize(
    ("adjust", "columns"),
    [("tukey", {"p": "p_tukey", "ci_low": "tukey_low"}), ("holm", {"p": "p_holm", "ci_low": "ci_low"})],
)
def test_contrasts_match_emmeans(shared, adjust, columns):
    reference = load_reference(shared, "contrasts_factors")
    result = ratings.effects(
        shared / AVT_VOTES, factors="codec,bitrate_kbps", contrasts=list(reference["contrasts"]), adjust=adjust
    )
    for effect, records in reference["contrasts"].items():
        contrasts = result.contrasts[result.contrasts["effect"] == effect]
        assert contrasts[["a", "b"]].to_numpy().tolist() == [[record["a"], record["b"]] for record in records]
        assert_matches_emmeans(contrasts, records, {"difference": "estimate", **columns})
    cell_means = sorted(reference["means"]["codec|bitrate_kbps"], key=lambda record: record["codec"])
    records = [*reference["means"]["codec"], *reference["means"]["bitrate_kbps"], *cell_means]
    assert_matches_emmeans(result.means, records, {"mean": "estimate"})
    bounds = ["ci_low", "ci_high"]
    assert_allclose(result.means[bounds], pd.DataFrame(records)[bounds].clip(1, 5), atol=1e-3)
    assert_matches_lmertest(result, reference)


@pytest.mark.parametrize("model", ["random_slopes", "random_intercepts"])
def test_covariate_matches_lmertest(shared, model):
    reference = load_reference(shared, "contrasts_covariate")[model]
    result = ratings.effects(
        shared / AVT_VOTES,
        factors="codec",
        covariates="log2_mbps",
        contrasts="codec",
        random_slopes=model == "random_slopes",
    )
    contrast_columns = {"difference": "estimate", "p": "p_tukey", "ci_high": "tukey_high"}
    assert_matches_emmeans(result.means, reference["means"], {"mean": "estimate"})
    assert_matches_emmeans(result.slopes[1:], reference["slopes"], {"slope": "estimate", "ci_low": "ci_low"})
    assert_matches_emmeans(result.contrasts, reference["contrasts"], contrast_columns)
    assert_matches_emmeans(result.slope_contrasts, reference["slope_contrasts"], contrast_columns)
    assert_matches_lmertest(result, reference)


@pytest.mark.parametrize(("group_count", "degrees"), [(3, 1.0), (6, 11.4), (100, 5000.0)])
def test_studentized_range_matches_scipy(group_count, degrees):
    ranges = np.array([2.0, 5.0, 7.0])
    p_values = compute_range_p_values(ranges, group_count, np.full(3, degrees))
    assert_allclose(p_values, stats.studentized_range.sf(ranges, group_count, degrees), rtol=1e-3)
    critical_value = compute_range_critical_values(0.05, group_count, np.array([degrees]))[0]
    assert stats.studentized_range.sf(critical_value, group_count, degrees) == pytest.approx(0.05, rel=1e-3)


def test_command_gives_contrasts_and_slopes_in_the_users_units(simulate_experiment, qoe):
    table = simulate_experiment(np.random.default_rng(1))
    table.to_csv("votes.csv", index=False)
    arguments = ("--factors", "codec", "--covariates", "delay", "--contrasts", "codec", "--json")
    result = qoe("ratings", "effects", "votes.csv", *arguments).json
    means = table.groupby("codec")["score"].mean()
    assert result["contrasts"][0]["difference"] == pytest.approx(means["av1"] - means["h264"])
    assert result["slopes"][0]["slope"] == pytest.approx(np.polyfit(table["delay"], table["score"], 1)[0])


def test_covariate_that_follows_from_a_factor_is_refused(simulate_experiment):
    table = simulate_experiment(np.random.default_rng(1))
    with pytest.raises(InputError) as error:
        ratings.effects(table.assign(seconds=table["delay"] / 1000), factors="delay", covariates="seconds")
    assert "covariates" in error.value.parameters


def test_iterative_solver_agrees_with_direct_one(simulate_experiment, monkeypatch):
    table = simulate_experiment(np.random.default_rng(2), 30, 30).sample(frac=0.4, random_state=0)
    expected = ratings.effects(table, factors="codec,delay", contrasts="delay").contrasts
    monkeypatch.setattr(equations, "_MAX_DIRECT_SIZE", 0)
    result = ratings.effects(table, factors="codec,delay", contrasts="delay")
    assert find_note(result.notes, "ratings.estimated_traces")
    assert_allclose(result.contrasts["difference"], expected["difference"], atol=0.02 * expected["se"].min())
    assert_allclose(result.contrasts["se"], expected["se"], rtol=0.05)


def test_lines_join_only_numeric_levels(simulate_experiment):
    long_name = "starlink_residential_dish_with_a_flat_mini"
    table = simulate_experiment(np.random.default_rng(1)).replace({"av1": long_name})
    result = ratings.effects(table, factors="codec,delay")
    codec_axes = result.plot("means_1_codec")
    assert codec_axes.lines[0].get_linestyle() == "None"
    assert codec_axes.get_xticklabels()[0].get_text() == long_name
    scores = ratings.scores(table, against="delay")
    curve = scores.plot("curves").lines[0]
    assert (curve.get_linestyle(), curve.get_xdata().tolist()) == ("-", [0, 100, 400])
    assert sum(name.startswith("curves_") for name in scores.figures) == 4


@pytest.mark.parametrize("bitrates", [(200, 7500, 15000), (200, 14000, 15000)])
def test_tick_labels_of_close_levels_do_not_overlap(simulate_experiment, bitrates):
    table = simulate_experiment(np.random.default_rng(1), subject_count=3, content_count=2)
    table["bitrate_kbps"] = table.pop("delay").map(dict(zip((0, 100, 400), bitrates, strict=True)))
    axes = ratings.scores(table, stimulus="content,codec,bitrate_kbps").plot("curves_1_0")
    axes.figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in axes.get_xticklabels() if not label.get_rotation()]
    assert not any(first.overlaps(second) for first, second in itertools.pairwise(boxes))
    assert axes.get_xlabel() == "bitrate (kbit/s)"


@pytest.mark.parametrize(("column", "line_style"), [("product", "None"), ("blur_level", "-")])
def test_category_codes_are_not_joined(column, line_style):
    levels = np.tile([3, 1, 2], 6)
    votes = pd.DataFrame({"seat_code": np.repeat(range(6), 3), column: levels, "score": levels + np.arange(18) % 2})
    result = ratings.effects(votes, factors=column)
    assert find_note(result.notes, "ratings.no_subject_column")
    axes = result.plot(f"means_1_{column}")
    assert axes.lines[0].get_linestyle() == line_style
    assert axes.lines[0].get_xdata().tolist() == axes.get_xticks().tolist()
    assert [label.get_text() for label in axes.get_xticklabels()] == ["1", "2", "3"]
