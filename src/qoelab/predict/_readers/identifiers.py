"""Detection of columns that identify a row, a person or a device."""

import re

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.core.identifiers import normalize_name, split_name
from qoelab.core.tables.roles import STIMULUS, SUBJECT, find_columns_by_role
from qoelab.core.tables.table import Table

_EMAIL_ADDRESS = re.compile(r"[\w.+-]\s?(?:@|\[at\]|\(at\))\s?[^\W\d][\w-]*(?:\.[\w-]+)*\.[^\W\d_]{2,}", re.IGNORECASE)
_IPV4_ADDRESS = re.compile(r"(?:\d{1,3}\.){3}\d{1,3}(?:[:/]\d+)?")
_HOME_DIRECTORY = re.compile(r"(?:^|:)[\\/](?:Users|home)[\\/][^\\/]+[\\/]")
_PERSONAL_CODE = re.compile(
    r"""
    (?:[0-9a-fA-F]{0,4}:){3,7}[0-9a-fA-F]{0,4}    # IPv6 or MAC address
    | (?:[0-9a-fA-F]{2}-){5}[0-9a-fA-F]{2}        # MAC address with hyphens
    | (?:\+|\(?0)\d[\d ()./-]{7,17}\d             # telephone number
    | \(?\d{3}\)?[ .-]\d{3}[ .-]\d{4}             # North American telephone number
    | A(?=.*\d)[0-9A-Z]{11,20}                    # Mechanical Turk worker
    | [0-9a-f]{24}                                # Prolific participant
    | @[A-Za-z][\w.]{2,}                          # handle in a social network
    | \w+(?:['\u2019]s[ -]|s-)(?:iPhone|iPad|MacBook|Galaxy|Laptop|PC)\b.*  # default name of a device
    """,
    re.VERBOSE,
)
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4}")
_OPAQUE_CODE = re.compile(r"\{?[0-9a-f]{8}(?:-?[0-9a-f]{4}){2,}[0-9a-f-]*\}?|https?://\S+", re.IGNORECASE)
_PERSONAL_NAME = re.compile(
    r"""
    \w*(?:email|emailaddress|ipaddress|ipaddr|macaddress|phonenumber|mobilenumber|msisdn|imei|imsi)
    | (?:your|full|first|last|given|family|sur|fore|nick|user|real)name
    | (?:student|matriculation|employee|customer|account|passport|subscriber)(?:id|no|nr|number)
    | vorname|nachname|pr[eé]nom|apellidos?|cognome
    | mail|login|initials|ip|(?:client|user|home|postal|street)(?:ip|address)
    """,
    re.VERBOSE,
)
#: Under these names, text is a person's name or pseudonym. A number is not, as in a count of persons.
_PERSON_WORDS = frozenset(
    {"who", "person", "author", "owner", "teilnehmer", "proband", "versuchsperson", "nom", "nombre", "nome", "naam"}
)
#: Two or three capitalized words, as in "Given Family" or "Family, Given".
_FULL_NAME = re.compile(r"[^\W\d_a-z][^\W\d_A-Z]+(?:(?:,? |-)[^\W\d_a-z](?:[^\W\d_A-Z]+|\.)){1,2}")
_VERSION_WORDS = frozenset({"version", "ver", "build", "firmware", "release"})

_MAX_SCANNED_LABEL_COUNT = 2000
_MAX_SCANNED_LABEL_LENGTH = 500
#: A text column is an identifier if it has more levels than this, or fewer than three rows a level.
_MAX_CATEGORY_LEVEL_COUNT = 200
_MIN_ROWS_PER_LEVEL = 3
_MIN_ALIAS_SUBJECT_COUNT = 5
_MIN_FULL_NAME_COUNT = 5
_MIN_FULL_NAME_FRACTION = 0.8
#: The levels of a factor share words, as "Wired Headset" and "Wireless Headset" do. Names rarely do.
_MIN_DISTINCT_WORD_FRACTION = 0.8
_MIN_COUNTER_ROW_COUNT = 11
#: A row counter may skip the rows that were deleted.
_MIN_UNIT_STEP_FRACTION = 0.8
#: Whole numbers with at least this many digits, all of one length, are account numbers or timestamps.
_MIN_SERIAL_DIGIT_COUNT = 9


