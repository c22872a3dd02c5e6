"""What the name of a column suggests about its role."""

import re
from functools import lru_cache

from qoelab.core.tables.names import split_column_name
from qoelab.core.tables.roles import SUBJECT, Role

SCORE = Role(
    "score",
    (
        *("score", "vote", "rating", "opinion score", "opinion", "raw score", "quality rating", "quality score"),
        *("acr", "os"),
    ),
)
COUNT = Role("count", ("count", "counts", "n trials"))
IS_REFERENCE = Role("is_reference", ("is reference", "is ref", "hidden reference", "reference", "ref"))

#: The labels of a Boolean column, in which an empty cell is false.
TRUE_LABELS = frozenset({"1", "true", "yes", "y", "x"})
FLAG_LABELS = TRUE_LABELS | {"0", "false", "no", "n", ""}

#: A MUSHRA condition with one of these words is the hidden reference.
REFERENCE_WORDS = frozenset({"ref", "reference", "hiddenref", "hiddenreference", "original"})
#: So is a condition with one of these normalized names, if its median score is at least `MIN_REFERENCE_MEDIAN`.
AMBIGUOUS_REFERENCE_NAMES = frozenset({"gt", "groundtruth", "hr", "hidden", "orig"})
MIN_REFERENCE_MEDIAN = 90

_MEAN_NAMES = frozenset({"mos", "dmos"})
_STATISTIC_NAMES = _MEAN_NAMES | {
    *("mean", "avg", "average", "median", "sum", "total", "var", "variance", "count"),
    *("ci", "ci95", "mosci", "mosci95", "cimos", "95ci", "confidenceinterval"),
    *("sd", "std", "stdev", "mossd", "mosstd", "sdmos", "stdmos"),
    *("n", "votes", "nvotes", "numvotes", "nratings", "nsubjects"),
}
_INDEX_NAMES = frozenset({"id", "index", "group", "lab", "order", "repeat", "repetition", "isreference"})
_IDENTIFIER_WORDS = frozenset({"id", "index", "idx", "no", "nr", "number"})
_PRESENTATION_WORDS = frozenset(
    {
        *("repeat", "rep", "repetition", "trial", "order", "position", "session", "run", "block", "round", "day"),
        *("time", "timestamp", "date", "rt", "index", "id", "playlist", "assignment", "hit", "comment", "number"),
        *("no", "nr", "num", "reaction", "response", "rating", "start", "end", "presentation"),
    }
)
_PERSONAL_WORDS = frozenset(
    {
        *("age", "gender", "sex", "email", "timestamp", "responseid", "startdate", "starttime", "glasses", "english"),
        *("education", "expertise", "occupation", "nationality", "latitude", "longitude"),
    }
)
#: A name that consists of these words describes a response to a survey.
_RESPONSE_WORDS = frozenset({"status", "progress", "finished", "consent", "duration", "time", "in", "seconds", "total"})
#: A name that consists of these words describes a stimulus.
_SETTING_WORDS = frozenset(
    {
        *("width", "height", "resolution", "size", "fps", "frame", "frames", "framerate", "rate", "bit", "bitrate"),
        *("kbps", "mbps", "qp", "crf", "gop", "level", "duration", "length", "loss", "delay", "jitter", "snr"),
        *("stall", "stalls", "psnr", "ssim", "vmaf", "pesq", "asset", "id", "ms", "db", "video", "audio"),
        *("distortion", "degradation", "impairment", "compression", "noise", "packet", "type"),
    }
)
_SUBJECT_PATTERN = re.compile(rf"(s|p|u|o|obs|column|{'|'.join(SUBJECT.aliases)})0")
_MEDIA_FILE_NAME = re.compile(r".+\.(wav|flac|mp3|ogg|opus|m4a|mp4|mkv|webm|avi|mov|yuv|y4m|png|jpe?g|bmp|tiff?)", re.I)
_DIGITS = re.compile(r"\d+")
_DUPLICATE_SUFFIX = re.compile(r" \(column \d+\)$")


def get_heading(column: str) -> str:
    """Return the heading as typed, without the suffix that the reader adds to a repeated one."""
    return _DUPLICATE_SUFFIX.sub("", column) if column.endswith(")") else column


@lru_cache(maxsize=2**15)
def get_name_pattern(column: str) -> str:
    """Return the normalized heading with 0 for every number, so that ``user1`` and ``User 12`` are equal."""
    return _DIGITS.sub("0", "".join(split_column_name(get_heading(column))))


def is_subject_pattern(pattern: str) -> bool:
    """Return whether a result of `get_name_pattern` is that of numbered subjects."""
    return _SUBJECT_PATTERN.fullmatch(pattern) is not None


def is_media_file_name(column: str) -> bool:
    """Return whether `column` is the name of an audio, video or image file."""
    return _MEDIA_FILE_NAME.fullmatch(get_heading(column)) is not None


def is_mean_name(column: str) -> bool:
    """Return whether `column` is named after mean opinion scores."""
    return "".join(split_column_name(column)) in _MEAN_NAMES


def is_summary_name(column: str) -> bool:
    """Return whether `column` is named after a statistic of the votes or an index."""
    name = "".join(split_column_name(column))
    return name in _STATISTIC_NAMES or name in _INDEX_NAMES


def is_identifier_name(column: str) -> bool:
    """Return whether `column` is named like ``rating_id``."""
    return not _IDENTIFIER_WORDS.isdisjoint(split_column_name(column))


def is_presentation_name(column: str) -> bool:
    """Return whether `column` is named after the time or the order of a vote."""
    return _PRESENTATION_WORDS.issuperset(split_column_name(column))


def is_personal_name(column: str) -> bool:
    """Return whether `column` is named after an attribute of a subject."""
    words = split_column_name(column)
    return not _PERSONAL_WORDS.isdisjoint([*words, "".join(words)])


def is_row_attribute_name(column: str, *, rows_are_subjects: bool) -> bool:
    """Return whether `column` of a wide table is named after an attribute of what a row stands for."""
    words = split_column_name(column)
    return bool(words) and (_RESPONSE_WORDS if rows_are_subjects else _SETTING_WORDS).issuperset(words)
