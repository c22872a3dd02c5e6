"""Resolving the roles of columns."""

import pandas as pd
import pytest

from qoelab import InputError, open_table
from qoelab.core.tables.roles import SUBJECT, Role, is_numeric_column, resolve_role_column, resolve_role_columns

SCORE = Role("score", ("score", "rating", "vote"), check=is_numeric_column)
BITRATE = Role("bitrate", ("bitrate", "rating"), ignored_words=frozenset({"kbps"}))
TABLE = open_table(
    pd.DataFrame({"User ID": ["a", "b"], "Score": ["x", "y"], "vote": [1, 2], "rating": [3, 4], "bitrateKbps": [5, 6]})
)


def test_likeliest_alias_with_fitting_values_wins():
    assert resolve_role_column(TABLE, SCORE) == "rating"
    assert resolve_role_column(TABLE, SUBJECT) == "User ID"
    assert resolve_role_column(TABLE, BITRATE) == "bitrateKbps"


def test_option_names_or_disables_the_column():
    assert resolve_role_column(TABLE, SCORE, "VOTE") == "vote"
    assert resolve_role_column(TABLE, SCORE, "None") is None


@pytest.mark.parametrize("options", [{"unique": True}, {"required": True, "exclude": ["vote", "rating"]}])
def test_ambiguous_or_absent_role_names_its_parameter(options):
    with pytest.raises(InputError) as caught:
        resolve_role_column(TABLE, SCORE, **options)
    assert caught.value.parameters == {"score": None}


def test_explicit_column_is_not_inferred_for_another_role():
    assert resolve_role_columns(TABLE, (SCORE, BITRATE), {"bitrate": "rating"}) == {
        "bitrate": "rating",
        "score": "vote",
    }
