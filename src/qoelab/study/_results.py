"""The results of the study functions."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from qoelab.core.result import Result
from qoelab.study._options import Method


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Check(Result):
    """A study that is ready to serve.

    Attributes
    ----------
    path : Path
        The study file.
    stimuli : DataFrame
        The ``content``, ``condition``, ``role``, size, ``duration_s`` and ``min_psnr_db`` of each stimulus as it is
        served. The PSNR is that of its worst frame, and empty if the file is lossless.
    trial_count, test_trial_count : int
        The number of all trials in a session, and of those whose responses are analyzed.
    session_minutes : float
        The expected length of a session.
    half_width : float or None
        The expected half-width of a 95 % confidence interval with the planned subjects: in points of the scale, or for
        comparisons in units of the decision noise.
    """

    path: Path
    title: str
    method: Method
    stimuli: pd.DataFrame
    subject_count: int
    trial_count: int
    test_trial_count: int
    session_minutes: float
    half_width: float | None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Answers(Result):
    """What the participants of a study answered.

    Attributes
    ----------
    answers : DataFrame
        The table that `ratings`, `scaling` or `sem` reads with no option.
    questionnaire : DataFrame
        The questionnaire items, with a row for each trial if any is asked there, and otherwise for each subject.
    participants : DataFrame
        The ``status``, ``screening``, ``payment``, ``completion_code``, progress and device of each participant.
    onsets : DataFrame
        When each stimulus was presented, as a table of trials for `physio`.
    items : DataFrame
        The ``mean`` of each scale item, with its confidence interval.
    """

    title: str
    method: Method
    is_simulated: bool
    answers: pd.DataFrame
    questionnaire: pd.DataFrame
    participants: pd.DataFrame
    onsets: pd.DataFrame
    items: pd.DataFrame
