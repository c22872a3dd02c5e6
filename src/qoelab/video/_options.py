"""The options of video measurements: their types, defaults and validation."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from numbers import Real
from typing import Literal, TypedDict, get_args

from qoelab.core.errors import InputError
from qoelab.core.identifiers import parse_name_list
from qoelab.core.messages import Option
from qoelab.core.validation import check_integer_range, check_number_range, check_type, resolve_choice

type FrameSize = tuple[int, int]
type SizeOption = str | FrameSize
type MetricsOption = str | Sequence[str]
DeinterlaceMode = Literal["field", "bwdif", "yadif"]
Interpolation = Literal["pchip", "cubic"]

DEFAULT_MAX_OFFSET = 60
DEFAULT_INTERPOLATION: Interpolation = "pchip"
#: Brings the DCT VQM near the scale of the MSU tool, on which the MOS bands are defined.
DEFAULT_VQM_FACTOR = 10.0
#: The frame rate that is assumed when neither clip has one.
DEFAULT_FPS = 25.0
MAX_FRAME_SIDE = 16_384

#: The name of each metric in `metrics`, and the key of its main value in a result.
METRIC_KEYS = {
    "psnr": "psnr_y",
    "ssim": "ssim_y",
    "ms_ssim": "ms_ssim",
    "vqm": "vqm",
    "vqm_dct": "vqm_dct",
    "vmaf": "vmaf",
    "siti": "si",
}

#: The values that `fail_below` accepts, and the metric that produces each. Higher is better for all of them.
_THRESHOLD_METRICS = {
    **dict.fromkeys(("psnr_y", "psnr_u", "psnr_v", "psnr_yuv", "psnr_y_mean", "psnr_y_mean_capped"), "psnr"),
    "ssim_y": "ssim",
    "ms_ssim": "ms_ssim",
    "vmaf": "vmaf",
    "vmaf_harmonic": "vmaf",
}

HD_DISPLAY = (1920, 1080)
UHD_DISPLAY = (3840, 2160)

_MAX_SEARCH_OFFSET = 1000
_MAX_EXPLICIT_OFFSET = 10**7
_MAX_FRAME_COUNT = 10**9
_MAX_FACTOR = 10**6
_FPS_RANGE = (0.01, 10_000)
_MAX_FPS_TEXT_LENGTH = 30


@dataclass(frozen=True)
class VmafModel:
    """A model that is built into libvmaf."""

    name: str
    display: FrameSize  #: the display that the model assumes
    is_phone_transform: bool = False  #: whether libvmaf's score transform for phones is applied

    @property
    def needs_chroma(self) -> bool:
        """Whether the model reads the chroma planes, as version 1 does."""
        return self.name.startswith("vmaf_v1")


VMAF_MODELS = {
    model.name: model
    for model in (
        VmafModel("vmaf_v0.6.1", HD_DISPLAY),
        VmafModel("vmaf_v0.6.1_phone", HD_DISPLAY, is_phone_transform=True),
        VmafModel("vmaf_v0.6.1neg", HD_DISPLAY),
        VmafModel("vmaf_4k_v0.6.1", UHD_DISPLAY),
        VmafModel("vmaf_4k_v0.6.1neg", UHD_DISPLAY),
        VmafModel("vmaf_v1.0.16_3d0h", HD_DISPLAY),
        VmafModel("vmaf_v1.0.16_5d0h", HD_DISPLAY),
        VmafModel("vmaf_v1.0.16_1d5h_2160", UHD_DISPLAY),
        VmafModel("vmaf_v1.0.16_3d0h_2160", UHD_DISPLAY),
        VmafModel("vmaf_v1.0.16_hfr_3d0h", HD_DISPLAY),
        VmafModel("vmaf_v1.0.16_hfr_5d0h", HD_DISPLAY),
        VmafModel("vmaf_v1.0.16_hfr_1d5h_2160", UHD_DISPLAY),
        VmafModel("vmaf_v1.0.16_hfr_3d0h_2160", UHD_DISPLAY),
    )
}

#: Each short name, with its model for clips up to 1440p and its model for larger clips.
VMAF_MODEL_ALIASES = {
    "auto": ("vmaf_v0.6.1", "vmaf_4k_v0.6.1"),
    "neg": ("vmaf_v0.6.1neg", "vmaf_4k_v0.6.1neg"),
    "4k": ("vmaf_4k_v0.6.1",) * 2,
    "4k_neg": ("vmaf_4k_v0.6.1neg",) * 2,
    "phone": ("vmaf_v0.6.1_phone",) * 2,
    "v1": ("vmaf_v1.0.16_3d0h", "vmaf_v1.0.16_1d5h_2160"),
    "v1_4k": ("vmaf_v1.0.16_1d5h_2160",) * 2,
    "v1_phone": ("vmaf_v1.0.16_5d0h",) * 2,
    "v1_hfr": ("vmaf_v1.0.16_hfr_3d0h", "vmaf_v1.0.16_hfr_1d5h_2160"),
}


@dataclass(frozen=True)
class RawFormat:
    """The properties that a headerless file or an array does not store."""

    size: FrameSize | None = None
    pixel_format: str | None = None
    fps: float | None = None
    bits: int | None = None


@dataclass(frozen=True, kw_only=True)
class MeasurementConfig:
    """The validated options of `qoelab.video.compare`, which documents them."""

    metrics: Sequence[str] = tuple(METRIC_KEYS)
    vmaf_model: str = "auto"
    display: FrameSize | Literal["native"] | None = None
    thresholds: Mapping[str, float] = field(default_factory=dict)
    offset: int | None = None
    max_offset: int = DEFAULT_MAX_OFFSET
    by_index: bool = False
    skip_held: bool = False
    keep_bars: bool = False
    deinterlace: DeinterlaceMode | None = None
    frames: int | None = None
    raw: RawFormat = RawFormat()
    vqm_factor: float = DEFAULT_VQM_FACTOR
    keep_worst: bool = True  #: whether to retain the worst pictures for the report, and to show progress


class ScoringKeywords(TypedDict, total=False):
    """The keywords of `build_measurement_config`, for the functions that forward them."""

    metrics: MetricsOption | None
    vmaf_model: str | None
    display: SizeOption | None
    fail_below: Mapping[str, float] | None
    offset: int | None
    max_offset: int
    by_index: bool
    skip_held: bool
    keep_bars: bool
    deinterlace: DeinterlaceMode | None
    frames: int | None
    size: SizeOption | None
    pixel_format: str | None
    fps: float | str | None
    bits: int | None
    vqm_factor: float


def select_changed_keywords(keywords: ScoringKeywords) -> dict[str, object]:
    """Return the `keywords` that differ from their defaults."""
    defaults = build_measurement_config.__kwdefaults__ or {}
    return {name: value for name, value in keywords.items() if repr(value) != repr(defaults[name])}


def build_measurement_config(
    *,
    metrics: MetricsOption | None = None,
    vmaf_model: str | None = None,
    display: SizeOption | None = None,
    fail_below: Mapping[str, float] | None = None,
    offset: int | None = None,
    max_offset: int = DEFAULT_MAX_OFFSET,
    by_index: bool = False,
    skip_held: bool = False,
    keep_bars: bool = False,
    deinterlace: DeinterlaceMode | None = None,
    frames: int | None = None,
    size: SizeOption | None = None,
    pixel_format: str | None = None,
    fps: float | str | None = None,
    bits: int | None = None,
    vqm_factor: float = DEFAULT_VQM_FACTOR,
) -> MeasurementConfig:
    """Validate and normalize the options of `qoelab.video.compare`."""
    check_integer_range(max_offset, "max_offset", 0, _MAX_SEARCH_OFFSET)
    check_offset(offset or 0)
    if frames is not None:
        check_integer_range(frames, "frames", 1, _MAX_FRAME_COUNT)
    check_vqm_factor(vqm_factor)
    if deinterlace is not None:
        deinterlace = resolve_choice(str(deinterlace), get_args(DeinterlaceMode), "deinterlacing mode")
    thresholds = _resolve_thresholds({} if fail_below is None else fail_below)
    requested_metrics = _resolve_metrics(metrics) | {_THRESHOLD_METRICS[key] for key in thresholds}
    raw_format = RawFormat(
        size=None if size is None else parse_frame_size(size, "size"),
        pixel_format=pixel_format,
        fps=None if fps is None else parse_frame_rate(fps),
        bits=bits,
    )
    return MeasurementConfig(
        metrics=tuple(name for name in METRIC_KEYS if name in requested_metrics),
        vmaf_model=_resolve_vmaf_model(vmaf_model or "auto"),
        display=_parse_display(display),
        thresholds=thresholds,
        offset=offset,
        max_offset=max_offset,
        by_index=by_index,
        skip_held=skip_held,
        keep_bars=keep_bars,
        deinterlace=deinterlace,
        frames=frames,
        raw=raw_format,
        vqm_factor=vqm_factor,
    )


def check_offset(offset: float) -> None:
    """Raise `InputError` unless `offset` is a valid number of frames."""
    check_integer_range(offset, "offset", -_MAX_EXPLICIT_OFFSET, _MAX_EXPLICIT_OFFSET)


def check_vqm_factor(vqm_factor: float) -> None:
    """Raise `InputError` unless `vqm_factor` is a positive number."""
    if not isinstance(vqm_factor, Real) or not 0 < vqm_factor < _MAX_FACTOR:
        raise InputError(t"{Option('vqm_factor')} must be above 0 and below {_MAX_FACTOR:,}, not {vqm_factor!r}.")


def parse_frame_size(size: SizeOption, parameter: str) -> FrameSize:
    """Parse ``"1920x1080"`` or ``(1920, 1080)``."""
    sides = [int(side) for side in re.findall(r"\d{1,9}", str(size))]
    if len(sides) != 2 or min(sides) < 1 or max(sides) > MAX_FRAME_SIDE:
        raise InputError(
            t"{Option(parameter)} must be a width and a height up to {MAX_FRAME_SIDE:,}, not {size!r}. "
            t"For example, set {Option(parameter, '1920x1080')}."
        )
    return sides[0], sides[1]


def parse_frame_rate(fps: float | str) -> float:
    """Parse ``25``, ``"29,97"`` or ``"30000/1001"``."""
    text = str(fps)[:_MAX_FPS_TEXT_LENGTH].replace(",", ".")
    try:
        # An exponent is refused, since Fraction would expand 1e999999999 in full.
        frame_rate = 0.0 if "e" in text.lower() else float(Fraction(text))
    except ValueError, ZeroDivisionError:
        frame_rate = 0.0
    if not _FPS_RANGE[0] <= frame_rate <= _FPS_RANGE[1]:
        raise InputError(t"{Option('fps')} must be a frame rate, such as 25 or 30000/1001, not {fps!r}.")
    return frame_rate


def _resolve_metrics(metrics: MetricsOption | None) -> set[str]:
    aliases = {key: name for name, key in METRIC_KEYS.items()} | {"ti": "siti"}
    names = parse_name_list(metrics or METRIC_KEYS)
    return {resolve_choice(aliases.get(name.lower(), name), METRIC_KEYS, "metric") for name in names}


def _resolve_thresholds(fail_below: Mapping[str, float]) -> dict[str, float]:
    check_type(fail_below, Mapping, "fail_below", "a mapping such as {'vmaf': 93}")
    thresholds = {}
    for name, threshold in fail_below.items():
        key = resolve_choice(METRIC_KEYS.get(name.lower(), name), _THRESHOLD_METRICS, "higher-is-better metric")
        check_number_range(threshold, "fail_below", 0, 1 if "ssim" in key else 1000)
        thresholds[key] = float(threshold)
    return thresholds


def _resolve_vmaf_model(name: str) -> str:
    """Return a key of `VMAF_MODELS` or `VMAF_MODEL_ALIASES`. The prefix ``vmaf_`` is optional."""
    short_name = str(name).lower().removeprefix("version=").removesuffix(".json").removeprefix("vmaf_")
    if short_name.startswith("b_v"):
        raise InputError(
            t"{name!r} is a collection of bootstrap models, which FFmpeg's libvmaf filter cannot load. "
            t"Set {Option('vmaf_model', 'vmaf_v0.6.1')}, the model whose uncertainty it estimates."
        )
    if short_name in VMAF_MODEL_ALIASES:
        return short_name
    if f"vmaf_{short_name}" in VMAF_MODELS:
        return f"vmaf_{short_name}"
    return resolve_choice(str(name), [*VMAF_MODEL_ALIASES, *VMAF_MODELS], "VMAF model")


def _parse_display(display: SizeOption | None) -> FrameSize | Literal["native"] | None:
    if display is None:
        return None
    if str(display).lower() == "native":
        return "native"
    return parse_frame_size(display, "display")
