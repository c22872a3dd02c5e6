"""Simulated viewers, whose opinions are a function of the measured quality with individual bias and noise."""

import itertools

import numpy as np
import pandas as pd

_CONSTRUCT_ITEMS = {
    "Sharpness": ("detailed", "crisp", "clear"),
    "Smoothness": ("steady", "unbroken", "fluent"),
    "Experience": ("enjoyable", "satisfying", "recommendable"),
}
QUESTIONNAIRE_MODEL = (
    "".join(f"{construct} =~ {' + '.join(items)}\n" for construct, items in _CONSTRUCT_ITEMS.items())
    + "Experience ~ Sharpness + Smoothness\n"
)

_VIEWERS = [f"simulated_{number:02}" for number in range(1, 31)]
_COMPARING_VIEWER_COUNT = 8
#: Opinion is a logistic function of PSNR with this midpoint and width. Identical clips count as this PSNR.
_MIDPOINT_PSNR_DB = 29
_WIDTH_DB = 3
_IDENTICAL_PSNR_DB = 60
#: The range of opinions, in units of the decision noise of a comparison.
_COMPARISON_SPAN = 4
#: The effects of sharpness and of smoothness on the experience.
_PATH_COEFFICIENTS = (0.5, 0.6)


def simulate_votes(runs: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Simulate every viewer's rating of every run, from 1 to 5."""
    biases = rng.normal(0, 0.3, (len(_VIEWERS), 1))
    inconsistencies = rng.uniform(0.4, 0.9, (len(_VIEWERS), 1))
    noise = inconsistencies * rng.normal(size=(len(_VIEWERS), len(runs)))
    opinions = 1 + 4 * _compute_true_quality(runs).to_numpy() + biases + noise
    votes = pd.DataFrame({"subject": _VIEWERS}).merge(runs[["stimulus", "content", "condition"]], how="cross")
    return votes.assign(score=opinions.ravel().round().clip(1, 5).astype(int))


def simulate_choices(runs: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Simulate which of every two combinations of bitrate and loss some viewers find better."""
    qualities = _compute_true_quality(runs).groupby([runs["bitrate_kbps"], runs["loss"]]).mean()
    rows = []
    for viewer, pair in itertools.product(
        _VIEWERS[:_COMPARING_VIEWER_COUNT], itertools.combinations(qualities.index, 2)
    ):
        first, second = pair[:: rng.choice([1, -1])]
        is_first_better = _COMPARISON_SPAN * (qualities[first] - qualities[second]) + rng.normal() > 0
        rows.append((viewer, first[0], second[0], first[1], second[1], int(is_first_better)))
    return pd.DataFrame(rows, columns=["subject", "bitrate_kbps_1", "bitrate_kbps_2", "loss_1", "loss_2", "resp"])


def simulate_answers(runs: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Simulate the questionnaire. The bitrate sets sharpness, damage sets smoothness, and both cause the experience."""
    runs = runs.assign(sharpness=_compute_true_quality(runs))
    conditions = runs.groupby(["bitrate_kbps", "loss"])[["sharpness", "decodable_frame_rate"]].mean()
    conditions["sharpness"] = conditions["sharpness"].groupby("bitrate_kbps").transform("max")
    condition_names = [f"{bitrate_kbps:g}kbps_loss{loss:g}" for bitrate_kbps, loss in conditions.index]
    answers = pd.DataFrame(itertools.product(_VIEWERS, condition_names), columns=["subject", "condition"])

    condition_effects = ((conditions - conditions.mean()) / conditions.std().clip(0.05)).to_numpy()
    causes = np.tile(condition_effects, (len(_VIEWERS), 1)) + rng.normal(size=(len(answers), 2))
    causes += np.repeat(rng.normal(0, 0.4, (len(_VIEWERS), 2)), len(condition_names), axis=0)
    experience = causes @ _PATH_COEFFICIENTS + rng.normal(0, 0.7, len(answers))
    for items, construct_values in zip(_CONSTRUCT_ITEMS.values(), [*causes.T, experience], strict=True):
        for item in items:
            item_values = 3 + 0.7 * construct_values + rng.normal(0, 0.6, len(answers))
            answers[item] = item_values.round().clip(1, 5).astype(int)
    return answers


def _compute_true_quality(runs: pd.DataFrame) -> pd.Series:
    """Compute the quality of each run, from 0 to 1."""
    psnr_db = runs["psnr_y"].fillna(_IDENTICAL_PSNR_DB)
    return pd.Series(1 / (1 + np.exp(-(psnr_db - _MIDPOINT_PSNR_DB) / _WIDTH_DB)))
