"""Control a bitrate from a simulated viewer's EEG: lower it while quality is predicted high, and raise it while low.

Run it with ``python examples/steer_bitrate.py``. No person was recorded. The viewer is a simulated subject who is not
in the training set, and each segment replays one of that subject's trials with the rating that the bitrate would get.
"""

import tempfile

import numpy as np

from qoelab import physio

LADDER_KBPS = [400, 800, 1500, 2500, 4000, 6000]

#: The range of the viewer's ratings at each bitrate. The controller does not see it.
RATING_RANGES = [(1, 3), (1, 3), (4, 6), (4, 6), (7, 9), (7, 9)]

SEGMENT_DURATION_S = 12
SEGMENT_COUNT = 12
SAMPLING_RATE_HZ = 128


def simulate_viewer():
    """Simulate a study. Return a model of all but the last subject, and that subject's trials and EEG."""
    with tempfile.TemporaryDirectory() as directory:
        study = physio.simulate(
            directory, subjects=7, clips=18, seconds=SEGMENT_DURATION_S, rate=SAMPLING_RATE_HZ, size=0.8
        )
        trials = study.table.assign(file=f"{directory}/" + study.table["file"])
        is_viewer = trials["subject"] == trials["subject"].iloc[-1]
        model = physio.fit(trials[~is_viewer], target="quality", shuffles=0).model
        eeg = physio.read(trials["file"].iloc[-1]).signals["eeg"]
    return model, trials[is_viewer], eeg


def run_session():
    """Play the segments, starting at the highest bitrate, and return the bitrate of each."""
    model, viewer_trials, eeg = simulate_viewer()
    stream = physio.Stream(model, SAMPLING_RATE_HZ)
    rng = np.random.default_rng(0)
    top_rung = len(LADDER_KBPS) - 1
    rung = top_rung
    bitrates_kbps = []
    for _ in range(SEGMENT_COUNT):
        matching_trials = viewer_trials[viewer_trials["quality"].between(*RATING_RANGES[rung])]
        segment = eeg.cut(rng.choice(matching_trials["onset"]), SEGMENT_DURATION_S)
        prediction = stream.push(segment)[-1]
        bitrates_kbps.append(LADDER_KBPS[rung])
        print(f"{prediction['time_s']:5.0f} s  {LADDER_KBPS[rung]:5} kb/s  predicted quality {prediction['predicted']}")
        if prediction["p_low"] > 0.5:
            rung = min(rung + 1, top_rung)
        elif prediction["p_high"] > 0.5:
            rung = max(rung - 1, 0)
    return bitrates_kbps


if __name__ == "__main__":
    steady_bitrates_kbps = run_session()[SEGMENT_COUNT // 3 :]
    print(f"The bitrate converges to about {np.median(steady_bitrates_kbps):.0f} kb/s.")
