"""The results of the playback functions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from qoelab.core.result import Result
from qoelab.playback._algorithms.calibration import Calibration


@dataclass(frozen=True, kw_only=True)
class UserModel:
    """What a report says about a model of `qoelab.predict`."""

    label: str
    validation_data: str
    rmse: float


@dataclass(frozen=True, kw_only=True)
class Scorer:
    """What produced the scores: the built-in model unless there is a `user_model`."""

    scale: tuple[float, float]
    user_model: UserModel | None = None
    calibration: Calibration | None = None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Features(Result):
    """The playbacks of a log. `score`, `compare` and `timeline` take it in place of the log.

    Attributes
    ----------
    sessions : DataFrame
        A row for each playback: ``session``, the columns that describe it, and its features.
    """

    sessions: pd.DataFrame
    source: str
    terms: pd.DataFrame  #: of the built-in model, with the code of each playback's outcome
    load_events: Callable[[int], pd.DataFrame]  #: of the playback in a row of `sessions`


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Scores(Result):
    """The scores of a log.

    Attributes
    ----------
    sessions : DataFrame
        The features, with ``mos``, its 90 % interval from ``low`` to ``high``, the three losses, ``extrapolated``,
        and the inputs that are ``outside`` the model's range or ``missing``.
    rankings : dict of DataFrame
        The groups of all columns in `by` together, worst first; then those of each alone.
    metrics : dict
        The start-up time, rebuffering ratio and failure rates of the whole log.
    """

    sessions: pd.DataFrame
    rankings: dict[str, pd.DataFrame]
    metrics: dict[str, float]
    features: Features
    scorer: Scorer

    @property
    def groups(self) -> pd.DataFrame | None:
        """The first of `rankings`."""
        return next(iter(self.rankings.values()), None)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Comparison(Result):
    """The differences between variants or periods.

    Attributes
    ----------
    differences : DataFrame
        For each variant: its ``verdict``; its ``difference`` in MOS with an interval and Holm's ``p``; how much of that
        comes ``from_startup``, ``from_stalls`` and ``from_picture``; and the operator metrics of both sides.
    groups : DataFrame or None
        The difference inside each group.
    """

    differences: pd.DataFrame
    groups: pd.DataFrame | None
    by: list[str]
    scorer: Scorer


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Timeline(Result):
    """One playback.

    Attributes
    ----------
    session : Series
        Its features and score.
    events : DataFrame
        Each interval of start-up, play and stall, on the viewer's clock.
    """

    session: pd.Series
    events: pd.DataFrame


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Simulation(Result):
    """Simulated playbacks. `score`, `compare` and `timeline` take it in place of a log."""

    trace_count: int
    playback_count: int  #: of each ladder and rule
    # Each table is computed on first use, since it takes longer than the simulation itself.
    build_log: Callable[[], pd.DataFrame]
    compute_features: Callable[[], Features]
    score_features: Callable[[Features], Scores]
    summarize_variants: Callable[[Scores], pd.DataFrame]

    @cached_property
    def features(self) -> Features:
        """A row for each playback."""
        return self.compute_features()

    @cached_property
    def scores(self) -> Scores:
        """The MOS of each playback."""
        return self.score_features(self.features)

    @cached_property
    def log(self) -> pd.DataFrame:
        """The player log: a row for each segment, with the wait before it, and the time and buffer at its request."""
        return self.build_log()

    @cached_property
    def variants(self) -> pd.DataFrame:
        """The mean MOS and data volume of each ladder and rule, and its paired difference from the best.

        A variant is ``efficient`` if no other gives more MOS for less data.
        """
        return self.summarize_variants(self.scores)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The tables by name, with the player log as the main table."""
        return {"log": self.log, **super().tables}
