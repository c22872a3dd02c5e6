"""The options of encoding jobs: their types, defaults and validation."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict

from qoelab.core.errors import InputError
from qoelab.core.identifiers import parse_name_list
from qoelab.core.io.files import FilePath
from qoelab.core.messages import Option
from qoelab.core.validation import check_number_range, check_type, resolve_choice

type HeightsOption = int | str | Sequence[int]

DEFAULT_CODEC = "h264"
DEFAULT_TOP_VMAF = 95.0
DEFAULT_MIN_VMAF = 45.0
DEFAULT_RUNG_COUNT = 6
#: The interval that Apple's HLS authoring specification asks for.
DEFAULT_KEYFRAME_INTERVAL_S = 2.0
#: A probe of the hull scores one frame in this many. An odd step does not fall into the pattern of B frames.
ESTIMATE_FRAME_STEP = 7
MAX_RUNG_COUNT = 20
MAX_HEIGHT_COUNT = 20
#: x265 encodes nothing smaller.
MIN_FRAME_SIDE = 16
#: 0 is lossless in x264, with a profile that few players decode, and SVT-AV1 reads it as unset.
MIN_CRF = 1.0

_X26X_PRESETS = ("ultrafast", "superfast", "veryfast", "faster", "fast", "medium", "slow", "slower", "veryslow")


@dataclass(frozen=True)
class Codec:
    """An encoder and its CRF scale."""

    name: str
    encoder: str  #: its name in FFmpeg
    presets: tuple[str, ...]
    default_preset: str
    max_crf: float
    crf_step: float  #: the resolution of the CRF; the encoder rounds anything finer
    typical_crf: float  #: gives typical content a VMAF of about 93
    crf_scale: float  #: the change in CRF that has the effect of 1 in x264

    def round_crf(self, crf: float) -> float:
        """Return the valid CRF that is nearest to `crf`."""
        clipped_crf = min(max(crf, MIN_CRF), self.max_crf)
        return round(round(clipped_crf / self.crf_step) * self.crf_step, 2)


CODECS = {
    codec.name: codec
    for codec in (
        Codec("h264", "libx264", _X26X_PRESETS, "medium", 51, 0.1, 25, 1),
        Codec("h265", "libx265", _X26X_PRESETS, "medium", 51, 0.1, 24, 1),
        Codec("vp9", "libvpx-vp9", tuple(map(str, range(6))), "3", 63, 1, 35, 2.4),
        Codec("av1", "libsvtav1", tuple(map(str, range(14))), "8", 70, 0.25, 39, 3),
    )
}
_CODEC_ALIASES = {"avc": "h264", "x264": "h264", "hevc": "h265", "x265": "h265", "svtav1": "av1", "svt-av1": "av1"}
_CODEC_ALIASES |= {codec.encoder: codec.name for codec in CODECS.values()}


@dataclass(frozen=True)
class Metric:
    """A metric that a search can aim at. Higher is better."""

    name: str  #: as in `qoelab.video.compare`
    key: str  #: the name of its column
    label: str
    max_value: float
    default_tolerance: float
    typical_value: float  #: at `Codec.typical_crf`


METRICS = {
    metric.name: metric
    for metric in (
        Metric("vmaf", "vmaf", "VMAF", 100, 0.5, 93),
        Metric("psnr", "psnr_y", "PSNR", 100, 0.2, 40),
        Metric("ssim", "ssim_y", "SSIM", 1, 0.001, 0.975),
        Metric("ms_ssim", "ms_ssim", "MS-SSIM", 1, 0.0005, 0.992),
    )
}


@dataclass(frozen=True)
class Target:
    """A quality to reach. An encode from `value` to `value` plus `tolerance` ends the search."""

    metric: Metric
    value: float
    tolerance: float
    max_bitrate_kbps: float | None = None


class JobKeywords(TypedDict):
    """The keywords that `search_crf` and `build_ladder` share, for the command line."""

    preset: str | None
    vmaf_model: str | None
    display: str | None
    size: str | None
    pixel_format: str | None
    fps: str | None
    cache: FilePath | None
    jobs: int | None


def resolve_target(
    reach: Mapping[str, float], tolerance: float | None = None, max_bitrate_kbps: float | None = None
) -> Target:
    """Validate the options that define a target."""
    check_type(reach, Mapping, "reach", "a mapping such as {'vmaf': 93}")
    if len(reach) != 1:
        raise InputError(t"{Option('reach')} must name one metric, as in {Option('reach', {'vmaf': 93})}.")
    ((name, value),) = reach.items()
    metric = METRICS[resolve_choice(str(name).lower().removesuffix("_y"), METRICS, "metric")]
    check_number_range(value, "reach", metric.max_value / 100, metric.max_value)
    if tolerance is None:
        tolerance = metric.default_tolerance
    check_number_range(tolerance, "tolerance", 0, metric.max_value)
    if max_bitrate_kbps is not None:
        check_number_range(max_bitrate_kbps, "max_bitrate_kbps", 1, 10**7)
    return Target(metric, float(value), tolerance, max_bitrate_kbps)


def resolve_codec(name: str) -> Codec:
    """Return the codec that has `name`, or whose encoder has."""
    lowercase_name = str(name).lower().replace(".", "")
    return CODECS[resolve_choice(_CODEC_ALIASES.get(lowercase_name, lowercase_name), CODECS, "codec")]


def resolve_presets(codecs: Sequence[Codec], preset: str | int | None) -> dict[Codec, str]:
    """Return the preset of each codec. `preset` is one value, or a comma-separated value for each codec."""
    if preset is None:
        return {codec: codec.default_preset for codec in codecs}
    names = [name.strip() for name in str(preset).split(",")]
    if len(names) == 1:
        names *= len(codecs)
    if len(names) != len(codecs):
        raise InputError(t"{Option('preset')} must have one value, or one for each codec, not {preset!r}.")
    return {
        codec: resolve_choice(name, codec.presets, f"{codec.name} preset")
        for codec, name in zip(codecs, names, strict=True)
    }


def parse_heights(heights: HeightsOption, parameter: str, source_height: int) -> list[int]:
    """Parse ``"360,720p"`` or a sequence into distinct heights in increasing order."""
    texts = [text.lower().removesuffix("p") for text in parse_name_list(_to_items(heights))]
    if not 0 < len(texts) <= MAX_HEIGHT_COUNT:
        raise InputError(t"{Option(parameter)} must have 1 to {MAX_HEIGHT_COUNT} values, not {len(texts)}.")
    for text in texts:
        is_integer = text.isdecimal() and len(text) < 10
        if not is_integer or int(text) % 2 or not MIN_FRAME_SIDE <= int(text) <= source_height:
            raise InputError(
                t"{Option(parameter)} must be even, and from {MIN_FRAME_SIDE} to the source's height of "
                t"{source_height}, not {text!r}."
            )
    return sorted(set(map(int, texts)))


def _to_items(value: HeightsOption) -> Iterable[object]:
    return value if isinstance(value, Iterable) else [value]
