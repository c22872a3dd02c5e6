"""The wording and figures that several reports share."""

from collections.abc import Iterable

import pandas as pd

from qoelab.core.content import Plot
from qoelab.core.formatting import format_count, format_list, format_number
from qoelab.playback._plots import plot_timeline
from qoelab.playback._results import Features, Scorer

LOSS_CAUSES = {"loss_startup": "start-up", "loss_stalls": "stalls", "loss_picture": "picture quality"}
TIMELINE_CAPTION = "On the viewer's clock."
FEATURE_METHOD = (
    "Means are weighted by media time. A wait before any media is the initial delay, and is no stall. "
    "since_last_stall_s is the media played after the last stall, or all of it. The rebuffering ratio is the time "
    "stalled over the time stalled or playing."
)

_SQOE4_CITATION = (
    "Duanmu, Liu, Li, Chen, Wang, Wang and Gao (2020). The Waterloo Streaming Quality-of-Experience Database-IV. "
    "doi:10.21227/j15a-8r35, CC BY 4.0."
)
_FORMULA_METHOD = (
    "MOS = 1 + 4 Q exp(-S - I). The picture quality Q comes from VMAF where it is logged, and otherwise from bitrate, "
    "codec, PSNR or SSIM, with height, frame rate and device; it falls at once and recovers slowly. S and I are the "
    "costs of stalls and start-up. It was fitted to the 1,350 rated playbacks of Waterloo SQoE-IV."
)
_OUTCOME_PHRASES = {
    "start_failure": "failed to start",
    "exit_before_start": "exited before the start",
    "playback_failure": "ended in an error",
    "abandoned": "ended during a stall",
}


def describe_scorer(scorer: Scorer) -> str:
    """Describe the model and its calibration."""
    text = _FORMULA_METHOD
    if model := scorer.user_model:
        rmse = format_number(model.rmse)
        text = f"The model is your own, of {model.label}. On {model.validation_data}, its RMSE was {rmse}."
    if calibration := scorer.calibration:
        text += (
            f" It is calibrated to {format_count(calibration.rating_count, 'rated playback')} of yours: "
            f"{calibration.offset:.2f} + {calibration.slope:.2f} x score, with that regression's prediction interval."
        )
    return f"{text} A failed start has the lowest score, and an exit before the start has none."


def list_citations(scorer: Scorer) -> list[str]:
    """List the sources of the model."""
    return [] if scorer.user_model else [_SQOE4_CITATION]


def describe_outcomes(sessions: pd.DataFrame) -> str:
    """Count the playbacks that did not end normally, in a sentence with a leading space; empty if there are none."""
    counts = sessions["outcome"].value_counts()
    parts = [f"{counts[name]:,} {phrase}" for name, phrase in _OUTCOME_PHRASES.items() if name in counts]
    return f" Of the playbacks, {format_list(parts)}." if parts else ""


def describe_outcome(outcome: object) -> str | None:
    """Return the phrase for an outcome that is not normal."""
    return _OUTCOME_PHRASES.get(str(outcome))


def format_rate(fraction: float) -> str:
    """Format a rate as a percentage with two significant digits, since failure rates are small."""
    return f"{format_number(100 * fraction, 2)} %"


def select_headings(names: Iterable[str]) -> dict[str, str]:
    """Display the columns in `names` under their own names."""
    return {name: name for name in names}


def create_timeline_plot(key: str, title: str, features: Features, row: int) -> Plot:
    """Create the figure of one playback, whose events are loaded only if it is drawn."""
    return Plot(key, title, lambda ax: plot_timeline(ax, features.load_events(row)), TIMELINE_CAPTION)
