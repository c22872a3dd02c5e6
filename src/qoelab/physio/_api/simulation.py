"""The function `simulate`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from qoelab.core.errors import InputError
from qoelab.core.execution.progress import track_progress
from qoelab.core.io.files import FilePath, create_directory, write_atomically
from qoelab.core.messages import Option
from qoelab.core.result import Provenance
from qoelab.core.tables.write import write_table
from qoelab.core.validation import (
    check_extra_installed,
    check_integer_range,
    check_number_range,
    check_seed,
    resolve_choice,
)
from qoelab.physio._algorithms.electrodes import PAPER_ELECTRODES
from qoelab.physio._algorithms.features.spectra import BANDS_HZ
from qoelab.physio._algorithms.signals import MAX_SAMPLE_COUNT
from qoelab.physio._algorithms.simulation import BASELINE_S, SimulatedTrial, simulate_ratings, simulate_subject
from qoelab.physio._options import EFFECTS, Effect, SimulationOptions
from qoelab.physio._readers.channels import select_channels
from qoelab.physio._results.simulation import Simulation

_TRIALS_FILE_NAME = "simulated_trials.csv"
_CHANNEL_TYPES = dict.fromkeys(PAPER_ELECTRODES, "eeg") | {"ECG": "ecg", "Breathing": "resp"}

_BYTES_PER_SAMPLE = 4
_MAX_TOTAL_GIB = 32


def simulate(
    folder: FilePath,
    *,
    subjects: int = SimulationOptions.subjects,
    clips: int = SimulationOptions.clips,
    seconds: int = SimulationOptions.seconds,
    rate: int = SimulationOptions.rate,
    effect: Effect = SimulationOptions.effect,
    band: str = SimulationOptions.band,
    electrode: str = SimulationOptions.electrode,
    size: float = SimulationOptions.size,
    seed: int = SimulationOptions.seed,
) -> Simulation:
    """Write a simulated recording of EEG, ECG and breathing for each subject, and the table of trials.

    Each trial follows a baseline of 10 s, and has two nine-point ratings: ``quality`` has the effect, and ``interest``
    has none. The default size is that of the study of Bègue et al.

    Parameters
    ----------
    folder : path
        The output directory.
    subjects, clips : int, default 20 and 27
        The number of subjects, and of trials for each.
    seconds : int, default 60
        The duration of a trial.
    rate : int, default 250
        The sampling rate in Hz.
    effect : {"level", "order", "heart", "breathing", "none"}, default "level"
        ``level`` raises the entropy of one band at one electrode by `size` nats from each class to the next.
        ``order`` gives every class the same burst there, early, midway or late, so that the mean of a trial is
        uninformative. ``heart`` and ``breathing`` raise the logarithm of that rate by a quarter of `size`.
    band, electrode : str, default "beta" and "O1"
        Where the effects ``level`` and ``order`` appear.
    size : float, default 0.4
        The size of the effect.
    seed : int, default 0
        The random seed.

    Returns
    -------
    Simulation
        The path of the table of trials, and its rows.

    Examples
    --------
    >>> from qoelab import physio
    >>> study = physio.simulate("study", subjects=2, clips=3, seconds=6, rate=100)
    >>> study.trials.name, len(study.table)
    ('simulated_trials.csv', 6)
    """
    check_extra_installed("physio", "mne", "Writing recordings")
    options = _resolve_options(
        SimulationOptions(
            subjects=subjects,
            clips=clips,
            seconds=seconds,
            rate=rate,
            effect=effect,
            band=band,
            electrode=electrode,
            size=size,
            seed=seed,
        )
    )
    output_directory = create_directory(folder)
    table = _write_subjects(output_directory, options)
    trials_path = output_directory / _TRIALS_FILE_NAME
    write_table(table, trials_path)
    origin = Provenance.from_call(
        "physio.simulate", str(folder), (), subjects=subjects, clips=clips, effect=options.effect, seed=seed
    )
    return Simulation(trials=trials_path, table=table, options=options, origin=origin)


def _resolve_options(options: SimulationOptions) -> SimulationOptions:
    """Validate `options`, and return them with canonical names."""
    check_integer_range(options.subjects, "subjects", 1, 1000)
    check_integer_range(options.clips, "clips", 1, 1000)
    check_integer_range(options.seconds, "seconds", 3, 3600)
    check_integer_range(options.rate, "rate", 100, 5000)
    check_number_range(options.size, "size", 0, 2)
    check_seed(options.seed)
    sample_count = len(_CHANNEL_TYPES) * options.clips * (BASELINE_S + options.seconds) * options.rate
    total_gib = _BYTES_PER_SAMPLE * options.subjects * sample_count / 2**30
    if sample_count > MAX_SAMPLE_COUNT or total_gib > _MAX_TOTAL_GIB:
        raise InputError(
            t"That would write {sample_count:,} samples a recording and {total_gib:,.0f} GiB in all; the limits are "
            t"{MAX_SAMPLE_COUNT:,} and {_MAX_TOTAL_GIB}. Reduce {Option('subjects')}, {Option('clips')}, "
            t"{Option('seconds')} or {Option('rate')}."
        )
    (electrode_index,) = select_channels([options.electrode], PAPER_ELECTRODES, "The simulated cap", "electrode")
    return replace(
        options,
        effect=resolve_choice(options.effect, EFFECTS, "effect"),
        band=resolve_choice(options.band, BANDS_HZ, "band"),
        electrode=PAPER_ELECTRODES[electrode_index],
    )


def _write_subjects(output_directory: Path, options: SimulationOptions) -> pd.DataFrame:
    """Simulate and write the recording of each subject, and return the table of trials."""
    rng = np.random.default_rng(options.seed)
    quality, interest = simulate_ratings(options.subjects, options.clips, rng)
    subject_rngs = track_progress(rng.spawn(options.subjects), options.subjects, "Simulating")
    rows = []
    for subject_index, subject_rng in enumerate(subject_rngs):
        file_name = f"simulated_s{subject_index + 1:02}_raw.fif"
        trials = simulate_subject(quality[subject_index], options, subject_rng)
        _write_recording(output_directory / file_name, trials, options.rate)
        rows += [
            {
                "file": file_name,
                "subject": f"simulated_{subject_index + 1:02}",
                "stimulus": f"clip{clip_index + 1:02}",
                "onset": clip_index * (BASELINE_S + options.seconds) + BASELINE_S,
                "duration": options.seconds,
                "quality": quality[subject_index, clip_index],
                "interest": interest[subject_index, clip_index],
                "true_hr_bpm": trial.hr_bpm,
                "true_breaths_per_min": trial.breaths_per_min,
                "true_breath_depth": trial.breath_depth,
            }
            for clip_index, trial in enumerate(trials)
        ]
        del trials  # released before the next subject is simulated
    return pd.DataFrame(rows)


def _write_recording(path: Path, trials: Sequence[SimulatedTrial], rate: int) -> None:
    import mne

    info = mne.create_info(list(_CHANNEL_TYPES), rate, list(_CHANNEL_TYPES.values()))
    info["description"] = "Simulated by qoelab; no person was recorded."
    raw = mne.io.RawArray(np.hstack([trial.samples for trial in trials]), info, verbose="error")
    with write_atomically(path) as temporary_path:
        fif_path = temporary_path.with_suffix(".fif")  # MNE requires this extension
        try:
            raw.save(fif_path, verbose="error")
            fif_path.replace(temporary_path)
        finally:
            fif_path.unlink(missing_ok=True)
