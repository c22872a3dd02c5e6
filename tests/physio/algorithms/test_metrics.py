"""Error rates over simulated studies in which subjects differ in their ratings and in how well they are predicted."""

import numpy as np
from scipy import special

from qoelab.physio._algorithms.evaluation.metrics import JackknifeScores, compute_stratified_association_p_value

STUDY_COUNT = 300
SUBJECT_IDS = np.repeat(np.arange(12), 20)
CLIP_IDS = np.tile(np.arange(20), 12)


def simulate_labels(rng):
    return (rng.normal(size=12)[SUBJECT_IDS] + rng.normal(size=240) > 0).astype(int)


def test_independent_predictions_are_rarely_above_chance():
    rng = np.random.default_rng(0)
    studies = (JackknifeScores(simulate_labels(rng), simulate_labels(rng), 2, SUBJECT_IDS) for _ in range(STUDY_COUNT))
    assert sum(scores.compare_with_chance().ci_low > 0 for scores in studies) <= 15


def test_accuracy_interval_covers_the_true_accuracy():
    rng = np.random.default_rng(0)
    covered_count = 0
    for _ in range(STUDY_COUNT):
        y_true = simulate_labels(rng)
        is_wrong = rng.random(240) > rng.uniform(0.5, 1, 12)[SUBJECT_IDS]
        estimate = JackknifeScores(y_true, y_true ^ is_wrong, 2, SUBJECT_IDS).estimate_score("accuracy")
        covered_count += estimate.ci_low < 0.75 < estimate.ci_high
    assert covered_count >= 276


def test_predictions_from_the_clip_alone_rarely_add_to_it():
    rng = np.random.default_rng(0)
    significant_count = 0
    for _ in range(STUDY_COUNT):
        clip_effects = rng.normal(size=20)[CLIP_IDS]
        y_true = (clip_effects + rng.normal(size=240) > 0).astype(int)
        positive_probability = special.expit(clip_effects + rng.normal(size=240))
        probabilities = np.column_stack([1 - positive_probability, positive_probability])
        significant_count += compute_stratified_association_p_value(y_true, probabilities, CLIP_IDS, SUBJECT_IDS) < 0.05
    assert significant_count <= 18
