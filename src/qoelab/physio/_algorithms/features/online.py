"""The model inputs of a signal that arrives in chunks."""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.core.errors import InputError
from qoelab.core.messages import Option
from qoelab.physio._algorithms.features.config import FeatureConfig, WindowSpectra
from qoelab.physio._algorithms.features.extraction import compute_peripheral_features
from qoelab.physio._algorithms.features.filters import CausalFilter
from qoelab.physio._algorithms.features.spectra import LOW_CUTOFF_HZ
from qoelab.physio._algorithms.units import MICROVOLTS_PER_UNIT, compute_median_std, compute_unit_correction


class OnlineFeatureExtractor:
    """Builds the inputs for the last `history_s` seconds after every half window, in bounded memory.

    The rows of a chunk are the electrodes of `config`, followed by its peripheral signals. If `unit` is None, the EEG
    must have a possible amplitude in microvolts.
    """

    def __init__(
        self,
        config: FeatureConfig,
        measures: Sequence[str],
        history_s: float,
        rate: float,
        unit: str | None,
        source: str,
    ) -> None:
        self._config = config
        self._measures = measures
        self._rate = rate
        self._source = source
        self._microvolts_per_unit = MICROVOLTS_PER_UNIT[unit or "uV"]
        self._is_unit_confirmed = unit is not None
        self._electrode_count = len(config.channels)
        self._windows = config.create_windows(rate, source)
        self._filter = CausalFilter(len(config.channels), LOW_CUTOFF_HZ, config.high, rate) if config.channels else None

        self._baseline_length = round(config.baseline * rate) if config.channels else 0
        self._baseline_power: FloatArray | None = None
        self._history_length = max(round(history_s * rate), self._windows.size)
        history_window_count = len(self._windows.compute_starts(self._history_length))
        self._recent_powers: deque[FloatArray] = deque(maxlen=history_window_count)

        self._unprocessed_chunks: list[FloatArray] = []
        # The filtered EEG and the raw peripheral signals, ending at the last processed sample.
        self._buffer: FloatArray = np.empty((len(config.channels) + len(config.peripheral_signals), 0))
        # The two counts exclude the baseline.
        self._processed_sample_count = 0
        self._processed_window_count = 0
        self.pending_sample_count = self._baseline_length + self._windows.size

    def add_samples(self, chunk: FloatArray) -> list[tuple[float, FloatArray]]:
        """Return the end time and the input matrix of each window that `chunk` completes."""
        self._unprocessed_chunks.append(chunk)
        self.pending_sample_count -= chunk.shape[1]
        if self.pending_sample_count > 0:
            return []
        self._append_to_buffer(np.hstack(self._unprocessed_chunks))
        self._unprocessed_chunks.clear()
        window_size = self._windows.size
        window_starts = self._windows.compute_starts(self._processed_sample_count, self._processed_window_count)
        outputs = [
            ((self._baseline_length + end) / self._rate, self._process_window(end))
            for end in (window_starts + window_size).tolist()
        ]
        self._processed_window_count += len(window_starts)
        next_window_end = self._processed_window_count * window_size // 2 + window_size
        self.pending_sample_count = next_window_end - self._processed_sample_count
        retained_length = self._history_length if self._config.peripheral_signals else window_size
        self._buffer = self._buffer[:, -retained_length:].copy()
        return outputs

    def _append_to_buffer(self, samples: FloatArray) -> None:
        eeg_rows = slice(self._electrode_count)
        if self._baseline_length and self._baseline_power is None:
            spectra = self._config.compute_spectra(samples[eeg_rows, : self._baseline_length], self._rate, self._source)
            self._baseline_power = self._config.scale_and_reject(spectra, self._microvolts_per_unit)
            samples = samples[:, self._baseline_length :]
        if self._filter is not None:
            samples[eeg_rows] = self._filter.filter_chunk(samples[eeg_rows])
        self._buffer = np.hstack([self._buffer, samples])
        self._processed_sample_count += samples.shape[1]

    def _process_window(self, end: int) -> FloatArray:
        """Add the window that ends at sample `end`, and build the input matrix of the history up to it."""
        history = self._buffer[:, : self._buffer.shape[1] - (self._processed_sample_count - end)]
        if self._electrode_count:
            self._recent_powers.append(self._compute_power(history[: self._electrode_count, -self._windows.size :]))
        peripheral_inputs: list[float] = []
        for kind, samples in zip(self._config.peripheral_signals, history[self._electrode_count :], strict=True):
            features = compute_peripheral_features(kind, samples[-self._history_length :], self._rate)
            peripheral_inputs += features.model_inputs
        band_power = np.array(self._recent_powers)
        matrix = self._config.build_input_matrix(band_power, self._baseline_power, peripheral_inputs, self._measures)
        # Older windows alone would give a stale prediction.
        is_stale = self._electrode_count and np.isnan(band_power[-1]).all()
        return matrix[:0] if is_stale else matrix

    def _compute_power(self, window: FloatArray) -> FloatArray:
        """Compute the power of one filtered window by channel and band."""
        starts = np.zeros(1, np.int64)
        band_power = self._windows.compute_band_power(window, starts)
        if not self._is_unit_confirmed:
            self._confirm_unit(compute_median_std(band_power))
        spectra = WindowSpectra(band_power, self._windows.compute_peak_to_peak(window, starts))
        return np.asarray(self._config.scale_and_reject(spectra, self._microvolts_per_unit)[0])

    def _confirm_unit(self, std: float) -> None:
        if compute_unit_correction(std) != 1:
            raise InputError(
                t"{self._source} has a standard deviation of {std:.2g}, which no EEG has in microvolts. Set "
                t"{Option('unit')}."
            )
        self._is_unit_confirmed = math.isfinite(std)
