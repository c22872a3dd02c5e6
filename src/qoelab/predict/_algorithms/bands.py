"""Satisfaction bands on a rating scale."""

from collections.abc import Mapping

import numpy as np

from qoelab.core.errors import InputError
from qoelab.core.formatting import format_number
from qoelab.core.messages import Option
from qoelab.core.tables.scales import OVERSHOOT, format_scale
from qoelab.core.validation import check_type
from qoelab.predict._options import Bands

#: The customary lower limits of the bands of ITU-T G.107.
G107_BANDS = {
    "very satisfied": 4.34,
    "satisfied": 4.03,
    "some dissatisfied": 3.60,
    "many dissatisfied": 3.10,
    "nearly all dissatisfied": 2.58,
}


def resolve_bands(scale: tuple[float, float], bands: Bands | None) -> dict[str, float]:
    """Sort `bands` from best to worst. The default is `G107_BANDS` on a five-point scale, and no bands otherwise."""
    low, high = scale
    if bands is None:
        tolerance = OVERSHOOT * (5 - 1)
        is_five_point = 1 - tolerance <= low <= 1 and 5 <= high <= 5 + tolerance
        return dict(G107_BANDS) if is_five_point else {}
    check_type(bands, Mapping, "bands", "a dict such as {'good': 70}")
    for name, limit in bands.items():
        if not low <= limit <= high:
            raise InputError(
                t"{Option('bands')}: {name!r} starts at {limit:g}, which is not on the scale {format_scale(scale)}."
            )
    if len(set(bands.values())) < len(bands):
        raise InputError(t"{Option('bands')}: two bands start at the same value. Give each its own lower limit.")
    return {name: float(bands[name]) for name in sorted(bands, key=bands.__getitem__, reverse=True)}


def find_band(value: float, bands: Bands) -> str:
    """Find the name of the band that contains `value`; empty if there are no bands or `value` is NaN."""
    if not bands or np.isnan(value):
        return ""
    for name, limit in bands.items():
        if value >= limit:
            return name
    return f"below {format_number(min(bands.values()))}"
