"""The result of `score` and `stream_lines`."""

from dataclasses import dataclass

import pandas as pd

from qoelab.core.result import Result
from qoelab.physio._model import Model


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Scores(Result):
    """Class probabilities.

    Attributes
    ----------
    rows : DataFrame
        For each trial or time point, and each factor: ``predicted``, ``p_CLASS``, and ``extrapolated``, which is true
        if over a tenth of the inputs are missing or far from those of the training trials.
    inputs : DataFrame
        The channels and units that were read, as in `Features`.
    """

    model: Model
    rows: pd.DataFrame
    inputs: pd.DataFrame
