"""The types and defaults of the options that the public functions and the command line share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

type Method = Literal["auto", "mos", "dmos", "bt500", "correlation", "pearson", "p913", "p910", "mushra"]
type Interval = Literal["t", "normal", "model"]
type Adjustment = Literal["tukey", "holm", "none"]

#: Column names, as a list or separated by commas.
type ColumnNames = str | Sequence[str]
#: A number of levels, or their names as a list or separated by commas.
type Levels = int | str | Sequence[str]
#: The number of levels of one factor or of several, as a list or as in ``2x3``.
type LevelCounts = int | str | Sequence[int]

DEFAULT_METHOD: Method = "auto"
DEFAULT_INTERACTIONS = 2
DEFAULT_ADJUSTMENT: Adjustment = "tukey"
DEFAULT_STIMULUS_COUNT = 80
DEFAULT_SUBJECT_COUNT = 24
DEFAULT_REPEATS = 1
DEFAULT_SEED = 0
DEFAULT_SCALE = (1.0, 5.0)
DEFAULT_LEVELS = 2
DEFAULT_TRIALS = 1
DEFAULT_CORRELATION = 0.25
DEFAULT_POWER = 0.8


@dataclass(frozen=True, kw_only=True)
class VoteOptions:
    """The columns, scale and controls of the votes. None means inferred; `qoelab.ratings.scores` has the details."""

    score: ColumnNames | None = None
    stimulus: ColumnNames | None = None
    subject: str | None = None
    content: str | None = None
    scale: tuple[float, float] | None = None
    labels: Mapping[str, float] | Sequence[str] | str | None = None
    reference: str | None = None
    anchor: str | None = None
    gold: str | None = None
    trap: str | None = None
    response_time: str | None = None
    min_response_time: float | None = None
