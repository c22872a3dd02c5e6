"""Electrode names of the 10-20 system and its extensions, in the spellings that recording software uses."""

import re
from collections.abc import Sequence

from qoelab.core.identifiers import normalize_name

#: The electrodes of Bègue, Labiod and Mellouk (2023).
PAPER_ELECTRODES = ("Fp1", "Fp2", "T3", "T4", "P3", "P4", "O1", "O2")

#: Left and right electrodes, in order of preference for the frontal alpha asymmetry.
_FRONTAL_PAIRS = (("F3", "F4"), ("F7", "F8"), ("AF3", "AF4"), ("AF7", "AF8"), ("Fp1", "Fp2"))

# Nets of other sizes number their electrodes differently.
_HYDROCEL_ELECTRODE_COUNTS = (256, 257)
_HYDROCEL_NUMBERS = ("E37", "E18", "E69", "E202", "E87", "E153", "E116", "E150")
_HYDROCEL_POSITIONS = dict(zip(_HYDROCEL_NUMBERS, PAPER_ELECTRODES, strict=True))

#: The four electrodes that the 10-10 system renamed.
_CURRENT_KEYS = {"t3": "t7", "t4": "t8", "t5": "p7", "t6": "p8"}

_ROWS_BY_REGION = {
    "frontal": ("Fp", "AF", "F"),
    "central": ("FC", "C", "CP"),
    "temporal": ("FT", "T", "TP"),
    "parietal": ("P",),
    "occipital": ("PO", "O", "I"),
}
_REGIONS_BY_ROW = {row.lower(): region for region, rows in _ROWS_BY_REGION.items() for row in rows}
_ROW_SPELLINGS = {row.lower(): row for rows in _ROWS_BY_REGION.values() for row in rows}

_POSITION = re.compile(rf"(?P<row>{'|'.join(_ROW_SPELLINGS)})(?P<column>z|10|[1-9])", re.IGNORECASE)
_LABEL = re.compile(
    r"(?:(?:eeg|raw)[ ._:-]+(?=[a-z]))?"  # a type prefix
    r"(?P<electrode>.+?)"
    r"(?: ?[-:] ?(?:ref|le|re|avg?|ar|car|[am][12]|cpz))?",  # a common reference
    re.IGNORECASE,
)


def simplify_channel_name(name: str) -> str:
    """Remove a type prefix and a common reference: ``EEG FP1-Ref.`` gives ``Fp1``, and ``Fp1-F7`` is unchanged."""
    label = _LABEL.fullmatch(name.strip().rstrip(". "))
    electrode = label["electrode"] if label else name
    position = _POSITION.fullmatch(electrode.replace(" ", ""))
    if position is None:
        return electrode
    return _ROW_SPELLINGS[position["row"].lower()] + position["column"].lower()


def simplify_channel_names(names: Sequence[str]) -> list[str]:
    """Simplify all `names` of a recording, and name `PAPER_ELECTRODES` on a HydroCel net of 256 electrodes."""
    simple_names = [simplify_channel_name(name) for name in names]
    numbered_count = sum(bool(re.fullmatch(r"E\d+", name)) for name in simple_names)
    if numbered_count not in _HYDROCEL_ELECTRODE_COUNTS:
        return simple_names
    return [_HYDROCEL_POSITIONS.get(name, name) for name in simple_names]


def normalize_channel_name(name: str) -> str:
    """Return a key that is equal for all spellings of one electrode."""
    key = normalize_name(simplify_channel_name(name))
    return _CURRENT_KEYS.get(key, key)


def get_scalp_region(name: str) -> str | None:
    """Return the scalp region of a standard electrode position, or None for any other name."""
    position = _POSITION.fullmatch(normalize_channel_name(name))
    return _REGIONS_BY_ROW[position["row"]] if position else None


def is_bipolar_lead(name: str) -> bool:
    """Return whether `name` joins two standard positions, as ``Fp1-F7`` does."""
    first, _, second = simplify_channel_name(name).partition("-")
    return bool(second and get_scalp_region(first) and get_scalp_region(second))


def find_frontal_pair(names: Sequence[str]) -> tuple[int, int] | None:
    """Find the indices in `names` of the left and the right electrode for the frontal alpha asymmetry."""
    keys = [normalize_channel_name(name) for name in names]
    for pair in _FRONTAL_PAIRS:
        left_key, right_key = map(normalize_channel_name, pair)
        if left_key in keys and right_key in keys:
            return keys.index(left_key), keys.index(right_key)
    return None
