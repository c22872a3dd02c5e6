"""Voltage units, and the check of an EEG's unit against its amplitude."""

import math

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.core.validation import resolve_choice

MICROVOLTS_PER_UNIT = {"V": 1e6, "mV": 1e3, "uV": 1.0, "nV": 1e-3}

#: The usual range of the standard deviation of filtered EEG.
MIN_USUAL_STD_UV = 0.5
MAX_USUAL_STD_UV = 500.0

# Beyond these limits the unit is wrong: they are below an amplifier's noise, and above a movement artefact.
_MIN_POSSIBLE_STD_UV = 0.1
_MAX_POSSIBLE_STD_UV = 2000.0

_UNITS_BY_SPELLING = {unit.casefold(): unit for unit in MICROVOLTS_PER_UNIT} | {
    "volts": "V",
    "millivolts": "mV",
    "microvolts": "uV",
    "microvolt": "uV",
    "\N{GREEK SMALL LETTER MU}v": "uV",
}


def parse_voltage_unit(text: str) -> str | None:
    """Return the key of `MICROVOLTS_PER_UNIT` that `text` spells, or None if it is not a voltage unit."""
    return _UNITS_BY_SPELLING.get(text.strip().casefold())


def resolve_voltage_unit(unit: str) -> str:
    """Return the key of `MICROVOLTS_PER_UNIT` for the argument `unit`, or raise `InputError`."""
    return parse_voltage_unit(str(unit)) or resolve_choice(str(unit), MICROVOLTS_PER_UNIT, "unit")


def format_scaled_unit(unit: str, scale: float) -> str:
    """Format the unit that is `scale` times `unit`, as in ``mV`` for 1000 times ``uV``."""
    microvolts = MICROVOLTS_PER_UNIT.get(unit, math.nan) * scale
    matches = (name for name, size in MICROVOLTS_PER_UNIT.items() if math.isclose(size, microvolts))
    return next(matches, f"{scale:g} {unit}")


def compute_median_std(band_power: FloatArray) -> float:
    """Compute the standard deviation of the median window from the power by window, channel and band."""
    variances = band_power.sum(axis=2)
    finite_variances = variances[np.isfinite(variances)]
    return float(np.sqrt(np.median(finite_variances))) if finite_variances.size else math.nan


def compute_unit_correction(std_uv: float) -> float:
    """Compute the power of 1000 that maps an impossible `std_uv` into the usual range; 1 if `std_uv` is possible."""
    if not (std_uv < _MIN_POSSIBLE_STD_UV or std_uv > _MAX_POSSIBLE_STD_UV):
        return 1.0
    return float(1000.0 ** np.ceil(np.log10(MIN_USUAL_STD_UV / std_uv) / 3))
