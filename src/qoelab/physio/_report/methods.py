"""The descriptions of inputs and methods, and the citations, that several reports share."""

import pandas as pd

from qoelab.core.content import TableSpec
from qoelab.core.formatting import format_count, format_list
from qoelab.physio._algorithms.features.config import FeatureConfig

BEGUE_CITATION = (
    "Bègue, Labiod and Mellouk (2023). New approach for an affective computing-driven Quality of Experience (QoE) "
    "prediction."
)
ENTROPY_CITATION = "Shi, Jiao and Lu (2013). Differential entropy feature for EEG-based vigilance estimation."
MNE_CITATION = "Gramfort and others (2013). MEG and EEG data analysis with MNE-Python. Frontiers in Neuroscience."

CROSS_VALIDATION_METHOD = (
    "Scaling and any search use only the training set, and classes have balanced weights. Scores pool the held-out "
    "trials. Confidence intervals come from leaving out each subject in turn; they do not cover the randomness of "
    "training."
)

_PERIPHERAL_METHODS = {
    "ecg": (
        "R peaks are detected at 5 to 30 Hz in the polarity of the larger deflection, with the lower cutoff raised to "
        "10 or 15 Hz where T waves would be mistaken for them. An export of inter-beat intervals is used as it is. An "
        "interval 1.4 times longer or shorter than the median of the seven around it is excluded from heart rate, "
        "SDNN and RMSSD, and counted."
    ),
    "breathing": "Breaths are the peaks of the smoothed belt signal; depth is the median fall to the trough.",
}

_SIGNAL_TITLES = {"eeg": "EEG", "ecg": "heart", "breathing": "breathing"}
_UNIT_SOURCES = {
    "file": "from the file",
    "option": "as requested",
    "values": "inferred from the values",
    "assumed": "assumed",
}
_MAX_LISTED_CHANNELS = 16
_MAX_LISTED_INPUTS = 6


def describe_feature_methods(config: FeatureConfig) -> list[str]:
    """Describe the features of each signal, in a paragraph each."""
    return [_describe_eeg_method(config) if kind == "eeg" else _PERIPHERAL_METHODS[kind] for kind in config.signals]


def describe_inputs(inputs: pd.DataFrame) -> str:
    """State the channels and the units in a table such as `Features.inputs`."""
    descriptions = []
    for row in inputs.head(_MAX_LISTED_INPUTS).to_dict("records"):
        channels = format_list(row["channels"].split(", "), max_items=_MAX_LISTED_CHANNELS)
        description = f"{_SIGNAL_TITLES[row['signal']]} from {channels}"
        if pd.notna(row["unit"]):
            description += f", in {row['unit']} ({_UNIT_SOURCES[row['unit_source']]})"
        if inputs["signal"].eq(row["signal"]).sum() > 1:
            description += f", for {format_count(row['recordings'], 'recording')}"
        descriptions.append(description)
    if len(inputs) > _MAX_LISTED_INPUTS:
        descriptions.append(f"and {len(inputs) - _MAX_LISTED_INPUTS} more")
    return f"Inputs: {'; '.join(descriptions)}."


def build_inputs_table(inputs: pd.DataFrame) -> TableSpec:
    """Build the table of the channels and the units. In a terminal, `describe_inputs` replaces it."""
    return TableSpec("inputs", "Channels and units", inputs, in_terminal=False)


def _describe_eeg_method(config: FeatureConfig) -> str:
    direction = "forwards only" if config.causal else "forwards and backwards"
    method = (
        f"Each trial was cut out and filtered from 1 to {config.high:g} Hz (Butterworth, order 4, {direction}). Power "
        f"is the variance of a band in Hann windows of {config.window:g} s that overlap by half, in uV^2; "
        "differential entropy is 0.5 ln(2 pi e power), in nats."
    )
    if config.baseline:
        method += f" The mean of the {config.baseline:g} s before each onset is subtracted."
    return method
