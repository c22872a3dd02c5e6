"""The wordings of common answer scales, such as "Bad" to "Excellent", and their order."""

import itertools
import re
from collections.abc import Collection

from qoelab.core.identifiers import normalize_label

#: The middle category of the comparison scale, which ITU-T P.800 and P.910 number from -3 to 3.
COMPARISON_MIDPOINT = "about the same"

_DEGREES = ("not at all", "slightly", "moderately", "very", "extremely")
_UNIPOLAR_QUALITIES = ("", "satisfied", "important", "likely", "useful", "annoying")

#: Each scale from low to high. The first one that contains a set of words applies.
_SCALES: tuple[tuple[str, ...], ...] = (
    ("bad", "poor", "fair", "good", "excellent"),
    ("poor", "fair", "good", "very good", "excellent"),
    *(
        (f"very {low}", low, middle, "good", "very good")
        for low, middle in itertools.product(("poor", "bad"), ("fair", "average", "neutral"))
    ),
    ("very poor", "poor", "fair", "good", "very good", "excellent"),
    ("very annoying", "annoying", "slightly annoying", "perceptible but not annoying", "imperceptible"),
    ("much worse", "worse", "slightly worse", COMPARISON_MIDPOINT, "slightly better", "better", "much better"),
    *(
        ("never", rarely, sometimes, often, always)
        for rarely, sometimes, often in itertools.product(
            ("rarely", "seldom"), ("sometimes", "occasionally"), ("often", "frequently")
        )
        for always in ("always", f"very {often}")
    ),
    *(tuple(f"{degree} {quality}".strip() for degree in _DEGREES) for quality in _UNIPOLAR_QUALITIES),
    ("none", "slight", "moderate", "severe"),
    ("very low", "low", "medium", "high", "very high"),
    ("no", "yes"),
    ("false", "true"),
)

_BIPOLAR_WORDING = re.compile(
    r"(?P<degree>slightly|somewhat|moderately|rather|very|strongly|extremely|completely|totally)? ?"
    r"(?P<negation>dis|un)?"
    r"(?P<quality>agree|satisfied|likely|favou?rabl[ey]|important|useful|comfortable|pleasant|acceptable)"
)
_NEUTRAL_WORDING = re.compile(r"neutral|undecided|neither .*")
_STRENGTH_BY_DEGREE = {"slightly": 1, "somewhat": 2, "moderately": 2, "rather": 2, None: 3, "very": 4, "strongly": 4}
_MAX_STRENGTH = 5
#: A number before the wording, as in "5 - Excellent", a remark in parentheses, or a comma.
_DECORATION = re.compile(r"^-?\d+\s*[-=:.]\s+(?=\D)|\(.*?\)|,")
#: The default answer codes of LimeSurvey.
_ANSWER_CODE = re.compile(r"ao(\d\d)")


def normalize_wording(label: str) -> str:
    """Return a key for an answer that ignores letter case, numbering and remarks in parentheses."""
    key = normalize_label(label)
    return " ".join(_DECORATION.sub(" ", key).split()) or key


def find_scale_wordings(keys: Collection[str]) -> list[str] | None:
    """Find the whole scale, from low to high, that the normalized wordings `keys` belong to."""
    for scale in _SCALES:
        if set(keys) <= set(scale):
            return list(scale)
    codes = [_ANSWER_CODE.fullmatch(key) for key in keys]
    if all(codes):
        numbers = [int(code[1]) for code in codes if code]
        return [f"ao{number:02}" for number in range(min(1, *numbers), max(numbers) + 1)]
    return _sort_bipolar_wordings(keys)


def _sort_bipolar_wordings(keys: Collection[str]) -> list[str] | None:
    """Sort wordings such as "strongly disagree", if they concern one quality and differ in strength."""
    ranks = {}
    qualities = set()
    for key in keys:
        if _NEUTRAL_WORDING.fullmatch(key):
            ranks[key] = 0
        elif match := _BIPOLAR_WORDING.fullmatch(key):
            strength = _STRENGTH_BY_DEGREE.get(match["degree"], _MAX_STRENGTH)
            ranks[key] = -strength if match["negation"] else strength
            qualities.add(match["quality"])
    if len(qualities) != 1 or len(set(ranks.values())) != len(keys):
        return None
    return sorted(ranks, key=ranks.__getitem__)
