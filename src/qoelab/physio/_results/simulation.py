"""The result of `simulate`."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from qoelab.core.result import Result
from qoelab.physio._options import SimulationOptions


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Simulation(Result):
    """Simulated recordings.

    Attributes
    ----------
    trials : Path
        The table of trials, for `evaluate` and the other functions.
    table : DataFrame
        Its rows, with the true heart and breathing features.
    """

    trials: Path
    table: pd.DataFrame
    options: SimulationOptions
