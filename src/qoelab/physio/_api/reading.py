"""The function `read`."""

import os

from qoelab.physio._algorithms.signals import Recording
from qoelab.physio._options import Names, RecordingOptions
from qoelab.physio._readers.recording import RecordingSource, read_recording


def read(
    recording: RecordingSource,
    *,
    signals: Names | None = None,
    channels: Names | None = None,
    ecg: str | None = None,
    breathing: str | None = None,
    names: Names | None = None,
    rate: float | None = None,
    unit: str | None = None,
    source: str | None = None,
) -> Recording:
    """Read the EEG, ECG, breathing and markers of one recording.

    A channel is EEG only if its name, the file's header or `channels` says so.

    Parameters
    ----------
    recording : path, mne.io.Raw, DataFrame or ndarray
        An EDF, BDF, GDF, BrainVision, EEGLAB, FIF, EGI, CNT or XDF file; a table with a column for each channel, such
        as a headset exports; or a table of inter-beat intervals. An array has a row for each channel and needs
        `rate`; its rows are EEG unless `names`, `ecg` or `breathing` says otherwise.
    signals : list of str, optional
        Any of ``eeg``, ``ecg`` and ``breathing``; by default all that are present. ``"first"`` selects the first of
        those.
    channels : list of str, optional
        The EEG channels, or ``"paper"`` for the eight of Bègue et al.; by default all.
    ecg, breathing : str, optional
        The channel of that signal, if its name does not identify it.
    names : list of str, optional
        New names for the channels, in order, where the file has none or only numbers.
    rate : float, optional
        The sampling rate in Hz, for an array or a table that does not show it.
    unit : {"V", "mV", "uV", "nV"}, optional
        The unit of the file's EEG, in place of what it states.
    source : str, optional
        The name of the recording in messages; by default its path.

    Returns
    -------
    Recording
        The signals, with voltages in microvolts, and the markers.

    Examples
    --------
    >>> import numpy as np
    >>> from qoelab import physio
    >>> samples = np.random.default_rng(0).normal(0, 10, (2, 2500))
    >>> eeg = physio.read(samples, rate=250, names="EEG FP1-Ref,O2").signals["eeg"]
    >>> eeg.names, eeg.cut(onset=2, duration=4).shape
    (('Fp1', 'O2'), (2, 1000))
    """
    if not source:
        source = str(recording) if isinstance(recording, str | os.PathLike) else "the recording"
    options = RecordingOptions(ecg=ecg, breathing=breathing, names=names, rate=rate, unit=unit)
    return read_recording(recording, source, options, signals=signals, channels=channels)
