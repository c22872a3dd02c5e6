"""The class `Stream` and the function `stream_lines`, which score samples as they arrive."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from qoelab.core.arrays import FloatArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.identifiers import parse_name_list
from qoelab.core.io.archive import resolve_model
from qoelab.core.io.files import FilePath
from qoelab.core.messages import Option
from qoelab.core.result import Provenance
from qoelab.physio._algorithms.features.config import FeatureConfig
from qoelab.physio._algorithms.features.online import OnlineFeatureExtractor
from qoelab.physio._algorithms.signals import check_sampling_rate
from qoelab.physio._algorithms.units import resolve_voltage_unit
from qoelab.physio._api.calibration import ModelFeatureReader, fit_calibration
from qoelab.physio._api.quality import SignalInput, build_inputs_frame
from qoelab.physio._model import Model, ModelScorer, ScoreRecord, load
from qoelab.physio._notes import note_damaged_lines
from qoelab.physio._options import Names, RecordingOptions
from qoelab.physio._readers.channels import classify_channels, select_channels
from qoelab.physio._readers.sample_lines import SampleLineParser, iterate_data_lines
from qoelab.physio._readers.trials import TrialSource
from qoelab.physio._results.evaluation import Fit
from qoelab.physio._results.features import Features
from qoelab.physio._results.scores import Scores

_SOURCE = "The stream"


class Stream:
    """A model applied to chunks of samples. It predicts after every half window, which is 1.5 s by default.

    Each prediction is for the last ``model.seconds``. Up to that duration it equals `score` on the trial so far, and
    it never depends on how the samples are split into chunks. A model with a baseline takes the first seconds as that.

    Parameters
    ----------
    model : qoelab.physio.Model, qoelab.physio.Fit or path
        The trained model.
    rate : float
        The sampling rate in Hz.
    names : list of str, optional
        The channel in each row of a chunk; by default ``model.channels``.
    unit : {"V", "mV", "uV", "nV"}, optional
        The unit of the EEG. By default it is microvolts, and an amplitude that no EEG has is an error.
    calibration : recording or table, optional
        For a model that was normalised by subject: this subject's recording or trials.

    Examples
    --------
    >>> from qoelab import physio
    >>> study = physio.simulate("study", subjects=3, clips=9, seconds=6, rate=100)
    >>> stream = physio.Stream(physio.fit(study.trials, target="quality", shuffles=0), rate=100)
    >>> eeg = physio.read("study/simulated_s01_raw.fif").signals["eeg"]
    >>> [record["time_s"] for record in stream.push(eeg.cut(10, 6))]
    [3.0, 4.5, 6.0]
    """

    def __init__(
        self,
        model: Model | Fit | FilePath,
        rate: float,
        *,
        names: Names | None = None,
        unit: str | None = None,
        calibration: TrialSource | Features | None = None,
    ) -> None:
        check_sampling_rate(rate)
        self.model = resolve_model(model, Model, load)
        self.channel_names = parse_name_list(self.model.channels if names is None else names)
        self.used_rows = _find_model_rows(self.model.recipe, self.channel_names)
        self.unit = None if unit is None else resolve_voltage_unit(unit)
        calibration_options = RecordingOptions(rate=rate)
        if isinstance(calibration, np.ndarray):  # an array has the layout of a chunk
            calibration_options = RecordingOptions(rate=rate, unit=unit, names=self.channel_names)
        self._standardizer = fit_calibration(ModelFeatureReader(self.model, calibration_options), calibration)
        self._scorer = ModelScorer(self.model)
        self._extractor = OnlineFeatureExtractor(
            self.model.recipe, self.model.measures, self.model.seconds, float(rate), self.unit, _SOURCE
        )

    @property
    def pending_sample_count(self) -> int:
        """The number of samples that the next prediction still needs."""
        return self._extractor.pending_sample_count

    def push(self, chunk: ArrayLike) -> list[dict[str, Any]]:
        """Add samples, and return the predictions that they complete.

        Parameters
        ----------
        chunk : array of shape (channels, samples)
            The next samples, in any number.

        Returns
        -------
        list of dict
            A record for each prediction and factor, with ``time_s``, ``factor``, ``predicted``, ``p_CLASS`` and
            ``extrapolated``. The last three are None while the newest window has no usable signal.
        """
        channel_count = len(self.channel_names)
        samples = np.asarray(chunk, dtype=float)
        if samples.ndim == 1 and channel_count in (1, len(samples)):
            samples = samples.reshape(channel_count, -1)
        if samples.ndim != 2 or len(samples) != channel_count:
            raise InputError(
                f"A chunk must have {channel_count} rows, one for each channel, but has the shape {samples.shape}."
            )
        records: list[ScoreRecord] = []
        for time_s, matrix in self._extractor.add_samples(samples.take(self.used_rows, axis=0)):
            inputs = matrix if self._standardizer is None else self._standardizer.transform(matrix)
            (factor_records,) = self._scorer.score_trials([inputs])
            records += [{"time_s": time_s, **record} for record in factor_records]
        return records


def _find_model_rows(config: FeatureConfig, names: Sequence[str]) -> list[int]:
    """Find the rows of the model's electrodes, followed by those of its peripheral signals."""
    rows = select_channels(config.channels, names, _SOURCE, "names") if config.channels else []
    rows_by_kind = classify_channels(names, [""] * len(names))
    for kind in config.peripheral_signals:
        rows += rows_by_kind[kind] or select_channels([kind], names, _SOURCE, "names")
    return rows