def is_personal_column(table: Table, column: str) -> bool:
    """Test whether `column` holds names, addresses or account codes, which no model file or report may contain."""
    if _PERSONAL_NAME.fullmatch(normalize_name(column)):
        return True
    if table.get_column_kind(column) != "text":
        return False
    if normalize_name(column) in _PERSON_WORDS:
        return True
    labels = _sample_labels(table, column)
    if any(_EMAIL_ADDRESS.search(label) for label in labels) or _has_several_home_directories(labels):
        return True
    patterns = [_PERSONAL_CODE] if is_version_name(column) else [_PERSONAL_CODE, _IPV4_ADDRESS]
    candidates = [label for label in labels if not _DATE.match(label)]
    match_count = sum(any(pattern.fullmatch(label) for pattern in patterns) for label in candidates)
    return match_count > len(labels) / 2


def is_version_name(column: str) -> bool:
    """Test whether `column` is named like a version number, in which ``1.10`` differs from ``1.1``."""
    return bool(_VERSION_WORDS & set(split_name(column)))


def find_stimulus_label_column(table: Table) -> str | None:
    """Find the column that labels rows in a report: the first stimulus column, unless it holds personal data."""
    columns = find_columns_by_role(table, STIMULUS)
    return columns[0] if columns and not is_personal_column(table, columns[0]) else None


def is_text_identifier(table: Table, column: str) -> bool:
    """Test whether a text column holds dates, opaque codes, names, nearly unique labels or an alias of each subject."""
    codes, levels = table.factorize_column(column)
    max_level_count = min(_MAX_CATEGORY_LEVEL_COUNT, max(3, np.count_nonzero(codes >= 0) / _MIN_ROWS_PER_LEVEL))
    if len(levels) > max_level_count:
        return True
    if all(_DATE.match(level) or _OPAQUE_CODE.fullmatch(level) for level in levels) or _are_full_names(levels):
        return True
    return any(_is_relabelling(table, column, subject) for subject in find_columns_by_role(table, SUBJECT))


def is_numeric_identifier(values: FloatArray) -> bool:
    """Test whether `values` are row numbers, in any order, or serial numbers."""
    if len(values) < _MIN_COUNTER_ROW_COUNT:
        return False
    steps = np.diff(np.sort(values))
    if (steps >= 1).all() and np.mean(steps == 1) > _MIN_UNIT_STEP_FRACTION:
        return True
    values = values[~np.isnan(values)]
    if (values % 1 != 0).any() or values.min() < 10 ** (_MIN_SERIAL_DIGIT_COUNT - 1):
        return False
    has_one_length = np.ptp(np.floor(np.log10(values))) == 0
    is_round = (values % 1000 == 0).all()
    return bool(has_one_length and not is_round)


def _sample_labels(table: Table, column: str) -> list[str]:
    labels = table.read_text(column).dropna().drop_duplicates()
    step = len(labels) // _MAX_SCANNED_LABEL_COUNT + 1
    return [label[:_MAX_SCANNED_LABEL_LENGTH] for label in labels.iloc[::step].tolist()]


def _has_several_home_directories(labels: list[str]) -> bool:
    return len({match[0] for match in map(_HOME_DIRECTORY.search, labels) if match}) > 1


def _are_full_names(levels: list[str]) -> bool:
    if len(levels) < _MIN_FULL_NAME_COUNT:
        return False
    names = [level for level in levels if _FULL_NAME.fullmatch(level)]
    words = " ".join(names).split()
    are_mostly_names = len(names) >= _MIN_FULL_NAME_FRACTION * len(levels)
    return are_mostly_names and len(set(words)) >= _MIN_DISTINCT_WORD_FRACTION * len(words)


def _is_relabelling(table: Table, column: str, subject_column: str) -> bool:
    codes, levels = table.factorize_column(column)
    subject_codes, subjects = table.factorize_column(subject_column)
    # Both columns are coded in order of first use, so a one-to-one relation gives equal codes.
    return len(levels) == len(subjects) >= _MIN_ALIAS_SUBJECT_COUNT and np.array_equal(codes, subject_codes)
