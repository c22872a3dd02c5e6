"""The report of `Features`."""

from functools import partial

import numpy as np

from qoelab.core.content import Content, Headline, Plot, TableSpec
from qoelab.core.formatting import format_count, format_list
from qoelab.core.render.charts import plot_histogram
from qoelab.core.result import register_report
from qoelab.physio._algorithms.electrodes import get_scalp_region
from qoelab.physio._algorithms.features.config import PERIPHERAL_FEATURES
from qoelab.physio._algorithms.scaling import compute_finite_mean
from qoelab.physio._plots import plot_band_entropy
from qoelab.physio._report.methods import (
    BEGUE_CITATION,
    ENTROPY_CITATION,
    MNE_CITATION,
    build_inputs_table,
    describe_feature_methods,
    describe_inputs,
)
from qoelab.physio._results.features import Features

_PERIPHERAL_DESCRIPTIONS = {"ecg": "heart rate and its variability", "breathing": "breathing"}


@register_report(Features)
def build_features_content(features: Features) -> Content:
    config = features.config
    headlines = []
    if config.channels:
        standard_count = sum(get_scalp_region(name) is not None for name in config.channels)
        headlines.append(
            Headline("Electrodes", str(len(config.channels)), f"{standard_count} with a standard position")
        )
    return Content(
        title="Physiological features",
        conclusion=[_format_conclusion(features), describe_inputs(features.inputs)],
        headlines=headlines,
        tables=[
            TableSpec("features", "Features", features.table, in_terminal=False, in_json=False, in_report=False),
            TableSpec("recordings", "Quality of each recording", features.quality),
            TableSpec("trials", "Trials", features.per_trial, in_terminal=False, in_report=False),
            build_inputs_table(features.inputs),
        ],
        plots=_build_plots(features),
        method=describe_feature_methods(config),
        citations=[BEGUE_CITATION, ENTROPY_CITATION, MNE_CITATION],
        data={"signals": config.signals, "channels": config.channels, "bands": config.bands if config.channels else []},
    )


def _format_conclusion(features: Features) -> str:
    config = features.config
    descriptions = [_PERIPHERAL_DESCRIPTIONS[kind] for kind in config.peripheral_signals]
    if config.channels:
        descriptions.insert(0, f"{len(config.bands)} bands at {format_count(len(config.channels), 'electrode')}")
    usable_count = sum(trial.problem is None for trial in features.trials)
    return (
        f"Measured {format_list(descriptions)} in {usable_count:,} of {format_count(len(features.trials), 'trial')}, "
        f"from {format_count(len(features.quality), 'recording')}."
    )


def _build_plots(features: Features) -> list[Plot]:
    config = features.config
    plots = []
    if config.channels:
        column_means = compute_finite_mean(np.concatenate(features.eeg_matrices))
        entropy = column_means[: len(config.channels) * len(config.bands)].reshape(len(config.channels), -1)
        draw_entropy = partial(plot_band_entropy, entropy=entropy, electrodes=config.channels, bands=config.bands)
        caption = "A line for each electrode. One that is far from the others has a poor contact."
        plots.append(Plot("bands", "Mean entropy by band", draw_entropy, caption))
    for kind in config.peripheral_signals:
        name = PERIPHERAL_FEATURES[kind][0]
        draw_histogram = partial(plot_histogram, values=features.per_trial[name], label=name, count_label="trials")
        plots.append(Plot(name, f"{name} of each trial", draw_histogram))
    return plots
