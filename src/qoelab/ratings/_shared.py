"""The private names that the command line and other areas use."""

from qoelab.ratings._algorithms.controls import (
    compute_gold_tolerance,
    find_wrong_answers,
    screen_by_failures,
    screen_by_response_time,
)
from qoelab.ratings._api.subjects import read_screened_votes
from qoelab.ratings._options import VoteOptions
from qoelab.ratings._readers.formats import VOTE_FORMATS
from qoelab.ratings._readers.rows import open_vote_table
from qoelab.ratings._readers.votes import RatingData

__all__ = [
    "VOTE_FORMATS",
    "RatingData",
    "VoteOptions",
    "compute_gold_tolerance",
    "find_wrong_answers",
    "open_vote_table",
    "read_screened_votes",
    "screen_by_failures",
    "screen_by_response_time",
]
