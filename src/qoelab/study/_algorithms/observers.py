"""Simulated participants, who judge an invented quality with their own bias and noise."""

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.study._algorithms.design import StudyDesign, Trial
from qoelab.study._options import CHOICE_METHODS

#: The standard deviations of a subject's bias and of a vote's noise, as fractions of the scale.
_BIAS_SD = 0.06
_NOISE_SD = 0.14
#: The range of the invented qualities, in units of the decision noise of a comparison.
_COMPARISON_SPANS = {"pairs": 3.0, "mlcm": 4.0, "mlds": 6.0}


def invent_qualities(design: StudyDesign, rng: np.random.Generator) -> FloatArray:
    """Give each stimulus a quality from 0 to 1: by its levels if it has any, and otherwise at random by condition."""
    conditions = sorted({stimulus.condition or stimulus.name for stimulus in design.stimuli})
    condition_qualities = dict(zip(conditions, rng.permutation(np.linspace(0.1, 0.8, len(conditions))), strict=True))
    qualities = np.array([condition_qualities[stimulus.condition or stimulus.name] for stimulus in design.stimuli])
    qualities[[stimulus.is_reference for stimulus in design.stimuli]] = 0.95
    for role in ("test", "training") if design.dimensions else ():
        for group in design.group_by_content(role).values():
            level_counts = np.array(design.count_levels(group))
            level_indices = np.column_stack(np.unravel_index(np.arange(len(group)), tuple(level_counts)))
            dimension_weights = 0.5 ** np.arange(len(level_counts))
            qualities[group] = (level_indices / (level_counts - 1)) ** 0.7 @ dimension_weights / dimension_weights.sum()
    return qualities


class SimulatedObserver:
    """One attentive participant."""

    def __init__(
        self, design: StudyDesign, qualities: FloatArray, response_values: range, rng: np.random.Generator
    ) -> None:
        self._design = design
        self._qualities = qualities
        self._response_values = response_values
        self._rng = rng
        self._bias = rng.normal(0, _BIAS_SD)

    def choose_responses(self, trial: Trial) -> list[int]:
        """Answer the method's own question."""
        method = self._design.method
        if trial.expected_response is not None:
            return [trial.expected_response]
        qualities = self._qualities[list(trial.stimuli)]
        if method in CHOICE_METHODS:
            steps = np.diff(qualities)
            evidence_for_first = abs(steps[0]) - abs(steps[1]) if method == "mlds" else -steps[0]
            return [1 if _COMPARISON_SPANS[method] * evidence_for_first > self._rng.normal() else 2]
        if method == "ccr":
            return [self._quantize_opinion(0.5 + (qualities[1] - qualities[0]) / 2, self._response_values)]
        if method == "mushra":
            is_reference = [self._design.stimuli[index].is_reference for index in trial.stimuli[1:]]
            scores = [self._quantize_opinion(quality + self._bias, self._response_values) for quality in qualities[1:]]
            return [100 if is_hidden else score for is_hidden, score in zip(is_reference, scores, strict=True)]
        return [self._quantize_opinion(qualities[-1] + self._bias, self._response_values)]

    def choose_items(self, trial: Trial) -> dict[str, int | str]:
        """Answer the questionnaire. Items whose names differ only in a final number measure the same construct."""
        quality = self._qualities[trial.stimuli[-1]] if trial.stimuli else 0.5
        overall_opinion = quality + self._bias + self._rng.normal(0, _NOISE_SD)
        construct_opinions: dict[str, float] = {}
        items: dict[str, int | str] = {}
        for question in (self._design.questions[index] for index in trial.questions):
            construct = question.name.rstrip("0123456789")
            opinion = construct_opinions.setdefault(construct, overall_opinion + self._rng.normal(0, _NOISE_SD))
            if question.accepted_values:
                items[question.name] = question.accepted_values[0]
            elif question.type == "text":
                items[question.name] = "simulated"
            else:
                items[question.name] = self._quantize_opinion(opinion, range(1, len(question.labels) + 1))
        return items

    def _quantize_opinion(self, opinion: float, values: range) -> int:
        noisy_opinion = min(max(opinion + self._rng.normal(0, _NOISE_SD), 0), 1)
        return values[round(noisy_opinion * (len(values) - 1))]
