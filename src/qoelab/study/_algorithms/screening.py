"""Screening of participants, after the rules of Microsoft's crowdsourcing toolkits for ITU-T P.808 and P.910."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from qoelab.ratings._shared import compute_gold_tolerance, find_wrong_answers
from qoelab.study._algorithms.design import StudyDesign
from qoelab.study._algorithms.records import AnsweredTrial, Participant
from qoelab.study._options import CATEGORY_METHODS
from qoelab.study._options.config import CrowdConfig

type Exclusion = Literal["screened out", "failed trap", "failed gold", "slow playback", "constant votes"]

#: The work of these participants may be rejected. Other excluded work is paid, but not used.
REJECTING_EXCLUSIONS: tuple[Exclusion, ...] = ("failed trap",)

#: The lowest vote variance on a five-point scale, for sound and for all other media.
_MIN_AUDIO_VOTE_VARIANCE = 0.1
_MIN_VOTE_VARIANCE = 0.15
#: The toolkits apply the variance rule to sets of this many votes. Fewer votes agree by chance too often.
_MIN_VOTE_COUNT = 10


def find_exclusion(participant: Participant, design: StudyDesign, crowd: CrowdConfig | None) -> Exclusion | None:
    """Return the first rule that `participant` fails, or None. The last two rules apply to crowds only."""
    answers = participant.answers
    if participant.status == "screened_out":
        return "screened out"
    if _has_wrong_answer(answers, "trap", tolerance=0):
        return "failed trap"
    gold_tolerance = compute_gold_tolerance(design.points - 1) if design.method in CATEGORY_METHODS else 0
    if _has_wrong_answer(answers, "gold", gold_tolerance):
        return "failed gold"
    if crowd is None or participant.status != "completed":
        return None
    if _compute_playback_ratio(answers) > crowd.max_playback_ratio:
        return "slow playback"
    return "constant votes" if _has_constant_votes(answers, design, crowd) else None


def _has_wrong_answer(answers: Sequence[AnsweredTrial], kind: str, tolerance: float) -> bool:
    checks = [
        answered for answered in answers if answered.trial.kind == kind and answered.trial.expected_response is not None
    ]
    responses = np.array([answered.answer.responses[0] for answered in checks], dtype=np.float64)
    expected_responses = np.array([answered.trial.expected_response for answered in checks], dtype=np.float64)
    return bool(find_wrong_answers(responses, expected_responses, tolerance).any())


def _compute_playback_ratio(answers: Sequence[AnsweredTrial]) -> float:
    """Compute the time that playback took over the duration of the media; 1 if nothing had a duration."""
    timed_answers = [answered for answered in answers if answered.playback_duration_s > 0]
    if not timed_answers:
        return 1.0
    elapsed_ms = sum(playback.elapsed_ms for answered in timed_answers for playback in answered.answer.playbacks)
    return elapsed_ms / 1000 / sum(answered.playback_duration_s for answered in timed_answers)


def _has_constant_votes(answers: Sequence[AnsweredTrial], design: StudyDesign, crowd: CrowdConfig) -> bool:
    if design.method not in CATEGORY_METHODS:
        return False
    votes = [answered.answer.responses[0] for answered in answers if answered.trial.kind == "test"]
    min_variance = crowd.min_vote_variance
    if min_variance is None:
        is_audio = design.stimuli[0].media_kind == "audio"
        min_variance = (_MIN_AUDIO_VOTE_VARIANCE if is_audio else _MIN_VOTE_VARIANCE) * ((design.points - 1) / 4) ** 2
    return len(votes) >= _MIN_VOTE_COUNT and bool(np.var(votes, ddof=1) < min_variance)