def stream_lines(
    model: Model | Fit | FilePath,
    lines: Iterable[str],
    rate: float,
    *,
    each: Callable[[dict[str, Any]], object] | None = None,
    names: Names | None = None,
    unit: str | None = None,
    calibration: TrialSource | Features | None = None,
    source: str = "standard input",
) -> Scores:
    """Run a `Stream` on lines of text.

    Parameters
    ----------
    model : qoelab.physio.Model, qoelab.physio.Fit or path
        The trained model.
    lines : iterable of str
        One sample in each line, after an optional line of channel names. Lines that start with ``#`` or ``%`` are
        skipped.
    rate : float
        The sampling rate in Hz.
    each : callable, optional
        Called with every record as soon as it is complete.
    names, unit, calibration : optional
        As in `Stream`. `names` overrides the line of channel names.
    source : str, default "standard input"
        The name of the input in messages.

    Returns
    -------
    Scores
        All records, after `lines` has ended.

    Examples
    --------
    >>> from qoelab import physio
    >>> study = physio.simulate("study", subjects=3, clips=9, seconds=6, rate=100)
    >>> model = physio.fit(study.trials, target="quality", channels="O1,O2", shuffles=0)
    >>> eeg = physio.read("study/simulated_s01_raw.fif", channels="O1,O2").signals["eeg"]
    >>> lines = [f"{left:.2f},{right:.2f}" for left, right in eeg.cut(10, 6).T]
    >>> physio.stream_lines(model, lines, rate=100).rows["time_s"].tolist()
    [3.0, 4.5, 6.0]
    """
    trained_model = resolve_model(model, Model, load)
    numbered_lines = iterate_data_lines(lines)
    first_line = next(numbered_lines, None)
    if first_line is None:
        raise _create_short_input_error(trained_model.recipe, source)
    parser = SampleLineParser(first_line[1])
    header = parser.parse_header(first_line[1])
    if header is None:
        numbered_lines = itertools.chain([first_line], numbered_lines)
    stream = Stream(trained_model, rate, names=names or header, unit=unit, calibration=calibration)
    records = []
    damaged_lines: list[int] = []
    for chunk in _iterate_chunks(numbered_lines, parser, stream, source, damaged_lines):
        for record in stream.push(chunk):
            records.append(record)
            if each is not None:
                each(record)
    if not records:
        raise _create_short_input_error(trained_model.recipe, source)
    return Scores(
        model=trained_model,
        rows=pd.DataFrame(records),
        inputs=build_inputs_frame(_list_inputs(stream)),
        notes=(note_damaged_lines(lines=damaged_lines),) if damaged_lines else (),
        origin=Provenance.from_call("physio.stream_lines", source, trained_model.inputs, rate=rate),
    )


def _iterate_chunks(
    numbered_lines: Iterable[tuple[int, str]],
    parser: SampleLineParser,
    stream: Stream,
    source: str,
    damaged_lines: list[int],
) -> Iterator[FloatArray]:
    """Yield a chunk whenever `stream` can predict from it. A damaged line after the first is a missing sample."""
    channel_count = len(stream.channel_names)
    samples: list[list[float]] = []
    pending_sample_count = stream.pending_sample_count
    for index, (line_number, line) in enumerate(numbered_lines):
        sample = parser.parse_sample(line, stream.used_rows, channel_count)
        if sample is None:
            if index == 0:
                raise InputError(
                    t"{source}, line {line_number}: it needs a number for each of {format_list(stream.channel_names)}. "
                    t"Correct it; or name other columns in a first line, or with {Option('names')}."
                )
            sample = [np.nan] * channel_count
            damaged_lines.append(line_number)
        samples.append(sample)
        if len(samples) >= pending_sample_count:
            yield np.array(samples).T
            samples.clear()
            pending_sample_count = stream.pending_sample_count


def _list_inputs(stream: Stream) -> list[SignalInput]:
    config = stream.model.recipe
    peripheral_rows = stream.used_rows[len(config.channels) :]
    inputs = [
        SignalInput(kind, stream.channel_names[row], None, None)
        for kind, row in zip(config.peripheral_signals, peripheral_rows, strict=True)
    ]
    if config.channels:
        unit_source = "option" if stream.unit else "assumed"
        inputs.insert(0, SignalInput("eeg", ", ".join(config.channels), stream.unit or "uV", unit_source))
    return inputs


def _create_short_input_error(config: FeatureConfig, source: str) -> InputError:
    return InputError(
        t"{source} ended before the {config.window + config.baseline:g} s that the first prediction needs. Send more "
        t"samples, or correct {Option('rate')}."
    )
