"""The unit of a bit rate, at the end of a column's name or of a cell."""

import re

_RATE_UNIT = re.compile(r"(?<![a-z])(?P<prefix>[kmg]?)(?P<unit>bytes?|bits?|b)(?:ps|[/_ ]s|s)\W*$", re.IGNORECASE)
_PREFIX_FACTORS = {"": 1e-3, "k": 1.0, "m": 1e3, "g": 1e6}


def parse_rate_unit(text: str) -> float | None:
    """Return the factor that converts a unit such as ``Mbit/s`` or ``kB/s`` at the end of `text` to kb/s."""
    match = _RATE_UNIT.search(re.sub(r"(?<=[a-z]{2})(?=[KM][bB])", " ", text))
    if match is None:
        return None
    is_bytes = match["unit"].casefold().startswith("byte") or (match["unit"] == "B" and not match[0].isupper())
    return _PREFIX_FACTORS[match["prefix"].casefold()] * (8 if is_bytes else 1)
