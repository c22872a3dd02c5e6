from dataclasses import replace

import numpy as np
import pytest

from qoelab import open_table, physio


@pytest.fixture(scope="session")
def simulation(tmp_path_factory):
    return physio.simulate(tmp_path_factory.mktemp("eeg"), subjects=10, clips=15, seconds=15, rate=128, size=0.5)


@pytest.fixture(scope="session")
def trial_frame(simulation):
    """The table of the simulated trials, with absolute paths."""
    return simulation.table.assign(file=f"{simulation.trials.parent}/" + simulation.table["file"])


@pytest.fixture(scope="session")
def eeg_features(simulation):
    return physio.features(simulation.trials, signals="eeg", causal=True)


@pytest.fixture(scope="session")
def quick_options():
    """Options that evaluate the simulated effect on the CPU in this process, without shuffled labels."""
    return {"target": "quality", "shuffles": 0, "jobs": 1, "device": "cpu"}


@pytest.fixture(scope="session")
def generate_noise():
    def generate_samples(channel_count=2, duration_s=12, rate=250, seed=0):
        """Generate white noise of 20 uV by channel and sample."""
        return 20 * np.random.default_rng(seed).normal(size=(channel_count, duration_s * rate))

    return generate_samples


@pytest.fixture(scope="session")
def generate_ecg():
    def generate_samples(beat_times, duration_s, rate, t_height=0.25, t_width_s=0.04, t_delay_s=0.3):
        """Generate an ECG in millivolts whose R peaks have the height 1."""
        offsets = np.arange(duration_s * rate)[:, None] / rate - beat_times
        waves = [(0.12, -0.16, 0.025), (1, 0, 0.01), (-0.15, 0.03, 0.01), (t_height, t_delay_s, t_width_s)]
        ecg = sum(height * np.exp(-0.5 * ((offsets - delay) / width) ** 2) for height, delay, width in waves)
        return ecg.sum(axis=1) + np.random.default_rng(0).normal(0, 0.02, len(offsets))

    return generate_samples


@pytest.fixture(scope="session")
def select_values():
    def select(features, feature="de", **filters):
        """Select the values of the rows of `features.table` that equal all `filters`."""
        table = features.table
        for column, value in {"feature": feature, **filters}.items():
            table = table[table[column] == value]
        return table["value"].to_numpy()

    return select


@pytest.fixture(scope="session")
def add_columns():
    def assign_columns(features, **columns):
        """Return `features` with further columns in the table of trials."""
        table = open_table(features.trial_table.table.to_frame().assign(**columns))
        return replace(features, trial_table=replace(features.trial_table, table=table))

    return assign_columns
