"""The report of a bitrate ladder."""

from functools import partial

import pandas as pd

from qoelab.core.content import Content, Plot, TableSpec
from qoelab.core.formatting import format_count, format_list
from qoelab.core.messages import Message, Option
from qoelab.core.result import register_report
from qoelab.encode._plots import plot_height_curves, plot_ladders, plot_playback
from qoelab.encode._report.job import (
    VMAF_CITATION,
    build_encode_table,
    build_job_data,
    describe_encoders,
    describe_vmaf_setup,
)
from qoelab.encode._results import Ladder

_METHOD = (
    "A Bayesian regression of the log bit rate and the logit of VMAF on CRF and height selects each probe where the "
    "best height is least certain. Probes are scored on part of the frames. The curves, the hull, the BD-rates and "
    "the fixed ladder are estimates from that regression. A rung that is not marked as estimated was encoded whole "
    "and scored on every frame."
)
_FIXED_METHOD = (
    "The fixed ladder has the H.264 variants of Apple's HLS authoring specification, up to the greatest height here. "
    "A variant whose rate this title does not need even at the lowest CRF of a rung counts at that CRF's rate."
)
_CITATIONS = (
    "Aaron, Li, Manohara, De Cock and Ronca (2015). Per-title encode optimization.",
    VMAF_CITATION,
)
_PLAYBACK_HEADINGS = {
    "ladder": "ladder",
    "mos": "MOS",
    "data_mb": "data, MB",
    "stall_total_s": "stalls, s",
    "efficient": "efficient",
}


@register_report(Ladder)
def build_ladder_content(ladder: Ladder) -> Content:
    """Build the report of a `Ladder`."""
    effort = [f"It took {format_count(ladder.encode_count, 'encode')}.", *describe_vmaf_setup(ladder.job)]
    paragraphs = [
        " ".join(_describe_rungs(ladder) + effort),
        _describe_shortfall(ladder),
        " ".join(_describe_bd_rates(ladder) + _describe_savings(ladder)),
        _describe_playback(ladder),
    ]
    return Content(
        title=f"Bitrate ladder of {ladder.job.source}",
        conclusion=[paragraph for paragraph in paragraphs if paragraph],
        tables=_build_tables(ladder),
        plots=_build_plots(ladder),
        method=[_METHOD, describe_encoders(ladder.job), *([_FIXED_METHOD] if len(ladder.fixed_rungs) else [])],
        citations=_CITATIONS,
        data={
            "feasible": ladder.feasible,
            "equal_quality_saving_percent": ladder.equal_quality_saving_percent,
            "stopping_saving_percent": ladder.stopping_saving_percent,
            **build_job_data(ladder.job),
        },
    )


def _describe_rungs(ladder: Ladder) -> list[str]:
    sentences = []
    for codec, rungs in ladder.rungs.groupby("codec", sort=False):
        lowest, highest = [
            f"VMAF {rung['vmaf']:.1f} at {rung['bitrate_kbps']:,.0f} kbit/s"
            for rung in rungs.iloc[[0, -1]].to_dict("records")
        ]
        count = format_count(len(rungs), "estimated rung" if rungs["estimated"].any() else "verified rung")
        sentences.append(f"The {codec} ladder has {count}, from {lowest} to {highest}.")
    return sentences


def _describe_shortfall(ladder: Ladder) -> str:
    if ladder.feasible:
        return ""
    return Message(
        t"VMAF {ladder.top_vmaf:g} is out of reach for {format_list(ladder.codecs_below_target)} at these heights, so "
        t"the top rung is the best encode. Lower {Option('reach')}, or add a greater height to {Option('heights')}."
    )


def _describe_bd_rates(ladder: Ladder) -> list[str]:
    anchor = ladder.rungs["codec"].iloc[0]
    return [
        f"At equal VMAF, {codec} takes an estimated {abs(percent):.0f} % {'fewer' if percent < 0 else 'more'} bits "
        f"than {anchor}."
        for codec, percent in ladder.bd_rates.dropna().itertuples(index=False)
    ]


def _describe_savings(ladder: Ladder) -> list[str]:
    if ladder.fixed_rungs.empty:
        return []
    sentences = [
        f"Against a fixed h264 ladder, the choice of heights saves an estimated "
        f"{ladder.equal_quality_saving_percent:.0f} % at equal VMAF."
    ]
    if ladder.stopping_saving_percent:
        sentences.append(
            f"Separately, stopping at the target instead of the fixed top rung's VMAF of about "
            f"{ladder.fixed_rungs['vmaf'].iloc[-1]:.0f} saves {ladder.stopping_saving_percent:.0f} % of the top rung."
        )
    return sentences


def _describe_playback(ladder: Ladder) -> str:
    if ladder.playback is None:
        return ""
    best = ladder.playback.iloc[0]
    return (
        f'In simulated playback on the traces, the ladder "{best["ladder"]}" has the highest mean opinion score '
        f"(MOS), {best['mos']:.2f}, and uses {best['data_mb']:.1f} MB for each playback."
    )


def _build_tables(ladder: Ladder) -> list[TableSpec]:
    tables = [build_encode_table("rungs", "Rungs", ladder.rungs)]
    if ladder.playback is not None:
        caption = "A ladder is efficient if no other has a higher MOS for less data."
        tables.append(TableSpec("playback", "Simulated playback", ladder.playback, caption, _PLAYBACK_HEADINGS))
    has_bd_rates = not ladder.bd_rates.empty
    has_fixed_rungs = not ladder.fixed_rungs.empty
    return [
        *tables,
        TableSpec("bd_rates", "BD-rate of the hulls", ladder.bd_rates, in_terminal=False, in_report=has_bd_rates),
        build_encode_table(
            "fixed_rungs", "Fixed ladder", ladder.fixed_rungs, in_terminal=False, in_report=has_fixed_rungs
        ),
        build_encode_table("hull", "Convex hull", ladder.hull, in_terminal=False, in_report=False),
        build_encode_table("encodes", "Measurements in order", ladder.encodes, in_terminal=False),
    ]


def _build_plots(ladder: Ladder) -> list[Plot]:
    draw_ladders = partial(plot_ladders, rungs=ladder.rungs, hull=ladder.hull, fixed_rungs=ladder.fixed_rungs)
    plots = [
        Plot(
            "ladder",
            "Rungs on the hull",
            draw_ladders,
            "Lines are estimates. The lowest rung of each height is labeled.",
        )
    ]
    for codec in ladder.job.presets:
        draw_curves = partial(
            plot_height_curves,
            curves=_select_codec(ladder.curves, codec),
            hull=_select_codec(ladder.hull, codec),
            encodes=_select_codec(ladder.encodes, codec),
        )
        caption = "Lines are estimates. Filled points were scored in full, and open points on part of the frames."
        plots.append(Plot(f"curves_{codec}", f"Curves of {codec} by height", draw_curves, caption))
    if ladder.playback is not None:
        draw_playback = partial(plot_playback, playback=ladder.playback)
        plots.append(Plot("playback", "MOS against data", draw_playback, "Blue ladders are efficient."))
    return plots


def _select_codec(table: pd.DataFrame, codec: str) -> pd.DataFrame:
    return table[table["codec"] == codec]
