"""Reads the fitted built-in model from ``formula.json``."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from qoelab.playback._algorithms.formula import Coefficients


@dataclass(frozen=True)
class FittedFormula:
    """The output of ``scripts/fit_playback_formula.py``."""

    coefficients: Coefficients
    ranges: dict[str, tuple[float, float]]  #: of the features in the training data


@cache
def read_fitted_formula() -> FittedFormula:
    """Read the file that ships with the package."""
    document = json.loads((Path(__file__).parents[1] / "formula.json").read_bytes())
    ranges = {name: (low, high) for name, (low, high) in document["ranges"].items()}
    return FittedFormula(Coefficients(**document["coefficients"]), ranges)
