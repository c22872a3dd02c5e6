"""The expected length of a session, and the expected precision of its results."""

import math

from qoelab import scaling
from qoelab.core.stats.inference import compute_t_critical_value
from qoelab.study._algorithms.design import StudyDesign, Trial
from qoelab.study._algorithms.schedule import COMPARISON_KINDS

#: The assumed time for consent, instructions and the device check, and for one break.
INTRODUCTION_S = 90
BREAK_S = 60
#: By default there is a break after about this much time.
DEFAULT_BLOCK_S = 15 * 60

_RESPONSE_S = 3
_QUESTION_S = 5
_IMAGE_VIEWING_S = 3
#: A MUSHRA listener is assumed to hear each signal this many times.
_MUSHRA_PLAY_COUNT = 3
#: The assumed standard deviation of the votes on one stimulus, as a fraction of the scale: 0.8 points of 1 to 5.
_VOTE_SD_FRACTION = 0.2


def estimate_trial_duration(design: StudyDesign, trial: Trial, durations_s: list[float]) -> float:
    """Estimate the seconds that `trial` takes, given the duration of each stimulus. A live task counts as none."""
    stimuli = trial.stimuli
    if trial.content is not None:
        stimuli = tuple(design.group_by_content("test")[trial.content][: 3 if design.method == "mlds" else 2])
    total_s = _QUESTION_S * len(trial.questions) + _RESPONSE_S + design.pause_s
    for index in stimuli:
        if design.stimuli[index].media_kind == "image":
            total_s += _IMAGE_VIEWING_S
        elif design.method == "mushra":
            total_s += _MUSHRA_PLAY_COUNT * durations_s[index]
        else:
            total_s += durations_s[index] + design.pause_s
    return total_s


def estimate_half_width(design: StudyDesign, subject_count: int, trial_count: int, scale_range: int) -> float | None:
    """Estimate the half-width of a 95 % confidence interval if each subject does `trial_count` test trials.

    It is in points of the rating scale, or for comparisons in units of the decision noise and for the widest interval
    of a balanced design. Return None for a questionnaire, and with fewer than two votes for each stimulus.
    """
    groups = list(design.group_by_content("test").values())
    if design.method == "questionnaire":
        return None
    if design.method in COMPARISON_KINDS:
        level_counts = design.count_levels(max(groups, key=len))
        levels = {f"dimension{number}": level_count for number, level_count in enumerate(level_counts)}
        one_pass = scaling.design(levels, kind=COMPARISON_KINDS[design.method])
        scale_count = len(groups) if design.method == "pairs" else 1
        pass_count = subject_count * trial_count / (scale_count * len(one_pass.trials))
        return one_pass.half_width / math.sqrt(pass_count)
    rated_count = len(groups) if design.method == "mushra" else sum(map(len, groups))
    rater_count = subject_count * min(trial_count / design.repeats / rated_count, 1)
    if rater_count < 2:
        return None
    return float(compute_t_critical_value(rater_count - 1)) * _VOTE_SD_FRACTION * scale_range / math.sqrt(rater_count)
