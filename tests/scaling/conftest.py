import numpy as np
import pytest

from qoelab import scaling


@pytest.fixture(scope="session")
def conjoint_trials():
    return scaling.simulate(repeats=3, sigma=0.4).trials


@pytest.fixture
def simulate_responses():
    """Fill in a design with the responses of observers whose scale at level k is ``scales[subject - 1, k - 1]``."""

    def simulate(design, scales, rng):
        values = {column: scales[design["subject"] - 1, design[column] - 1] for column in design.columns[3:-1]}
        noise = rng.normal(size=len(design))
        if "a" in values:
            return design.assign(a_chosen=(values["a"] - values["b"] > noise).astype(int))
        *_, second_start, second_end = values.values()
        length_difference = np.abs(second_end - second_start) - np.abs(values["s2"] - values["s1"])
        return design.assign(resp=(length_difference > noise).astype(int))

    return simulate
