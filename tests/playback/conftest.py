import pandas as pd
import pytest

from qoelab import playback


@pytest.fixture(scope="session")
def read_sessions():
    """Returns the features of a log, indexed and sorted by session."""

    def read_features(log, **options):
        return playback.features(log, **options).sessions.set_index("session").sort_index()

    return read_features


@pytest.fixture(scope="session")
def variable_trace():
    """A bandwidth trace on which the default ladder switches and stalls."""
    return pd.DataFrame({"end_s": [20, 45, 70, 100], "rate_bps": [3e6, 1e5, 2e6, 2e5]})
