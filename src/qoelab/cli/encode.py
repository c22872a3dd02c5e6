"""``qoe encode``."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter

import qoelab
from qoelab.cli.options import Jobs, join_repeated_option, parse_assignments, parse_number_option
from qoelab.cli.output import ClusterOutputOptions
from qoelab.core.errors import InputError
from qoelab.encode._options import DEFAULT_CODEC, DEFAULT_KEYFRAME_INTERVAL_S, DEFAULT_RUNG_COUNT, JobKeywords

if TYPE_CHECKING:
    from qoelab.core.result import Result

app = App(
    name="encode",
    help="The CRF and the per-title bitrate ladder that reach a quality.\n\n"
    "Example: `qoe encode search source.mp4 --reach vmaf=93 --save encoded.mp4`",
)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class JobOptions:
    """How encodes are made and scored.

    Parameters
    ----------
    preset
        The encoder's speed, one for each codec; by default medium for h264 and h265, 3 for vp9 and 8 for av1.
    vmaf_model
        As in qoe video. By default vmaf_v0.6.1, and its 4K model above 1440p.
    display
        The display that both clips are scaled to fit for VMAF: WxH, or native. By default the one that the model
        assumes.
    size
        The frame size of raw YUV, as in 1920x1080; by default from its name.
    pixel_format
        The pixel format of raw YUV, as in yuv420p10le.
    fps
        The frame rate of raw YUV or a bare stream, as in 25 or 30000/1001.
    cache
        Keep every encode and score in this directory, so that a stopped job resumes. A cluster must share it.
    """

    preset: str | None = None
    vmaf_model: str | None = None
    display: str | None = None
    size: str | None = None
    pixel_format: str | None = None
    fps: str | None = None
    cache: Path | None = None
    jobs: Jobs = None

    def build_keywords(self) -> JobKeywords:
        """Convert the options to keywords of the library's functions."""
        return JobKeywords(
            preset=self.preset,
            vmaf_model=self.vmaf_model,
            display=self.display,
            size=self.size,
            pixel_format=self.pixel_format,
            fps=self.fps,
            cache=self.cache,
            jobs=self.jobs,
        )


@app.command(name="search")
def search_crf(
    source: Path,
    /,
    *,
    reach: str,
    codec: str = DEFAULT_CODEC,
    height: str | None = None,
    percentile: float | None = None,
    tolerance: float | None = None,
    max_bitrate_kbps: float | None = None,
    keyframe_interval: float | None = None,
    save: Path | None = None,
    job: JobOptions = JobOptions(),
    output: ClusterOutputOptions = ClusterOutputOptions(),
) -> None:
    """Find the CRF of the cheapest encode that reaches a quality.

    Example: `qoe encode search source.mp4 --reach vmaf=93 --save encoded.mp4`

    Parameters
    ----------
    source
        Any video file that FFmpeg reads, or raw YUV.
    reach
        vmaf, psnr, ssim or ms_ssim with its value, as in vmaf=93.
    codec
        h264, h265, vp9 or av1.
    height
        The height of the encode, as in 720 or 720p; by default that of the source.
    percentile
        Apply the target to this percentile of the frames, such as 5, instead of their mean.
    tolerance
        How far above the target the result may be; by default 0.5 for VMAF.
    max_bitrate_kbps
        A cap on the mean bit rate of the video, which takes precedence over the target.
    keyframe_interval
        The fixed time between keyframes in seconds; by default the encoder places them.
    save
        Write the encode that was scored, with the source's audio: .mp4, .mkv or .webm.
    """

    def compute_result() -> Result:
        return qoelab.encode.search_crf(
            source,
            reach=_parse_reach(reach),
            codec=codec,
            height=height,
            percentile=percentile,
            tolerance=tolerance,
            max_bitrate_kbps=max_bitrate_kbps,
            keyframe_interval=keyframe_interval,
            save=save,
            **job.build_keywords(),
        )

    _check_distinct_outputs(output, save, job.cache)
    output.run_and_write(compute_result, (source,))


@app.command(name="ladder")
def build_ladder(
    source: Path,
    /,
    *,
    codec: list[str] | None = None,
    heights: list[str] | None = None,
    reach: str | None = None,
    min_vmaf: float | None = None,
    rungs: int = DEFAULT_RUNG_COUNT,
    estimate: bool = False,
    keyframe_interval: float = DEFAULT_KEYFRAME_INTERVAL_S,
    traces: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    save: Path | None = None,
    job: JobOptions = JobOptions(),
    output: ClusterOutputOptions = ClusterOutputOptions(),
) -> None:
    """Build a per-title bitrate ladder from the convex hull over heights.

    Example: `qoe encode ladder source.mp4 --codec h264,av1 --out ladder.csv`

    Parameters
    ----------
    source
        Any video file that FFmpeg reads, or raw YUV.
    codec
        Any of h264, h265, vp9 and av1, separated by commas; by default h264.
    heights
        The heights to choose from, as in 360,720; by default five, down to a quarter of the source's.
    reach
        The quality of the top rung; by default vmaf=95.
    min_vmaf
        The VMAF of the lowest rung; by default 45.
    rungs
        The number of rungs of each codec.
    estimate
        Stop once the hull is known, and predict the rungs instead of encoding them.
    keyframe_interval
        The time between keyframes in seconds. They fall on the same frames in every rung.
    traces
        Rank the ladders by simulated playback on these bandwidth traces, or on a directory of them.
    save
        Write each rung as it was scored into this directory, with the source's audio.
    """

    def compute_result() -> Result:
        return qoelab.encode.build_ladder(
            source,
            codec=join_repeated_option(codec) or DEFAULT_CODEC,
            heights=join_repeated_option(heights),
            reach=None if reach is None else _parse_reach(reach),
            min_vmaf=min_vmaf,
            rungs=rungs,
            estimate=estimate,
            keyframe_interval=keyframe_interval,
            traces=traces,
            save=save,
            **job.build_keywords(),
        )

    _check_distinct_outputs(output, save, job.cache)
    output.run_and_write(compute_result, (source, *(traces or ())))


def _parse_reach(text: str) -> dict[str, float]:
    assignments = parse_assignments([text], "--reach", "vmaf=93")
    return {metric: parse_number_option(value, "--reach", "vmaf=93") for metric, value in assignments.items()}


def _check_distinct_outputs(output: ClusterOutputOptions, *paths: Path | None) -> None:
    """Reject a path that the library writes if the table or the report would then be written there too."""
    result_paths = {path.resolve() for path in (output.out, output.report) if path}
    for path in paths:
        if path and path.resolve() in result_paths:
            raise InputError(f"{path} is named for two outputs. Give each its own name.")
